"""What came back from a request, and the server's time as its answers tell it."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from stand_uploader.s3 import errors
from stand_uploader.uptime import uptime_s

# Goes in the query of each signed GET, so that no cache serves the answer again, or to someone with no access key.
NO_STORE = {"response-cache-control": "no-store"}
S3_HEADERS = ("x-amz-request-id", "x-amz-version-id", "x-amz-checksum-sha256", "x-amz-meta-sha256")
S3_ETAG = re.compile(r'(W/)?"[0-9a-f]{32}(-\d+)?"')


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def error_code(self) -> str:
        """Empty unless the body is S3's XML for an error."""
        return errors.code_and_message(self.body)[0] if self.status >= 300 else ""

    @property
    def is_from_s3(self) -> bool:
        """False for a portal's or a proxy's own answer. Garage sends no request id, so other signs count too."""
        if self.error_code or any(name in self.headers for name in S3_HEADERS):
            return True
        is_page = "html" in self.headers.get("content-type", "")
        return self.status in (200, 206, 304) and not is_page and bool(S3_ETAG.fullmatch(self.headers.get("etag", "")))

    @property
    def is_kms_encrypted(self) -> bool:
        """Then an ETag is no MD5, and only a checksum proves anything."""
        return "kms" in self.headers.get("x-amz-server-side-encryption", "")

    @property
    def is_object(self) -> bool:
        return self.status == 200 and "etag" in self.headers and self.is_from_s3


class ServerClock:
    """The server's time, counted on from its last answer. Setting the stand's clock does not change it."""

    def __init__(self) -> None:
        self.on_change: Callable[[float], None] = lambda _: None  # is given the time at which the stand booted
        self._at_boot: float | None = None

    def now(self) -> float:
        return time.time() if self._at_boot is None else self._at_boot + uptime_s()

    @property
    def skew_s(self) -> float | None:
        """How far the server is ahead of the stand, if known."""
        return None if self._at_boot is None else self.now() - time.time()

    def learn_from(self, answer: Answer) -> None:
        # A portal's clock may be wrong, and an answer from a cache has an old date.
        if not answer.is_from_s3 or "age" in answer.headers:
            return
        with suppress(ValueError, OverflowError):
            at_boot = parsedate_to_datetime(answer.headers.get("date", "")).timestamp() - uptime_s()
            # The header counts whole seconds; following its rounding would make the clock jump back and forth.
            if self._at_boot is None or abs(at_boot - self._at_boot) > 5:
                self.on_change(at_boot)  # first, so that the listener has the time before any thread uses it
                self._at_boot = at_boot
