"""All that outlives a crash: the stand's disk, the server and the office. A photo's bytes are its hash."""

import sqlite3
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from stand_uploader.protocol.bookings import Booking
from stand_uploader.stand.core.bookings import Calendar
from stand_uploader.stand.core.model import FileStat, Record, SourceFile
from stand_uploader.stand.storage.database import schema
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.failure_files import Reason

START = 10_000
# Short, so that most runs reach each booking and the gap between two.
BOOKINGS = (
    Booking(event="friday", starts_at=0, ends_at=START + 5, logo="f" * 64),
    Booking(event="saturday", starts_at=START + 8, ends_at=START + 20, logo="5" * 64),
    Booking(event="sunday", starts_at=START + 20, ends_at=10**6),
)
STALE, TYPO = "stale", "phtoos"  # the stand's EVENT, and a bucket that does not exist


class File(NamedTuple):
    sha256: str
    stat: FileStat


class Copy(NamedTuple):
    record: Record
    source: SourceFile
    is_flushed: bool


class Failure(NamedTuple):
    source: SourceFile
    reason: Reason

    @property
    def has_bytes(self):
        return self.reason.kind != "lost"


class PickUp(NamedTuple):
    """The truth about one file that brought a photo."""

    bucket: str
    at: float
    chosen_event: str
    boot_id: str


class World:
    def __init__(self):
        # The disk. The records are the product's own, in SQLite.
        self.folder: dict[str, File] = {}
        self.copies: dict[str, Copy] = {}
        self.database = sqlite3.connect(":memory:")
        schema.migrate(self.database)
        self.records = Records(self.database)
        self.processed = Counter()
        self.failed: dict[str, Failure] = {}
        self.calendar, self.addresses, self.orders_done = Calendar(), None, 0
        # The server. For each hash, the photo as it was uploaded to each (bucket, event).
        self.originals, self.previews = {}, {}
        self.kept = {}  # bytes of unfinished originals
        self.orders = []

    def write(self, changes):
        with self.database:
            for statement, values in changes:
                self.database.execute(statement, values)

    def on_record(self):
        return [sha256 for (sha256,) in self.records.query("SELECT sha256 FROM photos ORDER BY rowid")]

    def on_disk(self):
        return {
            *(file.sha256 for file in self.folder.values()),
            *(copy.record.photo.sha256 for copy in self.copies.values()),
            *(failure.reason.photo.sha256 for failure in self.failed.values() if failure.has_bytes),
            *+self.processed,
        }

    def objects_of(self, photo):
        """The original and the preview where this photo belongs. Each is None if it is not there."""
        return [each.get(photo.sha256, {}).get((photo.bucket, photo.event)) for each in (self.originals, self.previews)]

    def places_of(self, sha256):
        return {*self.originals.get(sha256, ()), *self.previews.get(sha256, ())}


@dataclass
class History:
    """What really happened, which only the checks read. The sets hold hashes."""

    written: Counter = field(default_factory=Counter)
    pick_ups: dict[str, list[PickUp]] = field(default_factory=dict)
    proven: set[str] = field(default_factory=set)
    excused: set[str] = field(default_factory=set)  # overwritten with no safety copy, which no promise covers
    erased: set[str] = field(default_factory=set)
    withdrawn: set[str] = field(default_factory=set)
    vanished: set[str] = field(default_factory=set)  # deleted from the bucket behind the stand's back
    forgotten: set[str] = field(default_factory=set)  # picked up, and then a crash left nothing durable of that
    uninformed: set[str] = field(default_factory=set)  # sent while the server denied the stand its bookings
    moved_to: dict[str, str] = field(default_factory=dict)
    moved_from: set[tuple[str, str]] = field(default_factory=set)  # hash and event, once the stand has the order

    @property
    def owed(self):
        return self.written.keys() - self.excused - self.erased

    @property
    def due_in_bucket(self):
        return self.owed - self.withdrawn - self.vanished


def event_at(time):
    return next((each.event for each in BOOKINGS if each.starts_at <= time < each.ends_at), "unsorted")
