"""Where a photo goes, and what else the lifecycle needs to know of the world."""

from dataclasses import replace
from typing import NamedTuple

from stand_uploader.protocol.layout import UNSORTED
from stand_uploader.protocol.photo import Photo
from stand_uploader.settings import Settings
from stand_uploader.stand.core.addresses import AddressBook
from stand_uploader.stand.core.bookings import Arrival, Calendar


class Context(NamedTuple):
    now: float  # monotonic
    settings: Settings
    calendar: Calendar
    addresses: AddressBook
    draining: bool
    machine: str = ""

    @property
    def follows_office(self) -> bool:
        """Whether the office can tell this stand which event a photo belongs to."""
        return self.settings.heartbeat_s is not None or self.calendar.bookings is not None


def destination(photo: Photo, arrival: Arrival | None, context: Context) -> Photo:
    """With no `arrival`, the photo's event, logo and origin are final."""
    photo, calendar = context.addresses.corrected(photo), context.calendar
    if not arrival:
        return photo
    photo = replace(photo, origin=calendar.origin_of(arrival, context.machine))
    if calendar.bookings is None:
        return photo
    if booking := calendar.booking_for(arrival):
        return replace(photo, event=booking.event, booked=True).with_logo(booking.logo)
    if arrival.chosen_event:  # its booking has been cancelled, which gives the photo to nobody else
        return replace(photo, event=arrival.chosen_event)
    return replace(photo, event=UNSORTED, booked=False).with_logo("")
