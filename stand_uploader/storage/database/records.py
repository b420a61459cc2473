"""Reads the records: one SQLite file, an index for `status` and for repeats."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, Self

from stand_uploader.core.model import Photo
from stand_uploader.storage.database import schema
from stand_uploader.storage.database.schema import PHOTO_COLUMNS, photo_from


class Entry(NamedTuple):
    photo: Photo
    stored: bool


class Tally(NamedTuple):
    event: str
    camera: str
    photos: int
    stored: int
    last_seen_at: float


class Records:
    """Safe across threads. Every method may raise sqlite3.Error."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()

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

    def photo(self, sha256: str) -> Entry | None:
        rows = self.query(f"SELECT {PHOTO_COLUMNS}, stored FROM photos WHERE sha256 = ?", sha256)
        return Entry(photo_from(rows[0][:-1]), bool(rows[0][-1])) if rows else None

    def filed(self, sha256: str) -> list[str]:
        """Where this photo's files were put in processed/."""
        rows = self.query("SELECT filed FROM shots WHERE sha256 = ? AND filed IS NOT NULL", sha256)
        return [os.fsdecode(path) for (path,) in rows]

    def is_done(self, shot_id: str) -> bool | None:
        """None for a shot that is not on record."""
        rows = self.query("SELECT done FROM shots WHERE id = ?", shot_id)
        return bool(rows[0][0]) if rows else None

    def waiting(self, only_id: str | None = None) -> Iterator[dict[str, Any]]:
        """Unfinished shots in the order they were taken, as `Shot.from_json` reads them."""
        after, wanted = 0, "id = ?" if only_id else "? IS NULL"
        while rows := self.query(
            f"SELECT shots.rowid, id, folder, name, stamp, shots.seen_at, proven_at, {PHOTO_COLUMNS} FROM shots"
            f" JOIN photos USING (sha256) WHERE done = 0 AND {wanted} AND shots.rowid > ?"
            " ORDER BY shots.rowid LIMIT 500",
            only_id,
            after,
        ):
            after = rows[-1][0]
            for _, shot_id, folder, name, stamp, seen_at, proven_at, *photo in rows:
                yield {
                    "id": shot_id,
                    "photo": photo_from(photo).to_json(),
                    "folder": os.fsdecode(folder),
                    "name": os.fsdecode(name),
                    "stamp": json.loads(stamp),
                    "seen_at": seen_at,
                    "proven_at": proven_at,
                }

    def waiting_files(self) -> list[tuple[str, str, int, float]]:
        """The id, path, bytes to send and time of each unfinished shot."""
        rows = self.query(
            "SELECT id, folder, name, (size - kept_bytes) * (NOT stored), shots.seen_at"
            " FROM shots JOIN photos USING (sha256) WHERE done = 0"
        )
        return [(id_, os.fsdecode(b"%b/%b" % (folder, name)), size, at) for id_, folder, name, size, at in rows]

    def tallies(self) -> list[Tally]:
        sql = "SELECT event, camera, count(*), sum(stored), max(seen_at) FROM photos GROUP BY event, camera"
        return [Tally(*row) for row in self.query(sql)]
