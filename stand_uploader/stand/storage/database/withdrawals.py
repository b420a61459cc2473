"""Each withdrawal is kept both in the ledger and in the records, so that damage to either forgets none."""

from collections.abc import Iterator

from stand_uploader.protocol.photo import Photo
from stand_uploader.stand.core.model import Record
from stand_uploader.stand.storage.database.changes import ADD_PHOTO, Statement
from stand_uploader.stand.storage.database.ledger import Ledger
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.database.schema import PHOTO_COLUMNS, photo_from, row_of


def restoring(ledger: Ledger, records: Records) -> Iterator[Statement]:
    """The statements that give the records each withdrawal that only the ledger has."""
    known, sql = recorded(records), f"{ADD_PHOTO} ON CONFLICT DO UPDATE SET withdrawn = 1"
    for photo, _ in ledger.withdrawals():
        if photo.sha256 not in known:
            yield sql, (photo.taken_ms / 1000, photo.key, *row_of(Record(photo, withdrawn=True)))


def unsent(ledger: Ledger, records: Records) -> list[Photo]:
    """The photos whose withdrawal the bucket lacks. One that the office has erased needs none. Raises sqlite3.Error."""
    listed = ledger.withdrawals()
    photos = recorded(records) | {each.photo.sha256: each.photo for each in listed}
    sent = {each.photo.sha256 for each in listed if each.is_sent}
    return [photo for sha256, photo in photos.items() if sha256 not in sent and not records.is_erased(sha256)]


def recorded(records: Records) -> dict[str, Photo]:
    """The photos that the records call withdrawn, by hash."""
    rows = records.query(f"SELECT {PHOTO_COLUMNS} FROM photos INDEXED BY photos_withdrawn WHERE withdrawn")
    return {photo.sha256: photo for photo in map(photo_from, rows)}
