"""`event`: books stands, lists events, and says whose photos are."""

import json
import sys
from argparse import Namespace
from collections import Counter
from dataclasses import fields

from stand_uploader.cli import options
from stand_uploader.cli.options import carry_out, event_option, goes_ahead, is_asked, photo_filter, show_photos
from stand_uploader.cli.table import remark, shortened, table
from stand_uploader.errors import WrongInput
from stand_uploader.office import booking, events, fleet, reading, sorting, times
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.causes import checked
from stand_uploader.office.decisions import Audience, Booked
from stand_uploader.office.events import Summary
from stand_uploader.office.finding import Filter
from stand_uploader.office.gallery import links
from stand_uploader.office.rule import State
from stand_uploader.protocol import layout
from stand_uploader.protocol.bookings import DAY_S
from stand_uploader.settings import Source, values
from stand_uploader.text import count, printable

WIDEST_CELL = 60


def main(arguments: Namespace, source: Source) -> int:
    actions = {
        "add": _book,
        "edit": _book,
        "cancel": _cancel,
        "list": _list,
        "accept": _accept,
        "hold": _hold,
        "move": _move,
        "erase": _erase,
        "share": _share,
    }
    return actions[arguments.action](arguments, options.open_office(source))


def _book(arguments: Namespace, office: BackOffice) -> int:
    given = {each.name: getattr(arguments, each.name) for each in fields(booking.Typed)}
    if arguments.logo is not None:
        given["logo"] = checked("logo", _read_logo, arguments.logo) if arguments.logo else b""
    if arguments.action == "add":
        plan = booking.plan_add(office, arguments.name, booking.Typed(**given))
    else:
        plan = booking.plan_edit(office, event_option("name", arguments.name), booking.Typed(**given))
    remark("Warning", *plan.warnings)
    if is_asked(arguments):
        print(_booked(plan.new, "will be"))
    for whose, number in Counter(each.verdict.belongs_to for each in plan.newly_held).items():
        owner = f"By the bookings they would belong to {whose}." if whose else "No booking covers them."
        print(printable(f"This puts {count(number, 'photo')} on hold. {owner}"))
    if plan.new != plan.old and not goes_ahead(arguments, "Go ahead?"):
        return 1
    booking.confirm(office, plan)
    print(_booked(plan.new, "is"))
    carry_out(office)
    print("A stand receives it with its next heartbeat. Check that in `fleet` before the stand leaves.")
    return 0


def _booked(event: Booked, verb: str) -> str:
    when = times.span(event.booking.starts_at, event.booking.ends_at, event.zone)
    text = f"{event.booking.event} {verb} booked on {', '.join(event.stands)}, {when}."
    shown = event.booking
    look = [
        f'title "{shown.title}"' if shown.title else "no title",
        "a logo" if shown.logo else "no logo",
        *([f"language {shown.language}"] if shown.language else []),
    ]
    text += f" With {', '.join(look)}; guests get {shown.guests_get}."
    if event.keep_days:
        day = times.local(event.booking.ends_at + event.keep_days * DAY_S, event.zone)
        text += f" A running `office` erases its photos on {day}, and no sooner than a week after its warning."
    return printable(text)


def _read_logo(path: str) -> bytes:
    with values.file(path).open("rb") as file:
        if not (data := file.read(booking.MAX_LOGO_BYTES + 1)):
            raise ValueError("must be a PNG or JPEG picture")
        return data


def _cancel(arguments: Namespace, office: BackOffice) -> int:
    name = event_option("name", arguments.name)
    reading.read_event(office, name)
    held_before = events.summary(office, name).photos(State.HELD)
    booking.cancel(office, name)
    if released := held_before - events.summary(office, name).photos(State.HELD):
        text = f"With no booking, an export of {name} now takes {count(released, 'held photo')} too."
        remark("Warning", f"{text} Use `event move` or `event hold` first.")
    print(printable(f"The booking of {name} is cancelled. Its photos stay."))
    carry_out(office)
    return 0


def _list(arguments: Namespace, office: BackOffice) -> int:
    reading.read_bucket(office)
    options.finish_earlier_work(office)
    summaries = events.summaries(office)
    if arguments.json:
        print(json.dumps([summary.to_json() for summary in summaries], indent=2))
    elif summaries:
        headings = ("EVENT", "BOOKED", "FROM", "UNTIL", "STANDS", "PHOTOS", "HELD", "TITLE")
        print("\n".join(table(headings, map(_cells, summaries))))
    else:
        print("The bucket has no bookings and no photos.")
    return 0


