"""Finds out whether a write would be accepted, without writing."""

import os
from dataclasses import replace

from stand_uploader.s3 import errors
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.inspection import is_s3_error
from stand_uploader.s3.upload import Upload

PATIENCE_S = 10
# S3 gets as far as these only for a key that may write there.
ALLOWED = ("NoSuchUpload", "BadDigest", "XAmzContentChecksumMismatch")


class WriteProbe(Bucket):
    """Sends a part of an upload that was never begun. That needs s3:PutObject, and no server can store it.

    A whole object with a wrong checksum would do for MinIO, but a server that ignores checksums would keep it.
    """

    def try_writing(self, name: str) -> None:
        """Raises RetryableError or RefusedError, as a real upload under this name would."""
        part = Upload.of_bytes(self.store.bucket, name, b"doctor", "image/jpeg", {})
        headers = {
            "Content-Length": str(part.size),
            "x-amz-content-sha256": part.sha256,
            "x-amz-checksum-sha256": replace(part, sha256="00" * 32).checksum,
        }
        query = {"partNumber": "1", "uploadId": os.urandom(16).hex()}
        answer = self.request("PUT", part.bucket, name, headers, lambda: part.slices(None), PATIENCE_S, query=query)
        if not is_s3_error(answer, *ALLOWED):
            raise errors.from_answer(answer.status, answer.body)
