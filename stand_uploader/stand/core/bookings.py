"""When a photo arrived, and which event it belongs to.

A stand's own clock may be wrong by any amount, so a moment is kept as a boot and an uptime. Once the server has told
the time during a boot, every moment of that boot has a true time, however long ago it was noted.

A file that is found at start-up has only its date, by the stand's clock. That date is read twice: by the clock as it
is now, and as it was when the service last ran. If the readings differ, the clock has been set in between, and the
file arrived at some time between them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.layout import UNSORTED
from stand_uploader.protocol.origin import Origin

CHOICE_LASTS_S = 12 * 3600
SAME_TIME_S = 60  # two readings of a file's date that are this close agree


class Arrival(NamedTuple):
    """When a file turned up. It is stored as a list, so new fields go at the end."""

    boot_id: str
    uptime_s: float  # for a file found at start-up, what its date means by the stand's clock now; it may be negative
    own_date: float | None = None  # only for a file found at start-up
    chosen_event: str = ""  # the attendant's choice at that moment
    chosen_at_s: float = 0  # not read, but stored lists have a value in this place
    not_before: float = 0  # Unix time, in case the server never tells the time during this boot
    found_at_s: float | None = None  # the uptime at which a file with `own_date` was found
    former_boot_id: str = ""  # these two give what `own_date` means by the clock of the service's last run
    former_uptime_s: float = 0

    @property
    def is_dated_ahead(self) -> bool:
        """Then the stand's clock has been set back since, or another machine's clock gave the date."""
        return self.found_at_s is not None and self.uptime_s > self.found_at_s + SAME_TIME_S


class Choice(NamedTuple):
    """The attendant's choice of event. It ends with the boot in which it was made."""

    event: str
    boot_id: str
    uptime_s: float


class ClockReading(NamedTuple):
    """What the stand's own clock said at one moment."""

    boot_id: str
    uptime_s: float
    own_time: float

    def uptime_at(self, own_time: float) -> float:
        return self.uptime_s + own_time - self.own_time


class Interval(NamedTuple):
    """A file arrived between these Unix times."""

    earliest: float
    latest: float | None  # None if the stand cannot tell


@dataclass(frozen=True)
class Calendar:
    """All that a stand knows of its events and of the time."""

    bookings: tuple[Booking, ...] | None = None  # None: never booked, so EVENT counts
    choice: Choice | None = None
    boot_times: Mapping[str, float] = field(default_factory=dict)  # by boot id, as the server told the time
    last_known_time: float = 0  # by the server's clock; any later boot began after it
    clock: ClockReading | None = None  # the latest

    def with_boot_time(self, boot_id: str, booted_at: float) -> Self:
        uptime_s = self.clock.uptime_s if self.clock and self.clock.boot_id == boot_id else 0
        return replace(self, boot_times={**self.boot_times, boot_id: booted_at}, last_known_time=booted_at + uptime_s)

    def with_clock(self, clock: ClockReading) -> Self:
        now = self.time_of(clock.boot_id, clock.uptime_s)
        return replace(self, clock=clock, last_known_time=self.last_known_time if now is None else now)

    def time_of(self, boot_id: str, uptime_s: float) -> float | None:
        """Unix time, if the server told the time during that boot."""
        booted_at = self.boot_times.get(boot_id)
        return None if booted_at is None else booted_at + uptime_s

    def noted(self, arrival: Arrival, former_clock: ClockReading | None) -> Arrival:
        """Adds what only the moment of picking up can tell. `former_clock` is from the service's last run."""
        arrival = self.with_choice(arrival)
        if arrival.own_date is None:
            now = self.time_of(arrival.boot_id, arrival.uptime_s)
            return arrival._replace(not_before=self.last_known_time + arrival.uptime_s if now is None else now)
        is_of_this_boot = arrival.uptime_s >= 0 and not arrival.is_dated_ahead
        if not former_clock or (is_of_this_boot and former_clock.boot_id != arrival.boot_id):
            return arrival
        uptime_s = former_clock.uptime_at(arrival.own_date)
        return arrival._replace(former_boot_id=former_clock.boot_id, former_uptime_s=uptime_s)

    def interval_of(self, arrival: Arrival) -> Interval:
        if (time := self.time_of(arrival.boot_id, arrival.uptime_s)) is None:
            return Interval(arrival.not_before, None)
        if arrival.own_date is None:
            return Interval(time, time)
        readings = [time]
        if arrival.former_boot_id:
            if (former := self.time_of(arrival.former_boot_id, arrival.former_uptime_s)) is None:
                return Interval(0, None)
            readings.append(former)
        if arrival.is_dated_ahead or (arrival.uptime_s < 0 and not arrival.former_boot_id):
            readings.append(arrival.own_date)  # the clock that gave the date was never measured, and may be right
        if arrival.found_at_s is not None:
            found_at = self.boot_times[arrival.boot_id] + arrival.found_at_s
            readings = [min(each, found_at) for each in readings]
        if max(readings) - min(readings) <= SAME_TIME_S:
            return Interval(readings[0], readings[0])
        return Interval(min(readings), max(readings))

    def origin_of(self, arrival: Arrival, machine: str) -> Origin:
        (earliest, latest), is_chosen = self.interval_of(arrival), bool(arrival.chosen_event)
        if earliest == latest:
            return Origin(arrived_at=max(earliest, 0), chosen=is_chosen, machine=machine)
        return Origin(arrived_after=max(earliest, 0), chosen=is_chosen, machine=machine)

    def booking_for(self, arrival: Arrival) -> Booking | None:
        """The attendant's choice, else the booking that covers each time at which the file may have arrived."""
        if arrival.chosen_event:
            return self._booking_of(arrival.chosen_event)
        earliest, latest = self.interval_of(arrival)
        if latest is None:
            return None
        return next((each for each in self.bookings or () if each.covers(earliest) and each.covers(latest)), None)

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

    def _booking_of(self, event: str) -> Booking | None:
        return next((each for each in self.bookings or () if each.event == event), None)

    def with_choice(self, arrival: Arrival) -> Arrival:
        """A choice holds until the stand knows that another booking has begun. A photo that has one keeps it."""
        choice = None if arrival.chosen_event else self.choice
        if not choice or choice.boot_id != arrival.boot_id or not (chosen := self._booking_of(choice.event)):
            return arrival
        age_s, since = arrival.uptime_s - choice.uptime_s, self.time_of(choice.boot_id, choice.uptime_s)
        others = (each for each in self.bookings or () if each is not chosen)
        another_began = since is not None and any(since < each.starts_at <= since + age_s for each in others)
        if another_began or not 0 <= age_s <= CHOICE_LASTS_S:
            return arrival
        return arrival._replace(chosen_event=choice.event)
