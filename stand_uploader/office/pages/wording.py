"""Times, stands and photos in the words of the pages. Templates have these as `say`."""

from typing import NamedTuple

from stand_uploader.office import concerns, times
from stand_uploader.office.fleet import Stand
from stand_uploader.office.index.photos import Judged
from stand_uploader.office.pages.site import site
from stand_uploader.office.rule import State
from stand_uploader.protocol import layout
from stand_uploader.text import duration

FLAGS_BEHIND = ("missing", "other-event", "not-received", "outdated")


class Badge(NamedTuple):
    text: str
    tone: str = ""  # good, warn or bad


def title(event: str) -> str:
    return concerns.title_of(site().office, event)


def zone_of(event: str) -> str:
    booked = site().office.schedule.events.get(event)
    return booked.zone if booked else ""


def day(moment: float, zone: str = "") -> str:
    at = times.in_zone(moment, zone)
    return f"{at:%a} {at.day} {at:%b %Y}"


def clock(moment: float, zone: str = "") -> str:
    return f"{times.in_zone(moment, zone):%H:%M}"


def moment(at: float, zone: str = "") -> str:
    return f"{day(at, zone)}, {clock(at, zone)}"


def span(start: float, end: float, zone: str = "") -> str:
    is_one_evening = end - start < 86400
    return f"{moment(start, zone)} to {clock(end, zone) if is_one_evening else moment(end, zone)}"


def ago(at: float | None) -> str:
    """Coarse, so that a page does not change every second."""
    if at is None:
        return "never"
    return "just now" if (age_s := site().office.now() - at) < 120 else f"{duration(age_s)} ago"


def state_of(stand: Stand) -> Badge:
    if stand.retired:
        return Badge("Stolen", "bad") if getattr(stand.retired.what, "is_stolen", False) else Badge("Retired")
    if not stand.is_live and "missing" in stand.flags:
        return Badge("Missing", "bad")
    if concerns.problems_of(stand):
        return Badge("Needs a person", "bad")
    if not stand.beat:
        return Badge("Not set up yet")
    if not stand.is_live:
        is_wanted = stand.booking_at(stand.now) or not stand.beat.safe_to_pack_up
        return Badge("Gone quiet", "bad") if is_wanted else Badge("Off")
    return Badge(f"Sending {stand.beat.waiting:,}", "warn") if stand.beat.waiting else Badge("Online", "good")


def notes_on(stand: Stand) -> list[str]:
    """A running stand is not missing or on the wrong event merely because its next heartbeat is still to come."""
    is_early = stand.is_live and "missing" in stand.flags
    flags = [stand.flags[each] for each in FLAGS_BEHIND if each in stand.flags and not is_early]
    return (
        [] if stand.retired else [*concerns.problems_of(stand), *(f"{each[:1].upper()}{each[1:]}." for each in flags)]
    )


def state_of_photo(judged: Judged) -> Badge | None:
    """None for a photo that its client gets."""
    match judged.verdict.state:
        case State.HELD:
            return Badge("Held", "warn")
        case State.WITHDRAWN:
            return Badge("Withdrawn", "bad")
        case State.ERASED:
            return Badge("Being erased", "bad")
        case State.MOVED:
            return Badge("Being moved", "warn")
    if judged.photo.event == layout.UNSORTED:
        return Badge("Unsorted", "warn")
    return None if judged.photo.original else Badge("Preview only")


def zone_name(at: float) -> str:
    """This computer's, such as CET, for a time that belongs to no event."""
    return times.in_zone(at).tzname() or ""
