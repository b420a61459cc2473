"""How a folder is watched, and whether the disks that it lies on are really there."""

import errno
import os
import shlex
from contextlib import suppress
from typing import NamedTuple

from stand_uploader.errors import Cause, Fixer, Problem, StandCause
from stand_uploader.settings import Folder
from stand_uploader.stand.ingest import file_systems
from stand_uploader.stand.ingest.scanner import Scanner, is_system_name
from stand_uploader.stand.storage.database.ledger import Entry, Ledger
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.stand.storage.state_history import mount_point_above
from stand_uploader.text import printable

# By mount point, the device and inode of the disk's top folder.
# Release 0.1.0 noted only the device of the watched folder itself, and that comes under the empty string.
Disks = dict[str, list[int]]
DISKS = Entry("disks", Disks, Disks())


class FolderCause(Cause):
    DISK_OUT = "disk-out", Fixer.ATTENDANT


class WatchStrategy(NamedTuple):
    polled: bool  # the folder is listed again and again, in place of file events
    leases: bool  # the kernel can say whether a writer has a file open, which it cannot on a share
    stable_s: float  # how long each file must be unchanged before it is read


class DiskOutError(OSError):
    def __init__(self, mount_point: str) -> None:
        super().__init__(errno.ENODEV, "Its disk or share is not mounted", mount_point)


def strategy(folder: Folder) -> WatchStrategy:
    shared = file_systems.mount_of(folder.dir).is_shared
    polled = folder.mode == "poll" or (folder.mode == "auto" and shared)
    stable_ms = folder.stable_ms if folder.stable_ms is not None else 2000 if polled else 0
    return WatchStrategy(polled, not shared, stable_ms / 1000)


def look_for(folder: Folder, state: StateDir) -> os.stat_result:
    """Raises OSError if the folder is missing, or is the empty mount point of a disk that is out.

    Once a camera writes into that mount point, it is watched like any folder.
    """
    stat = os.stat(f"{folder.dir}/")
    for point in disks_out(folder, state):
        if folder.dir.is_relative_to(point) and _is_empty(folder):
            raise DiskOutError(point)
    return stat


def remember(folder: Folder, state: StateDir) -> None:
    """Notes the disks that are mounted at, above or inside the folder. Only a person can have one forgotten."""
    points = [str(mount_point_above(folder.dir))]
    points += (mount.point for mount in file_systems.mounted() if _is_watched_inside(folder, mount.point))
    with suppress(OSError):
        known = _read(folder, state)
        found = {point: _identity(point) for point in points if point != "/" and os.path.ismount(point)}
        if known | found != known:
            _write(folder, state, known | found)


def forget(folder: Folder, state: StateDir, mount_point: str) -> None:
    _write(folder, state, {point: each for point, each in _read(folder, state).items() if point != mount_point})


def disks_out(folder: Folder, state: StateDir) -> list[str]:
    """The mount points of disks that were watched and are gone, perhaps with photos that nobody has read."""
    return [
        point
        for point, identity in _read(folder, state).items()
        if (folder.dir.is_relative_to(point) or _is_watched_inside(folder, point)) and not _is_there(point, identity)
    ]


def require_disks(folder: Folder, state: StateDir) -> None:
    """Raises OSError unless a file that is missing from the folder is really gone."""
    look_for(folder, state)
    if points := disks_out(folder, state):
        raise DiskOutError(points[0])


def disk_out(mount_point: str) -> Problem:
    shown = printable(mount_point)
    text = f"The disk or share at {shown} is not mounted, and may hold photos that are not stored."
    fix = f"Plug it in again. If it is gone for good, run `stand-uploader retry --dismiss {shlex.quote(shown)}`."
    return Problem(FolderCause.DISK_OUT, text, fix, (mount_point,))


def missing(folder: Folder, error: OSError) -> Problem:
    if isinstance(error, DiskOutError):
        return disk_out(error.filename)
    cause = StandCause.FOLDER_HANGS if isinstance(error, TimeoutError) else StandCause.NO_FOLDER
    fix = f"Plug in or mount its disk, or correct {folder.prefix}DIR. It is watched again by itself."
    if isinstance(error, PermissionError):
        cause = StandCause.FOLDER_ACCESS
        fix = "Let the service's user read it; running the installer again does that."
    text = f"The folder {printable(folder.dir)} cannot be read: {error.strerror or error}."
    return Problem(cause, text, fix, (str(folder.dir),))


def _is_empty(folder: Folder) -> bool:
    """processed/ and failed/ do not count, since the service may have made them in a bare mount point."""
    ours = (folder.processed, folder.failed)
    return all(path in ours or is_system_name(path.name) for path in folder.dir.iterdir())


def _is_watched_inside(folder: Folder, point: str) -> bool:
    name = point.removeprefix(f"{folder.dir}/")
    return folder.recursive and name != point and Scanner(folder).covers(name)


def _is_there(point: str, identity: list[int]) -> bool:
    """The device and inode count too: seen from outside the service's container, it may be no mount point."""
    with suppress(OSError):
        return os.path.ismount(point) or _identity(point)[: len(identity)] == identity
    return False


def _identity(point: str) -> list[int]:
    stat = os.stat(point)
    return [stat.st_dev, stat.st_ino]


def _read(folder: Folder, state: StateDir) -> Disks:
    return {point or str(folder.dir): identity for point, identity in Ledger(state).get(DISKS.of(folder)).items()}


def _write(folder: Folder, state: StateDir, disks: Disks) -> None:
    Ledger(state).put(DISKS.of(folder), disks)
