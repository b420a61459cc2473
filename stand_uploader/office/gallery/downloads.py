"""Answers a request for an original or a ZIP: ranges, resuming, a limit on how many run at once, and ending early."""

import threading
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import quote

from flask import Response, request
from werkzeug.exceptions import PreconditionFailed, RequestedRangeNotSatisfiable, ServiceUnavailable

from stand_uploader.errors import UploaderError
from stand_uploader.logs import log
from stand_uploader.office import times
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.export.names import Exported, utc_offset_of
from stand_uploader.office.gallery import originals
from stand_uploader.office.photo import Photo
from stand_uploader.protocol.photo import CONTENT_TYPES

# Each download holds one of the server's threads. One link must not take all that downloads may have.
MOST_AT_ONCE, MOST_FOR_ONE = 28, 16
RETRY_AFTER_S = 10
CHECK_EVERY_S = 0.2

Stream = Callable[[int, int], Iterator[bytes]]

_running: Counter[str] = Counter()
_running_lock = threading.Lock()


def original(
    office: BackOffice, photo: Photo, who: str = "office", is_allowed: Callable[[], bool] = lambda: True
) -> Response:
    """The caller has asked the rule. Raises BadFileError if the bucket has no sound copy."""
    with place_for(who):
        proof = originals.prove(office, photo)
    real, booked = proof.applied_to(photo), office.schedule.events.get(photo.event)
    zone = times.fixed_zone(utc_offset_of(booked) if booked else times.utc_offset(photo.own_date))
    return download(
        lambda start, stop: originals.read(office, photo, start, stop),
        size=real.main.size,
        etag=photo.id.hash + proof.mismatch,
        name=Exported.of(real, zone).name,
        # Never the object's own type: a stand could make that a web page.
        content_type=CONTENT_TYPES.get(photo.extension.replace("jpeg", "jpg"), "application/octet-stream"),
        who=who,
        is_allowed=is_allowed,
    )


def download(
    stream: Stream, *, size: int, etag: str, name: str, content_type: str, who: str, is_allowed: Callable[[], bool]
) -> Response:
    """`is_allowed` is asked several times a second, and ends the download by saying no."""
    if request.if_match and not request.if_match.contains(etag):  # Firefox resumes with this header
        raise PreconditionFailed
    wanted = _wanted_range(size, etag)
    start, stop = wanted or (0, size)
    answer = Response(_while(is_allowed, stream(start, stop)), 206 if wanted else 200, content_type=content_type)
    answer.set_etag(etag)
    answer.content_length, answer.accept_ranges = stop - start, "bytes"
    if wanted:
        answer.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
    answer.headers["Content-Disposition"] = _attachment(name)
    answer.headers["Cache-Control"] = "private, no-cache, no-transform"
    answer.headers["X-Accel-Buffering"] = "no"  # or nginx would fetch it all to its disk, where no revocation reaches
    answer.call_on_close(_take_place(who))
    return answer


@contextmanager
def place_for(who: str) -> Iterator[None]:
    """Counts long work on a download before its answer begins."""
    leave = _take_place(who)
    try:
        yield
    finally:
        leave()


def _take_place(who: str) -> Callable[[], None]:
    def leave() -> None:
        with _running_lock:
            _running[who] -= 1

    with _running_lock:
        if _running.total() >= MOST_AT_ONCE or _running[who] >= MOST_FOR_ONE:
            raise ServiceUnavailable("Too many downloads are running.", retry_after=RETRY_AFTER_S)
        _running[who] += 1
    return leave


def _wanted_range(size: int, etag: str) -> tuple[int, int] | None:
    """None for the whole: if no range is asked for, or several, or one of other contents than these."""
    asked = request.range
    if not asked or asked.units != "bytes" or len(asked.ranges) != 1:
        return None
    if request.headers.get("If-Range", f'"{etag}"').strip() != f'"{etag}"':
        return None
    start, stop = asked.ranges[0]
    if start >= size or not size:
        raise RequestedRangeNotSatisfiable(length=size)
    return max(size + start, 0) if start < 0 else start, min(stop or size, size)


def _while(is_allowed: Callable[[], bool], chunks: Iterator[bytes]) -> Iterator[bytes]:
    """An answer that ends before its length makes the server hang up, which a browser shows as a failed download."""
    checked_at = time.monotonic()
    try:
        for chunk in chunks:
            if time.monotonic() - checked_at > CHECK_EVERY_S:
                if not is_allowed():
                    log.info("a download was ended, because its link or one of its photos was taken back")
                    return
                checked_at = time.monotonic()
            yield chunk
    except UploaderError as error:
        log.warning("a download failed", reason=str(error), fix=error.hint)


def _attachment(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    plain = "".join(char if char.isalnum() or char in "-_. " else "_" for char in letters)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"
