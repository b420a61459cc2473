"""A ZIP of uncompressed files, of which any range of bytes can be made without making the rest.

    header, bytes, CRC-32   for each file
    directory entry         for each file, with its CRC-32 again
    end

Every offset follows from the names and sizes alone. Each CRC-32 comes after its file, in a data descriptor, so the
first download need not read a file twice. ZIP64 fields appear only where a number needs them, because macOS refuses
needless ones. The libraries that stream ZIPs can only begin at the first byte, and so cannot resume.
"""

import struct
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime, tzinfo
from itertools import accumulate, chain
from typing import NamedTuple, Protocol, TypeVar

T = TypeVar("T")

MOST_16, MOST_32 = 0xFFFF, 0xFFFFFFFF  # in a field, these stand for "see the ZIP64 record"
HEADER = struct.Struct("<4s5H3I2H")
DESCRIPTOR, DESCRIPTOR_64 = struct.Struct("<4s3I"), struct.Struct("<4sI2Q")
ENTRY = struct.Struct("<4s6H3I5H2I")
END, END_64, END_64_LOCATOR = struct.Struct("<4s4H2IH"), struct.Struct("<4sQ2H2I4Q"), struct.Struct("<4sIQI")
PLAIN_VERSION, ZIP64_VERSION = 20, 45
MADE_ON_UNIX = 3 << 8 | ZIP64_VERSION
FLAGS = 1 << 3 | 1 << 11  # a data descriptor follows, and the name is UTF-8
STORED = 0
READABLE_FILE = 0o100644 << 16
FIRST_DATE, LAST_DATE = datetime(1980, 1, 1), datetime(2107, 12, 31)
SMALLEST_WRITE = 2**10
READ_AHEAD = 4  # files, so that the wait for one is over while another is sent


class Member(NamedTuple):
    name: bytes
    size: int
    modified: float


class Files(Protocol):
    """The members' contents, by their place in the ZIP. Several threads ask at once."""

    def read(self, index: int, start: int, stop: int) -> Iterator[bytes]: ...

    def crc(self, index: int) -> int: ...


class ZipLayout:
    def __init__(self, members: Sequence[Member], zone: tzinfo) -> None:
        self._members, self._zone = members, zone
        sizes = (_header_size(each) + each.size + _descriptor_of(each).size for each in members)
        self._files_at = list(accumulate(sizes, initial=0))  # the last is where the directory begins
        self._entries_at = list(accumulate(map(_entry_size, members, self._files_at), initial=self._files_at[-1]))
        self._end = _end(len(members), self._entries_at[0], self._entries_at[-1])
        self.size = self._entries_at[-1] + len(self._end)

    def stream(self, files: Files, start: int, stop: int) -> Generator[bytes, None, None]:
        """The bytes from `start` up to `stop`."""

        def within(at: int, length: int) -> slice:
            return slice(min(max(start - at, 0), length), min(max(stop - at, 0), length))

        def cut(at: int, data: bytes) -> bytes:
            return data[within(at, len(data))]

        def begin_file(index: int) -> Iterator[bytes]:
            member, at = self._members[index], self._files_at[index]
            wanted = within(at + _header_size(member), member.size)
            chunks = files.read(index, wanted.start, wanted.stop) if wanted.start < wanted.stop else iter(())
            return chain([cut(at, self._header(member)), next(chunks, b"")], chunks, descriptor(index))

        def descriptor(index: int) -> Iterator[bytes]:
            member = self._members[index]
            form = _descriptor_of(member)
            if (at := self._files_at[index + 1] - form.size) < stop:
                yield cut(at, form.pack(b"PK\7\x08", files.crc(index), member.size, member.size))

        def entry(index: int) -> bytes:
            return cut(self._entries_at[index], self._entry(index, files.crc(index)))

        yield from _joined(chain.from_iterable(_ahead(begin_file, _touched(self._files_at, start, stop))))
        yield from _ahead(entry, _touched(self._entries_at, start, stop))
        yield cut(self._entries_at[-1], self._end)

    def _header(self, member: Member) -> bytes:
        # The sizes are given here too, for programs that unpack as they read and so cannot see the directory.
        extra, size = _zip64(_large_sizes(member)), min(member.size, MOST_32)
        version = ZIP64_VERSION if extra else PLAIN_VERSION
        fields = version, FLAGS, STORED, *self._dos_time(member), 0, size, size, len(member.name), len(extra)
        return HEADER.pack(b"PK\3\4", *fields) + member.name + extra

    def _entry(self, index: int, crc: int) -> bytes:
        member, at = self._members[index], self._files_at[index]
        extra, size = _entry_extra(member, at), min(member.size, MOST_32)
        version = ZIP64_VERSION if extra else PLAIN_VERSION
        fields = MADE_ON_UNIX, version, FLAGS, STORED, *self._dos_time(member), crc, size, size, len(member.name)
        return (
            ENTRY.pack(b"PK\1\2", *fields, len(extra), 0, 0, 0, READABLE_FILE, min(at, MOST_32)) + member.name + extra
        )

    def _dos_time(self, member: Member) -> tuple[int, int]:
        at = min(max(datetime.fromtimestamp(member.modified, self._zone).replace(tzinfo=None), FIRST_DATE), LAST_DATE)
        return at.hour << 11 | at.minute << 5 | at.second // 2, (at.year - 1980) << 9 | at.month << 5 | at.day


