"""Keeps the server's time and the attendant's choice of event across a restart of the service."""

import json
from contextlib import suppress
from pathlib import Path

from stand_uploader import disk
from stand_uploader.protocol.bookings import Booking
from stand_uploader.stand.core.bookings import Calendar, Choice, ClockReading
from stand_uploader.stand.storage.state_dir import StateDir

VERSION = 2  # version 1 has no last_known_time or clock
MOST_BOOTS = 20


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def load(state: StateDir, bookings: tuple[Booking, ...] | None) -> Calendar:
    with suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads(state.calendar.read_bytes())
        if stored["version"] in (1, VERSION):
            choice = stored["choice"] and Choice(*stored["choice"])
            clock = ClockReading(*stored["clock"]) if stored.get("clock") else None
            return Calendar(bookings, choice, dict(stored["boot_times"]), stored.get("last_known_time", 0), clock)
    return Calendar(bookings)


def save(state: StateDir, calendar: Calendar) -> None:
    boot_times = list(calendar.boot_times.items())[-MOST_BOOTS:]
    stored: dict[str, object] = {"version": VERSION, "choice": calendar.choice, "boot_times": boot_times}
    stored |= {"last_known_time": calendar.last_known_time, "clock": calendar.clock}
    with suppress(OSError):  # on a full disk they last as long as the service runs
        disk.replace_file(state.calendar, json.dumps(stored).encode())
