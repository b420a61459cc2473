"""Everything that a person in the office should know now. The first page lists it, and alerts tell of it."""

from collections.abc import Iterator
from datetime import timedelta
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import urlencode

from stand_uploader.office import browsing, erasing, events, fleet, keeping, times
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.backup.record import Backup, last_backup
from stand_uploader.office.decisions import Booked, Cancelled
from stand_uploader.office.events import Summary
from stand_uploader.office.fleet import QUIET_BEATS, Stand
from stand_uploader.office.rule import State
from stand_uploader.protocol import layout
from stand_uploader.protocol.bookings import DAY_S, Booking
from stand_uploader.text import count, duration, printable

NO_PHOTO_S = 3600
NEWS_S = 14 * DAY_S  # after its end, for which it is news that all of an event's photos are in
FLAGS_FOR_A_PERSON = ("unreadable", "stopped", "twin", "other-prefix", "erased-kept")


class Kind(StrEnum):
    """In the order in which they are listed."""

    SILENT = "silent"
    RETIRED = "retired"
    NEEDS_A_PERSON = "needs-a-person"
    NO_PHOTO = "no-photo"
    LACKS_BOOKING = "lacks-booking"
    WITHDRAWN = "withdrawn"
    HELD = "held"
    TO_BE_ERASED = "to-be-erased"
    UNCONFIRMED = "unconfirmed"
    BACKUP = "backup"
    ALL_IN = "all-in"


class Concern(NamedTuple):
    kind: Kind
    subject: str  # a stand or an event; with the kind, it stays the same for as long as the concern lasts
    title: str
    text: str
    path: str  # of the office's page that deals with it

    @property
    def key(self) -> str:
        return f"{self.kind} {self.subject}"


def concerns(office: BackOffice, stands: list[Stand], summaries: list[Summary]) -> list[Concern]:
    """It makes no request."""
    found = [
        *(each for stand in stands for each in _of_stand(office, stand)),
        *(each for about in summaries for each in _of_event(office, about, stands)),
        *(of_term(office, each) for each in keeping.terms(office).values() if each.is_near(office.now())),
        *_of_office(office, stands),
    ]
    return sorted(found, key=lambda each: list(Kind).index(each.kind))


def of_term(office: BackOffice, term: keeping.Term) -> Concern:
    day = times.local(term.erase_at(office.now()), office.schedule.events[term.event].zone)
    title = f"The photos of {title_of(office, term.event)} will be erased on {day}"
    text = "This cannot be undone. To keep them longer, edit the booking."
    return Concern(Kind.TO_BE_ERASED, f"{term.event} {term.due_at}", title, text, _event_path(term.event))


def title_of(office: BackOffice, event: str) -> str:
    booked = office.schedule.events.get(event)
    return (booked and booked.booking.title) or {"": "No event", layout.UNSORTED: "Unsorted"}.get(event, event)


def is_recent(booking: Booking, now: float) -> bool:
    return booking.ends_at <= now < booking.ends_at + NEWS_S


def problems_of(stand: Stand) -> list[str]:
    """What the stand cannot mend by itself."""
    found = [stand.flags[each] for each in FLAGS_FOR_A_PERSON if each in stand.flags]
    if stand.beat and stand.beat.problem and not stand.beat.problem_passes and "twin" not in stand.flags:
        found.append(stand.beat.problem)
    elif stand.beat and stand.beat.failed:
        found.append(f"{count(stand.beat.failed, 'photo')} failed")
    return [printable(f"{each[:1].upper()}{each[1:].rstrip('.')}.") for each in found]


def read_backup(office: BackOffice) -> None:
    last = last_backup(office.objects)
    office.index.database.set_note("backup", last and last.finished_at)


def backed_up_at(office: BackOffice) -> float | None:
    """As `read_backup` last found it."""
    finished_at: float | None = office.index.database.note("backup")
    return finished_at


