"""The stand's facts in words for someone who has never seen a terminal."""

import time
from typing import NamedTuple

from stand_uploader.protocol.bookings import Booking
from stand_uploader.stand.screens.advice import LOGIN_PAGE
from stand_uploader.stand.status import Status
from stand_uploader.stand.storage.database.lookup import PhotoView
from stand_uploader.text import count, duration

CONNECTIONS = {"up": "Connected", "down": "No connection", "refused": "Refused", "unknown": "Checking"}
STATES = {"waiting": "Waiting", "online": "Sending", "stored": "Stored", "failed": "Not sent", "withdrawn": "Withdrawn"}


class Fact(NamedTuple):
    label: str
    value: str
    note: str = ""
    is_bad: bool = False


def state(view: PhotoView) -> str:
    return "withdrawn" if view.withdrawn else view.state


def clock(at: float, form: str) -> str:
    """In the stand's time zone."""
    return time.strftime(form, time.localtime(at))


def dates(booking: Booking) -> str:
    return f"{clock(booking.starts_at, '%a %-d %b %H:%M')} to {clock(booking.ends_at, '%a %-d %b %H:%M')}"


def facts(status: Status) -> list[Fact]:
    waiting_note = ""
    if status.seconds_left:
        waiting_note = f"{duration(status.seconds_left)} left"
    elif status.oldest_waiting_s and status.oldest_waiting_s >= 2:
        waiting_note = f"for {duration(status.oldest_waiting_s)}"
    wants_login = any(problem.cause in LOGIN_PAGE for problem in status.problems)
    return [
        Fact(
            "Server",
            CONNECTIONS[status.link] if status.running else "Unknown",
            "Log in to the Wi-Fi" if wants_login else "",
            is_bad=status.link in ("down", "refused"),
        ),
        Fact("Waiting", count(status.waiting, "photo") if status.waiting else "None", waiting_note),
        Fact(
            "Stored",
            count(status.stored_this_event, "photo"),
            "" if status.disk_free_bytes is None else f"{status.disk_free_bytes / 1e9:,.1f} GB free",
        ),
    ]
