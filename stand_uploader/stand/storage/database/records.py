"""Reads the records: the SQLite file that says what has happened to each photo and to each of its files.

No waiting photo depends on it, since a safety copy describes itself.
"""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from stand_uploader.settings import Folder
from stand_uploader.stand.core.addresses import Address
from stand_uploader.stand.core.model import Record, SourceFile
from stand_uploader.stand.storage.database import schema

FILE_COLUMNS = "id, folder, name, stamp, seen_at"


class Records:
    """Safe across threads. Every method may raise sqlite3.Error."""

    def __init__(self, connection: sqlite3.Connection, lock: "threading.Lock | None" = None) -> None:
        self._connection = connection
        self._lock = lock or threading.Lock()

    @classmethod
    def open(cls, file: Path) -> Self:
        """For reading only, whether or not the service runs."""
        connection = sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, check_same_thread=False)
        try:
            if (version := schema.version_of(connection)) == 0:
                raise sqlite3.DatabaseError("the file is empty")
            if version < schema.VERSION:  # only the service may change the file, so a copy is brought up to date
                with closing(connection) as older:
                    older.backup(connection := sqlite3.connect(":memory:", check_same_thread=False))
                schema.migrate(connection)
        except sqlite3.Error:
            connection.close()
            raise
        return cls(connection)

    def close(self) -> None:
        self._connection.close()

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._lock:
            return self._connection.execute(sql, values).fetchall()

    def record(self, sha256: str) -> Record | None:
        rows = self.query(f"SELECT {', '.join(schema.RECORD_NAMES)} FROM photos WHERE sha256 = ?", sha256)
        return schema.record_from(rows[0]) if rows else None

    def is_erased(self, sha256: str) -> bool:
        return bool(self.query("SELECT 1 FROM erased WHERE sha256 = ?", sha256))

    def places_of(self, sha256: str) -> list[str]:
        """Where this photo's files were put in processed/."""
        rows = self.query("SELECT filed FROM shots WHERE sha256 = ? AND filed IS NOT NULL", sha256)
        return [os.fsdecode(path) for (path,) in rows]

    def is_done(self, source_id: str) -> bool | None:
        """Whether the service has finished with this file, or None if the file is not on record."""
        rows = self.query("SELECT done FROM shots WHERE id = ?", source_id)
        return bool(rows[0][0]) if rows else None

    def unfinished_files(self, sha256: str, folders: Sequence[Folder]) -> list[tuple[SourceFile, float | None]]:
        """One photo's files that are not moved yet, each with the time when the server confirmed the photo."""
        sql = f"SELECT proven_at, {FILE_COLUMNS} FROM shots INDEXED BY shots_by_photo WHERE sha256 = ? AND done = 0"
        return [(_source(file, folders), proven_at) for proven_at, *file in self.query(sql, sha256)]

    def unfinished(self, folders: Sequence[Folder]) -> Iterator[tuple[str, SourceFile, bool]]:
        """Each unfinished file in the order of picking up, with its photo's hash and whether it is proven."""
        sql = f"SELECT rowid, sha256, proven_at, {FILE_COLUMNS} FROM shots WHERE done = 0 AND rowid > ? ORDER BY rowid"
        after = 0
        while rows := self.query(f"{sql} LIMIT 500", after):
            after = rows[-1][0]
            yield from ((sha256, _source(file, folders), at is not None) for _, sha256, at, *file in rows)

    def waiting_addresses(self) -> set[Address]:
        sql = "SELECT DISTINCT bucket, stand_id FROM shots JOIN photos USING (sha256) WHERE done = 0 AND NOT stored"
        return {Address(*row) for row in self.query(sql)}

    def waiting_files(self) -> list[tuple[str, str, int, float]]:
        """The id, path, bytes to send and time of each unfinished file."""
        rows = self.query(
            "SELECT id, folder, name, (size - kept_bytes) * (NOT stored), shots.seen_at"
            " FROM shots JOIN photos USING (sha256) WHERE done = 0"
        )
        return [(id_, schema.path_from(folder, name), size, at) for id_, folder, name, size, at in rows]


def _source(columns: Sequence[Any], folders: Sequence[Folder]) -> SourceFile:
    source_id, folder, name, stat, seen_at = columns
    return SourceFile.restore(source_id, os.fsdecode(folder), os.fsdecode(name), json.loads(stat), seen_at, folders)
