"""All that the engine can be told. Times are monotonic unless they say otherwise."""

from enum import StrEnum
from typing import NamedTuple

from stand_uploader.errors import BadFileError, Problem, UploaderError
from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.orders import Order
from stand_uploader.protocol.photo import Photo, Transfer
from stand_uploader.settings import Folder
from stand_uploader.stand.core.addresses import AddressBook
from stand_uploader.stand.core.bookings import Arrival, ClockReading
from stand_uploader.stand.core.model import FileStat, Record, SourceFile


class Job(StrEnum):
    """The work that the scheduler hands out."""

    CHECK = "check"  # asks the bucket whether it still has a photo that was stored before
    RENDER = "render"
    PREVIEW = "preview"
    ORIGINAL = "original"


# About one photo. The engine hands these to the lifecycle.


class PickedUp(NamedTuple):
    """A reader has a whole file, and is writing its safety copy. `Copied` follows."""

    sha256: str
    source: SourceFile
    proposal: Photo  # bytes that were seen before keep their first destination instead
    arrival: Arrival
    data: bytes | None  # None for a large file
    fresh: bool  # it arrived just now, and a guest may be waiting
    noticed: float  # when the file was first seen
    stage_ms: dict[str, float]  # how long each part of picking it up took, for the log


class Copied(NamedTuple):
    sha256: str
    source_id: str
    problem: Problem | None = None  # why there is no copy


class Overwritten(NamedTuple):
    """The file has other bytes now, though its size and times are the same."""

    sha256: str
    path: str


class Resend(NamedTuple):
    """A failed photo goes again, from where it lies."""

    sha256: str
    source: SourceFile
    photo: Photo
    was_asked: bool  # by a person


class Turn(NamedTuple):
    """There is room for this photo among the uploads."""

    sha256: str


class Started(NamedTuple):
    """The scheduler has given the job a slot."""

    sha256: str
    job: Job
    is_online: bool  # uploads are going, so a preview that is rendered now is sent next


class Sending(NamedTuple):
    """A sign of life from a long upload."""

    sha256: str
    reached_bytes: int


class Kept(NamedTuple):
    """The server has kept another piece of an original."""

    sha256: str
    transfer: Transfer


class JobDone(NamedTuple):
    sha256: str
    job: Job
    photo: Photo  # as it was when the job began
    began: float
    server_time: float = 0  # Unix time
    preview: bytes | None = None  # from RENDER
    is_missing: bool = False  # from CHECK


class JobFailed(NamedTuple):
    sha256: str
    job: Job
    photo: Photo
    began: float
    error: UploaderError
    is_outage: bool = False  # the engine fills this in


class RetryDue(NamedTuple):
    sha256: str
    job: Job


class Saved(NamedTuple):
    sha256: str


class Moved(NamedTuple):
    sha256: str
    source_id: str
    place: str | None  # None if no file was put anywhere


class NotMoved(NamedTuple):
    """The file's writer may not be done with it, or the disk refuses the move."""

    sha256: str
    source_id: str
    again_in_s: float
    good_stat: FileStat | None  # the stat with which the file still held the photo; None if it does not
    problem: Problem | None = None


class MoveDue(NamedTuple):
    sha256: str
    source_id: str


class Aged(NamedTuple):
    """So many newer photos have come that this one's guest has gone."""

    sha256: str


class Reconsider(NamedTuple):
    """The bookings, the time or the addresses have changed."""

    sha256: str


class Reassign(NamedTuple):
    """The office has moved the photo from `source` to another event."""

    sha256: str
    source: str
    event: str
    logo: str | None = None  # that event's, for a preview that is not sent yet. None keeps the photo's own.


class Withdraw(NamedTuple):
    sha256: str


class Erase(NamedTuple):
    sha256: str


PhotoMessage = (
    PickedUp | Copied | Overwritten | Resend | Turn | Started | Sending | Kept | JobDone | JobFailed | RetryDue
) | (Saved | Moved | NotMoved | MoveDue | Aged | Reconsider | Reassign | Withdraw | Erase)


# About the stand as a whole.


class Recovered(NamedTuple):
    """The first message: the photos that the database lists as waiting, with how many files each has."""

    waiting: dict[str, int]


class Loaded(NamedTuple):
    sha256: str
    record: Record | None
    sources: list[tuple[SourceFile, float | None]]  # the unfinished ones, and when each was proven
    erased: bool = False


class Arriving(NamedTuple):
    """A new file is there, and is not whole yet."""

    path: str


class BadFileFound(NamedTuple):
    source: SourceFile
    error: BadFileError


class Rejected(NamedTuple):
    source: SourceFile
    error: BadFileError
    is_done: bool = True  # otherwise it has changed or gone, or there is a problem
    problem: Problem | None = None


class Swept(NamedTuple):
    folder: Folder
    claims: tuple[str, ...] = ()  # files that a crash left under a hidden name in mid-move


class FailuresFound(NamedTuple):
    folder: Folder
    resends: list[Resend]


class ReconnectDue(NamedTuple):
    """The wait between two tries in an outage is over."""


class OriginalsAtOnce(NamedTuple):
    """The uploader has measured how many originals are worth sending side by side."""

    number: int


class CheckConnection(NamedTuple):
    """Asks for a contact, since a page shows the connection's state or a heartbeat has failed."""


class Contacted(NamedTuple):
    """With no error, all that the office said has come in earlier messages."""

    began: float
    error: UploaderError | None = None


class TimeTold(NamedTuple):
    booted_at: float  # Unix time, by the server's clock


class ClockRead(NamedTuple):
    """Comes at the start, whenever the stand's clock is set, and now and then in between."""

    reading: ClockReading


class BookingsChanged(NamedTuple):
    bookings: tuple[Booking, ...]


class EventChosen(NamedTuple):
    event: str | None  # None ends the choice
    uptime_s: float


class AddressesChanged(NamedTuple):
    addresses: AddressBook


class OrderRead(NamedTuple):
    """The office has erased or moved photos."""

    order: Order
    on_record: frozenset[str]  # the full hashes of those that the records have


class Report(NamedTuple):
    """A problem shows in `status` until its topic is reported with None."""

    topic: str
    problem: Problem | None
    holds_up: bool = False  # photos wait because of it, so `status` gives its fix as the next step


class Drain(NamedTuple):
    """The service is stopping, so no further original sets off."""


Message = (
    (PhotoMessage | Recovered | Loaded | Arriving | BadFileFound | Rejected | Swept | FailuresFound | ReconnectDue)
    | (CheckConnection | Contacted | TimeTold | BookingsChanged | EventChosen | AddressesChanged)
    | (ClockRead | OriginalsAtOnce | OrderRead | Report | Drain)
)
