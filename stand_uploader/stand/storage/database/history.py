"""Photos that are stored, and where their files went: for `verify` and for clean-up."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from stand_uploader.protocol.photo import Photo
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.database.schema import PHOTO_COLUMNS, path_from, photo_from
from stand_uploader.stand.storage.database.writer import Database

PAGE = 500


class ProcessedFile(NamedTuple):
    row: int
    path: Path
    seen_at: float  # when these bytes were last picked up for this path, by the stand's clock
    photo: Photo


def stored(records: Records) -> Iterator[list[Photo]]:
    """The stored photos that are not erased. They come in batches, so that memory does not grow with the records."""
    sql = f"""
    SELECT rowid, {PHOTO_COLUMNS} FROM photos WHERE stored AND sha256 NOT IN erased AND rowid > ?
    ORDER BY rowid LIMIT {PAGE}
    """
    after = 0
    while rows := records.query(sql, after):
        after = rows[-1][0]
        yield [photo_from(row[1:]) for row in rows]


def last_picked_up(records: Records) -> tuple[Photo, float] | None:
    """The newest photo, and when it was picked up by the stand's clock."""
    rows = records.query(f"SELECT seen_at, {PHOTO_COLUMNS} FROM photos WHERE seen_at ORDER BY rowid DESC LIMIT 1")
    return (photo_from(rows[0][1:]), rows[0][0]) if rows else None


def sources_of(records: Records, sha256: str) -> list[str]:
    """Where this photo's files were picked up."""
    rows = records.query("SELECT folder, name FROM shots WHERE sha256 = ?", sha256)
    return [path_from(*row) for row in rows]


def processed_paths(records: Records) -> set[bytes]:
    return {path for (path,) in records.query("SELECT filed FROM shots WHERE filed IS NOT NULL")}


def proven_before(records: Records, proven_at: float) -> Iterator[ProcessedFile]:
    """Files whose photo was proven before this time on the server's clock, and not put there again since."""
    same_place = "FROM shots AS other WHERE other.sha256 = shots.sha256 AND other.filed = shots.filed"
    sql = f"""
    SELECT shots.rowid, filed, (SELECT max(other.seen_at) {same_place}), {PHOTO_COLUMNS}
    FROM shots JOIN photos USING (sha256)
    WHERE shots.rowid > ?1 AND done AND filed IS NOT NULL AND (SELECT max(other.proven_at) {same_place}) < ?2
    ORDER BY shots.rowid LIMIT {PAGE}
    """
    after = 0
    while rows := records.query(sql, after, proven_at):
        after = rows[-1][0]
        for row, path, seen_at, *photo in rows:
            yield ProcessedFile(row, Path(os.fsdecode(path)), seen_at, photo_from(photo))


def forget(database: Database, deleted: list[ProcessedFile]) -> None:
    """Notes that these files have left processed/. Their photos stay on record, for repeats and for `verify`."""
    database.write(("UPDATE shots SET filed = NULL WHERE rowid = ?", (file.row,)) for file in deleted)
