"""Writes the records. Neither a damaged file nor a full disk stops the service."""

import json
import os
import shutil
import sqlite3
import threading
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from stand_uploader.activity import Activity
from stand_uploader.core.model import Photo, SourceFile
from stand_uploader.errors import Problem, StandCause
from stand_uploader.logs import log
from stand_uploader.storage import disk
from stand_uploader.storage.database.records import Records
from stand_uploader.storage.database.schema import migrate, version_of
from stand_uploader.storage.state_dir import StateDir

Change = tuple[str, Sequence[object]]

DISK_TROUBLE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
SAVE_PHOTO = f"""
INSERT INTO photos ({", ".join(Photo.__match_args__)}, key, seen_at, stored)
VALUES ({"?, " * len(Photo.__match_args__)} ?, ?, ?)
ON CONFLICT DO UPDATE SET bucket = excluded.bucket, stored = max(stored, excluded.stored)
"""
SAVE_SHOT = """
INSERT INTO shots VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET stamp = excluded.stamp, proven_at = excluded.proven_at,
    done = max(done, excluded.done), filed = coalesce(excluded.filed, filed)
"""


def changes(shot: SourceFile, *, done: bool = False, filed: Path | None = None) -> Iterable[Change]:
    """Saves the shot as it is now, so the order in which changes arrive does not matter."""
    photo, stored = shot.photo, shot.to_json()
    yield SAVE_PHOTO, (*stored["photo"].values(), photo.key, shot.seen_at, shot.proven_at is not None)
    if done or not shot.failed_at:  # until then its reason file stands for it
        folder, name = os.fsencode(stored["folder"]), os.fsencode(shot.name)
        state = shot.proven_at, done, os.fsencode(filed) if filed else None
        yield SAVE_SHOT, (shot.id, photo.sha256, folder, name, json.dumps(shot.stamp), shot.seen_at, *state)


class Recorder:
    """`records` reads on a connection of its own, so a flush never holds up a new photo."""

    def __init__(self, state: StateDir, activity: Activity) -> None:
        self._state = state
        self._activity = activity
        self._lock = threading.Lock()
        self._in_memory = False
        try:
            self._open_or_replace()
        except sqlite3.OperationalError as error:
            self._move_to_memory(error)

    def write(self, batch: Iterable[Change]) -> None:
        """Flushed on return, unless the disk is full: then the records live in memory until there is room."""
        batch = list(batch)
        with self._lock:
            try:
                self._apply(batch)
            except sqlite3.OperationalError as error:
                if not _is_disk_trouble(error):
                    raise
                self._move_to_memory(error)
                self._apply(batch)

    def return_to_disk(self) -> None:
        if not self._in_memory or shutil.disk_usage(self._state.root).free < 2**22:
            return
        with self._lock, suppress(sqlite3.Error), closing(sqlite3.connect(self._state.records)) as file:
            self._writer.backup(file)
            self._open()
            self._in_memory = False
            self._activity.clear("records")

    def _apply(self, batch: list[Change]) -> None:
        with self._writer:
            for sql, values in batch:
                self._writer.execute(sql, values)

    def _open_or_replace(self) -> None:
        try:
            self._open()
        except sqlite3.DatabaseError as error:
            if _is_disk_trouble(error) or _code(error) == sqlite3.SQLITE_BUSY:
                raise
            place = set_aside(self._state, *(Path(f"{self._state.records}{end}") for end in ("-wal", "-shm", "")))
            log.warning("records set aside", reason=str(error), folder=str(place))
            self._open()

    def _open(self) -> None:
        writer = sqlite3.connect(self._state.records, check_same_thread=False)
        try:
            version_of(writer)
            if (verdict := writer.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)
            writer.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            migrate(writer)
            self.records = Records.open(self._state.records)
        except (sqlite3.Error, UnicodeError) as error:
            writer.close()
            raise error if isinstance(error, sqlite3.Error) else sqlite3.DatabaseError(error) from None
        self._writer = writer

    def _move_to_memory(self, error: sqlite3.Error) -> None:
        memory = sqlite3.connect(":memory:", check_same_thread=False)
        if hasattr(self, "_writer"):
            with suppress(sqlite3.Error):
                self._writer.backup(memory)
        else:
            with suppress(sqlite3.Error), closing(sqlite3.connect(self._state.records)) as file:
                file.execute("PRAGMA locking_mode = EXCLUSIVE")  # reads without making a -shm file
                version_of(file)
                file.backup(memory)
        migrate(memory)
        self._writer, self.records, self._in_memory = memory, Records(memory), True
        fix = f"Make room on the disk that holds {self._state.root}. Uploads go on meanwhile."
        self._activity.report("records", Problem(StandCause.RECORDS, f"The records cannot be saved: {error}.", fix))


def set_aside(state: StateDir, *files: Path) -> Path:
    """State that cannot be read is kept, in case a person or a later version can read it."""
    place = state.set_aside / os.urandom(4).hex()
    disk.make_folder(place)
    for file in files:
        with suppress(FileNotFoundError):
            file.rename(place / file.name)
    return place


def _code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _is_disk_trouble(error: sqlite3.Error) -> bool:
    return _code(error) in DISK_TROUBLE
