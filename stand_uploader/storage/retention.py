"""The photos that are done with, and the files of them that are still on the stand."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from stand_uploader.core.model import FileStat, Photo
from stand_uploader.errors import MEND_RECORDS, StandCause, UploaderError
from stand_uploader.settings import Folder
from stand_uploader.storage import moves
from stand_uploader.storage.database.records import Records
from stand_uploader.storage.database.schema import PHOTO_COLUMNS, photo_from
from stand_uploader.storage.database.writer import Database
from stand_uploader.storage.locks import has_writer
from stand_uploader.storage.state_dir import StateDir

PAGE = 500


class Filed(NamedTuple):
    row: int
    path: Path
    photo: Photo


@contextmanager
def reading(state: StateDir) -> Iterator[Records]:
    """For a command, beside the service or without it."""
    try:
        with closing(Records.open(state.records)) as records:
            yield records
    except sqlite3.Error as error:
        raise UploaderError(
            StandCause.RECORDS, f"The records in {state.root} cannot be read: {error}.", MEND_RECORDS
        ) from None


def count_stored(records: Records) -> int:
    return sum(tally.stored for tally in records.tallies())


def stored(records: Records) -> Iterator[list[Photo]]:
    """A page at a time, so that neither memory nor a read lock grows with the records."""
    after, sql = 0, f"SELECT rowid, {PHOTO_COLUMNS} FROM photos WHERE stored AND rowid > ? ORDER BY rowid LIMIT {PAGE}"
    while rows := records.query(sql, after):
        after = rows[-1][0]
        yield [photo_from(row[1:]) for row in rows]


@contextmanager
def file_of(records: Records, photo: Photo) -> Iterator[BinaryIO | None]:
    """A file that still hashes to the photo: where it was filed, or where it was taken."""
    sources = records.query("SELECT folder, name FROM shots WHERE sha256 = ?", photo.sha256)
    for path in (*records.places_of(photo.sha256), *(os.fsdecode(b"/".join(source)) for source in sources)):
        if moves.holds(path, photo):
            with moves.open_plain(path) as file:
                yield file
            return
    yield None


def count_unrecorded(records: Records, folders: Iterable[Folder]) -> int:
    """Files in processed/ that the records know nothing of: they were lost, or someone put the files there."""
    filed = {path for (path,) in records.query("SELECT filed FROM shots WHERE filed IS NOT NULL")}
    roots = {bytes(folder.processed) for folder in folders if not folder.keep}
    found = ((parent, name) for root in roots for parent, _, names in os.walk(root) for name in names)
    return sum(not name.startswith(b".") and os.path.join(parent, name) not in filed for parent, name in found)


def filed_before(records: Records, proven_at: float) -> Iterator[Filed]:
    """Files whose photo was proven before this time on the server's clock, and not filed there again since."""
    sql = f"""
    SELECT shots.rowid, filed, {PHOTO_COLUMNS} FROM shots JOIN photos USING (sha256)
    WHERE shots.rowid > ?1 AND done AND filed IS NOT NULL AND proven_at < ?2 AND NOT EXISTS (
        SELECT 1 FROM shots AS later
        WHERE later.sha256 = shots.sha256 AND later.filed = shots.filed AND later.proven_at >= ?2
    ) ORDER BY shots.rowid LIMIT {PAGE}
    """
    after = 0
    while rows := records.query(sql, after, proven_at):
        after = rows[-1][0]
        yield from (Filed(row, Path(os.fsdecode(path)), photo_from(photo)) for row, path, *photo in rows)


def is_in_processed(path: Path, folder: Folder) -> bool:
    """By today's settings, and not by way of a link. Nothing in a kept folder is ours to delete."""
    if folder.keep or not path.is_relative_to(folder.processed):
        return False
    return path.is_file() and path.resolve() == folder.processed.resolve() / path.relative_to(folder.processed)


def delete(filed: Filed, *, leases: bool) -> bool:
    """Only a file that holds its photo's bytes to the last moment. Says whether it did."""
    with moves.open_plain(filed.path) as file:
        stamp = FileStat.of(os.fstat(file.fileno()))
        if not moves.holds(filed.path, filed.photo) or (leases and has_writer(file.fileno())):
            return False
        if FileStat.of(filed.path.lstat()) != stamp:
            return False
    filed.path.unlink()
    return True


def forget(database: Database, deleted: list[Filed]) -> None:
    """The photos stay on record, for repeats and for `verify`."""
    database.write(("UPDATE shots SET filed = NULL WHERE rowid = ?", (filed.row,)) for filed in deleted)
