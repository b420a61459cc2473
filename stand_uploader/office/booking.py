"""Books stands for events, and changes and cancels bookings. Each change is planned, shown, and then confirmed."""

import hashlib
import itertools
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from stand_uploader.errors import UploaderError, WrongInput
from stand_uploader.office import reading, rule, schedule, times
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.causes import OfficeCause, checked
from stand_uploader.office.decisions import Booked, Cancelled
from stand_uploader.office.index.photos import Judged
from stand_uploader.office.reconcile.instructions import refuse_too_many
from stand_uploader.office.rule import State
from stand_uploader.office.schedule import slot_of
from stand_uploader.protocol import bookings, layout
from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.guest_page import catalogues
from stand_uploader.settings import values
from stand_uploader.text import duration

MAX_LOGO_BYTES = 20 * 10**6
LONG_S = 72 * 3600
MOST_KEEP_DAYS = 36500


@dataclass(frozen=True, kw_only=True)
class Typed:
    """A booking as a person typed it. What is None was not given, and stays as it is."""

    stands: str | None = None  # with commas between them
    since: str | None = None
    until: str | None = None
    zone: str | None = None
    title: str | None = None
    language: str | None = None
    guests_get: str | None = None
    keep_days: str | None = None  # empty or `off` for never
    logo: bytes | None = None  # empty for none


class Plan(NamedTuple):
    old: Booked | None
    new: Booked
    logo: bytes | None  # to store first
    warnings: list[str]
    newly_held: list[Judged]  # with the verdicts that they would get


def plan_add(office: BackOffice, name: str, typed: Typed) -> Plan:
    """Raises WrongInput or UploaderError. The same booking a second time is no error."""
    name = checked("name", event_name, name)
    if name.split("/")[0] == layout.UNSORTED:
        raise WrongInput({"name": f"{layout.UNSORTED} is reserved for photos that no booking covers"})
    old = office.schedule.events.get(name)
    if missing := [field for field in ("stands", "since", "until") if getattr(typed, field) is None]:
        raise _in_use(name) if old else WrongInput(dict.fromkeys(missing, "is needed for a new booking"))
    new, logo = _read(name, typed, None)
    if old and _read(name, typed, old)[0] != old:
        raise _in_use(name)
    reading.read_event(office, name)
    before = office.schedule.cancelled.get(name)
    if before and office.index.photos.counts(name) and slot_of(before) != slot_of(new):
        text = f"{name} was booked before, and still has that client's photos."
        raise UploaderError(OfficeCause.NAME_IN_USE, text, "Choose another name, such as one with the year in it.")
    return _plan(office, old, old or new, logo)


def plan_new(office: BackOffice, typed: Typed) -> Plan:
    """As `plan_add`, under a name that is made of the date and the title, and that no other event has had."""
    new, past = _read("", typed, None)[0], office.schedule
    plain = unicodedata.normalize("NFKD", new.booking.title.casefold()).encode("ascii", "ignore").decode()
    first = "-".join(re.findall("[a-z0-9]+", f"{times.in_zone(new.booking.starts_at, new.zone).date()} {plain[:60]}"))
    for name in itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2))):
        if old := past.events.get(name):
            if (old.booking, old.stands) == (replace(new.booking, event=name), new.stands):  # the form was sent twice
                break
        elif not (name in past.cancelled or name in past.erased_at or office.index.photos.counts(name)):
            break
    return plan_add(office, name, typed)


def plan_edit(office: BackOffice, name: str, typed: Typed) -> Plan:
    """Raises WrongInput or UploaderError."""
    old = booked(office, name)
    new, logo = _read(name, typed, old)
    reading.read_event(office, name)
    return _plan(office, old, new, logo)


def confirm(office: BackOffice, plan: Plan) -> None:
    """Raises UploaderError if another office has booked the name or the stands since the plan was made."""
    name = plan.new.booking.event
    if plan.logo:
        office.objects.put(schedule.logo_object(plan.new.booking.logo), plan.logo, "image/png")

    def booking() -> Booked | None:
        if (now := office.schedule.events.get(name)) == plan.new:
            return None
        if now != plan.old:
            text = f"Somebody else has just {'changed' if plan.old else 'booked'} {name}."
            raise UploaderError(OfficeCause.NAME_IN_USE, text, "Nothing was changed. Look at it, and try again.")
        _refuse_clashes(office, plan.new)
        return plan.new

    office.decide(booking)


def cancel(office: BackOffice, name: str) -> None:
    """The photos stay."""
    office.decide(lambda: Cancelled(booked(office, name).booking.event))


def booked(office: BackOffice, name: str) -> Booked:
    if not (found := office.schedule.events.get(name)):
        raise UploaderError(OfficeCause.NO_BOOKING, f"There is no booking called {name}.", "See `event list`.")
    return found


def clashes(office: BackOffice, stand_id: str, since: float, until: float, but: str = "") -> list[Booking]:
    """The stand's other bookings in that time."""
    others = (each for each in office.schedule.bookings_of(stand_id) if each.event != but)
    return [each for each in others if each.starts_at < until and since < each.ends_at]


def event_name(text: str) -> str:
    """Raises ValueError with what it wants."""
    if not bookings.is_event_name(name := values.prefix(text)):
        raise ValueError(f"{name.split('/')[0]} is reserved for one of the product's own folders")
    return name


