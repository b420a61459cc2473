"""Finds and deletes the stand's own files of photos that are stored, for `verify` and KEEP_PROCESSED_DAYS."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from stand_uploader.errors import MEND_RECORDS, StandCause, UploaderError
from stand_uploader.protocol.photo import Photo
from stand_uploader.settings import Folder
from stand_uploader.stand.core.model import FileStat
from stand_uploader.stand.storage import moves
from stand_uploader.stand.storage.database import history
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.locks import has_writer
from stand_uploader.stand.storage.state_dir import StateDir


@contextmanager
def reading(state: StateDir) -> Iterator[Records]:
    """Opens the records for a command, whether or not the service runs."""
    try:
        with closing(Records.open(state.records)) as records:
            yield records
    except sqlite3.Error as error:
        text = f"The records in {state.root} cannot be read: {error}."
        raise UploaderError(StandCause.RECORDS, text, MEND_RECORDS) from None


@contextmanager
def file_of(records: Records, photo: Photo) -> Iterator[BinaryIO | None]:
    """A file that still hashes to the photo: in processed/, or where it was picked up."""
    for path in (*records.places_of(photo.sha256), *history.sources_of(records, photo.sha256)):
        if moves.holds(path, photo):
            with moves.open_plain(path) as file:
                yield file
            return
    yield None


def count_unrecorded(records: Records, folders: Iterable[Folder]) -> int:
    """Files in processed/ that the records know nothing of: they were lost, or someone put the files there."""
    known = history.processed_paths(records)
    roots = {bytes(folder.processed) for folder in folders if not folder.keep}
    found = ((parent, name) for root in roots for parent, _, names in os.walk(root) for name in names)
    return sum(not name.startswith(b".") and os.path.join(parent, name) not in known for parent, name in found)


def is_in_processed(path: Path, folder: Folder) -> bool:
    """Whether clean-up may delete it: it lies in what is now processed/, and not behind a symbolic link."""
    if folder.keep or not path.is_relative_to(folder.processed):
        return False
    return path.is_file() and path.resolve() == folder.processed.resolve() / path.relative_to(folder.processed)


def delete(path: Path, photo: Photo, *, leases: bool) -> bool:
    """Deletes the file unless it has other bytes than the photo's or is being changed. Says whether it did."""
    with moves.open_plain(path) as file:
        stat = FileStat.of(os.fstat(file.fileno()))
        if not moves.holds(path, photo) or (leases and has_writer(file.fileno())):
            return False
        if FileStat.of(path.lstat()) != stat:
            return False
    path.unlink()
    return True