def _of_stand(office: BackOffice, stand: Stand) -> Iterator[Concern]:
    def concern(kind: Kind, title: str, text: str) -> Concern:
        return Concern(kind, stand.stand_id, f"Stand {stand.stand_id} {title}", text, f"/stands/{stand.stand_id}")

    present, coming = stand.booking_at(stand.now), stand.next_booking
    if stand.retired:
        if booking := present or coming:
            text = f"Give {title_of(office, booking.event)} another stand."
            yield concern(Kind.RETIRED, "is out of service, but still booked", text)
        return
    if silence := _silence(stand, present):
        heard = f"was last heard from {duration(stand.last_seen_s or 0)} ago" if stand.last_seen else "never reported"
        booked = f"It is booked for {title_of(office, present.event)}. " if present else ""
        yield concern(Kind.SILENT, silence, f"{booked}It {heard}. Check its power and its network.")
    if problems := problems_of(stand):
        yield concern(Kind.NEEDS_A_PERSON, "needs a person", " ".join(problems))
    if present and not silence and (idle_s := stand.now - _last_photo_in(office, stand, present)) > NO_PHOTO_S:
        text = f"It has made none at {title_of(office, present.event)} for {duration(idle_s)}. Check its camera."
        yield concern(Kind.NO_PHOTO, "has made no photo for an hour", text)
    if (booking := present if stand.is_live and present else coming) and _lacks(office, stand, booking):
        begins = times.local(booking.starts_at, office.schedule.events[booking.event].zone)
        text = f"{title_of(office, booking.event)} begins {begins}. Switch the stand on where it has a network."
        yield concern(Kind.LACKS_BOOKING, "has not received its booking", text)


def _silence(stand: Stand, present: Booking | None) -> str:
    """Pulling the plug of a stand that is safe to pack up is how an evening ends, and no concern."""
    if stand.is_live:  # its first heartbeat of a booking may simply not be due yet
        return ""
    if "missing" in stand.flags:
        return "is missing"
    if stand.beat and "quiet" in stand.flags and (present or not stand.beat.safe_to_pack_up):
        return "has gone quiet"
    return "was switched off during its booking" if present and stand.beat else ""


def _last_photo_in(office: BackOffice, stand: Stand, booking: Booking) -> float:
    """A stand of release 0.2 does not say, so its photos in the bucket count too."""
    stored = (each.last for each in office.index.photos.counts(booking.event) if each.stand_id == stand.stand_id)
    return max(booking.starts_at, stand.last_photo_at or 0, *(each for each in stored if each <= stand.now))


def _lacks(office: BackOffice, stand: Stand, booking: Booking) -> bool:
    """A booking of today or tomorrow. A running stand is given a few heartbeats to hear of a change."""
    zone = office.schedule.events[booking.event].zone
    tomorrow = times.in_zone(stand.now, zone).date() + timedelta(days=1)
    if "not-received" not in stand.flags or times.in_zone(booking.starts_at, zone).date() > tomorrow:
        return False
    if not (stand.beat and stand.is_live):
        return True
    changed_at = office.index.decisions.of_kinds(Booked, Cancelled)[-1].decision.at
    return stand.now - changed_at > QUIET_BEATS * stand.beat.interval_s + 2


def _of_event(office: BackOffice, about: Summary, stands: list[Stand]) -> Iterator[Concern]:
    name = about.name
    if name == layout.UNSORTED and (unsorted := about.photos(State.HANDED_OVER)):
        text = "No booking covered them. Move them to their event, or erase them."
        yield Concern(Kind.HELD, name, f"{count(unsorted, 'photo')} unsorted", text, _event_path(name))
    elif held := about.photos(State.HELD) - sum(each.held_back for each in about.counts):
        title = f"{count(held, 'photo')} held at {title_of(office, name)}"
        text = "They may be another client's. No client sees them until you accept or move them."
        yield Concern(Kind.HELD, name, title, text, _event_path(name, show=State.HELD))
    is_news = about.booked and is_recent(about.booked.booking, office.now()) and about.originals
    if is_news and not browsing.still_to_come(office, about, stands):
        text = f"The client gets {count(about.photos(State.HANDED_OVER), 'photo')}."
        yield Concern(Kind.ALL_IN, name, f"All photos of {title_of(office, name)} are in", text, _event_path(name))


def _of_office(office: BackOffice, stands: list[Stand]) -> Iterator[Concern]:
    if withdrawn := sum(each.withdrawn for each in stands):
        text = "Nobody gets them. They stay in the bucket until you erase them."
        yield Concern(Kind.WITHDRAWN, "", f"{count(withdrawn, 'photo')} withdrawn", text, "/withdrawn")
    for name in sorted({stand.stand_id for stand, _ in erasing.unconfirmed(office, stands) if not stand.retired}):
        text = "It deletes its own copies of erased photos when it is next online."
        yield Concern(Kind.UNCONFIRMED, name, f"An erasure is not finished on stand {name}", text, f"/stands/{name}")
    if (at := backed_up_at(office)) is not None and Backup(at, 0).is_late(office.now()):
        text = f"The last one that succeeded was made {duration(office.now() - at)} ago. Check the backup's disk."
        yield Concern(Kind.BACKUP, "", "The backup is late", text, "/")


def _event_path(name: str, **more: str) -> str:
    return f"/event?{urlencode({'name': name, **more})}"


def current(office: BackOffice) -> list[Concern]:
    return concerns(office, fleet.survey(office), events.summaries(office))
