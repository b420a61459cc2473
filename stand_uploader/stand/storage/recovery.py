"""At start-up, makes the database and the safety copies agree."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from stand_uploader import disk
from stand_uploader.hashing import digest
from stand_uploader.logs import log
from stand_uploader.settings import Folder
from stand_uploader.stand.core.model import Record, SourceFile
from stand_uploader.stand.storage import copies
from stand_uploader.stand.storage.database.changes import adopting
from stand_uploader.stand.storage.database.writer import Database
from stand_uploader.stand.storage.state_dir import StateDir


def recover(state: StateDir, database: Database, folders: Sequence[Folder]) -> None:
    """Afterwards no copy is partial, and each belongs to a file that the records list as waiting."""
    unrecorded = _unrecorded(state, database, folders)
    while batch := list(islice(unrecorded, 500)):
        database.write(change for record, source in batch for change in adopting(record, source))


def _unrecorded(state: StateDir, database: Database, folders: Sequence[Folder]) -> Iterator[tuple[Record, SourceFile]]:
    # Of two copies of one photo, the flushed one has the destination that an upload may already have used.
    for copy_id, path in sorted(copies.listed(state.copies), key=lambda each: each[1].endswith(copies.PARTIAL)):
        is_done, is_partial = database.records.is_done(copy_id), path.endswith(copies.PARTIAL)
        if is_done or not os.path.getsize(path):
            disk.remove(path)
        elif is_partial or is_done is None:
            try:
                record, source = copies.read(path, folders)
                if is_partial:
                    _complete(path, record)
            except (OSError, ValueError):
                if is_partial:
                    disk.remove(path)  # the service never relied on a partial copy
                else:
                    log.warning(
                        "unreadable safety copy set aside", folder=str(disk.set_aside(state.set_aside, Path(path)))
                    )
            else:
                yield record, source


def _complete(path: str, record: Record) -> None:
    """A copy that was written but not renamed may be all that is left of its photo."""
    with open(path, "rb") as copy:
        if digest(copy, record.photo.size) != record.photo.sha256:
            raise ValueError("the copy is torn")
    disk.flush(path)
    os.rename(path, path.removesuffix(copies.PARTIAL) + copies.WHOLE)
