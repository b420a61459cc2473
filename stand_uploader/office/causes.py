"""What can go wrong between the office and its stands."""

from stand_uploader.errors import Cause


class OfficeCause(Cause):
    OVERLAP = "overlap"
    NO_BOOKING = "no-booking"
    TOO_MANY_BOOKINGS = "too-many-bookings"
    UNREADABLE_RECORD = "unreadable-record"  # one of the office's own, in the bucket or an export folder
    AMBIGUOUS = "ambiguous"
    NOT_PROVEN = "not-proven"
    NOT_ERASED = "not-erased"
    OTHER_EVENT = "other-event"
    SEVERAL_DAYS = "several-days"
    FOLDER_BUSY = "folder-busy"
