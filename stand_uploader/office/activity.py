"""Who decided what, in words."""

from dataclasses import fields
from typing import NamedTuple

from stand_uploader.office import decisions, times
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.concerns import title_of
from stand_uploader.office.decisions import Booked, LoggedOut, Named, What
from stand_uploader.text import count, listed

LINKS = {"client": "client's link", "guests": "guests' link"}
BOOKING_FIELDS = {"starts_at": "start", "ends_at": "end", "guests_get": "what guests get"}


class Entry(NamedTuple):
    id: str
    at: float
    by: str
    text: str
    event: str | None  # that it is about


def latest(office: BackOffice, most: int, before: str = "~") -> tuple[list[Entry], str | None]:
    """The newest first, and the `before` that leads to older ones."""
    found = office.index.decisions.latest(most, before)
    earlier: dict[str, Booked | None] = {}  # by a booking's decision: the booking that it changed
    standing: dict[str, Booked] = {}
    for decision_id, decision in office.index.decisions.of_kinds(Booked, decisions.Cancelled):
        if isinstance(what := decision.what, Booked):
            earlier[decision_id], standing[what.booking.event] = standing.get(what.booking.event), what
        elif isinstance(what, decisions.Cancelled):
            standing.pop(what.event, None)
    entries = [
        Entry(each_id, each.at, each.by, _words(office, each.what, earlier.get(each_id)), _event_of(each.what))
        for each_id, each in found
        if not isinstance(each.what, LoggedOut)
    ]
    return entries, found[-1].id if len(found) == most else None


def _words(office: BackOffice, what: What, old: Booked | None) -> str:
    """It never shows a decision's fields wholesale, since some hold secrets."""
    event = title_of(office, _event_of(what) or "")
    match what:
        case Booked() if old:
            return f"Changed the booking of {event}: {_changes(old, what)}"
        case Booked(booking=booking):
            when = times.span(booking.starts_at, booking.ends_at, what.zone)
            return f"Booked {event} on {', '.join(what.stands)}, {when}"
        case decisions.Cancelled():
            return f"Cancelled the booking of {event}"
        case decisions.Accepted():
            return f"Accepted {_photos(what.photos)} into {event}"
        case decisions.HeldBack():
            return f"Held {_photos(what.photos)} back from {event}"
        case decisions.Moved():
            return f"Moved {_photos(what.photos)} from {title_of(office, what.source)} to {event}"
        case decisions.Erased(event=None):
            return f"Erased {_photos(what.photos)}"
        case decisions.Erased():
            return f"Erased all of {event}: {count(len(what.photos), 'photo')}"
        case decisions.Warned():
            return f"Gave a week's warning that the photos of {event} will be erased"
        case decisions.Shared():
            return f"Set up the {LINKS[what.audience]} of {event}"
        case decisions.Revoked():
            return f"Revoked the {LINKS[what.audience]} of {event}"
        case decisions.KeyMade():
            return f"Made an access key for stand {what.stand_id}"
        case decisions.Retired():
            return f"Marked stand {what.stand_id} as stolen" if what.is_stolen else f"Retired stand {what.stand_id}"
        case decisions.PasswordSet():
            return f"Added the user {what.name}" if what.is_new else f"Gave {what.name} a new password"
        case decisions.UserRemoved():
            return f"Removed the user {what.name}"
    return type(what).__name__


def _event_of(what: What) -> str | None:
    if isinstance(what, Booked):
        return what.booking.event
    return what.target if isinstance(what, decisions.Moved) else getattr(what, "event", None)


def _photos(photos: tuple[Named, ...]) -> str:
    numbers = [each.id.number for each in photos if each.stand_id]
    return count(len(photos), "photo") + (f" ({listed(numbers, len(photos), most=3)})" if numbers else "")


def _changes(old: Booked, new: Booked) -> str:
    names = (each.name for each in fields(new.booking))
    changed = [
        BOOKING_FIELDS.get(each, each) for each in names if getattr(old.booking, each) != getattr(new.booking, each)
    ]
    others = {"stands": "stands", "zone": "time zone", "keep_days": "when its photos are erased"}
    return ", ".join(changed + [words for each, words in others.items() if getattr(old, each) != getattr(new, each)])
