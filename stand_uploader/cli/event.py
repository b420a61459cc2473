"""`event`: books stands, lists events, and moves or erases their photos."""

import json
import re
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from stand_uploader.cli.options import check_order, event_option, option, photo_filter
from stand_uploader.cli.progress_bar import ProgressBar
from stand_uploader.cli.table import remark, shortened, table
from stand_uploader.errors import CommandCause, UploaderError
from stand_uploader.office import dispatch, fleet, schedule, times
from stand_uploader.office.catalog import Catalog, Item
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.schedule import Event, Schedule
from stand_uploader.protocol import bookings, layout
from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.guest_page import catalogues
from stand_uploader.s3.objects import Objects
from stand_uploader.settings import Office, Source, WrongSettings, values
from stand_uploader.text import count, printable

MAX_LOGO_BYTES = 20 * 10**6
WIDEST_CELL = 60


def main(arguments: Namespace, source: Source) -> int:
    actions = {"add": _add, "list": _list, "move": _move, "cancel": _cancel, "erase": _erase}
    return actions[arguments.action](arguments, source.office())


def _add(arguments: Namespace, office: Office) -> int:
    name = _target("NAME", arguments.name)
    if name.split("/")[0] == layout.UNSORTED:
        raise WrongSettings([f"NAME: {layout.UNSORTED} is reserved for photos that no booking covers"])
    changes = _booking_options(arguments)
    stands = None if arguments.stands is None else option("--stands", _stand_ids, arguments.stands)
    logo = option("--logo", _logo, arguments.logo) if arguments.logo else None
    if language := changes.get("language"):
        _warn_if_untranslated(language, office)
    objects = Objects(office.store)
    if arguments.logo is not None:
        changes["logo"] = schedule.save_logo(objects, logo) if logo else ""

    def book(events: Schedule) -> None:
        if old := events.get(name):
            event = Event(replace(old.booking, **changes), stands or old.stands)
        elif stands and {"starts_at", "ends_at"} <= changes.keys():
            event = Event(Booking(event=name, **changes), stands)
        else:
            raise WrongSettings(["event add: a new booking needs --stands, --from and --until"])
        check_order(event.booking.starts_at, event.booking.ends_at)
        schedule.refuse_overlap(events, event)
        events[name] = event
        for stand_id in event.stands:
            dispatch.refuse_too_many(schedule.bookings_of(events, stand_id), stand_id)

    event = schedule.change(objects, book)[name]
    dispatch.send_bookings(objects)
    when = times.span(event.booking.starts_at, event.booking.ends_at)
    print(printable(f"{name} is booked on {', '.join(event.stands)}, {when}."))
    print("A stand receives it with its next heartbeat. Check that in `fleet` before the stand leaves.")
    if silent := sorted(set(event.stands) - fleet.heard_from(objects)):
        remark("Warning", f"No heartbeat has come from {', '.join(silent)} yet. Check the name, and its HEARTBEAT_S.")
    return 0


def _booking_options(arguments: Namespace) -> dict[str, Any]:
    given: dict[str, tuple[str, Callable[[str], object], str | None]] = {
        "starts_at": ("--from", times.parse, arguments.since),
        "ends_at": ("--until", times.parse, arguments.until),
        "title": ("--title", _title, arguments.title),
        "language": ("--language", _language, arguments.language),
        "guests_get": ("--guests-get", str, arguments.guests_get),
    }
    return {field: option(name, read, text) for field, (name, read, text) in given.items() if text is not None}


def _target(option_name: str, given: str) -> str:
    name = option(option_name, values.prefix, given)
    if not bookings.is_event_name(name):
        raise WrongSettings([f"{option_name}: {name.split('/')[0]} is reserved for one of the product's own folders"])
    return name


def _stand_ids(text: str) -> tuple[str, ...]:
    return tuple(sorted({values.stand_id(each) for each in values.items(text) or [""]}))


def _title(text: str) -> str:
    if not bookings.is_title(text):
        raise ValueError(f"must be one line of up to {bookings.MAX_TITLE} characters")
    return text


def _language(text: str) -> str:
    language = re.sub("^[A-Z]+", lambda found: found[0].lower(), text.replace("_", "-"))
    if not bookings.LANGUAGE.fullmatch(language):
        raise ValueError("must be a language's code, such as de")
    return language


def _warn_if_untranslated(language: str, office: Office) -> None:
    """Not an error, since a stand may have translations that this computer lacks."""
    known = catalogues.load(office.guest_languages_dir).by_language
    if not {language.lower(), language.partition("-")[0]} & known.keys():
        text = f"The languages known here are {', '.join(known)}. A stand that lacks {language} shows English."
        remark("Warning", text)


