"""The requests behind guests' pages: copies, manifests, and a look at the bucket with no key."""

from dataclasses import replace

import urllib3

from stand_uploader.errors import ServerCause, UploaderError
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3 import errors
from stand_uploader.s3.answers import Answer
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.inspection import is_there
from stand_uploader.s3.listing import uncached
from stand_uploader.s3.upload import Upload

# A phone may keep a picture. A shared cache may not, or it would outlast a withdrawal.
PICTURE_CACHING = "private, max-age=3600"
ANSWER_S = 5
LINK_LIFE_S = 7 * 86400  # the most that S3 allows
LINK_STEADY_S = 600  # signing times are rounded down to this, so that a QR code does not change while it is scanned


def presigned(bucket: Bucket, photo: Photo, server_time: float) -> str:
    """A signed address of the preview, made without the network. It opens that object alone, never the original."""
    signed_at = server_time - server_time % LINK_STEADY_S
    return bucket.signer.presigned(photo.bucket, photo.low_object, signed_at, LINK_LIFE_S)


def copy_if_there(
    bucket: Bucket, bucket_name: str, source: str, target: str, content_type: str, photo: Photo | None = None
) -> bool:
    """The copy has none of the source's metadata. False if there is no such source; else raises UploaderError."""
    headers = {"Cache-Control": PICTURE_CACHING}
    try:
        bucket.copy(bucket_name, source, target, content_type=content_type, metadata={}, headers=headers)
    except UploaderError as error:
        if error.cause in (ServerCause.SERVER, ServerCause.DENIED) and not is_there(bucket, bucket_name, source, photo):
            return False
        raise
    return True


def get_with_etag(bucket: Bucket, bucket_name: str, name: str, most_bytes: int) -> tuple[bytes | None, str | None]:
    """None twice if there is no such object. Raises UploaderError."""
    answer = bucket.request("GET", bucket_name, name, query=uncached(), most_bytes=most_bytes)
    if answer.is_object:
        return answer.body, answer.headers["etag"].removeprefix("W/")  # a proxy that compresses adds the W/
    if answer.error_code == "NoSuchKey":
        return None, None
    raise errors.from_answer(answer.status, answer.body)


def put_uncached(
    bucket: Bucket, bucket_name: str, name: str, data: bytes, content_type: str, *, replacing: str | None = None
) -> bool:
    """False if the object no longer has the ETag `replacing`. Raises UploaderError unless the bytes are proven."""
    upload = Upload.of_bytes(bucket_name, name, data, content_type, {})
    headers = {"Content-Type": content_type, "Cache-Control": "no-cache", "x-amz-checksum-sha256": upload.checksum}
    answer = bucket.request("PUT", bucket_name, name, headers | ({"If-Match": replacing} if replacing else {}), data)
    if replacing and answer.error_code in ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"):
        return False
    if replacing and answer.error_code == "NotImplemented":
        return put_uncached(bucket, bucket_name, name, data, content_type)
    if answer.status != 200 or not upload.is_proven_by(answer.headers):
        raise errors.from_answer(answer.status, answer.body)
    return True


def get_as_guest(bucket: Bucket, url: str, most_bytes: int) -> Answer | None:
    """The start of what a phone would get. None if there is no answer, or only one that may pass."""
    headers = {"Range": f"bytes=0-{most_bytes - 1}"}
    try:
        response = bucket.pool.request(
            "GET", url, headers=headers, redirect=False, timeout=ANSWER_S, preload_content=False
        )
        answer = Answer(response.status, response.headers, response.read(most_bytes))
    except urllib3.exceptions.HTTPError as error:
        if isinstance(error, urllib3.exceptions.SSLError) and bucket.store.ca_file:
            # MINIO_CA_FILE replaces the public authorities, and GUEST_BASE_URL may have its certificate from one.
            return get_as_guest(Bucket(replace(bucket.store, ca_file=None)), url, most_bytes)
        return None
    if response.length_remaining != 0:
        response.close()  # the rest is still on its way
    response.release_conn()
    return None if answer.status == 429 or answer.status >= 500 else answer
