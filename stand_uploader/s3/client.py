"""Makes signed requests to S3, and proves that what it puts has arrived.

The SDK builds and signs each request. Its `put_object` is not used: it holds the body in memory, hashes
it again, signs with the stand's clock and takes a portal's page for success.
"""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from typing import BinaryIO
from urllib.parse import SplitResult, quote
from xml.etree import ElementTree

import urllib3

from stand_uploader import __version__
from stand_uploader.errors import RetryableError, ServerCause
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3 import errors
from stand_uploader.s3.answers import NO_STORE, Answer, ServerClock
from stand_uploader.s3.connecting import SpareConnection
from stand_uploader.s3.pool import connection_pool
from stand_uploader.s3.sdk_internals import Signer
from stand_uploader.s3.transport import LEAST_SILENCE_S, MOST_SILENCE_S, STALL_S, Patience
from stand_uploader.s3.upload import Pace, Upload, object_headers
from stand_uploader.settings import Store

MAX_ANSWER_BYTES, MAX_ERROR_BYTES = 2**16, 2**12
SLOWEST_BYTES_PER_S, MOST_ANSWER_S = 10_000, 600
NOTHING_SHA256 = hashlib.sha256().hexdigest()

# A body that is a function gives its slices afresh for each try. The caller's headers must then state length and hash.
Body = bytes | Callable[[], Iterator[bytes]]


