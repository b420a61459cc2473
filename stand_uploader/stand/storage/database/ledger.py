"""The ledger: one small SQLite file with what a stand could learn again from neither its photos nor the bucket.

It stands apart from the records, which are large, busy, and simply started afresh when they are damaged.
It holds the withdrawals, and a few named entries, each of which is JSON of a declared type.

There is one rule for damage. An entry that cannot be read has its default value, `status` reports a file that
cannot be read, and the service sets such a file aside at its next start. Since no withdrawal may be lost that
way, each also has a small file of its own in STATE_DIR/withdrawing/v1/ until the bucket has it.

It can be written on a full disk, because the file and its write-ahead log both keep spare room.
Each call opens the file anew, so any thread and any process may use it. A write is flushed on return.
"""

import errno
import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import msgspec

from stand_uploader import disk
from stand_uploader.protocol.photo import Photo
from stand_uploader.settings import Folder
from stand_uploader.stand.storage import old_files
from stand_uploader.stand.storage.database import schema
from stand_uploader.stand.storage.state_dir import StateDir, path_hash

T = TypeVar("T")

VERSION = 1
TABLES = f"""
CREATE TABLE withdrawals (sha256 TEXT PRIMARY KEY, photo TEXT NOT NULL, sent INTEGER NOT NULL DEFAULT 0);
CREATE TABLE entries (name TEXT PRIMARY KEY, value TEXT NOT NULL);
PRAGMA user_version = {VERSION};
"""
SPARE_PAGES = 32
ADD_SPARE_PAGES = f"CREATE TABLE spare AS SELECT zeroblob({SPARE_PAGES} * 4096); DROP TABLE spare;"
LOG_PAGES, LOG_BYTES = 32, 2**18  # the log starts over after this many pages, which fill half of its room


@dataclass(frozen=True)
class Entry(Generic[T]):
    name: str
    kind: Any  # the type T, for msgspec
    default: T

    def of(self, folder: Folder) -> Self:
        """For an entry that each watched folder has."""
        return replace(self, name=f"{self.name} {path_hash(folder.dir)}")

    def decode(self, rows: list[tuple[str]]) -> T:
        with suppress(IndexError, ValueError):
            # msgspec's own JSON reader rejects paths that are not UTF-8.
            value: T = msgspec.convert(json.loads(rows[0][0]), self.kind)
            return value
        return self.default


MACHINE = Entry("machine", str, "")
DISMISSED = Entry("dismissed", frozenset[int], frozenset[int]())  # fingerprints of unsent files that were given up
READ_ENTRY = "SELECT value FROM entries WHERE name = ?"
WRITE_ENTRY = "REPLACE INTO entries VALUES (?, ?)"


class Withdrawal(NamedTuple):
    photo: Photo
    is_sent: bool  # the bucket has it


