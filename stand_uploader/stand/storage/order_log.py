"""How far a stand has got with the office's orders."""

from typing import NamedTuple

from stand_uploader.stand.storage.database.erasures import count_erased
from stand_uploader.stand.storage.database.ledger import Entry, Ledger
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.state_dir import StateDir


class Position(NamedTuple):
    log_id: str = ""  # of the office's list of orders, whose numbers start again if it is replaced
    done: int = 0  # the number of the last order that is carried out
    erased: int = 0  # how many erased photos the records listed at that point

    def under(self, log_id: str) -> "Position":
        return self if log_id == self.log_id else Position(log_id)


POSITION = Entry("orders", Position, Position())


def load(state: StateDir, records: Records) -> Position:
    """If the records have lost an erasure, the stand goes through every order again, which does no harm."""
    position = Ledger(state).get(POSITION)
    return position if position.erased <= count_erased(records) else Position()


def save(state: StateDir, position: Position) -> None:
    Ledger(state).put(POSITION, position)
