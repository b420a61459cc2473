"""Carries out moves on the server: copy, prove, and only then delete."""

from contextlib import ExitStack

from stand_uploader.errors import BadFileError, UploaderError
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.index.decided import Move
from stand_uploader.office.photo import Photo
from stand_uploader.office.reconcile.looking import Found
from stand_uploader.office.reconcile.redraw import Redrawer
from stand_uploader.office.rule import State
from stand_uploader.office.work import batches, in_parallel, shown
from stand_uploader.s3.listing import Version

PHOTOS_A_LOCK = 50


class Mover:
    """It copies nothing that an earlier try has copied."""

    def __init__(self, office: BackOffice, found: Found) -> None:
        self._office, self._objects, self._versions = office, office.objects, found.versions
        self._originals = {each.photo.id: each.photo.original for each in found.photos if each.photo.original}
        away = (each.photo for each in found.photos if each.verdict.state is State.MOVED)
        moves = ((photo, office.index.decisions.move_of(photo.id, photo.event)) for photo in away)
        self._moves = [
            (photo, move)
            for photo, move in moves
            if move and move.target != photo.event and not self._waits(photo, move)
        ]
        self._copied: list[tuple[Photo, Move]] = []

    @property
    def has_work(self) -> bool:
        return bool(self._moves)

    def copy(self) -> None:
        """A photo that cannot be copied holds up no other."""
        with ExitStack() as stack:
            logos = {move.logo for photo, move in self._moves if move.logo is not None and photo.preview}
            redrawers = {logo: stack.enter_context(Redrawer(self._objects, logo)) for logo in logos}

            def copy_one(each: tuple[Photo, Move]) -> UploaderError | None:
                photo, move = each
                try:
                    self._copy_photo(photo, move.target, None if move.logo is None else redrawers.get(move.logo))
                except UploaderError as error:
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
        has_new_preview = self._at(self._name(photo, move.target, is_original=False), photo, move.target)
        return move.logo is not None and photo.id not in self._originals and not has_new_preview

    def _name(self, photo: Photo, event: str, *, is_original: bool) -> str:
        folders, version = self._office.folders, (photo.original if is_original else photo.preview) or photo.main
        return (folders.of_originals if is_original else folders.of_previews)(event) + version.name.rpartition("/")[2]

    def _at(self, name: str, photo: Photo, event: str) -> Version | None:
        there = self._versions.get((event, photo.stem), ())
        return next((each for each in there if each.name == name and each.is_current), None)

    def _copy_photo(self, photo: Photo, target: str, redrawer: Redrawer | None) -> None:
        for latest in photo.objects:
            name = self._name(photo, target, is_original=latest is photo.original)
            there, original = self._at(name, photo, target), self._originals.get(photo.id)
            if redrawer and latest is photo.preview:
                if there or (original and redrawer.redraw(latest.name, original.name, name)):
                    continue
            elif there and there.etag == latest.etag:
                continue
            if there and not photo.id.stand_id:  # only a key says that two objects are one photo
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
