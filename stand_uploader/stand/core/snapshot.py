"""What the running service knows and the disk does not. `status`, pages, metrics and heartbeats all start here."""

from pathlib import Path
from typing import Literal, NamedTuple

from stand_uploader.errors import Problem
from stand_uploader.stand.core.bookings import Calendar

MOST_PROBLEMS = 20


class Snapshot(NamedTuple):
    link: Literal["up", "down", "refused", "unknown"] = "unknown"
    has_heard_office: bool = False  # since the start and the last outage; always, for a stand with no office
    has_unsaved_orders: bool = False  # the records do not yet show all that the office has ordered
    problems: tuple[Problem, ...] = ()  # the connection's comes first
    holdup: Problem | None = None  # what keeps photos waiting
    calendar: Calendar = Calendar()
    waiting: int = 0  # files that were picked up and are not moved yet
    has_backlog: bool = False  # then writes to the disk wait a moment for others, and share a flush
    is_idle: bool = False
    # Counters, from the start of the service.
    steps: int = 0  # goes up whenever anything gets further
    sent_bytes: int = 0  # that the server has kept
    # Only during the drain.
    is_drained: bool = False  # no upload is worth waiting for
    is_saved: bool = False  # every file that was picked up has its safety copy and record on the disk
    moving_in: frozenset[Path] = frozenset()  # the watched folders whose files are about to be moved
