"""The copy of the office's instruction, and of its logos, that a stand keeps for use offline."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from stand_uploader import disk
from stand_uploader.protocol.bookings import Booking, Instruction
from stand_uploader.stand.storage.state_dir import StateDir


def save_logo(state: StateDir, data: bytes) -> None:
    """A logo is never deleted, since a repair may need it years later."""
    path = state.logo(hashlib.sha256(data).hexdigest())
    disk.make_folder(path.parent)
    disk.replace_file(path, data)


def has_logo(state: StateDir, sha256: str) -> bool:
    """False for a damaged file too."""
    with suppress(OSError):
        return hashlib.sha256(state.logo(sha256).read_bytes()).hexdigest() == sha256
    return False


def save(state: StateDir, instruction: Instruction) -> None:
    disk.replace_file(_file(state), instruction.encode())


def saved(state: StateDir) -> Instruction | None:
    """A file that cannot be read still shows that EVENT no longer counts, so photos go to `unsorted`."""
    try:
        return Instruction.decode(_file(state).read_bytes())
    except (OSError, ValueError):
        return Instruction(log_id="", bookings=()) if os.path.exists(_file(state)) else None


def load(state: StateDir) -> tuple[Booking, ...] | None:
    """None for a stand that has never been booked."""
    instruction = saved(state)
    return instruction.bookings if instruction else None


def _file(state: StateDir) -> Path:
    return state.root / "instruction.json"
