"""One object on its way up: its bytes, its headers, and what counts as proof that it arrived."""

import base64
import hashlib
import io
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import BinaryIO, Self

from stand_uploader.core.model import Photo, digest
from stand_uploader.s3 import errors

LEAST_SLICE_BYTES, MOST_SLICE_BYTES = 2**13, 2**19
FAST_BYTES_PER_S = 10**7

# Called before each slice with the bytes sent so far and the slice's size. It may sleep.
Pace = Callable[[int, int], None]


@dataclass(frozen=True, kw_only=True)
class Upload:
    bucket: str
    name: str
    content: BinaryIO
    size: int
    sha256: str
    content_type: str
    metadata: Mapping[str, str]

    @classmethod
    def of_bytes(cls, bucket: str, name: str, data: bytes, content_type: str, metadata: Mapping[str, str]) -> Self:
        return cls(
            bucket=bucket,
            name=name,
            content=io.BytesIO(data),
            size=len(data),
            sha256=hashlib.sha256(data).hexdigest(),
            content_type=content_type,
            metadata=metadata,
        )

    @classmethod
    def preview(cls, photo: Photo, data: bytes) -> Self:
        return cls.of_bytes(photo.bucket, photo.low_object, data, "image/jpeg", photo.metadata)

    @classmethod
    def original(cls, photo: Photo, content: BinaryIO) -> Self:
        return cls(
            bucket=photo.bucket,
            name=photo.full_object,
            content=content,
            size=photo.size,
            sha256=photo.sha256,
            content_type=photo.content_type,
            metadata=photo.metadata,
        )

    @property
    def checksum(self) -> str:
        return base64.b64encode(bytes.fromhex(self.sha256)).decode()

    def is_proven_by(self, headers: Mapping[str, str]) -> bool:
        """A server that does not echo the checksum gives the MD5 as the ETag."""
        if echoed := headers.get("x-amz-checksum-sha256"):
            return echoed == self.checksum
        etag = headers.get("etag", "").removeprefix("W/").strip('"').lower()
        return bool(etag) and etag == digest(self.content, self.size, "md5")

    def slices(self, pace: Pace | None) -> Iterator[bytes]:
        """In slices, the socket's timeout measures a stall and not the whole upload.

        They grow on a fast line, to save work, and stay small on a slow one, so that a pause takes hold at once.
        """
        self.content.seek(0)
        sent, step = 0, LEAST_SLICE_BYTES
        while size := min(step, self.size - sent):
            began = time.monotonic()
            if pace:
                pace(sent, size)
            if len(chunk := self.content.read(size)) < size:
                raise errors.unproven()
            yield chunk
            sent += size
            is_fast = time.monotonic() - began < size / FAST_BYTES_PER_S
            step = min(step * 2, MOST_SLICE_BYTES) if is_fast else max(step // 4, LEAST_SLICE_BYTES)
