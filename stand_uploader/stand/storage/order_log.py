"""How far a stand has got with the office's orders."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stand_uploader import disk
from stand_uploader.protocol import documents
from stand_uploader.protocol.documents import field
from stand_uploader.protocol.photo import SHORT_HASH
from stand_uploader.stand.storage.database.orders import count_erased
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.state_dir import StateDir

FORMAT = 1
MAX_BYTES = 2**22


class Position(NamedTuple):
    log_id: str = ""
    done: int = 0
    sent_late: tuple[str, ...] = ()  # short hashes of photos that were stored after the office had erased them
    erased: int = 0  # how many the records then listed; if they list fewer, they have been lost

    def under(self, log_id: str) -> "Position":
        return self if log_id == self.log_id else Position(log_id)


def load(state: StateDir, records: Records) -> Position:
    """Without a sound file or sound records, the stand goes through every order again, which does no harm."""
    with suppress(OSError, ValueError):
        facts = documents.decode(FORMAT, _file(state).read_bytes(), MAX_BYTES)
        sent_late = tuple(documents.texts(facts, "sent_late", SHORT_HASH))
        position = Position(
            field(facts, "log_id", str), field(facts, "done", int), sent_late, field(facts, "erased", int)
        )
        if position.erased <= count_erased(records):
            return position
    return Position()


def save(state: StateDir, position: Position) -> None:
    disk.replace_file(_file(state), documents.encode(FORMAT, position._asdict()))


def _file(state: StateDir) -> Path:
    return state.root / "orders.json"
