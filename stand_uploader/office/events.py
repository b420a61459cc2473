"""What each event has in the bucket, and whether that is all."""

from typing import Any, NamedTuple

from stand_uploader.office import times
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.decisions import Booked
from stand_uploader.office.fleet import Stand
from stand_uploader.office.index.photos import Count
from stand_uploader.office.rule import State
from stand_uploader.office.work import grouped
from stand_uploader.protocol import layout
from stand_uploader.text import count


class Summary(NamedTuple):
    name: str
    booked: Booked | None
    counts: list[Count]  # without erased photos, and those that are moving away

    def photos(self, *states: State) -> int:
        """Including those of which only the preview has come."""
        return sum(each.photos for each in self.counts if each.state in states)

    @property
    def originals(self) -> int:
        return sum(each.originals for each in self.counts)

    @property
    def stands(self) -> list[str]:
        return sorted({*(self.booked.stands if self.booked else ()), *(each.stand_id for each in self.counts)} - {""})

    @property
    def zone(self) -> str:
        return self.booked.zone if self.booked else ""

    @property
    def dates(self) -> tuple[float, float] | None:
        """Its booking's, or else those of its first and last photo."""
        if self.booked:
            return self.booked.booking.starts_at, self.booked.booking.ends_at
        return (
            (min(each.first for each in self.counts), max(each.last for each in self.counts)) if self.counts else None
        )

    def to_json(self) -> dict[str, Any]:
        booking = self.booked.booking if self.booked else None
        return {
            "event": self.name,
            "booked": booking is not None,
            "from": self.dates and times.as_json(self.dates[0]),
            "until": self.dates and times.as_json(self.dates[1]),
            "zone": self.zone or None,
            "stands": self.stands,
            "photos": self.originals,
            "held": self.photos(State.HELD),
            "title": booking and booking.title,
            "language": booking and booking.language,
            "logo": bool(booking and booking.logo),
            "guests_get": booking and booking.guests_get,
            "keep_days": self.booked and self.booked.keep_days,
        }


def summaries(office: BackOffice) -> list[Summary]:
    """Of each event, booked or only found in the bucket, in order of time."""
    booked, counts = office.schedule.events, grouped(_present(office.index.photos.counts()), lambda each: each.event)
    names = {*booked, *counts} | ({layout.UNSORTED} if booked else set())
    found = [Summary(name, booked.get(name), counts.get(name, [])) for name in names]
    return sorted(found, key=lambda each: (each.dates is None, each.dates, each.name))


def summary(office: BackOffice, event: str) -> Summary:
    return Summary(event, office.schedule.events.get(event), _present(office.index.photos.counts(event)))


def shortfalls(office: BackOffice, event: str, stands: list[Stand]) -> list[str]:
    """Why the bucket is known to lack photos of the event, as far as these stands are concerned."""
    about, found = summary(office, event), []
    booking = about.booked.booking if about.booked else None
    for stand in stands:
        name = stand.stand_id
        if stand.beat and (number := stand.beat.holds(event)):
            found.append(f"Stand {name} still holds {count(number, 'photo')} of this event.")
        if stand.has_unnamed_withdrawals:
            found.append(f"Stand {name} has withdrawn more than it can name. Run `erase --requested`.")
        has_sent = any(each.stand_id == name for each in about.counts)
        if booking in stand.bookings and booking and stand.has_missed(booking) and not has_sent:
            found.append(f"Stand {name} is missing: it has not been heard from since the booking began.")
    if coming := sum(each.verdict.belongs_to == event for each in office.index.photos.in_state(State.MOVED)):
        found.append(f"The move of {count(coming, 'photo')} to this event is not finished.")
    return found


def _present(counts: list[Count]) -> list[Count]:
    return [each for each in counts if each.state not in (State.ERASED, State.MOVED)]
