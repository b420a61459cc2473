"""Feeds a JPEG to Pillow's decoder, and finds out whether one with no end marker has all its pixels."""

import hashlib
import itertools
from collections.abc import Iterator
from typing import BinaryIO

from PIL import JpegImagePlugin

from stand_uploader.hashing import chunks
from stand_uploader.media import jpeg

END = b"\xff\xd9"
# An ending made of meaningless picture data, which shows in the pixels if the file lacks any of its own.
# The noise is repeated after each of the eight restart markers, since the decoder may be waiting for one of them.
NOISE = hashlib.shake_128().digest(1024).replace(b"\xff", b"\x55")
NOISY_END = NOISE + b"".join(bytes([0xFF, marker]) + NOISE for marker in range(0xD0, 0xD8)) + END


class JpegDecoder(JpegImagePlugin.JpegImageFile):
    """Unlike Image.open, it leaves the extra pictures of an MPO file unparsed, and needs no end marker."""

    def __init__(self, content: BinaryIO, length: int, *, ending: bytes = END) -> None:
        header = jpeg.walk(content, header_only=True)
        content.seek(0)
        super().__init__(content)
        self.buffer_bytes = header.coefficient_bytes  # what decoding takes beyond the pixels
        self._chunks: Iterator[bytes] = itertools.chain(chunks(content, length), [ending])
        if header.is_arithmetic:  # libjpeg cannot pause in the middle of such a picture to wait for more bytes
            self._chunks = map(b"".join, [self._chunks])
            self.buffer_bytes += 2 * length

    def load_read(self, read_bytes: int) -> bytes:
        return next(self._chunks, b"")


def checksum_above_last_row(image: JpegDecoder, walk: jpeg.Walk) -> bytes | None:
    """A hash of the pixels above the last row of blocks, or None for a picture that has only that row."""
    last_row_top = (walk.height - 1) // walk.row_height * walk.row_height
    # Colour is interpolated between rows, so the line next to the last row depends on it.
    lines = last_row_top * image.height // walk.height - 1
    if lines < 1:
        return None
    checksum = hashlib.sha256()
    for top in range(0, lines, 64):
        checksum.update(image.crop((0, top, image.width, min(top + 64, lines))).tobytes())
    return checksum.digest()
