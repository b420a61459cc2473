"""The office's record of every booking: one object in the bucket, from which each stand's instruction is made."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass

from stand_uploader.errors import UploaderError
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.times import span
from stand_uploader.protocol import documents, layout
from stand_uploader.protocol.bookings import Booking, booking_from
from stand_uploader.s3.objects import Objects

FORMAT = 1
NAME = f"{layout.OFFICE}bookings.json"
MAX_BYTES = 2**25
STAND_ID = re.compile(r"[\w-]{1,64}", re.ASCII)


@dataclass(frozen=True)
class Event:
    booking: Booking
    stands: tuple[str, ...]


Schedule = dict[str, Event]


def read(objects: Objects) -> Schedule:
    found = objects.get(NAME)
    return _decode(found[0] if found else None)


def change(objects: Objects, edit: Callable[[Schedule], object]) -> Schedule:
    """Returns it as edited. `edit` is called again if another office changed the schedule meanwhile."""
    schedule: Schedule = {}

    def edited(old: bytes | None) -> bytes | None:
        nonlocal schedule
        schedule = _decode(old)
        edit(schedule)
        events = [asdict(event.booking) | {"stands": event.stands} for event in schedule.values()]
        return documents.encode(FORMAT, {"events": events}) if events or old else None

    objects.update(NAME, edited)
    return schedule


def bookings_of(schedule: Schedule, stand_id: str) -> list[Booking]:
    """In order of time."""
    bookings = (event.booking for event in schedule.values() if stand_id in event.stands)
    return sorted(bookings, key=lambda booking: booking.starts_at)


def refuse_overlap(schedule: Schedule, event: Event) -> None:
    new = event.booking
    for stand_id in event.stands:
        for old in bookings_of(schedule, stand_id):
            if old.event != new.event and old.starts_at < new.ends_at and new.starts_at < old.ends_at:
                when = span(old.starts_at, old.ends_at)
                text = f"That would overlap another booking: stand {stand_id} is booked for {old.event}, {when}."
                raise UploaderError(OfficeCause.OVERLAP, text, "Change the times or the stands of one of them.")


def save_logo(objects: Objects, data: bytes) -> str:
    sha256 = hashlib.sha256(data).hexdigest()
    objects.put(logo_object(sha256), data, "image/png")
    return sha256


def logo_of(objects: Objects, booking: Booking | None) -> bytes | None:
    found = objects.get(logo_object(booking.logo)) if booking and booking.logo else None
    return found[0] if found else None


def logo_object(sha256: str) -> str:
    return f"{layout.OFFICE}logos/{sha256}.png"


def unreadable(name: object, why: ValueError) -> UploaderError:
    hint = "If a later release wrote it, update this computer. Otherwise restore its last good version."
    return UploaderError(OfficeCause.UNREADABLE_RECORD, f"{name} cannot be read: {why}.", hint)


def _decode(data: bytes | None) -> Schedule:
    if data is None:
        return {}
    try:
        listed = documents.field(documents.decode(FORMAT, data, MAX_BYTES), "events", list)
        events = [Event(booking_from(each), tuple(documents.texts(each, "stands", STAND_ID))) for each in listed]
    except ValueError as why:
        raise unreadable(NAME, why) from None
    return {event.booking.event: event for event in events}
