"""Locks that allow one service for each state folder and watched folder, and the test for an open file."""

import errno
import fcntl
import os
import socket
import struct
import zlib
from pathlib import Path

from stand_uploader.errors import AlreadyRunningError, StandCause

HINT = "Stop the other one first, or ask it with `stand-uploader status`."
FLOCK = struct.Struct("hhqqi4x")
WHOLE_FILE = FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)


def lock_state(state_dir: Path) -> int:
    """Held until the returned descriptor is closed or the process ends."""
    descriptor = os.open(state_dir / "lock", os.O_RDWR | os.O_CREAT, 0o644)
    try:
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, WHOLE_FILE)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        raise AlreadyRunningError(
            StandCause.LOCKED, f"Another stand-uploader is already using {state_dir}.", HINT
        ) from None
    return descriptor


def is_running(state_dir: Path) -> bool:
    """Whether a service holds the lock. It does not take the lock, so it never keeps a service from starting."""
    try:
        with open(state_dir / "lock", "rb") as lock:
            return bool(FLOCK.unpack(fcntl.fcntl(lock, fcntl.F_OFD_GETLK, WHOLE_FILE))[0] != fcntl.F_UNLCK)
    except OSError:
        return False


def lock_folder(folder: Path, stat: os.stat_result) -> socket.socket:
    """An abstract socket's name is the lock: it writes nothing, and leaves a disk free to be unmounted."""
    lock = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    try:
        lock.bind(f"\0stand-uploader:{stat.st_dev}:{stat.st_ino}:{zlib.crc32(bytes(folder))}")  # inodes are reused
    except OSError as error:
        lock.close()
        if error.errno != errno.EADDRINUSE:
            raise
        raise AlreadyRunningError(
            StandCause.LOCKED, f"Another stand-uploader is already watching {folder}.", HINT
        ) from None
    return lock


def has_writer(descriptor: int) -> bool | None:
    """The kernel grants a read lease exactly when no one has the file open to write. None: no way to tell.

    The process must ignore SIGIO, which a writer's open sends to the holder.
    """
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False
