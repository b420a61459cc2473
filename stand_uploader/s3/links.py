"""Signed addresses for previews. A signature holds for one object, so none leads to an original."""

from contextlib import suppress
from datetime import UTC, datetime

import urllib3
from minio.signer import presign_v4

from stand_uploader.core.model import Photo
from stand_uploader.errors import CommandCause, Problem, UploaderError
from stand_uploader.s3.client import Bucket

LIFE_S = 7 * 86400  # the most that S3 allows
STEADY_S = 600  # signing times are rounded down, so that a code does not change under a guest's phone
KNOCK_S = 3
UNREADABLE = Problem(
    CommandCause.UNREADABLE,
    "Guests' links do not open: the server does not let the stand's key read previews.",
    "Ask the office for a key that is allowed s3:GetObject, or set GUEST_BASE_URL.",
)


def presigned(bucket: Bucket, photo: Photo, server_time: float) -> str:
    """Needs no network."""
    return presign_v4(
        method="GET",
        url=bucket.url(photo.bucket, photo.low_object),
        region=bucket.store.region,
        credentials=bucket.credentials,
        date=datetime.fromtimestamp(server_time - server_time % STEADY_S, UTC),
        expires=LIFE_S,
    ).geturl()


def may_read(bucket: Bucket, bucket_name: str, name: str) -> bool | None:
    """Whether the key may read a stored object; None if the server did not say. Any answer sets `bucket.clock`."""
    with suppress(UploaderError):
        answer = bucket.request("HEAD", bucket_name, name, stall_s=KNOCK_S)
        if answer.is_from_s3:
            return {200: True, 403: False}.get(answer.status)
    return None


def is_closed_to_guests(bucket: Bucket, url: str) -> bool:
    """Asks with no key, as a guest's phone would. A preview that is only missing is not closed."""
    with suppress(urllib3.exceptions.HTTPError):
        return bucket.pool.request("HEAD", url, redirect=False, timeout=KNOCK_S).status == 403
    return False
