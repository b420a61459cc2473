"""What can go wrong. Code decides by the cause; the words are for people alone."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple, Self

# Advice that several commands give.
MAKE_ROOM = "Move old photos off the stand, or set KEEP_PROCESSED_DAYS."
MEND_RECORDS = "Start the service, which makes or mends them. If it runs, try again with sudo and check STATE_DIR."


class Fixer(Enum):
    """Who can end a problem."""

    NOBODY = auto()  # it passes by itself
    ATTENDANT = auto()  # with no terminal
    OFFICE = auto()


class Cause(StrEnum):
    """A stable word for programs, and who can fix it. Each area declares its causes in a subclass."""

    fixer: Fixer

    def __new__(cls, word: str, fixer: Fixer = Fixer.OFFICE) -> Self:
        cause = str.__new__(cls, word)
        cause._value_, cause.fixer = word, fixer
        return cause

    @staticmethod
    def named(word: str, fixer: Fixer = Fixer.OFFICE) -> "Cause":
        """For a word from a file, which an area that this process has not loaded may have written."""
        causes = (cause for area in Cause.__subclasses__() for cause in area)
        if known := next((cause for cause in causes if cause == word), None):
            return known

        class Foreign(Cause):
            ONLY = word, fixer

        return Foreign.ONLY


class ServerCause(Cause):
    """The server, and the way to it."""

    NO_ROUTE = "no-route", Fixer.ATTENDANT
    DNS = "dns", Fixer.ATTENDANT
    STALLED = "stalled", Fixer.ATTENDANT
    BROKEN = "broken", Fixer.ATTENDANT
    PORTAL = "portal", Fixer.ATTENDANT
    CERTIFICATE = "certificate", Fixer.ATTENDANT  # usually a login page too
    TLS = "tls", Fixer.ATTENDANT
    NO_SERVER = "no-server"
    SERVER = "server", Fixer.NOBODY
    SERVER_FULL = "server-full"
    CLOCK = "clock"
    KEY = "key"
    DENIED = "denied"
    NO_READ = "no-read"
    NO_BUCKET = "no-bucket"
    BUCKET_NAME = "bucket-name"
    REGION = "region"
    TOO_LARGE = "too-large"
    CHECKSUM = "checksum", Fixer.NOBODY
    NO_PROGRESS = "no-progress", Fixer.ATTENDANT  # the connection carries previews, but no original
    STUCK = "stuck"  # photos wait for an earlier bucket or stand id, which the server turns down


class FileCause(Cause):
    """One file."""

    INCOMPLETE = "incomplete", Fixer.ATTENDANT
    NOT_A_PICTURE = "not-a-picture", Fixer.ATTENDANT
    TOO_LARGE = "too-large", Fixer.ATTENDANT
    FALSE_SIZE = "false-size", Fixer.ATTENDANT
    NO_PREVIEW = "no-preview", Fixer.ATTENDANT
    LOST = "lost", Fixer.ATTENDANT
    STILL_OPEN = "still-open", Fixer.ATTENDANT
    CANNOT_READ = "cannot-read"
    WITHDRAWN = "withdrawn", Fixer.NOBODY
    ERASED = "erased", Fixer.NOBODY


class StandCause(Cause):
    """The stand's disks and its service."""

    NO_FOLDER = "no-folder", Fixer.ATTENDANT
    FOLDER_HANGS = "folder-hangs", Fixer.ATTENDANT
    FOLDER_ACCESS = "folder-access"
    CANNOT_MOVE = "cannot-move"
    NO_SAFETY_COPY = "no-safety-copy"
    LOW_DISK = "low-disk"
    RECORDS = "records"
    OLD_SETTINGS = "old-settings"
    EARLIER_STATE = "earlier-state"
    LOCKED = "locked"
    NO_HEARTBEAT = "no-heartbeat"
    CLONED = "cloned"
    NOT_CLEANED_UP = "not-cleaned-up"
    BAD_INSTRUCTION = "bad-instruction"
    CANNOT_OBEY = "cannot-obey"
    WITHDRAWAL_REFUSED = "withdrawal-refused"
    NO_PAGES = "no-pages"
    COUNTING = "counting", Fixer.NOBODY
    SILENT = "silent", Fixer.ATTENDANT
    UNKNOWN = "unknown"


class StatusCause(Cause):
    """What only the verdict finds."""

    UPLOADING = "uploading", Fixer.NOBODY
    GUEST_PAGES = "guest-pages", Fixer.NOBODY  # a guest was shown a link whose page is behind
    WITHDRAWALS = "withdrawals", Fixer.NOBODY  # the bucket does not have one yet
    NOT_RUNNING = "not-running", Fixer.ATTENDANT
    NOT_UPLOADED_KIND = "not-uploaded-kind", Fixer.ATTENDANT
    PICTURE_ARRIVING = "picture-arriving", Fixer.NOBODY  # its JPEG, or its final name, may still come
    LINKED_FOLDER = "linked-folder"
    UNWATCHED_FOLDER = "unwatched-folder"
    SET_ASIDE = "set-aside"
    IN_MEMORY = "in-memory"
    REPEATS = "repeats"
    ERASED_KEPT = "erased-kept"


class CommandCause(Cause):
    """What a command or a page was asked for."""

    NAME = "name"
    NOT_TAKEN = "not-taken"
    VIDEO = "video"
    FAILED = "failed"
    UNREADABLE = "unreadable"
    NO_PHOTOS = "no-photos"
    HASH = "hash"
    NO_STAND = "no-stand"
    NOT_MINIO = "not-minio"
    NOT_LINUX = "not-linux"


class Problem(NamedTuple):
    """Something that a person should know, and what to do about it."""

    cause: Cause
    text: str
    fix: str
    names: tuple[str, ...] = ()  # of the files or folders concerned


class UploaderError(Exception):
    """An expected failure."""

    def __init__(self, cause: Cause, text: str, hint: str) -> None:
        super().__init__(text)
        self.cause = cause
        self.hint = hint

    @classmethod
    def of(cls, problem: Problem) -> Self:
        return cls(problem.cause, problem.text, problem.fix)

    @property
    def problem(self) -> Problem:
        return Problem(self.cause, str(self), self.hint)


class WrongInput(Exception):
    """What a person typed cannot be used. `faults` says, for each field, what it must be."""

    def __init__(self, faults: dict[str, str]) -> None:
        super().__init__("; ".join(f"{field}: {wanted}" for field, wanted in faults.items()))
        self.faults = faults


class RetryableError(UploaderError):
    """It may pass: the network, the clock, a proxy, a portal, a missing bucket, a full server."""


class RefusedError(UploaderError):
    """S3 itself says that the key or the bucket name is wrong. Waiting will not help."""


class BadFileError(UploaderError):
    """The file is not a usable picture."""


class LostError(UploaderError):
    """Neither the source nor a safety copy holds the photo's bytes any more."""


class WithdrawnError(UploaderError):
    """A person has withdrawn or erased the photo, so it is not sent."""


class AlreadyRunningError(UploaderError):
    """Another instance holds the state folder or a watched folder."""
