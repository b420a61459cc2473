"""Safety copies. Each is the photo's bytes, then one line of JSON that says what they are."""

import io
import json
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from stand_uploader.core.model import FileStat, SourceFile
from stand_uploader.storage import disk

VERSION = 1
WHOLE, PARTIAL = ".copy", ".part"
MAX_DESCRIPTION_BYTES = 2**16
TRUST_S = 60


class Copies:
    def __init__(self, folder: Path, *, reserve_bytes: int) -> None:
        self._folder = str(folder)
        self._reserve_bytes = reserve_bytes
        self._lock = threading.Lock()
        self._written: dict[SourceFile, float] = {}  # oldest first

    def __contains__(self, shot: SourceFile) -> bool:
        return shot in self._written

    def path(self, shot: SourceFile, ending: str = WHOLE) -> str:
        return f"{self._folder}/{shot.id}{ending}"

    def write(self, shot: SourceFile, content: BinaryIO) -> None:
        """Not flushed yet: `commit` does that. Raises OSError when the disk will not take it."""
        description = json.dumps({"version": VERSION, **shot.to_json()})
        try:
            with open(self.path(shot, PARTIAL), "wb") as copy:
                disk.copy_bytes(content, shot.photo.size, copy)
                copy.write(f"\n{description}\n".encode())
        except OSError:
            disk.remove(self.path(shot, PARTIAL))
            raise
        # Bytes from memory are those that were hashed. A large file could have changed since.
        self.adopt(shot, at=time.monotonic() if isinstance(content, io.BytesIO) else -TRUST_S)

    def adopt(self, shot: SourceFile, *, at: float = -TRUST_S) -> None:
        with self._lock:
            self._written[shot] = at

    def commit(self, shots: list[SourceFile], flush: disk.Flusher) -> None:
        """Only a flushed copy gets its final name. One that cannot be flushed is still better than none."""
        unflushed = flush(self.path(shot, PARTIAL) for shot in shots)
        for shot in shots:
            if self.path(shot, PARTIAL) not in unflushed:
                with suppress(OSError):
                    os.rename(self.path(shot, PARTIAL), self.path(shot))
        flush([self._folder])

    def open(self, shot: SourceFile) -> BinaryIO:
        try:
            return open(self.path(shot, PARTIAL), "rb")
        except FileNotFoundError:
            return open(self.path(shot), "rb")

    def is_trusted(self, shot: SourceFile) -> bool:
        """A copy that this process has just written is read back from memory, and needs no second hash."""
        return time.monotonic() - self._written.get(shot, -TRUST_S) < TRUST_S

    def distrust(self, shot: SourceFile) -> None:
        with self._lock:
            if shot in self._written:
                self._written[shot] = -TRUST_S

    def forget(self, shot: SourceFile) -> None:
        with self._lock:
            self._written.pop(shot, None)

    def drop(self, shot: SourceFile) -> None:
        self.forget(shot)
        disk.remove(self.path(shot, PARTIAL))
        disk.remove(self.path(shot))

    def has_room(self, size: int) -> bool:
        return shutil.disk_usage(self._folder).free - size >= self._reserve_bytes

    def make_room(self, size: int, *, may_drop: Callable[[SourceFile], bool]) -> bool:
        """Drops the oldest copies whose source still holds the photo, until `size` bytes fit."""
        if self.has_room(size):
            return True
        with self._lock:
            oldest_first = list(self._written)
        if not self.has_room(size - sum(shot.photo.size for shot in oldest_first)):
            return False
        for shot in oldest_first:
            if self.has_room(size):
                return True
            with suppress(OSError):
                if may_drop(shot) and not shot.overwritten and FileStat.of(os.lstat(shot.source)) == shot.stamp:
                    disk.flush(shot.source)
                    self.drop(shot)
        return self.has_room(size)


def listed(folder: Path) -> Iterator[tuple[str, str]]:
    """The id and path of each copy."""
    with suppress(FileNotFoundError):
        for name in os.listdir(folder):
            if name.endswith((WHOLE, PARTIAL)):
                yield name.partition(".")[0], f"{folder}/{name}"


def describe(path: str) -> dict[str, Any]:
    """Raises ValueError for a torn copy, or one from a later version."""
    with open(path, "rb") as copy:
        copy.seek(max(copy.seek(0, os.SEEK_END) - MAX_DESCRIPTION_BYTES, 0))
        description = json.loads(copy.read().rstrip(b"\n").rpartition(b"\n")[2])
    if not isinstance(description, dict) or description.pop("version", None) != VERSION:
        raise ValueError("unknown version")
    return description
