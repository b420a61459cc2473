"""Reads an event's photos from the index a part at a time, and says whether all of them are in."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from stand_uploader.office import events, times
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.events import Summary
from stand_uploader.office.fleet import Stand
from stand_uploader.office.index.photos import Judged
from stand_uploader.office.photo import PhotoId
from stand_uploader.office.rule import State
from stand_uploader.protocol.bookings import LAST_SECOND
from stand_uploader.text import count

PRESENT = (State.HANDED_OVER, State.HELD, State.WITHDRAWN)
QUARTER_S = 900  # every zone's hours begin on a quarter of an hour


class Position(NamedTuple):
    """In an event's photos, which go from the newest to the oldest."""

    time: float = LAST_SECOND
    stem: str = ""


def newest(
    office: BackOffice, event: str, most: int = -1, states: Collection[State] = PRESENT, after: Position | None = None
) -> list[Judged]:
    condition = f"p.event = ? AND {_has_state(states)} AND (p.time, p.stem) < (?, ?) ORDER BY p.time DESC, p.stem DESC"
    found = office.index.photos.where(f"{condition} LIMIT ?", event, *(after or Position()), most)
    return [each for each in found if each.verdict.state in states]


def in_event(office: BackOffice, event: str, ids: Collection[PhotoId]) -> list[Judged]:
    """In order of time, without those that are erased or moving away."""
    found = (each for each in office.index.photos.with_ids(ids) if each.photo.event == event)
    return sorted((each for each in found if each.verdict.state in PRESENT), key=lambda each: each.photo.time)


def hours(office: BackOffice, event: str, zone: str, states: Collection[State] = PRESENT) -> dict[float, int]:
    """How many photos each hour has, by its start. The newest first."""
    sql = f"SELECT CAST(time / ? AS INT), count(*) FROM photos p WHERE event = ? AND {_has_state(states)} GROUP BY 1"
    found = Counter[float]()
    for quarter, photos in reversed(office.index.database.rows(sql, QUARTER_S, event)):
        found[hour_of(quarter * QUARTER_S, zone)] += photos
    return dict(found)


def hour_of(moment: float, zone: str) -> float:
    return times.in_zone(moment, zone).replace(minute=0, second=0, microsecond=0).timestamp()


def still_to_come(office: BackOffice, about: Summary, stands: list[Stand]) -> list[str]:
    """Why the bucket may not have all of an event's photos, apart from its booking not being over."""
    reasons = events.shortfalls(office, about.name, stands)
    if previews := sum(each.photos - each.originals for each in about.counts if each.state is not State.WITHDRAWN):
        reasons.append(f"Only the preview has come of {count(previews, 'photo')}.")
    if not about.booked or office.now() < (booking := about.booked.booking).ends_at:
        return reasons
    for stand in (each for each in stands if each.stand_id in about.booked.stands and not each.retired):
        has_packed_up = stand.beat and stand.beat.stopped and not stand.has_missed(booking)
        if (stand.last_seen or 0) < booking.ends_at and not has_packed_up:
            reasons.append(f"Stand {stand.stand_id} has not reported since the end, so it may have more.")
    return reasons


def _has_state(states: Collection[State]) -> str:
    return f"+p.state IN ({', '.join(repr(each.value) for each in states)})"
