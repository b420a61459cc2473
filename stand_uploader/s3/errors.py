"""The one place that decides whether an answer, or the lack of one, means RetryableError or RefusedError."""

import errno
import socket
import ssl
from collections.abc import Iterator
from xml.etree import ElementTree

import urllib3

from stand_uploader.errors import RefusedError, RetryableError, ServerCause, UploaderError

KEY = (ServerCause.KEY, "Check MINIO_ACCESS_KEY and MINIO_SECRET_KEY, or ask the office for a new key.")
DENIED = (ServerCause.DENIED, "Check STAND_ID and MINIO_BUCKET, or ask the office to allow this key s3:PutObject.")
REFUSALS = {
    "InvalidAccessKeyId": KEY,
    "SignatureDoesNotMatch": KEY,
    "AccessDenied": DENIED,
    "AllAccessDisabled": DENIED,
    "InvalidBucketName": (
        ServerCause.BUCKET_NAME,
        "Correct MINIO_BUCKET: 3 to 63 small letters, digits, dots and dashes.",
    ),
}
FULL = (ServerCause.SERVER_FULL, "Ask the office to make room on the server. Photos wait on the stand.")
TOO_LARGE = (ServerCause.TOO_LARGE, "Raise the upload size limit on the server or its proxy. Smaller files go on.")
GARBLED = (ServerCause.CHECKSUM, "It is sent again. If this lasts, something on the way changes uploads; use https.")
REGION = (ServerCause.REGION, "Set MINIO_REGION to the server's region.")
BUSY = (ServerCause.SERVER, "Nothing to do: it is tried again. If this lasts, tell the office.")
DELAYS = {
    "NoSuchBucket": (ServerCause.NO_BUCKET, "Correct MINIO_BUCKET, or ask the office to make the bucket."),
    "RequestTimeTooSkewed": (ServerCause.CLOCK, "Set the stand's clock."),
    "XMinioAdminBucketQuotaExceeded": FULL,
    "XMinioStorageFull": FULL,
    "QuotaExceeded": FULL,
    "EntityTooLarge": TOO_LARGE,
    "BadDigest": GARBLED,
    "XAmzContentChecksumMismatch": GARBLED,
    "XAmzContentSHA256Mismatch": GARBLED,
    "AuthorizationHeaderMalformed": REGION,
    "InvalidRegion": REGION,
    "PermanentRedirect": REGION,
}
# These say nothing about the link: other photos may get through.
ABOUT_ONE_UPLOAD = (TOO_LARGE[0], GARBLED[0])
CHECK_NETWORK = "Check the Wi-Fi or the cable. Photos wait on the stand and go by themselves."
NOT_YET_VALID, EXPIRED = 9, 10  # OpenSSL's codes


def from_answer(status: int, body: bytes) -> UploaderError:
    """For any answer but the one hoped for. Only S3's own XML can refuse."""
    return from_code(status, *_s3_error(body))


def from_code(status: int, code: str, message: str) -> UploaderError:
    """`code` is empty unless S3 itself gave it."""
    code, message = code[:80], message[:300]
    if code in REFUSALS:
        cause, hint = REFUSALS[code]
        return RefusedError(cause, f"The server refuses: {code}: {message}", hint)
    if code:
        cause, hint = DELAYS.get(code, BUSY)
        return RetryableError(cause, f"The server answers {code}: {message}", hint)
    if status == 413:
        return RetryableError(TOO_LARGE[0], "A proxy answers 413: the file is too large for it.", TOO_LARGE[1])
    if status == 429 or (status >= 500 and status != 511):
        return RetryableError(BUSY[0], f"The server or its proxy answers {status}.", BUSY[1])
    return RetryableError(
        ServerCause.PORTAL,
        f"Something other than the photo server answers ({status}), probably the Wi-Fi's login page.",
        "Open a browser on this network and log in, or check MINIO_ENDPOINT.",
    )


def unproven() -> RetryableError:
    return RetryableError(GARBLED[0], "The server's checksum does not match what was sent.", GARBLED[1])


def from_exception(error: BaseException) -> RetryableError:
    """For a request that got no answer."""
    chain = list(_chain(error))
    for link in chain:
        if isinstance(link, ssl.SSLCertVerificationError):
            return _bad_certificate(link)
        if isinstance(link, socket.gaierror):
            return RetryableError(
                ServerCause.DNS, "The server's name cannot be looked up.", f"Check MINIO_ENDPOINT. {CHECK_NETWORK}"
            )
        if isinstance(link, ConnectionRefusedError):
            hint = "Check the port in MINIO_ENDPOINT, and ask the office whether the server is running."
            return RetryableError(ServerCause.NO_SERVER, "Nothing answers at the server's address.", hint)
        if isinstance(link, OSError) and link.errno in (
            errno.ENETUNREACH,
            errno.EHOSTUNREACH,
            errno.ENETDOWN,
        ):
            return RetryableError(ServerCause.NO_ROUTE, "There is no route to the server.", CHECK_NETWORK)
        if isinstance(link, ssl.SSLError) and "EOF" not in str(link):
            hint = "Log in to the Wi-Fi if it has a login page, and check the scheme and port in MINIO_ENDPOINT."
            return RetryableError(ServerCause.TLS, "No secure connection could be made.", hint)
    if any(isinstance(link, TimeoutError) for link in chain):
        return RetryableError(ServerCause.STALLED, "The server has gone silent.", CHECK_NETWORK)
    if any(isinstance(link, urllib3.exceptions.NewConnectionError) for link in chain):
        return RetryableError(ServerCause.NO_ROUTE, "The server cannot be reached.", CHECK_NETWORK)
    return RetryableError(ServerCause.BROKEN, "The connection to the server broke.", CHECK_NETWORK)


def _bad_certificate(error: ssl.SSLCertVerificationError) -> RetryableError:
    hint = "Log in to the Wi-Fi if it has a login page. For a private certificate authority, set MINIO_CA_FILE."
    if getattr(error, "verify_code", None) in (NOT_YET_VALID, EXPIRED):
        hint = "Check the stand's clock. If it is right, the server needs a new certificate."
    why = getattr(error, "verify_message", error)
    return RetryableError(ServerCause.CERTIFICATE, f"The server's certificate is not trusted: {why}", hint)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _s3_error(body: bytes) -> tuple[str, str]:
    try:
        root = ElementTree.fromstring(body)
    except (ElementTree.ParseError, ValueError, LookupError):
        return "", ""
    if root.tag.rpartition("}")[2] != "Error":
        return "", ""
    return root.findtext("{*}Code", ""), root.findtext("{*}Message", "")
