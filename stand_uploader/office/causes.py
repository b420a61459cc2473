"""What can go wrong in the office."""

from collections.abc import Callable
from typing import TypeVar

from stand_uploader.errors import Cause, WrongInput

T = TypeVar("T")


class OfficeCause(Cause):
    OVERLAP = "overlap"
    NAME_IN_USE = "name-in-use"
    NO_BOOKING = "no-booking"
    TOO_MANY_BOOKINGS = "too-many-bookings"
    UNREADABLE_RECORD = "unreadable-record"  # one of the office's own, in the bucket or an export folder
    AMBIGUOUS = "ambiguous"
    NOT_PROVEN = "not-proven"
    NOT_ERASED = "not-erased"
    OTHER_EVENT = "other-event"
    SEVERAL_DAYS = "several-days"
    FOLDER_BUSY = "folder-busy"
    NO_ROOM = "no-room"
    INDEX = "index"
    NO_USER = "no-user"
    NO_PORT = "no-port"
    NOT_TOLD = "not-told"
    CHANGED = "changed"  # since the page was shown
    NO_GUEST_PAGE = "no-guest-page"


def checked(field: str, read: Callable[[str], T], given: str) -> T:
    try:
        return read(given)
    except ValueError as wanted:
        raise WrongInput({field: str(wanted)}) from None
