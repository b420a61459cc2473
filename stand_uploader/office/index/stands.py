"""What the index holds of each stand: its last heartbeat, its instruction, its orders and its checked pages."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from stand_uploader.office.index.database import Database


class LastBeat(NamedTuple):
    etag: str
    written_at: float  # by the server's clock
    body: bytes | str  # a text says why it could not be fetched


class StandIndex:
    def __init__(self, database: Database) -> None:
        self._db = database

    def heartbeats(self) -> dict[str, LastBeat]:
        return {row[0]: LastBeat(*row[1:]) for row in self._db.rows("SELECT * FROM heartbeats")}

    def set_heartbeats(self, beats: Mapping[str, LastBeat], gone: Collection[str]) -> None:
        self._db.many("REPLACE INTO heartbeats VALUES (?, ?, ?, ?)", [(name, *each) for name, each in beats.items()])
        self._db.many("DELETE FROM heartbeats WHERE stand_id = ?", [(each,) for each in gone])

    def instructions(self) -> dict[str, bytes | None]:
        return dict(self._db.rows("SELECT * FROM instructions"))

    def set_instruction(self, stand_id: str, body: bytes | None) -> None:
        self._db.rows("REPLACE INTO instructions VALUES (?, ?)", stand_id, body)

    def forget_instructions(self, stand_ids: Iterable[str]) -> None:
        self._db.many("DELETE FROM instructions WHERE stand_id = ?", [(each,) for each in stand_ids])

    def sent_orders(self, stand_id: str) -> dict[int, str]:
        """Each one's ETag, by its number."""
        return dict(self._db.rows("SELECT number, etag FROM sent_orders WHERE stand_id = ?", stand_id))

    def add_sent_orders(self, stand_id: str, sent: Iterable[tuple[int, str, str]], gone: Collection[int] = ()) -> None:
        """Each is a number, an ETag and an id."""
        self._db.many("REPLACE INTO sent_orders VALUES (?, ?, ?, ?)", [(stand_id, *each) for each in sent])
        self._db.many("DELETE FROM sent_orders WHERE stand_id = ? AND number = ?", [(stand_id, each) for each in gone])

    def unsent_orders(self, stand_id: str) -> list[tuple[str, bytes]]:
        """Each one's id and bytes, in the order of the decisions."""
        return self._db.rows(
            f"SELECT id, body FROM wanted_orders w WHERE stand_id = ? AND {_UNSENT} ORDER BY id", stand_id
        )

    def with_sent_orders(self) -> set[str]:
        return set(self._db.column("SELECT DISTINCT stand_id FROM sent_orders"))

    def with_unsent_orders(self) -> set[str]:
        return set(self._db.column(f"SELECT DISTINCT stand_id FROM wanted_orders w WHERE {_UNSENT}"))

    def decisions_after(self, stand_id: str, number: int) -> set[str]:
        """The ids of the decisions that a stand has yet to carry out, if it has done its orders up to `number`."""
        sql = """SELECT id FROM wanted_orders w WHERE stand_id = ? AND NOT EXISTS
            (SELECT 1 FROM sent_orders s WHERE (s.stand_id, s.id) = (w.stand_id, w.id) AND number <= ?)"""
        return {each.partition("/")[0] for each in self._db.column(sql, stand_id, number)}

    def checked_pages(self, stand_id: str) -> dict[str, str]:
        """What each page was like when it was last found to be right, by its folder."""
        return dict(self._db.rows("SELECT folder, fingerprint FROM checked_pages WHERE stand_id = ?", stand_id))

    def set_checked_pages(self, stand_id: str, fingerprints: Mapping[str, str]) -> None:
        with self._db.transaction():
            self._db.rows("DELETE FROM checked_pages WHERE stand_id = ?", stand_id)
            rows = [(folder, stand_id, each) for folder, each in fingerprints.items()]
            self._db.many("REPLACE INTO checked_pages VALUES (?, ?, ?)", rows)


_UNSENT = "NOT EXISTS (SELECT 1 FROM sent_orders s WHERE (s.stand_id, s.id) = (w.stand_id, w.id))"
