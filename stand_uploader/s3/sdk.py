"""The SDK's own clients, for the back office, and their exceptions as this package's errors."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar
from urllib.parse import urlsplit
from xml.etree.ElementTree import ParseError

import urllib3
from minio import Minio, MinioAdmin
from minio.credentials.providers import StaticProvider
from minio.error import InvalidResponseError, MinioAdminException, S3Error, ServerError

from stand_uploader.errors import Cause, ServerCause, UploaderError
from stand_uploader.s3 import errors
from stand_uploader.s3.pool import connection_pool
from stand_uploader.s3.sdk_internals import is_bucket_name, status_and_body, with_usable_address
from stand_uploader.settings import Store, WrongSettings

Client = TypeVar("Client", Minio, MinioAdmin)

TRY_AGAIN = "Check MINIO_ENDPOINT and the network, then run the command again."
# These replace the usual hints, which are written for an attendant and say to ask the office.
OFFICE_HINTS: dict[Cause, str] = {
    ServerCause.KEY: "Check MINIO_ACCESS_KEY and MINIO_SECRET_KEY.",
    ServerCause.DENIED: "Use the office's key: a stand's key may not do this.",
    ServerCause.NO_BUCKET: "Correct MINIO_BUCKET, or make the bucket with `stand-uploader provision`.",
    ServerCause.CLOCK: "Set this computer's clock.",
    ServerCause.CERTIFICATE: "Check this computer's clock. For a private certificate authority, set MINIO_CA_FILE.",
    ServerCause.SERVER: "Check the server, then run the command again.",
    ServerCause.SERVER_FULL: "Make room on the server or raise the bucket's quota, then run the command again.",
    ServerCause.DNS: TRY_AGAIN,
    ServerCause.NO_SERVER: TRY_AGAIN,
    ServerCause.NO_ROUTE: TRY_AGAIN,
    ServerCause.STALLED: TRY_AGAIN,
    ServerCause.BROKEN: TRY_AGAIN,
}


def s3_client(store: Store, connections: int = 1) -> Minio:
    if not is_bucket_name(store.bucket):
        raise WrongSettings(["MINIO_BUCKET: must be 3 to 63 small letters, digits, dots and dashes"])
    return _connect(Minio, store, connections)


def admin_client(store: Store) -> MinioAdmin:
    return _connect(MinioAdmin, store, 1)


def _connect(kind: type[Client], store: Store, connections: int) -> Client:
    store = with_usable_address(store)
    url = urlsplit(store.endpoint)
    return kind(
        endpoint=url.netloc,
        secure=url.scheme == "https",
        region=store.region,
        credentials=StaticProvider(store.access_key, store.secret_key),
        http_client=connection_pool(store, connections),
    )


@contextmanager
def plain_errors() -> Iterator[None]:
    """Whatever the SDK raises leaves as RetryableError or RefusedError."""
    try:
        yield
    except UploaderError as error:
        _for_the_office(error)
        raise
    except urllib3.exceptions.HTTPError as error:
        raise _for_the_office(errors.from_exception(error)) from error
    except (S3Error, MinioAdminException, InvalidResponseError, ServerError, ParseError, ValueError) as error:
        raise _for_the_office(errors.from_code(*_answer(error))) from error


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    """Like `suppress`, for the server's error codes."""
    try:
        yield
    except (S3Error, MinioAdminException) as error:
        if _answer(error)[1] not in codes:
            raise


def _answer(error: Exception) -> tuple[int, str, str]:
    """The status, and the server's own code and message if it gave any."""
    if isinstance(error, S3Error):
        return error.response.status, error.code or "", error.message or ""
    if isinstance(error, ServerError):
        return error.status_code, "", ""
    if isinstance(error, MinioAdminException | InvalidResponseError):
        status, body = status_and_body(error)
        with suppress(ValueError, LookupError, TypeError):
            facts = json.loads(body)  # from MinIO's admin API
            return status, facts["Code"], facts["Message"]
        return status, *errors.code_and_message(body.encode())  # the SDK skips XML that is labelled text/xml
    return 200, "", ""  # the SDK could not parse a page that it took for success


def _for_the_office(error: UploaderError) -> UploaderError:
    error.hint = OFFICE_HINTS.get(error.cause, error.hint)
    return error
