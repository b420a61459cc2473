"""The one place that decides whether an answer, or the lack of one, means RetryableError or RefusedError."""

import errno
import socket
import ssl
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

import urllib3

from stand_uploader.errors import Cause, RefusedError, RetryableError, ServerCause, UploaderError


class S3Cause(Cause):
    UNSUPPORTED = "unsupported"  # this server lacks the call
    PROXY = "proxy"  # the one in http_proxy or https_proxy
    ADMIN_CLOSED = "admin-closed"  # by the proxy in front of the server


class CertificateNotYetValid(RetryableError):
    """Nearly always because the stand's clock is behind."""


class Advice(NamedTuple):
    cause: Cause
    hint: str

    def retryable(self, text: str) -> RetryableError:
        return RetryableError(self.cause, text, self.hint)


KEY = Advice(ServerCause.KEY, "Check MINIO_ACCESS_KEY and MINIO_SECRET_KEY, or ask the office for a new key.")
DENIED = Advice(
    ServerCause.DENIED, "Check STAND_ID and MINIO_BUCKET, or ask the office to allow this key s3:PutObject."
)
OUTSIDE_BUCKET = "ProxyRefusesPath"  # from server/bucket.caddy
REFUSALS = {
    "InvalidAccessKeyId": KEY,
    "SignatureDoesNotMatch": KEY,
    "Unauthorized": KEY,  # R2
    "AccessDenied": DENIED,
    "AllAccessDisabled": DENIED,
    OUTSIDE_BUCKET: Advice(ServerCause.BUCKET_NAME, "Set MINIO_BUCKET to the bucket that the server's proxy names."),
    "InvalidBucketName": Advice(
        ServerCause.BUCKET_NAME,
        "Correct MINIO_BUCKET: 3 to 63 small letters, digits, dots and dashes.",
    ),
}
FULL = Advice(ServerCause.SERVER_FULL, "Ask the office to make room on the server. Photos wait on the stand.")
TOO_LARGE = Advice(
    ServerCause.TOO_LARGE, "Raise the upload size limit on the server or its proxy. Smaller files go on."
)
GARBLED = Advice(
    ServerCause.CHECKSUM, "It is sent again. If this lasts, something on the way changes uploads; use https."
)
REGION = Advice(ServerCause.REGION, "Set MINIO_REGION to the server's region.")
BUSY = Advice(ServerCause.SERVER, "Nothing to do: it is tried again. If this lasts, tell the office.")
UNSUPPORTED = Advice(S3Cause.UNSUPPORTED, "This server cannot do that. docs/other-servers.md says what works on each.")
RETRYABLE = {
    "NotImplemented": UNSUPPORTED,
    "MethodNotAllowed": UNSUPPORTED,
    "NoSuchBucket": Advice(ServerCause.NO_BUCKET, "Correct MINIO_BUCKET, or ask the office to make the bucket."),
    "RequestTimeTooSkewed": Advice(ServerCause.CLOCK, "Set the stand's clock."),
    "XMinioAdminBucketQuotaExceeded": FULL,
    "XMinioStorageFull": FULL,
    "QuotaExceeded": FULL,
    "EntityTooLarge": TOO_LARGE,
    "BadDigest": GARBLED,
    "InvalidDigest": GARBLED,
    "XAmzContentChecksumMismatch": GARBLED,
    "XAmzContentSHA256Mismatch": GARBLED,
    "AuthorizationHeaderMalformed": REGION,
    "InvalidRegion": REGION,
    "PermanentRedirect": REGION,
}
# Garage gives one code to several causes, so the start of its message is the only way to tell them apart.
GARAGE_CODES = {
    "Forbidden: No such key": "InvalidAccessKeyId",
    "Forbidden: Invalid signature": "SignatureDoesNotMatch",
    "Forbidden: Bucket size quota": "QuotaExceeded",
    "Forbidden: Object quota": "QuotaExceeded",
    "Bad request: Date is too old": "RequestTimeTooSkewed",
}
TWO_REASONS = "Either the secret is wrong, or a proxy does not pass on the Host header as it is, with its port."
CHECK_NETWORK = "Check the Wi-Fi or the cable. Photos wait on the stand and go by themselves."
CHECK_PROXY = "Check http_proxy, https_proxy and no_proxy. A login is written as http://USER:PASSWORD@HOST:PORT."
NOT_YET_VALID, EXPIRED = 9, 10  # OpenSSL's codes


