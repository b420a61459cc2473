"""Walks a JPEG's segments to the main picture's end marker.

Nothing simpler tells whether a file is whole: half-written files can decode, whole ones can end in
a trailer, and the thumbnail has an end marker of its own.
"""

import itertools
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO

START, END, SCAN, HUFFMAN_TABLES = 0xD8, 0xD9, 0xDA, 0xC4
APP1, APP2 = 0xE1, 0xE2
# XMP gives a value as an attribute or as an element.
XMP_VALUE = rb"""(?:\s*=\s*["']|>)\s*(\d{1,12})"""
XMP_LENGTHS = (b"Item:Length" + XMP_VALUE, b"MicroVideoOffset" + XMP_VALUE)
FRAMES = set(range(0xC0, 0xD0)) - {HUFFMAN_TABLES, 0xC8, 0xCC}
SEQUENTIAL_HUFFMAN = (0xC0, 0xC1)
PROGRESSIVE = (0xC2, 0xCA)
FIRST_ARITHMETIC = 0xC9
# FF00 is a stuffed byte, FF01 and FFD0 to FFD7 have no segment, and FFFF is padding.
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
ZEROS = bytes(2048)
MAX_SEGMENTS = 20_000


@dataclass
class Walk:
    """What a walk through the segments has found."""

    ended: bool = False  # the main picture has its end marker
    frame: int = 0  # the frame header's marker, which names the coding
    width: int = 0
    height: int = 0
    blocks: tuple[int, ...] = ()  # how many blocks of 8 x 8 each colour component has in one coded unit (MCU)
    row_height: int = 8  # of one row of MCUs, in pixels
    interleaved: bool = True  # each scan holds all components
    scans: int = 0
    finished: set[tuple[int, int]] = field(default_factory=set)  # the (component, coefficient) pairs that are complete
    scan_bytes: int = 0
    end: int = 0  # just past the main picture
    announced_end: int = 0  # where the extra pictures end, by the file's multi-picture index
    announced_bytes: int = 0  # of the video or gain map that its XMP says will follow
    zeros: bool = False  # a long run of zero bytes lies where picture data belongs
    data_after_zeros: bool = False  # picture data follows that run, so it is not padding before a marker
    first_ac_symbols: set[int] = field(default_factory=set)  # what zero bits mean in each AC table; 0 ends a block

    @property
    def has_hole(self) -> bool:
        """Whether a writer has reserved space and not yet filled it.

        With some Huffman tables and codings, a flat area of the picture is a run of zeros too. Those prove nothing.
        """
        may_spell_a_flat_area = self.first_ac_symbols == {0} or self.frame not in SEQUENTIAL_HUFFMAN
        return self.data_after_zeros and self.interleaved and not may_spell_a_flat_area

    @property
    def is_arithmetic(self) -> bool:
        return self.frame >= FIRST_ARITHMETIC

    @property
    def is_single_scan(self) -> bool:
        return self.interleaved and self.frame not in PROGRESSIVE

    @property
    def has_every_scan(self) -> bool:
        """Whether the last scan that the picture needs has at least begun."""
        return self.is_single_scan or len(self.finished) >= 64 * len(self.blocks)

    @property
    def announced_size(self) -> int:
        """The size of the whole file, with the pictures or the video that it says will follow."""
        return max(self.announced_end, self.end + self.announced_bytes)

    @property
    def coefficient_bytes(self) -> int:
        """The memory that decoding takes at any scale. With several scans, all coefficients must be held at once."""
        if self.is_single_scan:
            return 0
        return 2 * self.width * self.height * sum(self.blocks) // max((*self.blocks, 1))


def walk(content: BinaryIO, *, header_only: bool = False) -> Walk:
    """Never raises, whatever the bytes."""
    found = Walk()
    content.seek(0)
    if content.read(2) != b"\xff\xd8":
        return found
    marker: int | None = START
    for _ in range(MAX_SEGMENTS):
        in_scan, start = marker == SCAN, content.tell()
        marker = _next_marker(content, found, chunk_size=2**18 if in_scan else 2 * len(ZEROS))
        if in_scan:
            found.scan_bytes += content.tell() - start
        if marker in (None, START, END):
            found.ended = marker == END and found.scans > 0 and found.frame != 0
            found.end = content.tell()
            break
        length = max(int.from_bytes(content.read(2)) - 2, 0)
        segment = content.read(length)
        if len(segment) < length or not segment:
            continue
        if marker in FRAMES and not found.frame:
            found.frame = marker
            found.height, found.width = int.from_bytes(segment[1:3]), int.from_bytes(segment[3:5])
            found.blocks = tuple((sampling >> 4) * (sampling & 15) for sampling in segment[7::3])
            found.row_height = 8 * max([1, *(sampling & 15 for sampling in segment[7::3])])
        elif marker == HUFFMAN_TABLES:
            found.first_ac_symbols.update(_first_ac_symbols(segment))
        elif marker == APP2 and segment.startswith(b"MPF\0"):
            found.announced_end = content.tell() - len(segment) + 4 + _indexed_length(segment[4:])
        elif marker == APP1 and segment.startswith(b"http://ns.adobe.com/xap"):
            lengths = (sum(map(int, re.findall(pattern, segment))) for pattern in XMP_LENGTHS)
            found.announced_bytes = max(found.announced_bytes, *lengths)
        elif marker == SCAN:
            found.scans += 1
            found.interleaved &= int.from_bytes(segment[:1]) == len(found.blocks)
            found.finished.update(_finished_by(segment))
            if header_only:
                break
    return found


def _next_marker(content: BinaryIO, found: Walk, chunk_size: int) -> int | None:
    """Leaves `content` just past the marker, and notes any run of zeros on the way. None at the file's end."""
    while True:
        start = content.tell()
        chunk = content.read(chunk_size)
        marker = MARKER.search(chunk)
        end = marker.start() if marker else len(chunk)
        if (zeros_at := chunk.find(ZEROS, 0, end)) >= 0:
            found.zeros = True
            found.data_after_zeros |= bool(chunk[zeros_at:end].strip(b"\0\xff"))
        if marker:
            content.seek(start + marker.end())
            return marker[0][1]
        if len(chunk) < chunk_size:
            return None
        content.seek(start + chunk_size - len(ZEROS))


def _finished_by(scan_header: bytes) -> Iterable[tuple[int, int]]:
    """The (component, coefficient) pairs that a scan completes. One that leaves out the low bits completes none."""
    first, last, bits = scan_header[-3:].rjust(3, b"\xff")
    if bits & 15:
        return ()
    return itertools.product(scan_header[1:-3:2][:4], range(first, min(last, 63) + 1))


def _indexed_length(index: bytes) -> int:
    """How far the last picture of a multi-picture index reaches, from the start of the index."""
    order = "<" if index.startswith(b"II") else ">"
    with suppress(struct.error, ValueError):
        length, at = struct.unpack_from(f"{order}4xII", index, index.index(struct.pack(f"{order}HH", 0xB002, 7)))
        entries = struct.iter_unpack(f"{order}4xII4x", index[at : at + length])
        return int(max(offset and offset + size for size, offset in entries))
    return 0


def _first_ac_symbols(tables: bytes) -> Iterator[int]:
    at = 0
    while at + 17 < len(tables):
        if tables[at] >> 4 == 1:
            yield tables[at + 17]
        at += 17 + sum(tables[at + 1 : at + 17])
