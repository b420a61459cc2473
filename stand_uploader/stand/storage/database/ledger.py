"""The ledger: one small SQLite file with what a stand could learn again from neither its photos nor the bucket.

It stands apart from the records, which are large, busy, and simply started afresh when they are damaged.

It can be written on a full disk, because it holds spare pages and keeps its journal file between writes.
Each call opens the file anew, so any thread and any process may use it. A write is flushed on return.
"""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from stand_uploader import disk
from stand_uploader.protocol.photo import Photo
from stand_uploader.stand.storage.database.schema import version_of
from stand_uploader.stand.storage.state_dir import StateDir

VERSION = 1
SCHEMA = f"""
CREATE TABLE withdrawals (sha256 TEXT PRIMARY KEY, photo TEXT NOT NULL, sent INTEGER NOT NULL DEFAULT 0);
CREATE TABLE entries (name TEXT PRIMARY KEY, value BLOB NOT NULL);
PRAGMA user_version = {VERSION};
"""
SPARE_BYTES, JOURNAL_BYTES = 2**17, 2**16
ADD_SPARE_PAGES = f"CREATE TABLE spare AS SELECT zeroblob({SPARE_BYTES}); DROP TABLE spare;"
CANNOT_WRITE = (sqlite3.Error, OSError)


class Withdrawal(NamedTuple):
    photo: Photo
    is_sent: bool  # the bucket has it


class Ledger:
    """Reading raises sqlite3.Error if the file is unreadable. Writing raises one of CANNOT_WRITE."""

    def __init__(self, state: StateDir) -> None:
        self._state, self._file = state, state.ledger
        self._journal = Path(f"{state.ledger}-journal")

    def prepare(self) -> None:
        """Makes the file if need be, checks it, and tops up its spare room."""
        with self._writing() as connection:
            if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)
            self.withdrawals()
            free_pages, page_bytes = connection.execute(
                "SELECT * FROM pragma_freelist_count, pragma_page_size"
            ).fetchone()
            if free_pages * page_bytes < SPARE_BYTES / 2:
                connection.executescript(f"BEGIN; {ADD_SPARE_PAGES} COMMIT;")
        if not self._journal.exists():
            with self._journal.open("xb") as journal:
                journal.write(bytes(JOURNAL_BYTES))  # SQLite takes a journal of zeros for an unused one

    def machine(self) -> str:
        """A random id that was made with this state folder. Empty for a folder that an earlier release made."""
        with suppress(sqlite3.Error):
            return "".join(value for (value,) in self._query("SELECT value FROM entries WHERE name = 'machine'"))
        return ""

    def withdraw(self, photos: Iterable[Photo]) -> None:
        self.add(Withdrawal(photo, is_sent=False) for photo in photos)

    def add(self, withdrawals: Iterable[Withdrawal]) -> None:
        """A withdrawal that was marked as sent stays so."""
        rows = [(each.photo.sha256, json.dumps(each.photo.to_json()), each.is_sent) for each in withdrawals]
        sql = "INSERT INTO withdrawals VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET sent = 1 WHERE excluded.sent > sent"
        with self._writing() as connection:
            connection.executemany(sql, rows)

    def withdrawals(self) -> list[Withdrawal]:
        rows = self._query("SELECT photo, sent FROM withdrawals ORDER BY rowid")
        try:
            return [Withdrawal(Photo.from_json(json.loads(photo)), bool(sent)) for photo, sent in rows]
        except (ValueError, TypeError) as error:
            raise sqlite3.DatabaseError(f"a withdrawal is damaged: {error}") from None

    def _query(self, sql: str, *values: object) -> list[Any]:
        with closing(self._open("ro") if os.path.exists(self._file) else self._first_contents()) as connection:
            return connection.execute(sql, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        if not self._file.exists():
            self._create()
        with closing(self._open("rw")) as connection:
            connection.executescript("PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL;")
            with connection:
                yield connection

    def _open(self, mode: str) -> sqlite3.Connection:
        connection = sqlite3.connect(f"{self._file.as_uri()}?mode={mode}", uri=True)
        try:
            if version_of(connection, VERSION) == 0:
                raise sqlite3.DatabaseError("the file is empty")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _create(self) -> None:
        with closing(self._first_contents()) as contents:
            if not self._state.records.exists():  # else the folder's photos went out with no id, or a lost one
                contents.execute("INSERT INTO entries VALUES ('machine', ?)", (os.urandom(8).hex(),))
            contents.executescript(ADD_SPARE_PAGES)
            disk.make_folder(self._state.root)
            disk.replace_file(self._file, contents.serialize())

    def _first_contents(self) -> sqlite3.Connection:
        """In memory, what the file will start with."""
        connection = sqlite3.connect(":memory:", isolation_level=None)
        connection.executescript(SCHEMA)
        return connection
