"""S3's multipart calls. A part's ETag is the MD5 of its bytes, whether it was sent or copied, and that proves it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from stand_uploader.errors import RetryableError, ServerCause, UploaderError
from stand_uploader.hashing import digest
from stand_uploader.s3 import errors
from stand_uploader.s3.answers import Answer
from stand_uploader.s3.client import Bucket, copy_source, result_field
from stand_uploader.s3.upload import Pace, Upload, joined_etag, plain_etag

MISSING = ("NoSuchUpload", "NoSuchKey", "InvalidPart", "InvalidRange", "InvalidArgument")
UNSUPPORTED = ("AccessDenied", "NotImplemented", "MethodNotAllowed", "InvalidRequest", "EntityTooSmall")
TRIED_AGAIN = "Nothing to do: it is sent again."


class Missing(RetryableError):
    """What the server had kept is gone, or is not what was sent."""


class UploadMissing(Missing):
    """The upload has expired, or it was completed and the answer was lost."""


class Unsupported(RetryableError):
    """This server lacks the call or cannot prove its result, or this access key may not make it."""


@dataclass(frozen=True)
class Multipart:
    """The multipart uploads to one name. Each call raises Missing, Unsupported, or what `Bucket` raises."""

    bucket: Bucket
    bucket_name: str
    name: str
    on_wait: Callable[[], None] | None = None

    def create(self, headers: Mapping[str, str] | None = None) -> str:
        answer = self._request("POST", {"uploads": ""}, headers, b"")
        _refuse_kms(answer)
        return _field(answer, "UploadId")

    def send_part(self, upload_id: str, number: int, content: BinaryIO, size: int, pace: Pace) -> None:
        """A broken connection gets no second try here, since the caller may want to send less."""
        part = Upload(
            bucket=self.bucket_name,
            name=self.name,
            content=content,
            size=size,
            sha256=digest(content, size),
            content_type="",
            metadata={},
        )
        answer = self.bucket.request(
            "PUT",
            self.bucket_name,
            self.name,
            {"Content-Length": str(size), "x-amz-content-sha256": part.sha256},
            partial(part.slices, pace),
            query={"partNumber": str(number), "uploadId": upload_id},
            second_try=False,
            on_wait=self.on_wait,
        )
        if answer.status != 200 or answer.body.strip() or "etag" not in answer.headers:
            raise _error(answer)
        _refuse_kms(answer)  # MinIO does not say so when the upload is created
        if plain_etag(answer.headers["etag"]) != digest(content, size, "md5"):
            raise Missing.of(errors.unproven().problem)

    def copy_part(self, upload_id: str, number: int, source: str, start: int, size: int) -> str:
        """Returns the MD5 of what was copied."""
        headers = {
            "x-amz-copy-source": copy_source(self.bucket_name, source),
            "x-amz-copy-source-range": f"bytes={start}-{start + size - 1}",
        }
        answer = self._request("PUT", {"partNumber": str(number), "uploadId": upload_id}, headers)
        if "-" in (etag := plain_etag(_field(answer, "ETag"))):  # SeaweedFS hashes its own chunks instead
            raise Unsupported(ServerCause.CHECKSUM, "A copied part cannot be proven.", TRIED_AGAIN)
        return etag

    def complete(self, upload_id: str, md5s: Iterable[str]) -> str:
        """The server joins the parts only if they have these MD5s. Returns the object's ETag."""
        parts = (
            f'<Part><PartNumber>{number}</PartNumber><ETag>"{md5}"</ETag></Part>' for number, md5 in enumerate(md5s, 1)
        )
        body = f"<CompleteMultipartUpload>{''.join(parts)}</CompleteMultipartUpload>".encode()
        answer = self._request("POST", {"uploadId": upload_id}, {"Content-Type": "application/xml"}, body)
        return plain_etag(_field(answer, "ETag"))

    def complete_proven(self, upload_id: str, md5s: list[str]) -> None:
        if self.complete(upload_id, md5s) != joined_etag(md5s):
            raise Unsupported(ServerCause.CHECKSUM, "The joined object cannot be proven.", TRIED_AGAIN)

    def abort(self, upload_id: str) -> None:
        answer = self._request("DELETE", {"uploadId": upload_id})
        if answer.status != 204 and answer.error_code != "NoSuchUpload":
            raise errors.from_answer(answer.status, answer.body)

    def _request(
        self, method: str, query: Mapping[str, str], headers: Mapping[str, str] | None = None, body: bytes | None = None
    ) -> Answer:
        return self.bucket.request(
            method, self.bucket_name, self.name, headers, body, query=query, on_wait=self.on_wait
        )


def _refuse_kms(answer: Answer) -> None:
    if answer.is_kms_encrypted:
        raise Unsupported(ServerCause.SERVER, "Encrypted with KMS, a part cannot be proven.", TRIED_AGAIN)


def _field(answer: Answer, name: str) -> str:
    if value := result_field(answer, name):
        return value
    raise _error(answer)


def _error(answer: Answer) -> UploaderError:
    error = errors.from_answer(answer.status, answer.body)
    if error.cause in (
        ServerCause.SERVER_FULL,
        ServerCause.KEY,
        ServerCause.CLOCK,
    ):  # their codes may be among those below
        return error
    if answer.error_code == "NoSuchUpload":
        return UploadMissing.of(error.problem)
    if answer.error_code in MISSING:
        return Missing.of(error.problem)
    if answer.status in (405, 501) or answer.error_code in UNSUPPORTED:
        return Unsupported.of(error.problem)
    return error
