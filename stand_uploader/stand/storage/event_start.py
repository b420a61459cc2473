"""When the stand last moved on to another client's event, so that the verdict can leave the earlier one's files out."""

import math
import time

from stand_uploader.protocol.layout import UNSORTED
from stand_uploader.stand.storage.database.ledger import Entry, Ledger
from stand_uploader.stand.storage.state_dir import StateDir

# The event, and its start by the stand's clock, which also dates the files.
EVENT_START = Entry[tuple[str, float] | None]("event start", tuple[str, float] | None, None)


def note(state: StateDir, event: str) -> None:
    """`event` is the one that a photo would get now. Raises OSError."""

    def changed(before: tuple[str, float] | None) -> tuple[str, float]:
        if not before:
            return event, 0
        return before if event in (before[0], UNSORTED) else (event, time.time())

    Ledger(state).change(EVENT_START, changed)


def of(state: StateDir, event: str) -> float:
    """After a booking has ended, it is still that booking's start. An event that no service has seen has not begun."""
    noted, since = Ledger(state).get(EVENT_START) or (event, 0)
    return since if event in (noted, UNSORTED) else math.inf
