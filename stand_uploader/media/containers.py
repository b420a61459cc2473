"""Where PNG, GIF and video files end. No function here raises, whatever the bytes."""

import os
import zlib
from typing import BinaryIO


def png_is_whole(content: BinaryIO) -> bool:
    content.seek(8)
    while len(header := content.read(8)) == 8 and header[4:].isalpha():
        left, checksum = int.from_bytes(header[:4]), zlib.crc32(header[4:])
        while left and (chunk := content.read(min(left, 2**20))):
            left, checksum = left - len(chunk), zlib.crc32(chunk, checksum)
        stated = content.read(4)
        if header[4:] == b"IEND":
            return len(stated) == 4
        if header[4:] == b"IDAT" and stated != checksum.to_bytes(4):
            return False
    return False


def gif_is_whole(content: BinaryIO) -> bool:
    def skip_palette(flags: bytes) -> None:
        if flags and flags[0] & 0x80:
            content.seek(6 << (flags[0] & 7), os.SEEK_CUR)

    content.seek(0)
    skip_palette(content.read(13)[10:11])
    while (block := content.read(1)) in (b"!", b","):
        if block == b",":
            skip_palette(content.read(9)[8:])
        content.read(1)
        while size := int.from_bytes(content.read(1)):
            content.seek(size, os.SEEK_CUR)
    return block == b";"


def video_is_cut_short(content: BinaryIO, size: int) -> bool:
    """True only if the container states more bytes than the file has. Many recorders state no length at all."""
    content.seek(0)
    head = content.read(256)
    if head.startswith(b"RIFF"):
        return size < 8 + int.from_bytes(head[4:8], "little") < 2**32
    if head.startswith(b"\x1aE\xdf\xa3"):
        return _matroska_end(head) > size
    return _boxes_are_cut_short(content, size)


def _matroska_end(head: bytes) -> int:
    before, segment, rest = head.partition(b"\x18S\x80g")
    if not rest or not rest[0]:
        return 0
    width = 9 - rest[0].bit_length()
    open_ended = (1 << 7 * width) - 1
    length = int.from_bytes(rest[:width]) & open_ended
    return 0 if length == open_ended else len(before) + len(segment) + width + length


def _boxes_are_cut_short(content: BinaryIO, size: int) -> bool:
    at, seen = 0, set()
    while at < size:
        content.seek(at)
        header = content.read(16)
        length, kind = int.from_bytes(header[:4]), header[4:8]
        if length == 1:
            length = int.from_bytes(header[8:])
        if not kind.strip(b"\0"):
            return b"mdat" in seen and b"moov" not in seen
        if length < 8 or not kind.isalnum():
            return False
        if at + length > size:
            return kind in (b"mdat", b"moov", b"moof")
        seen.add(kind)
        at += length
    return False
