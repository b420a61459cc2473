"""Carries out moves on the server: copy, prove, and only then delete."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from stand_uploader.errors import BadFileError, UploaderError
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.index.decided import Move
from stand_uploader.office.photo import Photo
from stand_uploader.office.reconcile.looking import Found
from stand_uploader.office.rule import State
from stand_uploader.office.work import batches, in_parallel, shown
from stand_uploader.s3.listing import Version

if TYPE_CHECKING:  # Pillow is loaded only when a photo is moved
    from stand_uploader.office.reconcile.redraw import Redrawer

PHOTOS_A_LOCK = 50


class Mover:
    """One round of moving. It copies nothing that an earlier round has copied."""

    def __init__(self, office: BackOffice, found: Found) -> None:
        self._office, self._objects, self._versions = office, office.objects, found.versions
        self._originals = {each.photo.id: each.photo.original for each in found.photos if each.photo.original}
        self._moves: list[tuple[Photo, Move]] = []
        self._copied: list[tuple[Photo, Move]] = []
        for photo in (each.photo for each in found.photos if each.verdict.state is State.MOVED):
            move = office.index.decisions.move_of(photo.id, photo.event)
            if move and move.target != photo.event and not self._waits(photo, move):
                self._moves.append((photo, move))

    @property
    def has_work(self) -> bool:
        return bool(self._moves)

    def copy(self) -> None:
        """A photo that cannot be copied holds up no other."""
        if not self._moves:
            return
        from stand_uploader.office.reconcile.redraw import Redrawer

        with ExitStack() as stack:
            logos = {move.logo for photo, move in self._moves if move.logo is not None and photo.preview}
            redrawers = {logo: stack.enter_context(Redrawer(self._objects, logo)) for logo in logos}

            def copy_one(each: tuple[Photo, Move]) -> UploaderError | None:
                photo, move = each
                try:
                    self._copy_photo(photo, move.target, None if move.logo is None else redrawers.get(move.logo))
                except UploaderError as error:
                    if any(self._objects.metadata(source.name) is None for source in photo.objects):
                        return None  # another office has just finished this move, as a running `office` may
                    if not (isinstance(error, BadFileError) or error.cause is OfficeCause.NOT_PROVEN):
                        raise
                    return error
                self._copied.append(each)
                return None

            errors = list(shown(self._office.show, "Moving", len(self._moves), in_parallel(copy_one, self._moves)))
        if error := next(filter(None, errors), None):
            raise error

    def delete_sources(self) -> None:
        """Under the lock, and only if the decision still stands: another office may be moving the photo back."""
        parts = batches(self._copied, PHOTOS_A_LOCK)
        for part in shown(self._office.show, "Clearing up", len(parts), parts):
            with self._office.locked() as require_lock:
                move_of = self._office.index.decisions.move_of
                standing = (photo for photo, move in part if move_of(photo.id, photo.event) == move)
                # Only the objects that `_copy_photo` went through: the listing may have shown more than the index.
                versions = [each for photo in standing for one in photo.objects for each in self._history(photo, one)]
                require_lock()
                self._objects.delete(versions)

    def _history(self, photo: Photo, latest: Version) -> list[Version]:
        """Every version of one of the photo's objects, the newest first."""
        return [each for each in self._versions.get((photo.event, photo.stem), ()) if each.name == latest.name]

    def _waits(self, photo: Photo, move: Move) -> bool:
        """A preview with another client's logo stays until there is an original to make it again from."""
        if move.logo is None or photo.id in self._originals:
            return False
        return not self._current(self._office.folders.of_previews(move.target) + photo.key)

    def _current(self, name: str) -> Version | None:
        place = self._office.folders.place_of(name)
        versions = self._versions.get((place.event, place.stem), ()) if place else ()
        return next((each for each in versions if each.name == name and each.is_current), None)

    def _copy_photo(self, photo: Photo, target: str, redrawer: "Redrawer | None") -> None:
        folders, original = self._office.folders, self._originals.get(photo.id)
        for latest in photo.objects:
            folder = folders.of_originals(target) if latest is photo.original else folders.of_previews(target)
            name = folder + latest.name.rpartition("/")[2]
            there = self._current(name)
            if redrawer and latest is photo.preview:
                if there or (original and redrawer.redraw(latest.name, original.name, name)):
                    continue
            elif there and there.etag == latest.etag:
                continue
            if there and not photo.id.stand_id:  # a namesake that was put there by hand must not be overwritten
                self._prove(latest, name)
            # Older versions go too: if the latest is a forgery, the real photo is among them.
            for version in reversed(self._history(photo, latest)):
                if not version.is_delete_marker:
                    self._copy(version, name)

    def _copy(self, source: Version, name: str) -> None:
        """Equal ETags prove a copy. Those of joined or encrypted objects differ, so then both are downloaded."""
        etag = self._objects.copy(source, name)
        if not etag or etag != source.etag:
            self._prove(source, name)

    def _prove(self, source: Version, name: str) -> None:
        if self._objects.sha256(name) != self._objects.sha256(source.name, source.older_id):
            text = f"{name} does not hold the same bytes as {source.name}, which was therefore not deleted."
            raise UploaderError(OfficeCause.NOT_PROVEN, text, "Look at both. The office goes on trying.")
