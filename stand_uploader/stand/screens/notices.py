"""What the attendant's last button did, in words that stay on the attendant's page for a while."""

import math
import time

from stand_uploader.stand.status import Status
from stand_uploader.stand.storage import failure_files
from stand_uploader.text import printable

SHOWN_S = 20


class Notice:
    def __init__(self) -> None:
        self._text, self._retried, self._until = "", "", -math.inf

    def say(self, text: str, *, retried: str = "") -> None:
        """`retried` names a failed file that is being tried again. If it fails again, the notice says so."""
        self._text, self._retried, self._until = text, retried, time.monotonic() + SHOWN_S

    def text(self, status: Status) -> str:
        if time.monotonic() > self._until:
            return ""
        # The reason file is read again, since `status` may be from before the tap.
        reasons = (failure_files.read(each.place) for each in status.failures if each.reason.name == self._retried)
        if reason := next((each for each in reasons if each and each.state == "failed"), None):
            return f"{printable(reason.name)} was tried again, and failed again. {printable(reason.reason)}"
        return self._text
