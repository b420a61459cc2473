"""What can go wrong, sorted by what happens next. Each error carries a hint for the operator."""

from typing import NamedTuple

# Advice that several commands give.
MAKE_ROOM = "Move old photos off the stand, or set KEEP_PROCESSED_DAYS."
MEND_RECORDS = "Start the service, which makes or mends them. If it runs, try again with sudo and check STATE_DIR."


class Problem(NamedTuple):
    """Something the operator should know, and what to do about it."""

    text: str
    fix: str


class UploaderError(Exception):
    """An expected failure. `cause` is a stable word for programs; the rest is for people."""

    def __init__(self, cause: str, text: str, hint: str) -> None:
        super().__init__(text)
        self.cause = cause
        self.hint = hint

    @property
    def problem(self) -> Problem:
        return Problem(str(self), self.hint)


class RetryableError(UploaderError):
    """It may pass: the network, the clock, a proxy, a portal, a missing bucket, a full server."""


class RefusedError(UploaderError):
    """S3 itself says that the key or the bucket name is wrong. Waiting will not help."""


class BadFileError(UploaderError):
    """The file is not a usable picture."""


class LostError(UploaderError):
    """Neither the source nor a safety copy holds the photo's bytes any more."""


class AlreadyRunningError(UploaderError):
    """Another instance holds the state folder or a watched folder."""
