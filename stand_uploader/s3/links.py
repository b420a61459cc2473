"""Signed addresses for previews. A signature holds for one object, so none leads to an original."""

from contextlib import suppress

from stand_uploader.core.model import Photo
from stand_uploader.errors import CommandCause, Problem, UploaderError
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.heads import head

LIFE_S = 7 * 86400  # the most that S3 allows
STEADY_S = 600  # signing times are rounded down, so that a code does not change under a guest's phone
TIMEOUT_S = 3
UNREADABLE = Problem(
    CommandCause.UNREADABLE,
    "Guests' links do not open: the server does not let the stand's key read previews.",
    "Ask the office for a key that is allowed s3:GetObject, or set GUEST_BASE_URL.",
)


def presigned(bucket: Bucket, photo: Photo, server_time: float) -> str:
    """Needs no network."""
    return bucket.signer.presigned(photo.bucket, photo.low_object, server_time - server_time % STEADY_S, LIFE_S)


def may_read(bucket: Bucket, bucket_name: str, name: str) -> bool | None:
    """Whether the key may read a stored object; None if the server did not say. S3's answer sets `bucket.clock`."""
    with suppress(UploaderError):
        answer = head(bucket, bucket_name, name, TIMEOUT_S)
        if answer.is_from_s3:
            return {200: True, 401: False, 403: False}.get(answer.status)
    return None
