"""What a stand keeps of its events and of the time, so that it knows them offline and after a restart.

The office's instruction, with the bookings, is a file as it was fetched. The rest is in the ledger.
"""

import hashlib
import math
import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stand_uploader import disk
from stand_uploader.protocol.bookings import Instruction
from stand_uploader.protocol.layout import UNSORTED
from stand_uploader.stand.core.bookings import Calendar
from stand_uploader.stand.storage.database.ledger import Entry, Ledger
from stand_uploader.stand.storage.state_dir import StateDir

CALENDAR = Entry("calendar", Calendar, Calendar())  # without its bookings
# The present event, and when it began by the stand's clock, which also dates the files.
EVENT_START = Entry[tuple[str, float] | None]("event start", tuple[str, float] | None, None)
MOST_BOOTS = 20


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def load(state: StateDir) -> Calendar:
    instruction = saved_instruction(state)
    return replace(Ledger(state).get(CALENDAR), bookings=instruction.bookings if instruction else None)


def save(state: StateDir, calendar: Calendar) -> None:
    boot_times = dict(list(calendar.boot_times.items())[-MOST_BOOTS:])
    with suppress(OSError):  # it then lasts as long as the service runs
        Ledger(state).put(CALENDAR, replace(calendar, bookings=None, boot_times=boot_times))


def saved_instruction(state: StateDir) -> Instruction | None:
    """A file that cannot be read still shows that EVENT no longer counts, so photos then go to `unsorted`."""
    try:
        return Instruction.decode(state.instruction.read_bytes())
    except (OSError, ValueError):
        return Instruction(log_id="", bookings=()) if os.path.exists(state.instruction) else None


def save_instruction(state: StateDir, instruction: Instruction) -> None:
    disk.replace_file(state.instruction, instruction.encode())


def has_logo(state: StateDir, sha256: str) -> bool:
    """False for a damaged file too."""
    with suppress(OSError):
        return hashlib.sha256(state.logo(sha256).read_bytes()).hexdigest() == sha256
    return False


def save_logo(state: StateDir, data: bytes) -> None:
    """A logo is never deleted, since a repair may need it years later."""
    if not has_logo(state, sha256 := hashlib.sha256(data).hexdigest()):
        disk.make_folder(state.logos)
        disk.replace_file(state.logo(sha256), data)


def note_event(state: StateDir, event: str) -> None:
    """Notes the time if `event`, which a photo would get now, is another client's than before. Raises OSError."""

    def changed(before: tuple[str, float] | None) -> tuple[str, float]:
        if not before:
            return event, 0
        return before if event in (before[0], UNSORTED) else (event, time.time())

    Ledger(state).change(EVENT_START, changed)


def start_of(state: StateDir, event: str) -> float:
    """When the stand began on `event`: for `unsorted`, on the event before it. Infinity if it has not begun yet."""
    noted, since = Ledger(state).get(EVENT_START) or (event, 0)
    return since if event in (noted, UNSORTED) else math.inf
