"""Asks what the bucket holds, and takes an answer only from S3 itself."""

import io
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import BinaryIO, Literal

from stand_uploader.errors import RefusedError, ServerCause, UploaderError
from stand_uploader.protocol import layout
from stand_uploader.protocol.layout import PAD
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3 import errors
from stand_uploader.s3.answers import Answer
from stand_uploader.s3.client import Bucket, describes
from stand_uploader.s3.probe import try_writing
from stand_uploader.s3.upload import Upload

Finding = Literal["fine", "missing", "different"]
# Opens the stand's own file of a photo, or gives None. It is only called when the bytes are needed.
Opener = Callable[[], AbstractContextManager[BinaryIO | None]]

MOST_ERRORS = 4
MAY_NOT_READ = (
    "Ask the office to allow this key s3:GetObject; uploading does not need it. If it is allowed already, this server "
    "hides that an object is missing: ask the office to run `stand-uploader provision --update`."
)


def look_up(bucket: Bucket, bucket_name: str, name: str) -> Answer | None:
    """The object's headers, or None if S3 says that there is no such object. Anything else raises UploaderError.

    Without s3:ListBucket, AWS and Ceph deny a missing object. So NO_READ may mean that too: see `is_there`.
    """
    answer = bucket.head(bucket_name, name)
    if answer.is_object:
        return answer
    if answer.error_code == "NoSuchKey":
        return None
    error = errors.from_answer(answer.status, answer.body)
    if error.cause == ServerCause.DENIED:
        raise RefusedError(ServerCause.NO_READ, "This key may not read the bucket.", MAY_NOT_READ)
    raise error


def is_there(bucket: Bucket, bucket_name: str, name: str, photo: Photo | None) -> bool:
    """Raises UploaderError if there is no clear answer.

    Some servers deny a missing object. So a denied one counts as missing if others of `photo`'s stand can be read.
    """
    try:
        return look_up(bucket, bucket_name, name) is not None
    except RefusedError as error:
        if error.cause == ServerCause.NO_READ and photo and reads_photos_of(bucket, photo):
            return False
        raise


def reads_photos_of(bucket: Bucket, photo: Photo) -> bool:
    """Whether the access key may read the objects of this photo's stand."""
    for name in (photo.full_object, photo.low_object, layout.heartbeat_of(photo.stand_id)):
        with suppress(RefusedError):
            if look_up(bucket, photo.bucket, name):
                return True
    with suppress(RefusedError):
        if look_up(bucket, photo.bucket, PAD):
            # Every stand may read the pad, but only this photo's stand may write under its name.
            try_writing(bucket, photo.bucket, photo.full_object)
            return True
    return False


class Inspector:
    """Checks many photos' objects in one pass. Its methods raise UploaderError when there is no clear answer.

    After a few errors in a row it stops asking about that bucket and stand, and raises the last again.
    """

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._errors = Counter[tuple[str, str]]()
        self._last_error: dict[tuple[str, str], UploaderError] = {}
        self._readable = set[tuple[str, str]]()

    def preview(self, photo: Photo) -> Finding:
        if not (answer := self._look_up(photo, photo.low_object)):
            return "missing"
        return "fine" if describes(answer, photo) and answer.headers.get("content-length") != "0" else "different"

    def original(self, photo: Photo, opener: Opener) -> Finding:
        """Judges by the server's checksum, else by the file's MD5, or by size and metadata if the file is gone."""
        if not (answer := self._look_up(photo, photo.full_object)):
            return "missing"
        if not describes(answer, photo) or answer.headers.get("content-length") != str(photo.size):
            return "different"
        if "x-amz-checksum-sha256" in answer.headers:
            is_proven = Upload.original(photo, io.BytesIO()).is_proven_by(answer.headers)
        else:
            with opener() as content:
                is_proven = content is None or Upload.original(photo, content).is_proven_by(answer.headers)
        return "fine" if is_proven else "different"

    def _look_up(self, photo: Photo, name: str) -> Answer | None:
        scope = photo.bucket, photo.stand_id
        if self._errors[scope] >= MOST_ERRORS:
            raise self._last_error[scope].with_traceback(None)
        try:
            answer = self._look_up_once(photo, name)
        except UploaderError as error:
            self._last_error[scope] = error
            self._errors[scope] += 1
            raise
        self._errors[scope] = 0
        self._readable.add(scope)
        return answer

    def _look_up_once(self, photo: Photo, name: str) -> Answer | None:
        try:
            return look_up(self._bucket, photo.bucket, name)
        except RefusedError as error:
            if error.cause != ServerCause.NO_READ:
                raise
            if (photo.bucket, photo.stand_id) in self._readable or reads_photos_of(self._bucket, photo):
                return None
            raise