def _cells(summary: Summary) -> list[str]:
    return [
        summary.name or "(none)",
        "yes" if summary.booked else "no",
        *([times.local(each, summary.zone) for each in summary.dates] if summary.dates else ("-", "-")),
        shortened(",".join(summary.stands) or "-", WIDEST_CELL),
        f"{summary.originals:,}",
        f"{summary.photos(State.HELD):,}",
        shortened(summary.booked.booking.title, WIDEST_CELL) if summary.booked else "",
    ]


def _accept(arguments: Namespace, office: BackOffice) -> int:
    name = event_option("name", arguments.name)
    chosen = sorting.choose(office, name, arguments.photos, photo_filter(arguments, office, name))
    if not chosen and name not in office.schedule.events:
        raise sorting.no_photos(name)
    wanted = (State.HELD, State.HANDED_OVER) if arguments.photos else (State.HELD,)
    if withdrawn := [each.photo.id.number for each in chosen if arguments.photos and each.verdict.is_barred]:
        remark("Not accepted", *(f"{number} was withdrawn, and stays so." for number in withdrawn))
    if photos := [each for each in chosen if each.verdict.state in wanted]:
        if is_asked(arguments):
            show_photos(office, photos)
        if not goes_ahead(arguments, printable(f"Hand {count(len(photos), 'photo')} over to {name}?")):
            return 1
        sorting.accept(office, name, photos)
    print(printable(f"{count(len(photos), 'photo')} accepted into {name}."))
    carry_out(office)
    return 1 if withdrawn else 0


def _hold(arguments: Namespace, office: BackOffice) -> int:
    name = event_option("name", arguments.name)
    sorting.hold(office, name, photos := sorting.choose(office, name, arguments.photos, Filter()))
    print(printable(f"{count(len(photos), 'photo')} held back from {name}. `event accept` undoes that."))
    carry_out(office)
    return 0


def _move(arguments: Namespace, office: BackOffice) -> int:
    source = event_option("source", arguments.source)
    target = sorting.target_name(source, arguments.target)
    only = photo_filter(arguments, office, source, target)
    if not (photos := sorting.choose(office, source, arguments.photos, only)):
        # The same command again, after it was interrupted.
        if not (unfinished := [each for each in office.index.photos.of_event(source) if each.home == target]):
            options.finish_earlier_work(office)
            raise sorting.no_photos(source)
        return _finish_move(office, source, target, len(unfinished), only)
    reading.read_event(office, target)
    if target != layout.UNSORTED and target not in office.schedule.events and not office.index.photos.counts(target):
        remark("Note", f"{target} is a new event, with no booking.")
    if is_asked(arguments):
        show_photos(office, photos)
    if not goes_ahead(arguments, printable(f"Move {count(len(photos), 'photo')} to {target}?")):
        return 1
    sorting.move(office, source, target, photos)
    return _finish_move(office, source, target, len(photos), only)


def _finish_move(office: BackOffice, source: str, target: str, photos: int, only: Filter) -> int:
    carry_out(office)
    print(printable(f"{count(photos, 'photo')} moved from {source or '(none)'} to {target}."))
    for stand in fleet.survey(office):
        if stand.beat and only.stand_id in ("", stand.stand_id) and (number := stand.beat.holds(source)):
            text = f"{stand.stand_id} has yet to send {count(number, 'photo')} of {source}."
            remark("Note", f"{text} Those whose previews have not come stay there.")
    return 0


def _share(arguments: Namespace, office: BackOffice) -> int:
    name = event_option("name", arguments.name)
    audience: Audience = "guests" if arguments.guests else "client"
    if arguments.revoke:
        if arguments.password or arguments.days is not None:
            raise WrongInput({"revoke": "goes with neither --days nor --password"})
        was_open = links.revoke(office, name, audience)
        print("The link is revoked." if was_open else "There is no link to revoke.", file=sys.stderr)
        return 0
    booking.booked(office, name)  # before a password is typed in vain
    password = options.read_password("Password for the link") if arguments.password else None
    link = links.share(office, name, audience, days=arguments.days, password=password)
    print(links.address(office, link))
    if link.expires_at <= office.now():
        when = times.local(link.expires_at, link.booked.zone)
        remark("Warning", f"This link expired on {when}. --days counts from the event's end, and more open it again.")
    return 0


def _erase(arguments: Namespace, office: BackOffice) -> int:
    from stand_uploader.cli.erase import erase_event

    return erase_event(checked("name", values.prefix, arguments.name), arguments, office)