def _large_sizes(member: Member) -> tuple[int, ...]:
    return (member.size, member.size) if member.size >= MOST_32 else ()


def _zip64(numbers: tuple[int, ...]) -> bytes:
    return struct.pack(f"<2H{len(numbers)}Q", 1, 8 * len(numbers), *numbers) if numbers else b""


def _header_size(member: Member) -> int:
    return HEADER.size + len(member.name) + len(_zip64(_large_sizes(member)))


def _descriptor_of(member: Member) -> struct.Struct:
    return DESCRIPTOR_64 if member.size >= MOST_32 else DESCRIPTOR


def _entry_extra(member: Member, at: int) -> bytes:
    return _zip64(_large_sizes(member) + ((at,) if at >= MOST_32 else ()))


def _entry_size(member: Member, at: int) -> int:
    return ENTRY.size + len(member.name) + len(_entry_extra(member, at))


def _end(count: int, directory_at: int, end_at: int) -> bytes:
    length, short_count = end_at - directory_at, min(count, MOST_16)
    end = END.pack(b"PK\5\6", 0, 0, short_count, short_count, min(length, MOST_32), min(directory_at, MOST_32), 0)
    if count < MOST_16 and end_at < MOST_32:
        return end
    fields = END_64.size - 12, MADE_ON_UNIX, ZIP64_VERSION, 0, 0, count, count, length, directory_at
    return END_64.pack(b"PK\6\6", *fields) + END_64_LOCATOR.pack(b"PK\6\7", 0, end_at, 1) + end


def _touched(bounds: Sequence[int], start: int, stop: int) -> range:
    """Of the parts between these bounds, those that have a byte in the range."""
    return range(max(bisect_right(bounds, start) - 1, 0), min(bisect_left(bounds, stop), len(bounds) - 1))


def _joined(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Sends each header and descriptor along with the next chunk, since a write costs the same whatever its size."""
    waiting = b""
    for chunk in chunks:
        if len(waiting := waiting + chunk) >= SMALLEST_WRITE:
            yield waiting
            waiting = b""
    yield waiting


def _ahead(work: Callable[[int], T], indexes: Iterable[int]) -> Iterator[T]:
    """The results in order. Unlike a pool's `map`, it gets only a few ahead of a slow reader."""
    pool = ThreadPoolExecutor(READ_AHEAD, "zip")
    begun: deque[Future[T]] = deque()
    try:
        for index in indexes:
            begun.append(pool.submit(work, index))
            if len(begun) > READ_AHEAD:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
