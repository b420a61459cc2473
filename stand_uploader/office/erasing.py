"""Erases photos: tell the stands, write it in the ledger, then delete whatever the ledger names."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Protocol

from stand_uploader import layout
from stand_uploader.errors import BadFileError, CommandCause, UploaderError
from stand_uploader.guests import series
from stand_uploader.office import dispatch, ledger, orders
from stand_uploader.office.catalog import (
    NUMBER_LENGTH,
    Catalog,
    Item,
    PhotoId,
    Tick,
    batches,
    delete,
    grouped,
    in_parallel,
    photo_id,
    stem_of,
)
from stand_uploader.office.causes import OfficeCause
from stand_uploader.s3.objects import Version
from stand_uploader.s3.pieces import erase_pieces
from stand_uploader.storage.documents import SHA256

NUMBER = re.compile(f"[0-9a-f]{{{NUMBER_LENGTH}}}")
MOST_ROUNDS = 3


class Meter(Protocol):
    def tick(self) -> None: ...


# Shows progress: given what is being done, and how many steps it has if that is known.
Show = Callable[[str, int | None], AbstractContextManager[Meter]]


class Eraser:
    def __init__(self, catalog: Catalog, show: Show) -> None:
        self._catalog, self._objects, self._show = catalog, catalog.objects, show
        self.ledger = ledger.read(self._objects)
        self._folders: set[str] = set()  # that were asked for whole
        self._look(catalog.everything)

    def has(self, photo: PhotoId) -> bool:
        return photo in self._copies

    def was_erased(self, event: str) -> bool:
        return self._catalog.folder(event) in self.ledger.folders

    def items_of(self, photo: PhotoId) -> list[Item]:
        return self._catalog.items(self._copies.get(photo, ()))

    def find(self, text: str, withdrawn: Collection[PhotoId]) -> set[PhotoId]:
        """The photos that a number, a key or a link stands for, with the same bytes as stored by any other stand."""
        known = {*self._copies, *self.ledger.photos, *withdrawn}
        if link := series.parse_link(text):
            found = {photo for photo, copies in self._copies.items() if _lies_in(link.folder, copies)}
            if not found and link.folder in self.ledger.folders:
                return set()
            self._folders.add(link.folder)
        elif named := _named_in(text):
            found = {named}  # even if the bucket has nothing of it, its stand may
        elif NUMBER.fullmatch(number := re.sub(r"^no[-.]|[\s#-]", "", text.lower())):
            found = {photo for photo in known if photo.number == number}
            self._refuse_ambiguous(number, found)
        else:
            hint = f"A photo number has {NUMBER_LENGTH} characters, 0 to 9 and a to f. Nothing was erased."
            raise UploaderError(CommandCause.NAME, f"{text[:200]} is no photo number, key or guest's link.", hint)
        if not found:
            hint = "If its stand is offline, try again once `fleet` shows it. Nothing was erased."
            raise UploaderError(CommandCause.NO_PHOTOS, f"No photo was found for {text[:200]}.", hint)
        hashes = {photo.hash for photo in found}
        return found | {photo for photo in known if photo.hash in hashes}

    def of_event(self, event: str) -> tuple[set[PhotoId], list[Item]]:
        """The event's own photos, and its other objects.

        Those are pictures put there by hand, and photos that another event holds too, as after an interrupted move.
        """
        items = self._catalog.items(self._versions)
        elsewhere = {item.photo for item in items if item.event != event and item.version.is_current}
        inside = [item for item in items if item.event == event]
        if inside:
            self._folders.add(self._catalog.folder(event))
        photos = {item.photo for item in inside if item.photo and item.photo not in elsewhere}
        return photos, [item for item in inside if item.photo not in photos]

    def erase(self, photos: set[PhotoId], others: Collection[Item] = (), also_tell: Collection[str] = ()) -> int:
        """Also finishes every earlier erasure. Returns how many objects and versions it deleted.

        The stands in `also_tell` never stored the photos, but will refuse them if the bytes turn up there.
        """
        self._send_orders(photos, also_tell)
        items = [*others, *(item for photo in photos for item in self.items_of(photo))]
        entry = ledger.Ledger(photos, {item.key for item in items if item.is_original}, self._folders)
        if not self.ledger.covers(entry):
            ledger.add(self._objects, entry)
        erased, deleted = photos | self.ledger.photos, 0
        doomed = [item.version for item in others]
        # Looking again proves that all is gone, and catches an upload that ended meanwhile.
        for _ in range(MOST_ROUNDS):
            present = erased & self._copies.keys()
            doomed += [version for photo in present for version in self._copies[photo]]
            if not doomed:
                return deleted
            self._abort_uploads(present)
            self._delete(doomed)
            self._look(partial(self._catalog.everything_in, self._folders_around(doomed)))
            deleted, doomed = deleted + len(doomed), []
        raise UploaderError(OfficeCause.NOT_ERASED, "Some of the objects keep coming back.", "Run the command again.")

    def _look(self, listing: Callable[[Tick], list[Version]]) -> None:
        with self._show("Listing the bucket", None) as meter:
            self._versions = listing(meter.tick)
        copies = grouped(self._versions, lambda version: photo_id(version.name))
        self._copies = {photo: versions for photo, versions in copies.items() if photo}

    def _folders_around(self, versions: list[Version]) -> set[str]:
        """Where these lay, and where their stands would put the rest of those photos."""
        events = {item.event for item in self._catalog.items(versions)}
        stand_ids = {photo.stand_id for version in versions if (photo := photo_id(version.name))}
        return {
            *(self._catalog.folder(event, of_originals=kind) for event in events for kind in (True, False)),
            *map(layout.guests_of, stand_ids),
            *map(layout.pieces_of, stand_ids),
        }

    def _refuse_ambiguous(self, number: str, found: set[PhotoId]) -> None:
        if len({photo.hash for photo in found}) > 1:
            names = (next((item.name for item in self.items_of(each)), f"one of {each.stand_id}") for each in found)
            text = f"The number {number} fits more than one photo: {', '.join(sorted(names))}."
            raise UploaderError(OfficeCause.AMBIGUOUS, text, "Give the key instead. Nothing was erased.")

    def _send_orders(self, photos: set[PhotoId], also_tell: Collection[str]) -> None:
        described: dict[PhotoId, tuple[str, int]] = {}
        with self._show("Reading hashes", len(photos)) as meter:
            for photo, description in in_parallel(lambda each: (each, self._describe(each)), photos):
                described[photo] = description
                meter.tick()
        own = grouped(photos, lambda photo: photo.stand_id)

        def tell(stand_id: str) -> None:
            hashes = sorted({described[photo] for photo in (photos if stand_id in also_tell else own[stand_id])})
            parts = batches(hashes, orders.MOST_PHOTOS)
            dispatch.send_orders(self._objects, stand_id, [orders.EraseOrder(dict(part)) for part in parts])

        list(in_parallel(tell, {*own, *also_tell} if photos else ()))

    def _describe(self, photo: PhotoId) -> tuple[str, int]:
        """Its SHA-256 and size, as far as the bucket tells them."""
        for item in sorted(self.items_of(photo), key=lambda item: not item.is_original):
            if item.version.is_current:
                with suppress(BadFileError):
                    sha256 = self._objects.reader.headers(item.name).get("x-amz-meta-sha256", "")
                    if SHA256.fullmatch(sha256) and photo.fits(sha256):
                        return sha256, item.version.size if item.is_original else 0
        return photo.hash, 0

    def _abort_uploads(self, photos: Iterable[PhotoId]) -> None:
        """An unfinished upload holds bytes too, though no listing shows it."""

        def abort(photo: PhotoId) -> None:
            items, copies = self.items_of(photo), self._copies[photo]
            if any(item.is_original for item in items) and not _lies_in(layout.PIECES, copies):
                return
            for stem in {stem_of(version.name) for version in copies}:
                folders = {self._catalog.folder(item.event) for item in items}
                names = [f"{folder}{stem}.{extension}" for folder in folders for extension in ("jpg", "png", "gif")]
                bucket = self._objects.bucket
                erase_pieces(bucket, bucket.store.bucket, photo.stand_id, stem, names)

        list(in_parallel(abort, photos))

    def _delete(self, doomed: list[Version]) -> None:
        """Guests' copies go last, so that after an interruption their link still leads to the photos."""
        for_guests = [version for version in doomed if version.name.startswith(layout.GUESTS)]
        manifests = grouped(for_guests, lambda version: series.manifest_beside(version.name))

        def take_off_page(manifest: str) -> None:
            if found := self._objects.get(manifest):
                stems = {stem_of(version.name) for version in manifests[manifest]}
                self._objects.put(manifest, series.without(found[0], stems), series.MANIFEST_TYPE)

        with self._show("Erasing", len(doomed) + len(manifests)) as meter:
            delete(self._objects, [each for each in doomed if not each.name.startswith(layout.GUESTS)], meter.tick)
            for _ in in_parallel(take_off_page, manifests):
                meter.tick()
            delete(self._objects, for_guests, meter.tick)


def _lies_in(folder: str, versions: Iterable[Version]) -> bool:
    return any(version.name.startswith(folder) for version in versions)


def _named_in(text: str) -> PhotoId | None:
    """A key, an object's name or a direct link."""
    return photo_id(text.strip().partition("?")[0] if "://" in text else text.strip())