class Ledger:
    """Methods that write raise OSError."""

    def __init__(self, state: StateDir) -> None:
        self._state, self._file = state, state.ledger
        self._unsent = state.root / "withdrawing" / "v1"

    def prepare(self) -> None:
        """For the service: makes the file if need be, checks it, and tops up its spare room."""
        connection = self._open_to_write()
        try:
            schema.check(connection)
            self.withdrawals()
        except (sqlite3.Error, UnicodeError):
            connection.close()
            raise
        self._kept_open = connection  # SQLite deletes the log, and so its room, when the last connection closes
        with open(f"{self._file}-wal", "ab") as log:
            os.posix_fallocate(log.fileno(), 0, LOG_BYTES)
        if connection.execute("PRAGMA freelist_count").fetchone()[0] < SPARE_PAGES / 2:
            connection.executescript(f"BEGIN; {ADD_SPARE_PAGES} COMMIT; PRAGMA wal_checkpoint;")

    def get(self, entry: Entry[T]) -> T:
        with suppress(sqlite3.Error):
            return entry.decode(self._query(READ_ENTRY, entry.name))
        return entry.default

    def put(self, entry: Entry[T], value: T) -> None:
        self.change(entry, lambda _: value)

    def change(self, entry: Entry[T], changed: Callable[[T], T]) -> None:
        """No other writer comes between reading and writing. An unchanged value costs no flush."""
        with self._transaction() as connection:
            before = entry.decode(connection.execute(READ_ENTRY, [entry.name]).fetchall())
            if (after := changed(before)) != before:
                connection.execute(WRITE_ENTRY, (entry.name, json.dumps(msgspec.to_builtins(after))))

    def machine(self) -> str:
        """A random id that was made with this state folder. Empty for a folder that an earlier release made."""
        return self.get(MACHINE)

    def withdraw(self, photo: Photo) -> None:
        with suppress(OSError):  # on a full disk, only the ledger has room
            disk.make_folder(self._unsent)
            disk.replace_file(self._unsent / f"{photo.sha256}.json", json.dumps(photo.to_json()).encode())
        self.add([Withdrawal(photo, is_sent=False)])

    def add(self, withdrawals: Iterable[Withdrawal]) -> None:
        """A withdrawal that was marked as sent stays so."""
        rows = [(each.photo.sha256, json.dumps(each.photo.to_json()), each.is_sent) for each in withdrawals]
        sql = "INSERT INTO withdrawals VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET sent = 1 WHERE excluded.sent > sent"
        with self._transaction() as connection:
            connection.executemany(sql, rows)
        for sha256, _, is_sent in rows:
            if is_sent:
                disk.remove(self._unsent / f"{sha256}.json")

    def withdrawals(self) -> list[Withdrawal]:
        """Raises sqlite3.Error, since no default can stand in for these."""
        found = {photo.sha256: Withdrawal(photo, is_sent=False) for photo in self._in_own_files()}
        for text, sent in self._query("SELECT photo, sent FROM withdrawals ORDER BY rowid"):
            try:
                photo = Photo.from_json(json.loads(text))
            except (ValueError, TypeError, AttributeError) as error:
                raise sqlite3.DatabaseError(f"a withdrawal is damaged: {error}") from None
            found[photo.sha256] = Withdrawal(photo, bool(sent))
        return list(found.values())

    def _in_own_files(self) -> Iterator[Photo]:
        for path in self._unsent.glob("*.json"):
            with suppress(OSError, ValueError, TypeError, AttributeError):
                yield Photo.from_json(json.loads(path.read_bytes()))

    def _query(self, sql: str, *values: object) -> list[Any]:
        with closing(self._open("ro") if os.path.exists(self._file) else self._first_contents()) as connection:
            return connection.execute(sql, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(self._open_to_write()) as connection, connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
        except sqlite3.Error as error:
            raise OSError(errno.EIO, str(error), str(self._file)) from None

    def _open_to_write(self) -> sqlite3.Connection:
        if not self._file.exists():
            self._create()
        connection = self._open("rw")
        connection.executescript(f"PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = {LOG_PAGES};")
        return connection

    def _open(self, mode: str) -> sqlite3.Connection:
        connection = sqlite3.connect(f"{self._file.as_uri()}?mode={mode}", uri=True, check_same_thread=False)
        try:
            if schema.version_of(connection, VERSION) == 0:
                raise sqlite3.DatabaseError("the file is empty")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _create(self) -> None:
        with closing(self._first_contents()) as contents:
            if not (self._state.records.exists() or self._state.live.exists()):  # no service has run here yet
                contents.execute(WRITE_ENTRY, (MACHINE.name, json.dumps(os.urandom(8).hex())))
            contents.executescript(ADD_SPARE_PAGES)
            schema.save_new(contents, self._file)
        old_files.delete(self._state)

    def _first_contents(self) -> sqlite3.Connection:
        """In memory, what the file will start with. So commands can read a folder that no new service has used."""
        connection = sqlite3.connect(":memory:", isolation_level=None)
        connection.executescript(TABLES)
        connection.executemany(WRITE_ENTRY, ((name, json.dumps(value)) for name, value in old_files.read(self._state)))
        return connection
