"""All that the engine can ask of its workers."""

from typing import Literal, NamedTuple

from stand_uploader.errors import BadFileError, Problem, UploaderError
from stand_uploader.protocol.photo import Photo, Transfer
from stand_uploader.settings import Folder
from stand_uploader.stand.core.addresses import AddressBook
from stand_uploader.stand.core.bookings import Calendar
from stand_uploader.stand.core.messages import Job, Message, Report
from stand_uploader.stand.core.model import SourceFile
from stand_uploader.stand.core.state import FileState, PhotoState


class Load(NamedTuple):
    """Reads a photo from the database. The answer is Loaded."""

    sha256: str


class Save(NamedTuple):
    """Flushes new safety copies, saves the record, then deletes finished files' copies. The answer is Saved."""

    state: PhotoState


class Run(NamedTuple):
    """Renders, uploads or checks. The answer is JobDone or JobFailed."""

    job: Job
    state: PhotoState


class Cancel(NamedTuple):
    """Breaks off the photo's running uploads, and removes what the server has kept of its original."""

    photo: Photo
    transfer: Transfer


class Move(NamedTuple):
    """Moves a finished file out of its watched folder. The answer is Moved or NotMoved."""

    file: FileState
    state: PhotoState


class Reject(NamedTuple):
    """Moves a file that never became a photo to failed/. The answer is Rejected."""

    source: SourceFile
    error: BadFileError


class FindFailures(NamedTuple):
    """Looks in failed/ for photos to send again. The answer is FailuresFound."""

    folder: Folder
    claims: tuple[str, ...] = ()  # files that a crash left under a hidden name in mid-move


class Contact(NamedTuple):
    """Hears the office's instructions and the server's time. The answer is Contacted."""


class Timer(NamedTuple):
    after_s: float
    message: Message


# These get no answer.


class DeleteCopy(NamedTuple):
    copy_id: str


class Release(NamedTuple):
    """The reader may pick up a file with this name and stat again."""

    source: SourceFile
    sha256: str


class SaveCalendar(NamedTuple):
    calendar: Calendar


class SaveAddresses(NamedTuple):
    addresses: AddressBook


class ConnectionLost(NamedTuple):
    """From now until ConnectionRestored, ReconnectDue comes after each doubling delay."""

    problem: Problem


class ConnectionRestored(NamedTuple):
    after_s: float


class NewProblem(NamedTuple):
    problem: Problem


StepName = Literal[
    "arriving",
    "rejected",
    "picked up",
    "previewed",
    "preview stored",
    "original stored",
    "retry",
    "stored",
    "failed",
    "withdrawn",
    "erased",
    "reassigned",
    "moved",
]


class Step(NamedTuple):
    """Something has happened to a file, for the log and the listeners."""

    name: StepName
    path: str
    state: PhotoState | None = None  # None for a file that is no photo, or not yet
    file: FileState | None = None
    error: UploaderError | None = None
    job: Job | None = None  # for a "retry"


Effect = (
    (Load | Save | Run | Cancel | Move | Reject | FindFailures | Contact | Timer | DeleteCopy | Release)
    | (SaveCalendar | SaveAddresses | ConnectionLost | ConnectionRestored | NewProblem | Step)
    | Report  # from the lifecycle; the engine keeps it
)
