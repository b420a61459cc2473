"""Which event a photo belongs to. The stand's own clock is never believed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.layout import UNSORTED

CHOICE_LASTS_S = 12 * 3600


class Arrival(NamedTuple):
    """When a file turned up. Uptime is the only clock that a stand with no network can trust."""

    boot_id: str
    uptime_s: float
    own_date: float | None = None  # of a file that was found at start-up
    chosen_event: str = ""  # the attendant's choice at that moment
    chosen_at_s: float = 0  # also uptime


class Choice(NamedTuple):
    """The attendant's choice of event. It ends with the boot in which it was made."""

    event: str
    boot_id: str
    uptime_s: float


@dataclass(frozen=True)
class Calendar:
    """All that a stand knows of its events and of the time."""

    bookings: tuple[Booking, ...] | None = None  # None: never booked, so EVENT counts
    choice: Choice | None = None
    boot_times: Mapping[str, float] = field(default_factory=dict)  # by boot id, as the server told the time

    def with_choice(self, arrival: Arrival) -> Arrival:
        choice = None if arrival.chosen_event else self.choice
        if choice and choice.boot_id == arrival.boot_id and choice.uptime_s <= arrival.uptime_s:
            return arrival._replace(chosen_event=choice.event, chosen_at_s=choice.uptime_s)
        return arrival

    def time_of(self, boot_id: str, uptime_s: float) -> float | None:
        """Unix time, if the server told the time during that boot."""
        booted_at = self.boot_times.get(boot_id)
        return None if booted_at is None else booted_at + uptime_s

    def booking_for(self, arrival: Arrival) -> Booking | None:
        """The attendant's choice, else the booking that covers the arrival. None means unsorted."""
        if chosen := self._chosen(arrival):
            return chosen
        at = self.time_of(arrival.boot_id, arrival.uptime_s) if arrival.own_date is None else arrival.own_date
        if at is None:
            return None
        return next((each for each in self.bookings or () if each.covers(at)), None)

    def present(self, boot_id: str, uptime_s: float) -> Booking | None:
        """The booking that a photo would get now."""
        return self.booking_for(self.with_choice(Arrival(boot_id, uptime_s)))

    def event_at(self, boot_id: str, uptime_s: float, *, unless_booked: str) -> str:
        """The event that a photo would get now."""
        if self.bookings is None:
            return unless_booked
        booking = self.present(boot_id, uptime_s)
        return booking.event if booking else UNSORTED

    def upcoming(self, boot_id: str, uptime_s: float) -> Booking | None:
        now = self.time_of(boot_id, uptime_s)
        later = [each for each in self.bookings or () if now is not None and each.starts_at > now]
        return min(later, key=lambda each: each.starts_at, default=None)

    def _chosen(self, arrival: Arrival) -> Booking | None:
        bookings, age_s = self.bookings or (), arrival.uptime_s - arrival.chosen_at_s
        chosen = next((each for each in bookings if each.event == arrival.chosen_event), None)
        if not chosen or age_s > CHOICE_LASTS_S:
            return None
        since = self.time_of(arrival.boot_id, arrival.chosen_at_s)
        others = (each for each in bookings if each is not chosen)
        another_began = since is not None and any(since < each.starts_at <= since + age_s for each in others)
        return None if another_began else chosen