def _logo(path: str) -> bytes:
    from stand_uploader.media.logo import prepared

    with values.file(path).open("rb") as file:
        if len(data := file.read(MAX_LOGO_BYTES + 1)) > MAX_LOGO_BYTES:
            raise ValueError(f"must be a PNG picture of up to {MAX_LOGO_BYTES // 10**6} MB")
    return prepared(data)


def _cancel(arguments: Namespace, office: Office) -> int:
    name, objects = event_option("NAME", arguments.name), Objects(office.store)
    was_booked = name in schedule.read(objects)
    schedule.change(objects, lambda events: events.pop(name, None))
    dispatch.send_bookings(objects)  # even so: an earlier run may have been interrupted just here
    if not was_booked:
        raise UploaderError(OfficeCause.NO_BOOKING, f"There is no booking called {name}.", "See `event list`.")
    print(printable(f"The booking of {name} is cancelled. Its photos stay."))
    return 0


def _list(arguments: Namespace, office: Office) -> int:
    objects = Objects(office.store)
    events = schedule.read(objects)
    with ProgressBar("Counting photos", None) as progress:
        originals = Catalog(objects, office.layout).all_originals(progress.tick)
    names = {*events, *originals} | ({layout.UNSORTED} if events else set())
    summaries = [Summary(name, events.get(name), originals.get(name, [])) for name in names]
    summaries.sort(key=lambda each: (each.dates is None, each.dates, each.name))
    if arguments.json:
        print(json.dumps([summary.to_json() for summary in summaries], indent=2))
    elif summaries:
        headings = ("EVENT", "BOOKED", "FROM", "UNTIL", "STANDS", "PHOTOS", "TITLE")
        print("\n".join(table(headings, (summary.cells() for summary in summaries))))
    else:
        print("The bucket has no bookings and no photos.")
    return 0


class Summary:
    """An event's dates are its booking's, or else those of its first and last photo."""

    def __init__(self, name: str, event: Event | None, originals: list[Item]) -> None:
        self.name, self.photos = name, len(originals)
        self.booking = event.booking if event else None
        self.stands = sorted(
            {*(event.stands if event else ()), *(each.photo.stand_id for each in originals if each.photo)}
        )
        self.dates: tuple[float, float] | None = None
        if self.booking:
            self.dates = self.booking.starts_at, self.booking.ends_at
        elif moments := [each.time for each in originals]:
            self.dates = min(moments), max(moments)

    def cells(self) -> list[str]:
        return [
            self.name or "(none)",
            "yes" if self.booking else "no",
            *(map(times.local, self.dates) if self.dates else ("-", "-")),
            shortened(",".join(self.stands) or "-", WIDEST_CELL),
            f"{self.photos:,}",
            shortened(self.booking.title, WIDEST_CELL) if self.booking else "",
        ]

    def to_json(self) -> dict[str, Any]:
        booking = self.booking
        return {
            "event": self.name,
            "booked": booking is not None,
            "from": self.dates and times.as_json(self.dates[0]),
            "until": self.dates and times.as_json(self.dates[1]),
            "stands": self.stands,
            "photos": self.photos,
            "title": booking and booking.title,
            "language": booking and booking.language,
            "logo": bool(booking and booking.logo),
            "guests_get": booking and booking.guests_get,
        }


def _move(arguments: Namespace, office: Office) -> int:
    from stand_uploader.office.moving import Move

    source, target = event_option("FROM", arguments.source), _target("TO", arguments.target)
    if source == target:
        raise WrongSettings(["TO: must be another event than FROM"])
    only, objects = photo_filter(arguments), Objects(office.store)
    with ProgressBar("Listing", None) as progress:
        move = Move(Catalog(objects, office.layout), source, target, only, progress.tick)
    if not move.photos and not move.is_target_known:
        text = f"There are no such photos in {source or 'the top of the bucket'}."
        raise UploaderError(CommandCause.NO_PHOTOS, text, "Check the names in `event list`, and the options.")
    with ProgressBar("Moving", len(move.photos)) as progress:
        for _ in move.run():
            progress.tick()
    print(printable(f"{count(len(move.photos), 'photo')} moved from {source or '(none)'} to {target}."))
    if not move.is_target_known and target != layout.UNSORTED:
        remark("Note", f"{target} is a new event, with no booking.")
    for stand in fleet.survey(objects, office.layout, {}):
        if stand.beat and only.stand_id in ("", stand.stand_id) and (number := stand.beat.holds(source)):
            remark("Note", f"{stand.stand_id} has yet to send {count(number, 'photo')} of {source}. Move again then.")
    return 0


def _erase(arguments: Namespace, office: Office) -> int:
    from stand_uploader.cli.erase import erase_event

    return erase_event(option("NAME", values.prefix, arguments.name), arguments, office)
