"""One object on its way up: its bytes, its headers, and what counts as proof that it arrived."""

import base64
import hashlib
import io
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import BinaryIO, Self, cast

from stand_uploader.hashing import digest
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3 import errors

LEAST_SLICE_BYTES, MOST_SLICE_BYTES = 2**13, 2**19
ONE_SLICE_BYTES = 2**15  # the kernel takes this much at once, so a smaller object gains nothing from slices
FAST_BYTES_PER_S = 10**7
LEAST_PART_BYTES, MOST_PARTS = 5 * 2**20, 10_000  # S3's limits

# Called before each slice with the bytes sent so far and the slice's size. It may sleep, or raise to cancel.
# While the request waits it is called with zeros.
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
        """Whether an answer's headers prove these bytes: by the checksum if it is echoed, else by the ETag's MD5s."""
        if echoed := headers.get("x-amz-checksum-sha256"):
            return echoed == self.checksum
        etag = plain_etag(headers.get("etag", ""))
        if "-" in etag:
            return etag == joined_etag(self.part_md5s())
        return bool(etag) and etag == digest(self.content, self.size, "md5")

    @property
    def part_bytes(self) -> int:
        """The size of each part but the last. Stored objects are proven by this rule, so it must never change."""
        return LEAST_PART_BYTES * math.ceil(self.size / (LEAST_PART_BYTES * MOST_PARTS))

    def part_md5s(self) -> list[str]:
        starts = range(0, self.size, self.part_bytes)
        sizes = ((start, min(self.part_bytes, self.size - start)) for start in starts)
        return [digest(excerpt(self.content, start, nullcontext()), size, "md5") for start, size in sizes]

    def slices(self, pace: Pace | None) -> Iterator[bytes]:
        """The body in slices, so that the socket's timeout measures a stall and not the whole upload.

        Slices grow on a fast line, to save work, and stay small on a slow one, so that a pause takes hold at once.
        """
        self.content.seek(0)
        sent, step = 0, self.size if self.size <= ONE_SLICE_BYTES else LEAST_SLICE_BYTES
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


def object_headers(content_type: str, metadata: Mapping[str, str]) -> dict[str, str]:
    return {"Content-Type": content_type} | {f"x-amz-meta-{name}": value for name, value in metadata.items()}


def plain_etag(etag: str) -> str:
    return etag.removeprefix("W/").strip('"').lower()


def joined_etag(part_md5s: Iterable[str]) -> str:
    """The ETag that S3 gives an object joined from these parts."""
    parts = [bytes.fromhex(each) for each in part_md5s]
    return f"{hashlib.md5(b''.join(parts), usedforsecurity=False).hexdigest()}-{len(parts)}"


def excerpt(content: BinaryIO, start: int, lock: AbstractContextManager[object]) -> BinaryIO:
    """`content` from `start` on, for `seek` and `read`. Threads that share the lock can each read their own."""
    return cast(BinaryIO, _Excerpt(content, start, lock))


class _Excerpt:
    def __init__(self, content: BinaryIO, start: int, lock: AbstractContextManager[object]) -> None:
        self._content, self._start, self._position, self._lock = content, start, start, lock

    def seek(self, offset: int) -> None:
        self._position = self._start + offset

    def read(self, size: int) -> bytes:
        with self._lock:
            self._content.seek(self._position)
            data = self._content.read(size)
        self._position += len(data)
        return data
