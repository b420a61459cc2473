"""All that outlives a crash: the stand's disk and the server. A photo's bytes are its hash."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.photo import Photo
from stand_uploader.stand.core.bookings import Calendar
from stand_uploader.stand.core.model import FileStat, Record, SourceFile

BOOKINGS = (
    Booking(event="friday", starts_at=0, ends_at=300, logo="f" * 64),
    Booking(event="saturday", starts_at=400, ends_at=10**6, logo="5" * 64),
)


class File(NamedTuple):
    sha256: str
    stat: FileStat


class Copy(NamedTuple):
    record: Record
    source: SourceFile
    is_flushed: bool


class Row(NamedTuple):
    sha256: str
    source: SourceFile
    proven_at: float | None
    is_done: bool


class Failure(NamedTuple):
    photo: Photo
    source: SourceFile
    kind: str
    has_bytes: bool


@dataclass
class World:
    # The disk.
    folder: dict[str, File] = field(default_factory=dict)
    copies: dict[str, Copy] = field(default_factory=dict)
    records: dict[str, Record] = field(default_factory=dict)
    rows: dict[str, Row] = field(default_factory=dict)
    erased: set[str] = field(default_factory=set)
    processed: Counter = field(default_factory=Counter)
    failed: dict[str, Failure] = field(default_factory=dict)
    calendar: Calendar = field(default_factory=Calendar)
    addresses: object = None
    # The server.
    originals: dict[str, set] = field(default_factory=dict)  # for each hash, every (bucket, name) that holds it
    previews: dict[str, set] = field(default_factory=dict)
    kept: dict[tuple, int] = field(default_factory=dict)  # bytes of unfinished originals
    just_stored: list[str] = field(default_factory=list)
    # What really happened, which only the checks read.
    files_written: Counter = field(default_factory=Counter)
    arrivals: dict[str, set] = field(default_factory=dict)  # for each hash, the bucket and true event of each pick-up
    excused: set[str] = field(default_factory=set)  # overwritten with no safety copy, which no promise covers
    unwanted: set[str] = field(default_factory=set)  # withdrawn or erased
    reassigned: set[str] = field(default_factory=set)
    forgotten: set[str] = field(default_factory=set)  # read, and then a crash left neither a copy nor a record

    def on_disk(self):
        return {
            *(file.sha256 for file in self.folder.values()),
            *(copy.record.photo.sha256 for copy in self.copies.values()),
            *(failure.photo.sha256 for failure in self.failed.values() if failure.has_bytes),
            *+self.processed,
        }

    def holds(self, photo):
        """Whether the bucket has both objects where this photo belongs."""
        has_original = (photo.bucket, photo.full_object) in self.originals.get(photo.sha256, ())
        return has_original and (photo.bucket, photo.low_object) in self.previews.get(photo.sha256, ())

    def is_safe(self):
        """What `status` would say, from the disk alone."""
        is_waiting = self.folder or self.copies or any(not row.is_done for row in self.rows.values())
        return not is_waiting and all(failure.kind == "withdrawn" for failure in self.failed.values())


def event_at(time):
    return next((each.event for each in BOOKINGS if each.starts_at <= time < each.ends_at), "unsorted")
