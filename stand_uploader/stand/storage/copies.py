"""Safety copies, which keep a photo until it is stored even if the camera overwrites or deletes its file.

A copy holds the photo's bytes and then lines of JSON. The last line describes the photo and its destination,
so a copy can be sent even if the records are lost.
"""

import errno
import io
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec

from stand_uploader import disk
from stand_uploader.protocol.photo import LARGE_BYTES, Photo
from stand_uploader.settings import Folder
from stand_uploader.stand.core.bookings import Arrival
from stand_uploader.stand.core.model import FileStat, Record, SourceFile
from stand_uploader.stand.storage import moves

VERSION = 3  # version 2 has no origin, and version 1 no series, style or arrival either
WHOLE, PARTIAL = ".copy", ".part"
MAX_DESCRIPTION_BYTES = 2**16


class Description(msgspec.Struct):
    """What a safety copy's bytes are, and where they came from."""

    version: Annotated[int, msgspec.Meta(ge=1, le=VERSION)]
    photo: dict[str, Any]
    folder: str
    name: str
    stamp: FileStat
    seen_at: float
    arrival: Arrival | None = None


class Copies:
    """The folder of safety copies. Any thread may use it."""

    def __init__(self, folder: Path, *, reserve_bytes: int = 0) -> None:
        self._folder = folder
        self._reserve_bytes = reserve_bytes

    def path(self, copy_id: str, ending: str = WHOLE) -> str:
        return f"{self._folder}/{copy_id}{ending}"

    def write(self, record: Record, source: SourceFile, content: BinaryIO) -> None:
        """Not flushed yet: `commit` does that. Raises OSError when the disk will not take it."""
        if not self.has_room(record.photo.size):
            raise OSError(errno.ENOSPC, "the disk is down to MIN_FREE_MB")
        path = self.path(source.id, PARTIAL)
        try:
            with open(path, "wb") as copy:
                disk.copy_bytes(content, record.photo.size, copy)
                copy.write(_description(record, source))
            if record.photo.size > LARGE_BYTES:
                disk.flush(path)  # now, since in `commit` it would hold up the small copies
        except OSError:
            disk.remove(path)
            raise

    def commit(self, copies: Sequence[tuple[str, Record, SourceFile]], flush: disk.Flusher) -> None:
        """Appends a description with the photo's final destination, flushes the copy, and then renames it."""
        for copy_id, record, source in copies:
            with suppress(OSError), open(self.path(copy_id, PARTIAL), "r+b", buffering=0) as copy:
                end, line = copy.seek(0, os.SEEK_END), _description(record, source)
                if copy.write(line) < len(line):
                    copy.truncate(end)  # the disk is full, so the description from `write` stays the last
        unflushed = flush(self.path(copy_id, PARTIAL) for copy_id, _, _ in copies)
        for copy_id, _, source in copies:
            if self.path(copy_id, PARTIAL) not in unflushed:
                with suppress(OSError):
                    os.rename(self.path(copy_id, PARTIAL), self.path(source.id))
        flush([str(self._folder)])

    def delete(self, copy_id: str) -> None:
        disk.remove(self.path(copy_id, PARTIAL))
        disk.remove(self.path(copy_id))

    def has_room(self, size: int) -> bool:
        return shutil.disk_usage(self._folder).free - size >= self._reserve_bytes

    def make_room(self, size: int, folders: Sequence[Folder]) -> None:
        """Deletes the oldest copies whose source, in one of `folders`, still holds the photo, until `size` fits."""
        if self.has_room(size):
            return
        stats = {}
        for _, path in listed(self._folder):
            with suppress(FileNotFoundError):
                stats[path] = os.stat(path)
        if not self.has_room(size - sum(stat.st_size for stat in stats.values())):
            return
        for path in sorted(stats, key=lambda path: stats[path].st_mtime_ns):
            if self.has_room(size):
                return
            with suppress(OSError, ValueError):
                record, source = read(path, folders)
                if not source.former_folder and moves.holds(source.path, record.photo):
                    disk.flush(source.path)
                    self.delete(Path(path).stem)


def listed(folder: Path) -> Iterator[tuple[str, str]]:
    """The id and path of each copy."""
    with suppress(FileNotFoundError):
        for name in os.listdir(folder):
            if name.endswith((WHOLE, PARTIAL)):
                yield name.partition(".")[0], f"{folder}/{name}"


def describe(path: str) -> Description:
    """Raises ValueError for a torn copy, or one from a later version."""
    with open(path, "rb") as copy:
        copy.seek(max(copy.seek(0, io.SEEK_END) - MAX_DESCRIPTION_BYTES, 0))
        last_line = copy.read().rstrip(b"\n").rpartition(b"\n")[2]
    return msgspec.convert(json.loads(last_line), Description)  # msgspec's own reader rejects names that are not UTF-8


def source_name(path: str) -> str:
    """The name of the file that a safety copy was made from, or else the copy's own."""
    with suppress(OSError, ValueError):
        return describe(path).name
    return os.path.basename(path)


def read(path: str, folders: Sequence[Folder]) -> tuple[Record, SourceFile]:
    """Raises OSError or ValueError."""
    said = describe(path)
    source = SourceFile.restore(Path(path).stem, said.folder, said.name, said.stamp, said.seen_at, folders)
    try:
        return Record(Photo.from_json(said.photo), said.arrival), source
    except TypeError as error:
        raise ValueError("not a photo's description") from error


def _description(record: Record, source: SourceFile) -> bytes:
    folder, photo = source.former_folder or str(source.folder.dir), record.photo.to_json()
    description = Description(VERSION, photo, folder, source.name, source.stat, source.seen_at, record.arrival)
    return f"\n{json.dumps(msgspec.structs.asdict(description))}\n".encode()