def from_answer(status: int, body: bytes) -> UploaderError:
    """For an answer that is no success. It is a RefusedError only if its body is S3's own XML."""
    return from_code(status, *code_and_message(body))


def from_code(status: int, code: str, message: str) -> UploaderError:
    """`code` is empty unless S3 itself gave it."""
    code, message = code[:80], message[:300]
    meaning = next((meant for start, meant in GARAGE_CODES.items() if message.startswith(start)), code)
    if meaning in REFUSALS:
        cause, hint = REFUSALS[meaning]
        why = f" {TWO_REASONS}" if meaning == "SignatureDoesNotMatch" else ""
        return RefusedError(cause, f"The server refuses: {code}: {message}{why}", hint)
    if code:
        return RETRYABLE.get(meaning, BUSY).retryable(f"The server answers {code}: {message}")
    if status == 407:
        return RetryableError(S3Cause.PROXY, "The proxy wants a user name and password (407).", CHECK_PROXY)
    if status == 413:
        return TOO_LARGE.retryable("A proxy answers 413: the file is too large for it.")
    if status == 429 or (status >= 500 and status != 511):  # 511 is a portal's
        return BUSY.retryable(f"The server or its proxy answers {status}.")
    return RetryableError(
        ServerCause.PORTAL,
        f"Something other than the photo server answers ({status}), probably the Wi-Fi's login page.",
        "Open a browser on this network and log in, or check MINIO_ENDPOINT.",
    )


def unproven() -> RetryableError:
    return GARBLED.retryable("The server's checksum does not match what was sent.")


def from_exception(error: BaseException) -> RetryableError:
    """For a request that got no answer."""
    found = _from_chain(error)
    if isinstance(error, urllib3.exceptions.ProxyError) and found.cause in (ServerCause.NO_SERVER, ServerCause.BROKEN):
        return RetryableError(S3Cause.PROXY, f"The proxy does not let us through: {error.original_error}", CHECK_PROXY)
    return found


def _from_chain(error: BaseException) -> RetryableError:
    chain = list(_chain(error))
    for cause in chain:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return _bad_certificate(cause)
        if isinstance(cause, socket.gaierror):
            return RetryableError(
                ServerCause.DNS, "The server's name cannot be looked up.", f"Check MINIO_ENDPOINT. {CHECK_NETWORK}"
            )
        if isinstance(cause, ConnectionRefusedError):
            hint = "Check the port in MINIO_ENDPOINT, and ask the office whether the server is running."
            return RetryableError(ServerCause.NO_SERVER, "Nothing answers at the server's address.", hint)
        if isinstance(cause, OSError) and cause.errno in (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ENETDOWN):
            return RetryableError(ServerCause.NO_ROUTE, "There is no route to the server.", CHECK_NETWORK)
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError | ssl.SSLZeroReturnError):
            hint = "Log in to the Wi-Fi if it has a login page, and check the scheme and port in MINIO_ENDPOINT."
            return RetryableError(ServerCause.TLS, "No secure connection could be made.", hint)
    if any(isinstance(cause, TimeoutError) for cause in chain):
        return RetryableError(ServerCause.STALLED, "The server has gone silent.", CHECK_NETWORK)
    if any(isinstance(cause, urllib3.exceptions.NewConnectionError) for cause in chain):
        return RetryableError(ServerCause.NO_ROUTE, "The server cannot be reached.", CHECK_NETWORK)
    return RetryableError(ServerCause.BROKEN, "The connection to the server broke.", CHECK_NETWORK)


def _bad_certificate(error: ssl.SSLCertVerificationError) -> RetryableError:
    hint = "Log in to the Wi-Fi if it has a login page. For a private certificate authority, set MINIO_CA_FILE."
    verify_code = getattr(error, "verify_code", None)
    if verify_code in (NOT_YET_VALID, EXPIRED):
        hint = "Check the stand's clock. If it is right, the server needs a new certificate."
    why = getattr(error, "verify_message", error)
    kind = CertificateNotYetValid if verify_code == NOT_YET_VALID else RetryableError
    return kind(ServerCause.CERTIFICATE, f"The server's certificate is not trusted: {why}", hint)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def code_and_message(body: bytes) -> tuple[str, str]:
    """Empty unless the body is S3's XML for an error."""
    try:
        root = ElementTree.fromstring(body)
    except (ElementTree.ParseError, ValueError, LookupError):
        return "", ""
    if root.tag.rpartition("}")[2] != "Error":
        return "", ""
    return root.findtext("{*}Code", ""), root.findtext("{*}Message", "")
