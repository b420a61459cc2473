"""Moves photos from one event to another: copy, prove, tell the stands, and only then delete."""

from collections.abc import Iterator

from stand_uploader.errors import UploaderError
from stand_uploader.office import dispatch, schedule
from stand_uploader.office.catalog import Catalog, Filter, Item, Tick, batches, delete, grouped, in_parallel, stem_of
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.redraw import Redrawer
from stand_uploader.protocol import layout, orders
from stand_uploader.s3.objects import Version


def _new_logo(events: schedule.Schedule, source: str, target: str) -> str | None:
    """The logo that previews must be made again with, "" for none. None if they can stay as they are."""
    old, new = (events[name].booking.logo if name in events else "" for name in (source, target))
    # With no booking, they may carry any client's logo: a LOW_WATERMARK, or that of a cancelled booking.
    is_old_unknown = source not in events and source != layout.UNSORTED
    return new if old != new or (is_old_unknown and target in events) else None


class Move:
    """Running it again after an interruption finds the rest, and copies nothing twice."""

    def __init__(self, catalog: Catalog, source: str, target: str, only: Filter, tick: Tick) -> None:
        self._catalog, self._objects = catalog, catalog.objects
        self._source, self._target = source, target
        found = catalog.versions(source, tick)
        # An object that someone has deleted is left alone: copying its old versions would bring it back.
        present = {item.name for item in found if item.version.is_current and only.admits(item)}
        wanted = (item for item in found if item.name in present)
        self.photos = list(grouped(wanted, lambda item: stem_of(item.name) if item.photo else item.key).values())
        self._target_etags = {
            item.name: item.version.etag for item in catalog.versions(target, tick) if item.version.is_current
        }
        events = schedule.read(self._objects)
        self.is_target_known = target in events or bool(self._target_etags)
        self.new_logo = _new_logo(events, source, target)

    def run(self) -> Iterator[None]:
        """Yields once for each photo that is copied."""
        with Redrawer(self._objects, self.new_logo or "") as redrawer:
            for batch in batches(self.photos, orders.MOST_PHOTOS):
                yield from in_parallel(lambda photo: self._copy_photo(photo, redrawer), batch)
                items = [item for photo in batch for item in photo]
                self._tell_stands(items)
                # Previews first: a second run could not redraw one whose original had gone.
                delete(self._objects, [item.version for item in items if not item.is_original])
                delete(self._objects, [item.version for item in items if item.is_original])

    def _tell_stands(self, items: list[Item]) -> None:
        by_stand = grouped({item.photo for item in items if item.photo}, lambda photo: photo.stand_id)

        def tell(stand_id: str) -> None:
            if self.new_logo:
                dispatch.send_logo(self._objects, stand_id, self.new_logo)
            hashes = sorted(photo.hash for photo in by_stand[stand_id])
            order = orders.MoveOrder(self._source, self._target, hashes, self.new_logo)
            dispatch.send_orders(self._objects, stand_id, [order])

        list(in_parallel(tell, by_stand))

    def _copy_photo(self, versions: list[Item], redrawer: Redrawer) -> None:
        current = [item for item in versions if item.version.is_current]
        original = next((item for item in current if item.is_original), None)
        for latest in current:
            name = self._catalog.folder(self._target, of_originals=latest.is_original) + latest.key
            needs_logo = self.new_logo is not None and not latest.is_original
            if needs_logo and original and redrawer.redraw(latest.name, original.name, name):
                continue
            if self._target_etags.get(name) == latest.version.etag:
                continue
            if name in self._target_etags and not latest.photo:  # only a key says that two objects are one photo
                self._prove(latest.version, name)
            # Older versions go too: if the latest is a forgery, the real photo is among them.
            history = [item.version for item in reversed(versions) if item.name == latest.name]
            for version in history:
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
            raise UploaderError(OfficeCause.NOT_PROVEN, text, "Look at both, then run the command again.")
