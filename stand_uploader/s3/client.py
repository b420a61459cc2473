"""Puts objects and proves that they arrived.

The SDK builds and signs each request. Its `put_object` is not used: it holds the body in memory, hashes
it again, signs with the stand's clock and takes a portal's page for success.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import BinaryIO, NamedTuple
from urllib.parse import SplitResult, quote

import urllib3
from minio.credentials.credentials import Credentials
from minio.helpers import BaseURL, DictType
from minio.signer import sign_v4_s3
from minio.time import to_amz_date

from stand_uploader import __version__
from stand_uploader.core.model import Photo
from stand_uploader.errors import RetryableError, ServerCause
from stand_uploader.s3 import errors
from stand_uploader.s3.transport import STALL_S, ServerClock, connection_pool
from stand_uploader.s3.upload import Pace, Upload
from stand_uploader.settings import Store

MAX_ANSWER_BYTES = 2**16
NOTHING_SHA256 = hashlib.sha256().hexdigest()


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def is_from_s3(self) -> bool:
        """And so not from a portal or a proxy."""
        return "x-amz-request-id" in self.headers


class Bucket:
    """Every method raises RetryableError or RefusedError when it cannot do its job."""

    def __init__(self, store: Store, *, connections: int = 4) -> None:
        self.store = store
        self.clock = ServerClock()
        self.credentials = Credentials(store.access_key, store.secret_key)
        self.pool = connection_pool(store, connections)
        self._base_url = BaseURL(store.endpoint, store.region)

    def put(self, upload: Upload, *, pace: Pace | None = None, stall_s: float = STALL_S) -> None:
        """Returns only when the server has acknowledged these very bytes."""
        headers = {
            "Content-Length": str(upload.size),
            "Content-Type": upload.content_type,
            "x-amz-content-sha256": upload.sha256,
            "x-amz-checksum-sha256": upload.checksum,
        } | {f"x-amz-meta-{name}": value for name, value in upload.metadata.items()}
        body = partial(upload.slices, pace)
        try:
            answer = self.request("PUT", upload.bucket, upload.name, headers, body, stall_s)
        except RetryableError as error:
            if error.cause == ServerCause.BROKEN:
                # A server that dislikes our clock may hang up mid-body; a HEAD gets to hear its time.
                with suppress(RetryableError):
                    self.request("HEAD", upload.bucket, upload.name, stall_s=5)
            raise
        if answer.status != 200 or answer.body.strip() or "etag" not in answer.headers:
            raise errors.from_answer(answer.status, answer.body)
        if not upload.is_proven_by(answer.headers):
            raise errors.unproven()

    def head(self, bucket: str, name: str) -> Answer:
        return self.request("HEAD", bucket, name, {"x-amz-checksum-mode": "ENABLED"})

    def holds_original(self, photo: Photo, content: BinaryIO) -> bool:
        answer = self.head(photo.bucket, photo.full_object)
        return describes(answer, photo) and Upload.original(photo, content).is_proven_by(answer.headers)

    def holds_preview(self, photo: Photo) -> bool:
        return describes(self.head(photo.bucket, photo.low_object), photo)

    def url(self, bucket: str, name: str | None) -> SplitResult:
        return self._base_url.build(method="GET", region=self.store.region, bucket_name=quote(bucket), object_name=name)

    def request(
        self,
        method: str,
        bucket: str,
        name: str | None,
        headers: Mapping[str, str] | None = None,
        body: Callable[[], Iterator[bytes]] | None = None,
        stall_s: float = STALL_S,
    ) -> Answer:
        """Any answer is returned. A stale connection or a wrong clock gets a second try at once."""
        url = self.url(bucket, name)

        def send() -> Answer:
            return self._send(method, url, headers or {}, body() if body else None, stall_s)

        skew_before = self.clock.skew_s or 0
        try:
            answer = send()
        except RetryableError as error:
            if error.cause != ServerCause.BROKEN:
                raise
            answer = send()
        if answer.status != 200 and abs((self.clock.skew_s or 0) - skew_before) > 300:
            return send()
        return answer

    def _send(
        self,
        method: str,
        url: SplitResult,
        extra: Mapping[str, str],
        body: Iterator[bytes] | None,
        stall_s: float,
    ) -> Answer:
        now = datetime.fromtimestamp(self.clock.now(), UTC)
        headers: DictType = {
            "Host": url.netloc,
            "User-Agent": f"stand-uploader/{__version__}",
            "x-amz-date": to_amz_date(now),
            "x-amz-content-sha256": NOTHING_SHA256,
            **extra,
        }
        signed = sign_v4_s3(
            method=method,
            url=url,
            region=self.store.region,
            headers=headers,
            credentials=self.credentials,
            content_sha256=str(headers["x-amz-content-sha256"]),
            date=now,
        )
        try:
            response = self.pool.urlopen(
                method,
                url.geturl(),
                redirect=False,
                body=body,
                headers=signed,
                timeout=stall_s,
                preload_content=False,
            )
            answer = Answer(response.status, response.headers, response.read(MAX_ANSWER_BYTES))
        except urllib3.exceptions.HTTPError as error:
            raise errors.from_exception(error) from error
        if answer.status >= 300 or len(answer.body) == MAX_ANSWER_BYTES:
            response.close()  # part of our body, or of theirs, may still be in the pipe
        response.release_conn()
        # A portal's idea of the time is not wanted.
        if answer.is_from_s3 or b"<Code>RequestTimeTooSkewed<" in answer.body:
            self.clock.learn(answer.headers.get("date", ""))
        return answer


def describes(answer: Answer, photo: Photo) -> bool:
    """Whether a HEAD found an object made from this photo."""
    return answer.status == 200 and answer.headers.get("x-amz-meta-sha256") == photo.sha256