class Bucket:
    """Every method raises RetryableError or RefusedError when it cannot do its job."""

    def __init__(self, store: Store, *, connections: int = 16) -> None:
        self.store = store
        self.clock = ServerClock()
        self.queue_seen_at = -math.inf  # when a request last met a queue on the line, by the monotonic clock
        self.signer = Signer(store)
        self.pool = connection_pool(store, connections)

    def put(
        self, upload: Upload, *, pace: Pace | None = None, stall_s: float = STALL_S, second_try: bool = True
    ) -> None:
        """Returns only when the server has acknowledged these very bytes."""
        headers = {
            "Content-Length": str(upload.size),
            "x-amz-content-sha256": upload.sha256,
            "x-amz-checksum-sha256": upload.checksum,
        } | object_headers(upload.content_type, upload.metadata)
        on_wait = partial(pace, 0, 0) if pace else None
        try:
            answer = self.request(
                "PUT",
                upload.bucket,
                upload.name,
                headers,
                partial(upload.slices, pace),
                stall_s,
                second_try=second_try,
                on_wait=on_wait,
            )
        except RetryableError as error:
            if error.cause == ServerCause.BROKEN:
                # A server may hang up in mid-body because our clock is wrong. A short request still learns its time.
                with _after(error):
                    self.request("GET", upload.bucket, upload.name, {"Range": "bytes=0-0"}, stall_s=5, on_wait=on_wait)
            raise
        if answer.status != 200 or answer.body.strip() or "etag" not in answer.headers:
            raise errors.from_answer(answer.status, answer.body)
        if not upload.is_proven_by(answer.headers):
            raise errors.unproven()

    def copy(
        self,
        bucket: str,
        source: str,
        target: str,
        *,
        content_type: str,
        metadata: Mapping[str, str],
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Copies on the server, which costs no bandwidth. The copy has none of the source's metadata."""
        copying = {"x-amz-copy-source": copy_source(bucket, source), "x-amz-metadata-directive": "REPLACE"}
        answer = self.request(
            "PUT", bucket, target, copying | object_headers(content_type, metadata) | {**(headers or {})}
        )
        if not result_field(answer, "ETag"):
            raise errors.from_answer(answer.status, answer.body)

    def delete(self, bucket: str, name: str) -> None:
        """An object that is not there counts as deleted."""
        answer = self.request("DELETE", bucket, name)
        if answer.status != 204 and answer.error_code != "NoSuchKey":
            raise errors.from_answer(answer.status, answer.body)

    def head(self, bucket: str, name: str) -> Answer:
        """Status 200 and the whole object's headers, or else an answer whose body says why not.

        A failed HEAD has no body, so a portal, a wrong access key and a missing object look alike. And a cache passes
        a HEAD on as a GET, which breaks its signature. So a failed HEAD is followed by a GET of one byte.
        """
        checksum = {"x-amz-checksum-mode": "ENABLED"}
        answer = self.request("HEAD", bucket, name, checksum)
        if answer.is_object:
            return answer
        answer = self.request("GET", bucket, name, checksum | {"Range": "bytes=0-0"}, most_bytes=MAX_ERROR_BYTES)
        if answer.error_code == "InvalidRange":  # the object is empty
            return self.request("GET", bucket, name, checksum, most_bytes=MAX_ERROR_BYTES)
        if answer.status != 206:
            return answer
        headers = urllib3.HTTPHeaderDict(answer.headers)
        headers["content-length"] = headers.get("content-range", "").rpartition("/")[2]
        return Answer(200, headers, b"")

    def holds_original(self, photo: Photo, content: BinaryIO) -> bool:
        answer = self.head(photo.bucket, photo.full_object)
        return describes(answer, photo) and Upload.original(photo, content).is_proven_by(answer.headers)

    def holds_preview(self, photo: Photo) -> bool:
        return describes(self.head(photo.bucket, photo.low_object), photo)

    def url(self, bucket: str, name: str | None, query: Mapping[str, str] | None = None) -> SplitResult:
        return self.signer.url(bucket, name, query)

    def request(
        self,
        method: str,
        bucket: str,
        name: str | None,
        headers: Mapping[str, str] | None = None,
        body: Body | None = None,
        stall_s: float = STALL_S,
        *,
        query: Mapping[str, str] | None = None,
        second_try: bool = True,
        on_wait: Callable[[], None] | None = None,
        most_bytes: int = MAX_ANSWER_BYTES,
    ) -> Answer:
        """Any answer is returned, with up to `most_bytes` of its body. `on_wait` may raise to cancel.

        A wrong clock gets a second try at once. So does a broken connection, unless `second_try` is off.
        """
        if method == "GET" and name:
            query = NO_STORE | {**(query or {})}
        url, headers = self.url(bucket, name, query), dict(headers or {})
        if isinstance(body, bytes):
            headers["x-amz-content-sha256"] = hashlib.sha256(body).hexdigest()

        answer_s = min(int(headers.get("Content-Length", 0)) / SLOWEST_BYTES_PER_S, MOST_ANSWER_S)

        def send(silence_s: float, spare: SpareConnection) -> Answer:
            with Patience(silence_s, on_wait, answer_s, self._note_queue, spare if second_try else None).applied():
                return self._send(method, url, headers, body() if callable(body) else body, stall_s, most_bytes)

        def send_twice_if_broken() -> Answer:
            with closing(SpareConnection()) as spare:
                try:
                    return send(LEAST_SILENCE_S, spare)
                except RetryableError as error:
                    if error.cause != ServerCause.BROKEN:
                        raise
                    self.pool.clear()  # whatever broke this connection has probably broken the idle ones too
                    if not second_try:
                        raise
                    with _after(error) if method == "PUT" else nullcontext():
                        return send(MOST_SILENCE_S, spare)

        skew_before, answer = self.clock.skew_s or 0, send_twice_if_broken()
        if answer.status >= 400 and abs((self.clock.skew_s or 0) - skew_before) > 300:
            # The refusal has corrected our clock. Garage hangs up unannounced after one, so this try may break too.
            return send_twice_if_broken()
        return answer

    def _note_queue(self) -> None:
        self.queue_seen_at = time.monotonic()

    def _send(
        self,
        method: str,
        url: SplitResult,
        headers: Mapping[str, str],
        body: bytes | Iterator[bytes] | None,
        stall_s: float,
        most_bytes: int,
    ) -> Answer:
        usual = {"User-Agent": f"stand-uploader/{__version__}", "x-amz-content-sha256": NOTHING_SHA256}
        try:
            response = self.pool.urlopen(
                method,
                url.geturl(),
                redirect=False,
                body=body,
                headers=self.signer.signed(method, url, {**usual, **headers}, self.clock.now()),
                timeout=stall_s,
                preload_content=False,
            )
            answer = Answer(response.status, response.headers, response.read(most_bytes))
        except urllib3.exceptions.HTTPError as error:
            raise errors.from_exception(error) from error
        if (answer.status >= 300 and body) or len(answer.body) == most_bytes:
            response.close()  # part of our body, or of theirs, may still be on its way
        response.release_conn()
        self.clock.learn_from(answer)
        return answer


@contextmanager
def _after(broken: RetryableError) -> Iterator[None]:
    """A later "no route" must not hide that the broken request was sent, and may have been stored."""
    try:
        yield
    except RetryableError as later:
        if later.cause == ServerCause.STALLED or not isinstance(later.cause, ServerCause):
            raise
        raise broken from later


def describes(answer: Answer, photo: Photo) -> bool:
    """Whether a HEAD found an object made from this photo."""
    return answer.status == 200 and answer.headers.get("x-amz-meta-sha256") == photo.sha256


def copy_source(bucket: str, name: str) -> str:
    return quote(f"/{bucket}/{name}")


def result_field(answer: Answer, name: str) -> str:
    """A field of S3's XML result, or "". A copy or a join that fails late still has the status 200."""
    with suppress(ElementTree.ParseError, ValueError, LookupError):
        result = ElementTree.fromstring(answer.body.strip())
        if answer.status == 200 and result.tag.endswith("Result"):
            return result.findtext(f"{{*}}{name}", "")
    return ""
