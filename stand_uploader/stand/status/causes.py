"""The problems that only `status` finds."""

from stand_uploader.errors import Cause, Fixer


class StatusCause(Cause):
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
