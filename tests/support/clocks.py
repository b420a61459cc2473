"""Runs a command with a wrong clock."""

from pathlib import Path

# Preloaded by hand: the `faketime` command refuses to start if a killed one once had its process id.
PRELOAD = [
    "env",
    "LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1",
    "FAKETIME_DONT_FAKE_MONOTONIC=1",
    "NO_FAKE_STAT=1",
]


def wrong_clock(offset):
    """A wrapper for `under`, with an offset such as "-2d". The monotonic clock and the dates of files stay true."""
    return [*PRELOAD, f"FAKETIME={offset}"]


def changing_clock(offset_file):
    """Like `wrong_clock`, with whichever offset the file holds at the moment."""
    return [*PRELOAD, f"FAKETIME_TIMESTAMP_FILE={offset_file}", "FAKETIME_NO_CACHE=1"]


def remove_leftovers(pid):
    """libfaketime cannot remove its shared memory when its process is killed."""
    for name in (f"faketime_shm_{pid}", f"sem.faketime_sem_{pid}"):
        Path("/dev/shm", name).unlink(missing_ok=True)
