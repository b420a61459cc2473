"""Signed addresses for previews. A signature holds for one object, so none leads to an original."""

from stand_uploader.protocol.photo import Photo
from stand_uploader.s3.client import Bucket

LIFE_S = 7 * 86400  # the most that S3 allows
STEADY_S = 600  # signing times are rounded down, so that a code does not change under a guest's phone


def presigned(bucket: Bucket, photo: Photo, server_time: float) -> str:
    """Needs no network."""
    return bucket.signer.presigned(photo.bucket, photo.low_object, server_time - server_time % STEADY_S, LIFE_S)
