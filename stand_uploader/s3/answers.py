"""What came back from a request, and the server's time as its answers tell it."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def is_from_s3(self) -> bool:
        """And so not from a portal or a proxy."""
        return "x-amz-request-id" in self.headers


class ServerClock:
    """The server's time once it has told us, whatever the stand's clock does afterwards."""

    def __init__(self) -> None:
        self._at_boot: float | None = None

    def now(self) -> float:
        return time.time() if self._at_boot is None else self._at_boot + _uptime()

    @property
    def skew_s(self) -> float | None:
        """How far the server is ahead of the stand, if known."""
        return None if self._at_boot is None else self.now() - time.time()

    def learn_from(self, answer: Answer) -> None:
        # A portal's idea of the time is not wanted.
        if answer.is_from_s3 or b"<Code>RequestTimeTooSkewed<" in answer.body:
            self.learn(answer.headers.get("date", ""))

    def learn(self, date_header: str) -> None:
        with suppress(ValueError, OverflowError):
            at_boot = parsedate_to_datetime(date_header).timestamp() - _uptime()
            # The header counts whole seconds; following its rounding would make the clock jump back and forth.
            if self._at_boot is None or abs(at_boot - self._at_boot) > 5:
                self._at_boot = at_boot


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
