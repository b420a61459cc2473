"""A stand is safe to pack up only once each withdrawal has reached the bucket."""

import sqlite3
from collections.abc import Iterator, Sequence

from stand_uploader.errors import MEND_RECORDS, Problem, StandCause
from stand_uploader.settings import Settings
from stand_uploader.stand.status.causes import StatusCause
from stand_uploader.stand.storage.database import withdrawals
from stand_uploader.stand.storage.database.ledger import Ledger
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.text import count, printable


def doubts(settings: Settings, records: Records, reported: Sequence[Problem]) -> Iterator[Problem]:
    """`reported` are the running service's problems, one of which may say why the server refuses a withdrawal."""
    ledger = Ledger(state := StateDir(settings.state_dir))
    try:
        unsent = withdrawals.unsent(ledger, records)
    except sqlite3.Error as error:
        text = f"The withdrawals in {printable(state.ledger)} cannot be read: {error}."
        yield Problem(StandCause.RECORDS, text, MEND_RECORDS)
        return
    if unsent:
        text = f"The server does not have {count(len(unsent), 'withdrawal')} yet."
        refusals = (each for each in reported if each.cause is StandCause.WITHDRAWAL_REFUSED)
        yield next(
            refusals,
            Problem(StatusCause.WITHDRAWALS, text, "Leave the stand on and wait.", tuple(each.key for each in unsent)),
        )
