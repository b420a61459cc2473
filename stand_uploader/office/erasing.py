"""Erases photos: tell the stands, record the erasure, then delete whatever is recorded as erased."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Protocol

from stand_uploader.errors import BadFileError, CommandCause, UploaderError
from stand_uploader.office import dispatch, erased
from stand_uploader.office.catalog import (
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
from stand_uploader.protocol import layout, orders, series
from stand_uploader.protocol.documents import SHA256
from stand_uploader.protocol.photo import NUMBER_LENGTH
from stand_uploader.s3.objects import Version
from stand_uploader.s3.pieces import erase_pieces

NUMBER = re.compile(f"[0-9a-f]{{{NUMBER_LENGTH}}}")
PREVIEWED = ("jpg", "png", "gif")  # what the original of a preview may be
MOST_ROUNDS = 3
FEW = 20  # photos for which a few requests each cost less than listing their folders


class Meter(Protocol):
    def tick(self) -> None: ...


# Shows progress: given what is being done, and how many steps it has if that is known.
Show = Callable[[str, int | None], AbstractContextManager[Meter]]


class Eraser:
    def __init__(self, catalog: Catalog, show: Show, texts: Collection[str] = ()) -> None:
        """`texts` are what `find` will be asked for. Keys and links spare it the listing of the whole bucket."""
        self._catalog, self._objects, self._show = catalog, catalog.objects, show
        self.erased = erased.read(self._objects)
        self.told: set[str] = set()  # the stands that it has sent an order
        self._folders: set[str] = set()  # that were asked for whole
        self._look(lambda tick: self._events_of(texts, tick) or catalog.everything(tick))

    def has(self, photo: PhotoId) -> bool:
        return photo in self._copies

    def was_erased(self, event: str) -> bool:
        return self._catalog.folder(event) in self.erased.folders

    def items_of(self, photo: PhotoId) -> list[Item]:
        return self._catalog.items(self._copies.get(photo, ()))

    def find(self, text: str, withdrawn: Collection[PhotoId]) -> set[PhotoId]:
        """The photos that a number, a key or a link stands for, with the same bytes as stored by any other stand."""
        known = {*self._copies, *self.erased.photos, *withdrawn}
        if link := series.parse_link(text):
            found = {photo for photo, copies in self._copies.items() if _lies_in(link.folder, copies)}
            if not found and link.folder in self.erased.folders:
                return set()
            self._folders.add(link.folder)
        elif named := photo_id(_without_query(text)):
            found = {named}  # even if the bucket has nothing of it, its stand may
        elif NUMBER.fullmatch(number := re.sub(r"^no[-.]|[\s#-]", "", text.lower())):
            found = {photo for photo in known if photo.number == number}
            self._refuse_ambiguous(number, found)
        else:
            hint = f"A photo number has {NUMBER_LENGTH} characters, 0 to 9 and a to f. Nothing was erased."
            raise UploaderError(CommandCause.NAME, f"{text[:200]} is no photo number, key or guest's link.", hint)
        if not found:
            hint = "If it has not left its stand, have it withdrawn there, or give its key. Nothing was erased."
            if link:
                hint = f"If the page has expired, give the photo's number. {hint}"
            raise UploaderError(CommandCause.NO_PHOTOS, f"No photo was found for {text[:200]}.", hint)
        hashes = {photo.hash for photo in found}
        return found | {photo for photo in known if photo.hash in hashes}

    def still_coming(self, text: str) -> int:
        """How many photos a guest's page is waiting for. Only their stand knows which they are."""
        link = series.parse_link(text)
        if link and (found := self._objects.get(link.folder + series.MANIFEST)):
            with suppress(ValueError, TypeError, OverflowError):
                return int(series.Manifest.from_bytes(found[0]).coming)
        return 0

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
        """Also finishes the earlier erasures that it comes across. Returns how many objects and versions it deleted.

        The stands in `also_tell` will refuse the photos too, and will name any of them that they have stored.
        """
        self._send_orders(photos, also_tell)
        items = [*others, *(item for photo in photos for item in self.items_of(photo))]
        entry = erased.Erased(photos, {item.key for item in items if item.is_original}, self._folders)
        if not self.erased.covers(entry):
            erased.add(self._objects, entry)
        all_erased, deleted = photos | self.erased.photos, 0
        to_delete = [*(item.version for item in others), *self._versions_of(all_erased)]
        # Looking again proves that all is gone, and catches an upload that ended meanwhile.
        for _ in range(MOST_ROUNDS):
            if not to_delete:
                break
            self._abort_uploads(all_erased & self._copies.keys())
            self._delete(to_delete)
            self._look(partial(self._catalog.everything_in, self._prefixes_around(to_delete)))
            deleted, to_delete = deleted + len(to_delete), self._versions_of(all_erased)
        # A stand that deletes its guests' copies meanwhile may leave delete markers, which hold nothing.
        if not all(version.is_delete_marker for version in to_delete):
            raise UploaderError(OfficeCause.NOT_ERASED, "Some objects keep coming back.", "Run the command again.")
        return deleted

    def _versions_of(self, photos: set[PhotoId]) -> list[Version]:
        return [version for photo in photos & self._copies.keys() for version in self._copies[photo]]

    def _look(self, listing: Callable[[Tick], list[Version]]) -> None:
        with self._show("Listing the bucket", None) as meter:
            self._versions = listing(meter.tick)
        copies = grouped(self._versions, lambda version: photo_id(version.name))
        self._copies = {photo: versions for photo, versions in copies.items() if photo}

    def _events_of(self, texts: Collection[str], tick: Tick) -> list[Version]:
        """Every version in the events of these keys and links. Nothing, unless each of them leads to its photos."""
        named = [self._stems_in(text) for text in texts]
        if not named or not all(named):
            return []
        stems = {stem for each in named for stem in each}
        start = os.path.commonprefix(list(stems))  # noqa: RUF071 (these are no paths)
        near = self._catalog.starting_with(start, tick)
        found = [version for version in near if stem_of(version.name) in stems]
        if {stem_of(version.name) for version in found} != stems:
            return []
        return self._catalog.everything_in(self._prefixes_around(found, whole_events=True), tick)

    def _stems_in(self, text: str) -> set[str]:
        link = series.parse_link(text)
        names = [each.name for each in self._objects.listing(link.folder)] if link else [_without_query(text)]
        return {stem_of(name) for name in names if photo_id(name)}

    def _prefixes_around(self, versions: list[Version], *, whole_events: bool = False) -> set[str]:
        """Where these lie, and where their stands would put the rest of those photos."""
        stems = {stem_of(version.name) for version in versions}
        starts = {""} if whole_events or len(stems) > FEW else stems
        events = {item.event for item in self._catalog.items(versions)}
        stand_ids = {photo.stand_id for version in versions if (photo := photo_id(version.name))}
        folders = [self._catalog.folder(event, of_originals=kind) for event in events for kind in (True, False)]
        return {
            *(folder + start for folder in folders for start in starts),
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

        def orders_for(these: Iterable[PhotoId], *, is_own: bool) -> list[orders.EraseOrder]:
            parts = batches(sorted({described[photo] for photo in these}), orders.MOST_PHOTOS)
            return [orders.EraseOrder(dict(part), is_own) for part in parts]

        def tell(stand_id: str) -> None:
            own = {photo for photo in photos if photo.stand_id == stand_id}
            rest = {photo for photo in photos if stand_id in also_tell and photo._replace(stand_id=stand_id) not in own}
            dispatch.send_orders(self._objects, stand_id, orders_for(own, is_own=True) + orders_for(rest, is_own=False))

        self.told = {*(photo.stand_id for photo in photos), *also_tell} if photos else set()
        list(in_parallel(tell, self.told))

    def _describe(self, photo: PhotoId) -> tuple[str, int]:
        """Its SHA-256 and size, as far as the bucket tells them."""
        for item in sorted(self.items_of(photo), key=lambda item: not item.is_original):
            if item.version.is_current:
                with suppress(BadFileError):
                    sha256 = self._objects.reader.headers(item.name).get("x-amz-meta-sha256", "")
                    if SHA256.fullmatch(sha256) and photo.fits(sha256):
                        return sha256, item.version.size if item.is_original else 0
        return photo.hash, 0

    def _abort_uploads(self, photos: Collection[PhotoId]) -> None:
        """An unfinished upload holds bytes too, though no listing shows it."""

        def abort(photo: PhotoId) -> None:
            items, copies = self.items_of(photo), self._copies[photo]
            is_finished = any(item.is_original for item in items) and not _lies_in(layout.PIECES, copies)
            if is_finished and len(photos) > FEW:
                return
            for stem in {stem_of(version.name) for version in copies}:
                folders = {self._catalog.folder(item.event) for item in items}
                keys = {item.key for item in items if item.is_original} or {f"{stem}.{each}" for each in PREVIEWED}
                names = [folder + key for folder in folders for key in keys]
                bucket = self._objects.bucket
                erase_pieces(bucket, bucket.store.bucket, photo.stand_id, stem, names)

        list(in_parallel(abort, photos))

    def _delete(self, to_delete: list[Version]) -> None:
        """Guests' copies go last, so that after an interruption their link still leads to the photos."""
        for_guests = [version for version in to_delete if version.name.startswith(layout.GUESTS)]
        manifests = grouped(for_guests, lambda version: series.manifest_beside(version.name))

        def take_off_page(manifest: str) -> None:
            if found := self._objects.get(manifest):
                stems = {stem_of(version.name) for version in manifests[manifest]}
                self._objects.put(manifest, series.without(found[0], stems), series.MANIFEST_TYPE)

        with self._show("Erasing", len(to_delete) + len(manifests)) as meter:
            delete(self._objects, [each for each in to_delete if not each.name.startswith(layout.GUESTS)], meter.tick)
            for _ in in_parallel(take_off_page, manifests):
                meter.tick()
            delete(self._objects, for_guests, meter.tick)


def _lies_in(folder: str, versions: Iterable[Version]) -> bool:
    return any(version.name.startswith(folder) for version in versions)


def _without_query(text: str) -> str:
    """Of a key, an object's name or a direct link."""
    return text.strip().partition("?")[0] if "://" in text else text.strip()
