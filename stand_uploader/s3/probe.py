"""Finds out whether a write would be accepted, without writing."""

import os

from stand_uploader.s3 import errors
from stand_uploader.s3.client import Bucket

PATIENCE_S = 10


def try_writing(bucket: Bucket, bucket_name: str, name: str) -> None:
    """Raises RetryableError or RefusedError, as a real upload under this name would.

    It sends a part of an upload that was never begun. That needs s3:PutObject, and no server can store it.
    A whole object with a wrong checksum would do for MinIO, but SeaweedFS ignores the checksum and would keep it.
    """
    query = {"partNumber": "1", "uploadId": os.urandom(16).hex()}
    answer = bucket.request("PUT", bucket_name, name, body=b"doctor", stall_s=PATIENCE_S, query=query)
    if answer.error_code != "NoSuchUpload":  # S3 gets that far only for a key that may write there
        raise errors.from_answer(answer.status, answer.body)
