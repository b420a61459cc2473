"""Writes files so that a power cut leaves them whole. The office uses it too, so it needs nothing of Linux."""

import errno
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from stand_uploader.hashing import chunks

MAX_NAME_BYTES = 255
SIDE_BY_SIDE = 100  # flushes at once. A batch with more waits for the disk once for each hundred.
UNFINISHED = ".stand-uploader-*.part"  # the names of files that `replace_file` is still writing


def flush(path: str | Path) -> None:
    """Makes a file's bytes, or the names in a folder, survive a power cut."""
    if hasattr(os, "O_NONBLOCK"):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe may have taken the name
    elif os.path.isdir(path):  # Windows cannot open a folder, and flushes only a file that is open for writing
        return
    else:
        descriptor = os.open(path, os.O_RDWR)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some shares cannot flush a folder
            raise
    finally:
        os.close(descriptor)


class Flusher:
    """Flushes many paths side by side, so that a slow card's journal serves them in one go."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(SIDE_BY_SIDE, "flush")

    def __call__(self, paths: Iterable[str]) -> dict[str, OSError]:
        """Returns the error of each path that could not be flushed."""
        unique = list(dict.fromkeys(paths))
        errors = self._pool.map(self._try, unique) if len(unique) > 1 else map(self._try, unique)
        return {path: error for path, error in zip(unique, errors, strict=True) if error}

    @staticmethod
    def _try(path: str) -> OSError | None:
        try:
            flush(path)
        except OSError as error:
            return error
        return None


def make_folder(folder: Path) -> None:
    """Like `mkdir -p`, and it survives a power cut."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        flush(folder.parent)


def replace_file(path: Path, data: bytes, *, durably: bool = True) -> None:
    """A reader sees the old bytes or the new, never a mix, even while two writers replace the file at once."""
    partial = path.with_name(UNFINISHED.replace("*", os.urandom(8).hex()))
    try:
        with create(partial) as file:
            file.write(data)
        if durably:
            flush(partial)
        partial.replace(path)
    finally:
        remove(partial)
    if durably:
        flush(path.parent)


def remove_unfinished(folder: Path) -> None:
    """Deletes what `replace_file` left in a folder when its process died. Nothing else may be writing there."""
    for path in folder.glob(UNFINISHED):
        remove(path)


def create(path: Path) -> BinaryIO:
    """A temporary file, in place of whatever a crash left there, and never through a link."""
    remove(path)
    return path.open("xb")


def copy_bytes(content: BinaryIO, size: int, target: BinaryIO) -> None:
    if sum(map(target.write, chunks(content, size))) < size:
        raise OSError(errno.EIO, "The file shrank while it was copied")


def remove(path: str | Path) -> None:
    with suppress(OSError):
        os.unlink(path)


def set_aside(folder: Path, *files: Path) -> Path:
    """Moves unreadable files into a new subfolder, and returns it. A person or a later version may yet read them."""
    place = folder / os.urandom(4).hex()
    make_folder(place)
    for file in files:
        with suppress(FileNotFoundError):
            file.rename(place / file.name)
    return place


def fit(name: str, suffix: str = "", *, room: int = 0) -> str:
    """`name` with `suffix` before its extension, cut short if need be to leave `room` bytes."""
    stem, extension = os.path.splitext(name)
    while stem and len(os.fsencode(stem + suffix + extension)) > MAX_NAME_BYTES - room:
        stem = stem[:-1]
    return stem + suffix + extension
