"""Writes the records. Neither a damaged file nor a full disk stops the service."""

import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path

from stand_uploader import disk
from stand_uploader.errors import Problem, StandCause
from stand_uploader.logs import log
from stand_uploader.stand.storage.database.changes import Statement
from stand_uploader.stand.storage.database.ledger import Ledger
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.database.schema import check, migrate, save_new, set_aside, version_of
from stand_uploader.stand.storage.state_dir import StateDir

DISK_ERRORS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
RESERVE_BYTES, LEAST_FREE_BYTES = 2**19, 2**22


class Database:
    """Safe across threads. `records` reads on a connection of its own, so a flush never holds up a new photo.

    On a full disk it deletes a reserve file to make room, so that `status` still gets a true count.
    If that room runs out too, it keeps the records in memory until the disk has room again.
    """

    def __init__(self, state: StateDir, report: Callable[[Problem | None], None]) -> None:
        self._state, self._report = state, report
        self._lock = threading.Lock()
        self._writer: sqlite3.Connection | None = None
        self._in_memory = self._is_short = False
        try:
            _open_or_replace(state, state.records, self._open)
            with suppress(OSError):
                self._make_reserve()
        except sqlite3.OperationalError as error:
            self._run_short(error)
            try:
                _open_or_replace(state, state.records, self._open)
            except sqlite3.OperationalError:
                self._move_to_memory()

    def write(self, changes: Iterable[Statement]) -> None:
        """In one transaction, which is flushed on return."""
        batch = list(changes)
        with self._lock:
            for remedy in (self._reuse_space, self._move_to_memory):
                try:
                    return self._apply(batch)
                except sqlite3.OperationalError as error:
                    if _code(error) not in DISK_ERRORS:
                        raise
                    self._run_short(error)
                    remedy()
            return self._apply(batch)

    def share_reserve(self) -> None:
        """On a full disk, deletes the reserve file now, so that the guests' records can be written too."""
        if shutil.disk_usage(self._state.root).free < RESERVE_BYTES:
            disk.remove(self._state.reserve)
            self._is_short = True

    def return_to_disk(self) -> None:
        """Does nothing unless the disk was full and has room again."""
        if not self._is_short or shutil.disk_usage(self._state.root).free < self._bytes_needed():
            return
        with self._lock, suppress(sqlite3.Error, OSError):
            if self._in_memory and self._writer:
                with closing(sqlite3.connect(self._state.records)) as file:
                    self._writer.backup(file)
                self._open()
                self._in_memory = False
            self._make_reserve()
            self._is_short = False
            self._report(None)

    def _bytes_needed(self) -> int:
        with suppress(FileNotFoundError):
            return LEAST_FREE_BYTES + (self._state.records.stat().st_size if self._in_memory else 0)
        return LEAST_FREE_BYTES

    def _apply(self, batch: list[Statement]) -> None:
        assert self._writer
        with self._writer:
            for sql, values in batch:
                self._writer.execute(sql, values)

    def _make_reserve(self) -> None:
        if not self._state.reserve.exists():
            disk.replace_file(self._state.reserve, bytes(RESERVE_BYTES), durably=False)

    def _run_short(self, error: sqlite3.Error) -> None:
        disk.remove(self._state.reserve)
        self._is_short = True
        fix = f"Make room on the disk that holds {self._state.root}. Uploads go on meanwhile."
        self._report(Problem(StandCause.RECORDS, f"The records cannot be saved: {error}.", fix))

    def _reuse_space(self) -> None:
        """After a checkpoint SQLite writes its log from the start again, in space that it already has."""
        assert self._writer
        with suppress(sqlite3.Error):
            self._writer.execute("PRAGMA wal_checkpoint(RESTART)")

    def _open(self) -> None:
        if not self._state.records.exists():
            with suppress(OSError), closing(sqlite3.connect(":memory:")) as contents:
                migrate(contents)
                save_new(contents, self._state.records)
        writer = sqlite3.connect(self._state.records, check_same_thread=False)
        try:
            version_of(writer)
            check(writer)
            writer.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            migrate(writer)
            self.records = Records.open(self._state.records)
        except (sqlite3.Error, UnicodeError):
            writer.close()
            raise
        self._writer = writer

    def _move_to_memory(self) -> None:
        memory = sqlite3.connect(":memory:", check_same_thread=False)
        with suppress(sqlite3.Error):
            if self._writer:
                self._writer.backup(memory)
            else:
                with closing(sqlite3.connect(self._state.records)) as file:
                    file.execute("PRAGMA locking_mode = EXCLUSIVE")  # reads without making a -shm file
                    version_of(file)
                    file.backup(memory)
        migrate(memory)
        self._writer, self.records, self._in_memory = memory, Records(memory, self._lock), True


def open_ledger(state: StateDir) -> Ledger:
    """Call it before the records are made: only a state folder without records gets a machine id."""
    ledger = Ledger(state)
    with suppress(sqlite3.Error, OSError):  # a full disk stops nothing, and the next write tries again
        _open_or_replace(state, state.ledger, ledger.prepare)
    return ledger


def _open_or_replace(state: StateDir, file: Path, open_file: Callable[[], None]) -> None:
    """A damaged database is set aside, and made anew. An error of the disk is passed on."""
    try:
        open_file()
    except (sqlite3.DatabaseError, UnicodeError) as error:
        if _code(error) in (*DISK_ERRORS, sqlite3.SQLITE_BUSY):
            raise
        log.warning(f"{file.stem} set aside", reason=str(error), folder=str(set_aside(file, state.set_aside)))
        open_file()


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
