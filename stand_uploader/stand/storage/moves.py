"""Moves a file out of a folder in which a camera may write at any moment.

The file is first claimed: renamed to a hidden name, where the camera cannot replace it. It is checked there, and
only then moved on or deleted. `leases` says whether the file system can tell us that a writer has the file open.
"""

import ctypes
import errno
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from stand_uploader import disk
from stand_uploader.hashing import digest
from stand_uploader.protocol.photo import Photo
from stand_uploader.stand.core.model import FileStat
from stand_uploader.stand.storage import failure_files
from stand_uploader.stand.storage.locks import has_writer

CLAIM = ".stand-uploader-filing."
PARTIAL = ".stand-uploader-copying"
AT_FDCWD, RENAME_NOREPLACE = -100, 1

_libc = ctypes.CDLL(None, use_errno=True)

# Called with the chosen place just before the file appears there.
Announce = Callable[[Path], None]


class Busy(Exception):
    """A writer has the file, or has just swapped it. Look again shortly."""


def rename_new(source: str | Path, target: str | Path) -> None:
    """Renames, but raises FileExistsError rather than replace `target`."""
    if _libc.renameat2(AT_FDCWD, os.fsencode(source), AT_FDCWD, os.fsencode(target), RENAME_NOREPLACE) == 0:
        return
    code = ctypes.get_errno()
    if code in (errno.EINVAL, errno.ENOSYS):  # NFS and FUSE lack the flag
        if not os.path.lexists(target):
            os.rename(source, target)
            return
        code = errno.EEXIST
    raise OSError(code, os.strerror(code), os.fspath(source))


def holds(path: str | Path, photo: Photo) -> bool:
    try:
        with open_plain(path) as file:
            return os.fstat(file.fileno()).st_size == photo.size and digest(file, photo.size) == photo.sha256
    except OSError:
        return False


def open_plain(path: str | Path) -> BinaryIO:
    """Follows no link, and does not hang on a pipe that took the file's name."""
    return open(path, "rb", 2**16, opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK))


def places(wanted: Path, tag: str, *, room: int = 0) -> Iterator[Path]:
    """Names to try: the wanted one, then with `tag` added, then numbered. `room` is for a longer name beside it."""
    suffixes = itertools.chain(("", f"-{tag}"), (f"-{tag}-{number}" for number in itertools.count(2)))
    return (wanted.with_name(disk.fit(wanted.name, suffix, room=room)) for suffix in suffixes)


def move(
    source: str,
    stat: FileStat,
    wanted: Path,
    photo: Photo | None,
    *,
    leases: bool,
    announce: Announce | None = None,
) -> Path:
    """Moves the file only if it is still the one that `stat` describes. Nothing is ever replaced."""
    disk.make_folder(wanted.parent)
    with _claimed(source, stat, leases) as (claim, file):
        try:
            return _rename(claim, wanted, photo, announce)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        place = copy(file, stat, wanted, photo, announce=announce)
        os.unlink(claim)
        return place


def delete(source: str, stat: FileStat, *, leases: bool) -> None:
    with _claimed(source, stat, leases) as (claim, _):
        os.unlink(claim)


@contextmanager
def _claimed(source: str, stat: FileStat, leases: bool) -> Iterator[tuple[str, BinaryIO]]:
    """Gives the file a hidden name, where the camera cannot swap it, and checks it there. Raises Busy."""
    parent, name = os.path.split(source)
    claim = os.path.join(parent, CLAIM + disk.fit(name, room=len(CLAIM)))
    with open_plain(source) as file:
        if FileStat.of(os.fstat(file.fileno())) != stat or (leases and has_writer(file.fileno())):
            raise Busy
        unclaim(claim)
        rename_new(source, claim)
        try:
            if not stat.same_but_moved(FileStat.of(os.lstat(claim))) or (leases and has_writer(file.fileno())):
                raise Busy
            yield claim, file
        finally:
            unclaim(claim, name)


def copy(
    content: BinaryIO, stat: FileStat, wanted: Path, photo: Photo | None, *, announce: Announce | None = None
) -> Path:
    """Writes and flushes the photo near `wanted`. If a run before a crash has done so, that file is returned."""
    disk.make_folder(wanted.parent)
    if photo and (place := find(wanted, photo, announce=announce)):
        return place
    partial = wanted.with_name(f"{PARTIAL}-{_tag(photo) if photo else stat.size}")
    try:
        with disk.create(partial) as target:
            disk.copy_bytes(content, stat.size, target)
        with suppress(OSError, OverflowError):
            os.utime(partial, ns=(stat.modified_ns, stat.modified_ns))
        disk.flush(partial)
        place = _rename(str(partial), wanted, photo, announce)
    finally:
        disk.remove(partial)
    disk.flush(place.parent)
    return place


def find(wanted: Path, photo: Photo, *, announce: Announce | None = None) -> Path | None:
    """The place where these bytes were already put under this name."""
    for place in itertools.islice(_places(wanted, photo, announce), 2):
        if holds(place, photo):
            if announce:
                announce(place)
            return place
    return None


def unclaim(claim: str, name: str = "") -> None:
    """Gives a claimed file a visible name again, if there is such a file."""
    if os.path.lexists(claim):
        parent, hidden = os.path.split(claim)
        _rename(claim, Path(parent, name or hidden.removeprefix(CLAIM)), None, None)


def _rename(source: str, wanted: Path, photo: Photo | None, announce: Announce | None) -> Path:
    for place in _places(wanted, photo, announce):
        if not os.path.lexists(place):
            if announce:
                announce(place)
            with suppress(FileExistsError):
                rename_new(source, place)
                break
    return place


def _places(wanted: Path, photo: Photo | None, announce: Announce | None) -> Iterator[Path]:
    return places(wanted, _tag(photo), room=len(failure_files.ENDING) if announce else 0)


def _tag(photo: Photo | None) -> str:
    return photo.sha256[:8] if photo else os.urandom(4).hex()
