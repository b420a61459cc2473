"""Finds out whether the server answers, and whether a write would be accepted, without writing."""

import base64
import os

from stand_uploader.s3 import errors
from stand_uploader.s3.answers import Answer
from stand_uploader.s3.client import Bucket

STALL_S = 10
ALLOWED = ("NoSuchUpload", "BadDigest")  # S3 gets as far as these only for a key that may write there
WRONG_MD5 = {"Content-MD5": base64.b64encode(bytes(16)).decode()}


def knock(bucket: Bucket, folder: str) -> None:
    """Raises UploaderError unless S3 itself answers. Any answer will do, and tells the time."""
    name = f"{folder}/hello"
    answer = bucket.request("GET", bucket.store.bucket, name)
    if not answer.is_from_s3 and 400 <= answer.status < 500:  # a proxy may let nothing but uploads through
        answer = _put_stray_part(bucket, bucket.store.bucket, name)
    if not answer.is_from_s3:
        raise errors.from_answer(answer.status, answer.body)


def try_writing(bucket: Bucket, bucket_name: str, name: str) -> None:
    """Raises RetryableError or RefusedError, as a real upload under this name would."""
    answer = _put_stray_part(bucket, bucket_name, name)
    if answer.error_code == "AccessDenied":
        # On SeaweedFS parts need a right of their own. So try a plain PUT with a wrong MD5, which it rejects.
        answer = bucket.request("PUT", bucket_name, name, WRONG_MD5, b"doctor", STALL_S)
    if answer.error_code not in ALLOWED:
        raise errors.from_answer(answer.status, answer.body)


def _put_stray_part(bucket: Bucket, bucket_name: str, name: str) -> Answer:
    """Sends a part of an upload that was never begun. That needs s3:PutObject, and no server can store it."""
    query = {"partNumber": "1", "uploadId": os.urandom(16).hex()}
    return bucket.request("PUT", bucket_name, name, body=b"doctor", stall_s=STALL_S, query=query)
