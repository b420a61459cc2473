"""Reads and hashes a photo's bytes, which may be followed by others."""

import hashlib
import io
from collections.abc import Iterator
from typing import BinaryIO


def chunks(content: BinaryIO, size: int) -> Iterator[bytes]:
    """The first `size` bytes, or all there are. Bytes in memory come whole: no copy, and one wait for the GIL."""
    step = size if isinstance(content, io.BytesIO) else 2**19
    content.seek(0)
    while size > 0 and (chunk := content.read(min(size, step))):
        size -= len(chunk)
        yield chunk


def digest(content: BinaryIO, size: int, algorithm: str = "sha256") -> str:
    """The hash of the first `size` bytes, in hex."""
    hasher = hashlib.new(algorithm, usedforsecurity=False)
    for chunk in chunks(content, size):
        hasher.update(chunk)
    return hasher.hexdigest()
