"""Keeps the server's time and the attendant's choice of event across a restart of the service."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stand_uploader.protocol.bookings import Booking
from stand_uploader.stand.core.bookings import Calendar
from stand_uploader.stand.storage.database.ledger import Entry, Ledger
from stand_uploader.stand.storage.state_dir import StateDir

CALENDAR = Entry("calendar", Calendar, Calendar())  # without its bookings, which are in the office's instruction
MOST_BOOTS = 20


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def load(state: StateDir, bookings: tuple[Booking, ...] | None) -> Calendar:
    return replace(Ledger(state).get(CALENDAR), bookings=bookings)


def save(state: StateDir, calendar: Calendar) -> None:
    boot_times = dict(list(calendar.boot_times.items())[-MOST_BOOTS:])
    with suppress(OSError):  # it then lasts as long as the service runs
        Ledger(state).put(CALENDAR, replace(calendar, bookings=None, boot_times=boot_times))