def _plan(office: BackOffice, old: Booked | None, new: Booked, logo: bytes | None) -> Plan:
    _refuse_clashes(office, new)
    after, photos = office.schedule.after(new), office.index.photos
    concerned = {each.photo[:2]: each for each in (*photos.of_event(new.booking.event), *photos.chosen())}
    handed_over = (each for each in concerned.values() if each.verdict.state is State.HANDED_OVER)
    judged = (each._replace(verdict=rule.judge(each.photo, each.decided, after)) for each in handed_over)
    newly_held = [each for each in judged if each.verdict.state is State.HELD]
    return Plan(old, new, logo, _warnings(office, old, new), newly_held)


def _warnings(office: BackOffice, old: Booked | None, new: Booked) -> list[str]:
    booking, found = new.booking, []
    if not old or slot_of(old) != slot_of(new):
        if booking.ends_at < office.now():
            found.append(f"This booking is in the past: it ended {duration(office.now() - booking.ends_at)} ago.")
        if (length_s := booking.ends_at - booking.starts_at) > LONG_S:
            found.append(f"This booking is over 72 hours long: it lasts {duration(length_s)}.")
    if silent := sorted(set(new.stands) - office.index.stands.heartbeats().keys()):
        found.append(f"No heartbeat has come from {', '.join(silent)} yet. Check the name, and its HEARTBEAT_S.")
    if (language := booking.language) and not (old and old.booking.language == language):
        # No error, since a stand may have translations that this computer lacks.
        known = catalogues.load(office.settings.guest_languages_dir).by_language
        if not {language.lower(), language.partition("-")[0]} & known.keys():
            found.append(
                f"The languages known here are {', '.join(known)}. A stand that lacks {language} shows English."
            )
    return found


def _refuse_clashes(office: BackOffice, new: Booked) -> None:
    booking = new.booking
    for stand_id in new.stands:
        for other in clashes(office, stand_id, booking.starts_at, booking.ends_at, but=booking.event):
            when = times.span(other.starts_at, other.ends_at, office.schedule.events[other.event].zone)
            text = f"That would overlap another booking: stand {stand_id} is booked for {other.event}, {when}."
            raise UploaderError(OfficeCause.OVERLAP, text, "Change the times or the stands of one of them.")
        refuse_too_many(stand_id, office.schedule.after(new).bookings_of(stand_id), office.now())


def _read(name: str, typed: Typed, old: Booked | None) -> tuple[Booked, bytes | None]:
    """Every fault is reported together."""
    zone = old.zone if old else times.own_zone()
    readers: dict[str, Callable[[Any], Any]] = {
        "zone": times.read_zone,
        "stands": lambda text: tuple(sorted({values.stand_id(each) for each in values.items(text) or [""]})),
        "since": lambda text: times.parse(text, given.get("zone", zone)),
        "until": lambda text: times.parse_end(text, given.get("zone", zone)),
        "title": _title,
        "language": _language,
        "guests_get": values.one_of("previews", "originals"),
        "keep_days": lambda text: values.or_off(values.whole(1, MOST_KEEP_DAYS))(text or "off"),
        "logo": read_logo,
    }
    given: dict[str, Any] = {}
    faults = {}
    for field, read in readers.items():
        try:
            if (text := getattr(typed, field)) is not None:
                given[field] = read(text)
        except ValueError as wanted:
            faults[field] = str(wanted)
    if faults:
        raise WrongInput(faults)
    logo = given.get("logo")
    changes = {each.name: given[each.name] for each in fields(Booking) if each.name in given}
    changes |= {field: given[each] for field, each in (("starts_at", "since"), ("ends_at", "until")) if each in given}
    if logo is not None:
        changes["logo"] = hashlib.sha256(logo).hexdigest() if logo else ""
    booking = replace(old.booking, **changes) if old else Booking(event=name, **changes)
    if booking.starts_at >= booking.ends_at:
        raise WrongInput({"until": "must be later than the start"})
    stands, keep_days = given.get("stands", old.stands if old else ()), given.get("keep_days", old and old.keep_days)
    return Booked(booking, stands, given.get("zone", zone), keep_days), logo


def _in_use(name: str) -> UploaderError:
    hint = "Change it with `event edit`. For another client, choose another name."
    return UploaderError(OfficeCause.NAME_IN_USE, f"{name} is already booked.", hint)


def _title(text: str) -> str:
    if not bookings.is_title(text):
        raise ValueError(f"must be one line of up to {bookings.MAX_TITLE} characters")
    return text


def _language(text: str) -> str:
    language = re.sub("^[A-Z]+", lambda found: found[0].lower(), text.replace("_", "-"))
    if not bookings.LANGUAGE.fullmatch(language):
        raise ValueError("must be a language's code, such as de")
    return language


def read_logo(data: bytes) -> bytes:
    """As the PNG that stands get. Raises ValueError with what it wants."""
    from stand_uploader.media.logo import prepared

    if len(data) > MAX_LOGO_BYTES:
        raise ValueError(f"must be a PNG or JPEG picture of up to {MAX_LOGO_BYTES // 10**6} MB")
    return data and prepared(data)
