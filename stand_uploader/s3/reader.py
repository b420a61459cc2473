"""Downloads, for the back office."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

from minio.datatypes import Object
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential
from urllib3 import BaseHTTPResponse

from stand_uploader.errors import BadFileError, CommandCause, RetryableError, ServerCause, UploaderError
from stand_uploader.s3.listing import Version
from stand_uploader.s3.sdk import TRY_AGAIN, ignoring, plain_errors, s3_client
from stand_uploader.settings import Store
from stand_uploader.threads import pause

T = TypeVar("T")

CHUNK_BYTES = 2**18
TRIES = 3


class Download(NamedTuple):
    headers: Mapping[str, str]
    chunks: Iterator[bytes]


class Reader:
    """BadFileError is about one object, and the rest can go on. Other errors are about the server or the network."""

    def __init__(self, store: Store, *, connections: int) -> None:
        self._bucket = store.bucket
        self._s3 = s3_client(store, connections)

    def older_versions(self, name: str) -> list[str]:
        """The oldest first. A server without versions has none."""

        def listing() -> list[Object]:
            with ignoring("NotImplemented"):
                return list(self._s3.list_objects(self._bucket, name, include_version=True))
            return []

        versions = self._of_object(name, listing)
        return [
            str(each.version_id)
            for each in reversed(versions)
            if each.object_name == name and each.is_latest != "true" and not each.is_delete_marker
        ]

    def read(self, name: str, consume: Callable[[Download], T], *, version: str | None = None) -> T:
        """`consume` may stop early, and is called afresh if the connection breaks."""

        def attempt() -> T:
            response = self._s3.get_object(self._bucket, name, version_id=version)
            try:
                # As stored: a Content-Encoding is the uploader's word, and could unpack to any size.
                return consume(Download(response.headers, response.stream(CHUNK_BYTES, decode_content=False)))
            finally:
                response.close()
                response.release_conn()

        return self._of_object(name, attempt)

    def stream(self, wanted: Version, start: int, stop: int) -> Iterator[bytes]:
        """For a reader of any pace. A server hangs up on a slow one, so it goes on where a connection broke."""
        tries_left = TRIES
        while start < stop:
            response = self._of_object(wanted.name, partial(self._open_range, wanted, start, stop))
            try:
                _require_range(response.headers, wanted, start, stop)
                with plain_errors():
                    while start < stop:
                        if not (chunk := response.read(min(CHUNK_BYTES, stop - start), decode_content=False)):
                            raise RetryableError(ServerCause.BROKEN, "The server's answer ended early.", TRY_AGAIN)
                        start, tries_left = start + len(chunk), TRIES
                        yield chunk
            except RetryableError:
                if not (tries_left := tries_left - 1):
                    raise
            finally:
                response.close()
                response.release_conn()

    def _open_range(self, wanted: Version, start: int, stop: int) -> BaseHTTPResponse:
        # A cache would not pass on the Range header, which the SDK signs. So a whole object is asked for without one.
        length = 0 if (start, stop) == (0, wanted.size) else stop - start
        return self._s3.get_object(self._bucket, wanted.name, offset=start, length=length, version_id=wanted.older_id)

    def _of_object(self, name: str, work: Callable[[], T]) -> T:
        try:
            return patiently(work)
        except UploaderError as error:
            with plain_errors():  # if a listing fails too, the object is not to blame
                next(self._s3.list_objects(self._bucket, name), None)
            raise BadFileError(error.cause, str(error), error.hint) from error


def _require_range(headers: Mapping[str, str], wanted: Version, start: int, stop: int) -> None:
    etag = headers.get("etag", "").removeprefix("W/").strip('"')
    is_the_object = etag == wanted.etag or (not etag and "x-amz-meta-sha256" in headers)  # a proxy may drop the ETag
    span = headers.get("content-range", f"bytes 0-{wanted.size - 1}/{wanted.size}")
    if not is_the_object or span != f"bytes {start}-{stop - 1}/{wanted.size}":
        text = f"{wanted.name} has changed since it was listed, or something other than the server answered."
        raise BadFileError(CommandCause.FAILED, text, TRY_AGAIN)


def patiently(work: Callable[[], T]) -> T:
    retrying = Retrying(
        retry=retry_if_exception_type(RetryableError),
        stop=stop_after_attempt(TRIES),
        wait=wait_exponential(0.2),
        sleep=pause,
        reraise=True,
    )
    return retrying(plain_errors()(work))
