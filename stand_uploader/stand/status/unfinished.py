"""Unfinished work that no watched folder shows. Each problem here keeps the stand from being safe to pack up."""

import shlex
import sqlite3
from collections.abc import Iterator, Sequence

from stand_uploader.errors import MEND_RECORDS, Problem, StandCause, StatusCause
from stand_uploader.settings import Settings
from stand_uploader.stand.guests.plan import unpublished
from stand_uploader.stand.ingest import mounts
from stand_uploader.stand.storage import failure_files, state_history
from stand_uploader.stand.storage.database.ledger import Ledger
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.database.withdrawals import unsent
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.text import count, printable

WAIT = "Leave the stand on and wait."


def withdrawals(state: StateDir, records: Records, reported: Sequence[Problem]) -> Iterator[Problem]:
    """`reported` are the running service's problems, one of which may say why the server refuses a withdrawal."""
    try:
        keys = tuple(photo.key for photo in unsent(Ledger(state), records))
    except sqlite3.Error as error:
        text = f"The withdrawals in {printable(state.ledger)} cannot be read: {error}."
        yield Problem(StandCause.RECORDS, text, MEND_RECORDS)
        return
    if keys:
        text = f"The server does not have {count(len(keys), 'withdrawal')} yet."
        refusals = (each for each in reported if each.cause is StandCause.WITHDRAWAL_REFUSED)
        yield next(refusals, Problem(StatusCause.WITHDRAWALS, text, WAIT, keys))


def guest_pages(state: StateDir) -> Iterator[Problem]:
    if pages := unpublished(state):
        text = f"The server does not have the newest photos of {count(pages, 'guest page')} yet."
        yield Problem(StatusCause.GUEST_PAGES, text, WAIT)


def photos_out_of_reach(settings: Settings) -> Iterator[Problem]:
    """Photos on a missing disk, and safety copies that could not be read. May raise OSError."""
    state = StateDir(settings.state_dir)
    if mount_point := state_history.disk_out(state):
        yield mounts.disk_out(mount_point)
    surveyed = [state.root, *(folder.dir for folder in settings.folders)]
    for failed in sorted(failure_files.with_refusals(state)):
        if not any(map(failed.is_relative_to, surveyed)) and not failed.is_dir():
            shown = shlex.quote(printable(failed))
            text = f"The folder {printable(failed)} held photos that are not stored, and is missing."
            fix = f"Plug in its disk. To give those photos up, run `stand-uploader retry --dismiss {shown}`."
            yield Problem(StandCause.NO_FOLDER, text, fix, (str(failed),))
    for copy in state.set_aside.glob("*/*.copy"):
        text = f"The safety copy {printable(copy)} could not be read, and may be a photo's last."
        fix = "Open it as a picture. If it is worth keeping, move it to the watched folder as a .jpg; else delete it."
        yield Problem(StatusCause.SET_ASIDE, text, fix, (str(copy),))
