"""What the office's commands share: opening the bucket, reading options, and asking before a change."""

import getpass
import sys
from argparse import Namespace
from collections.abc import Collection
from contextlib import suppress

from stand_uploader.cli.progress_bar import ProgressBar
from stand_uploader.cli.table import remark, table
from stand_uploader.errors import UploaderError, WrongInput
from stand_uploader.office import reading, times
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.causes import checked
from stand_uploader.office.finding import Filter
from stand_uploader.office.index.photos import Judged
from stand_uploader.office.reconcile import reconcile, reconcile_if_allowed
from stand_uploader.settings import Source, values
from stand_uploader.text import MOST_NAMED

LONGEST_LINE = 4096


def open_office(source: Source) -> BackOffice:
    """With all that has been decided so far."""
    by = "a command"
    with suppress(OSError, KeyError, ImportError):
        by = f"{getpass.getuser()}, by a command"
    office = BackOffice(source.office(), by, ProgressBar)
    reading.catch_up(office)
    return office


def carry_out(office: BackOffice) -> None:
    """After a decision."""
    try:
        reconcile(office)
    except UploaderError as error:
        error.hint = f"{error.hint}\nThe decision holds. The next command, or `office`, does the rest of the work."
        raise


def finish_earlier_work(office: BackOffice) -> None:
    """For a command that decides nothing itself, and so does not fail with it."""
    try:
        reconcile_if_allowed(office)
    except UploaderError as error:
        remark("Warning", f"Earlier decisions are not all carried out: {error} {error.hint}")


def event_option(field: str, given: str) -> str:
    """An empty name stands for the photos that have no event."""
    return checked(field, values.prefix, given) if given else ""


def photo_filter(arguments: Namespace, office: BackOffice, *events: str) -> Filter:
    """Times are read in the zone of the first of these events that is booked."""
    zone = next((booked.zone for booked in map(office.schedule.events.get, events) if booked), "")
    return Filter.typed(arguments.stand, arguments.since, arguments.until, zone)


def is_asked(arguments: Namespace) -> bool:
    return not arguments.yes and bool(sys.stdin) and sys.stdin.isatty()


def answers_yes(question: str) -> bool:
    print(f"{question} [y/N] ", end="", flush=True)
    return bool(sys.stdin) and sys.stdin.readline().strip().lower() in ("y", "yes")


def read_password(prompt: str) -> str:
    """Asked for twice on a terminal, and otherwise one line of standard input."""
    try:
        if not (sys.stdin and sys.stdin.isatty()):
            return sys.stdin.readline(LONGEST_LINE).rstrip("\r\n") if sys.stdin else ""
        password = getpass.getpass(f"{prompt}: ")
        if getpass.getpass("Once more: ") == password:
            return password
    except (EOFError, UnicodeError):
        raise WrongInput({"password": "must be one line of text"}) from None
    raise WrongInput({"password": "must be typed the same way twice"})


def goes_ahead(arguments: Namespace, question: str) -> bool:
    """Asks on a terminal only."""
    if is_asked(arguments) and not answers_yes(question):
        print("Nothing was changed.", file=sys.stderr)
        return False
    return True


def show_photos(office: BackOffice, photos: Collection[Judged], most: int = MOST_NAMED) -> None:
    rows = []
    for photo, verdict, _ in list(photos)[:most]:
        booked = office.schedule.events.get(photo.event)
        state = f"held: {verdict.reason}" if verdict.reason else verdict.state.replace("-", " ")
        when = times.local(photo.time, booked.zone if booked else "")
        rows.append([photo.id.number or "-", photo.event or "-", when, photo.key, state])
    print("\n".join(table(("NUMBER", "EVENT", "TIME", "KEY", "NOW"), rows)))
    if len(photos) > most:
        print(f"and {len(photos) - most:,} more")
