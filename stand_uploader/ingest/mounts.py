"""What a watched folder lies on, and whether it is really there."""

import errno
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stand_uploader.errors import Problem, StandCause
from stand_uploader.settings import Folder
from stand_uploader.storage import disk
from stand_uploader.storage.state_dir import StateDir
from stand_uploader.text import printable

# Others write behind these, so there are no events, and a lease proves nothing.
SHARED = (
    "nfs",
    "cifs",
    "smb",
    "fuse",
    "9p",
    "virtiofs",
    "vboxsf",
    "prl_fs",
    "fakeowner",
    "ceph",
    "afs",
    "drvfs",
)


class WatchStrategy(NamedTuple):
    polled: bool
    leases: bool
    stable_s: float


def file_system(path: Path) -> str:
    import psutil

    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""


def strategy(folder: Folder) -> WatchStrategy:
    shared = file_system(folder.dir).startswith(SHARED)
    polled = folder.mode == "poll" or (folder.mode == "auto" and shared)
    stable_ms = folder.stable_ms if folder.stable_ms is not None else 2000 if polled else 0
    return WatchStrategy(polled, not shared, stable_ms / 1000)


def look_for(folder: Folder, state: StateDir) -> os.stat_result:
    """Raises OSError if the folder is missing, or is the empty mount point of a disk that has gone."""
    stat = os.stat(f"{folder.dir}/")
    note = state.mount_note(folder)
    if note.exists() and not os.path.ismount(folder.dir) and note.read_text() != str(stat.st_dev):
        # The service may have made its own folders in the bare mount point, before the disk was first mounted.
        ours = (folder.processed, folder.failed)
        if all(path in ours or path.name.startswith(".") for path in folder.dir.iterdir()):
            raise OSError(errno.ENODEV, "Its disk or share is not mounted")
    return stat


def remember(folder: Folder, state: StateDir, stat: os.stat_result) -> None:
    note = state.mount_note(folder)
    if not os.path.ismount(folder.dir):
        disk.remove(note)
        return
    with suppress(OSError):
        disk.make_folder(note.parent)
        disk.replace_file(note, str(stat.st_dev).encode())


def missing(folder: Folder, error: OSError) -> Problem:
    fix = f"Plug in or mount its disk, or correct {folder.prefix}DIR. It is watched again by itself."
    cause = StandCause.NO_FOLDER
    if isinstance(error, PermissionError):
        cause = StandCause.FOLDER_ACCESS
        fix = "Let the service's user read it; running the installer again does that."
    return Problem(cause, f"The folder {printable(folder.dir)} cannot be read: {error.strerror or error}.", fix)
