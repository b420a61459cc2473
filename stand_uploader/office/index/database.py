"""The index's file: its tables, a connection for each thread, and what happens when it is damaged or deleted."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from stand_uploader.errors import RetryableError
from stand_uploader.office.causes import OfficeCause

VERSION = 1  # it is in the file's name, so another version builds its own
BUSY_S = 120
SCHEMA = """
CREATE TABLE notes (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE decisions (id TEXT PRIMARY KEY, kind TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX decisions_by_kind ON decisions (kind, id);
CREATE TABLE about_events (id TEXT PRIMARY KEY, body BLOB NOT NULL);
-- '*' stands for any stand, or any event.
CREATE TABLE erasures (hash, stand_id, event, PRIMARY KEY (hash, stand_id, event)) WITHOUT ROWID;
CREATE TABLE withdrawals (hash, stand_id, at, is_stored, PRIMARY KEY (hash, stand_id)) WITHOUT ROWID;
-- The latest acceptance, hold or move of a photo in one event's folder. Another event may have the same photo.
CREATE TABLE marks (
    hash, stand_id, event, decision, held_back, accepted_into, moved_to, moved_by, logo,
    PRIMARY KEY (hash, stand_id, event)
) WITHOUT ROWID;
-- Each folder in which an erasure or a move says that a photo has been.
CREATE TABLE places (hash, stand_id, number, event, key, machine, is_whole, decision);
CREATE INDEX places_by_photo ON places (hash, stand_id);
CREATE INDEX places_by_number ON places (number);
CREATE INDEX places_by_stand ON places (stand_id, decision);
CREATE TABLE erased_pages (folder TEXT PRIMARY KEY) WITHOUT ROWID;
-- Photos whose objects this index has yet to compare with the decisions.
CREATE TABLE unchecked (turn INTEGER PRIMARY KEY AUTOINCREMENT, hash, stand_id, watch_until, UNIQUE (hash, stand_id));

CREATE TABLE objects (name TEXT PRIMARY KEY, event, stem, is_original, size, etag, modified) WITHOUT ROWID;
CREATE INDEX objects_by_photo ON objects (event, stem);
-- `state` is the rule's last verdict. It serves for counting and finding; whatever is shown is judged afresh.
CREATE TABLE photos (
    event TEXT, stem TEXT, stand_id, hash, number, original, preview, size, metadata, file_name, time, chosen, state,
    held_back, PRIMARY KEY (event, stem)
);
CREATE INDEX photos_by_time ON photos (event, time, stem);
CREATE INDEX photos_by_hash ON photos (hash);
CREATE INDEX photos_by_number ON photos (number);
CREATE INDEX photos_by_file_name ON photos (file_name);
CREATE INDEX photos_chosen ON photos (event) WHERE chosen;
CREATE INDEX photos_apart ON photos (state, event) WHERE state != 'handed-over';
CREATE TABLE counts (
    event, stand_id, state, photos, originals, held_back, bytes, first, last, PRIMARY KEY (event, stand_id, state)
) WITHOUT ROWID;
CREATE TABLE folders (prefix TEXT PRIMARY KEY, listed_at, objects) WITHOUT ROWID;
CREATE TABLE proofs (name TEXT PRIMARY KEY, etag, modified, hash, mismatch, body) WITHOUT ROWID;
CREATE INDEX proofs_failed ON proofs (name) WHERE mismatch != '';
CREATE TABLE due_events (event TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE heartbeats (stand_id TEXT PRIMARY KEY, etag, written_at, body);
CREATE TABLE instructions (stand_id TEXT PRIMARY KEY, body);
CREATE TABLE wanted_orders (stand_id, id, body, PRIMARY KEY (stand_id, id));
CREATE TABLE sent_orders (stand_id, number, etag, id, PRIMARY KEY (stand_id, number));
CREATE INDEX sent_orders_by_id ON sent_orders (stand_id, id);
CREATE TABLE checked_pages (folder TEXT PRIMARY KEY, stand_id, fingerprint) WITHOUT ROWID;
"""


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._local = threading.local()
        self._opening = threading.Lock()  # a thread that waited for the file's lock instead would have to poll

    def rows(self, sql: str, *values: object) -> list[Any]:
        with self._errors():
            return self._connection().execute(sql, values).fetchall()

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *values)]

    def many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._connection().executemany(sql, rows)

    def note(self, name: str) -> Any:
        """A single value, or None."""
        return next(iter(self.column("SELECT value FROM notes WHERE name = ?", name)), None)

    def set_note(self, name: str, value: str | float | bytes | None) -> None:
        self.rows("REPLACE INTO notes VALUES (?, ?)", name, value)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One inside another is part of it."""
        with self._errors():
            connection = self._connection()
            if connection.in_transaction:
                yield
                return
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield

    def free_memory(self) -> None:
        """What this thread's connection has cached. The office's pages have many threads."""
        if connection := getattr(self._local, "connection", None):
            with suppress(sqlite3.Error):
                connection.execute("PRAGMA shrink_memory")

    def clear(self) -> None:
        with self.transaction():
            for table in self.column("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"):
                self.rows(f"DELETE FROM {table}")

    def _connection(self) -> sqlite3.Connection:
        """A new one if the file has been deleted, so that all threads and processes go on with the same file."""
        known: sqlite3.Connection | None = getattr(self._local, "connection", None)
        if known and (known.in_transaction or self._local.inode == self._inode()):
            return known
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise sqlite3.OperationalError(error.strerror) from error
        with self._opening, FileLock(self.path.with_suffix(".opening")):
            try:
                connection = self._open()
            except sqlite3.DatabaseError as error:
                if isinstance(error, sqlite3.OperationalError):
                    raise
                self._delete()
                connection = self._open()
        self._local.connection, self._local.inode = connection, self._inode()
        return connection

    def _open(self) -> sqlite3.Connection:
        if not self._inode():
            self._delete()  # the log of a deleted file must not be applied to a new one
        connection = sqlite3.connect(self.path, timeout=BUSY_S, isolation_level=None)
        try:
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1000"
            )
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
                connection.executescript(f"BEGIN; {SCHEMA} COMMIT;")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _inode(self) -> int | None:
        with suppress(FileNotFoundError):
            return os.stat(self.path).st_ino
        return None

    def _delete(self) -> None:
        for ending in ("", "-wal", "-shm"):
            with suppress(OSError):
                os.unlink(f"{self.path}{ending}")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            hint = "Check that its disk has room and can be written to, or set XDG_CACHE_HOME."
            if type(error) is sqlite3.DatabaseError:  # the file is damaged
                self._delete()
                hint = "It has been deleted, and is built afresh. Try again."
            elif not isinstance(error, sqlite3.OperationalError):
                raise
            raise RetryableError(OfficeCause.INDEX, f"The index {self.path} cannot be used: {error}.", hint) from error
