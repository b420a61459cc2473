"""Flushes, and renames that never replace."""

import ctypes
import errno
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from stand_uploader.hashing import chunks

AT_FDCWD, RENAME_NOREPLACE = -100, 1
MAX_NAME_BYTES = 255
SIDE_BY_SIDE = 24

_libc = ctypes.CDLL(None, use_errno=True)


def flush(path: str | Path) -> None:
    """A file's bytes, or a folder's names."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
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
        """The paths that could not be flushed."""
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


def rename_new(source: str | Path, target: str | Path) -> None:
    """Raises FileExistsError rather than replace `target`."""
    if _libc.renameat2(AT_FDCWD, os.fsencode(source), AT_FDCWD, os.fsencode(target), RENAME_NOREPLACE) == 0:
        return
    code = ctypes.get_errno()
    if code in (errno.EINVAL, errno.ENOSYS):  # NFS and FUSE lack the flag
        if not os.path.lexists(target):
            os.rename(source, target)
            return
        code = errno.EEXIST
    raise OSError(code, os.strerror(code), os.fspath(source))


def replace_file(path: Path, data: bytes, *, durably: bool = True) -> None:
    """A reader sees the old bytes or the new, never a mix."""
    partial = path.with_name(f".{fit(path.name, room=6)}.part")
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
    """State that cannot be read is kept, in case a person or a later version can read it."""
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
