"""Which event the stand is on, in words for `status` and `doctor`."""

import time
from typing import NamedTuple

from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.layout import UNSORTED
from stand_uploader.settings import Settings
from stand_uploader.stand.core.bookings import Arrival
from stand_uploader.stand.storage import calendar
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.text import printable
from stand_uploader.uptime import uptime_s


class Events(NamedTuple):
    booked: bool  # the office has booked this stand at some time
    present: Booking | None
    upcoming: Booking | None
    event: str  # the one that a photo would get now
    is_chosen: bool  # by the attendant, and not by the bookings' dates


def events_of(settings: Settings, running_with: str | None = None) -> Events:
    """`running_with` is the service's EVENT: an edited one counts only after a restart."""
    state = StateDir(settings.state_dir)
    known = calendar.load(state)
    now = calendar.boot_id(), uptime_s()
    event = known.event_at(*now, unless_booked=settings.layout.event if running_with is None else running_with)
    is_chosen = bool(known.with_choice(Arrival(*now)).chosen_event)
    return Events(known.bookings is not None, known.present(*now), known.upcoming(*now), event, is_chosen)


def describe(present: Booking | None, upcoming: Booking | None, is_chosen: bool) -> list[str]:
    """Sentences about the bookings of a stand that has been booked."""
    unknown = f"No booking is known for now, so photos go to {UNSORTED}. The attendant can choose one on the page."
    lines = [f"Now: {_booking(present)}." if present else unknown]
    if is_chosen:
        lines.append("The attendant chose this event on the page, and can go back to the bookings' dates there.")
    if upcoming and upcoming != present:  # the attendant may have chosen it early
        lines.append(f"Next: {_booking(upcoming)}.")
    return [*lines, "This stand is booked by the office, so EVENT and LOW_WATERMARK no longer count."]


def _booking(booking: Booking) -> str:
    start, end = (time.strftime("%Y-%m-%d %H:%M", time.localtime(at)) for at in (booking.starts_at, booking.ends_at))
    name = f"{booking.event} ({booking.title})" if booking.title else booking.event
    return f"{printable(name)}, from {start} until {end} {time.localtime(booking.ends_at).tm_zone}"
