"""At start-up, makes the records and the safety copies agree."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from stand_uploader.core.model import SourceFile, digest
from stand_uploader.logs import log
from stand_uploader.settings import Folder
from stand_uploader.storage import copies, disk
from stand_uploader.storage.database.writer import Recorder, changes, set_aside
from stand_uploader.storage.state_dir import StateDir


def recover(state: StateDir, recorder: Recorder, folders: Sequence[Folder]) -> None:
    """Afterwards every copy is whole by name, and belongs to a shot that the records list as waiting."""
    adopted = _adopt(state, recorder, folders)
    while batch := list(islice(adopted, 500)):
        recorder.write(change for shot in batch for change in changes(shot))


def _adopt(state: StateDir, recorder: Recorder, folders: Sequence[Folder]) -> Iterator[SourceFile]:
    for shot_id, path in copies.listed(state.copies):
        done = recorder.records.is_done(shot_id)
        if done or not os.path.getsize(path):
            disk.remove(path)
        elif path.endswith(copies.PARTIAL):
            shot = _described(path, folders)
            if shot and _complete(path, shot):
                yield shot
            else:
                disk.remove(path)  # it never counted as a copy
        elif done is None:
            if shot := _described(path, folders):
                yield shot
            else:
                log.warning("unreadable safety copy set aside", folder=str(set_aside(state, Path(path))))


def _described(path: str, folders: Sequence[Folder]) -> SourceFile | None:
    try:
        return SourceFile.from_json(copies.describe(path), folders)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _complete(path: str, shot: SourceFile) -> bool:
    """A copy that was written but not renamed may be all that is left of its photo."""
    with open(path, "rb") as copy:
        if digest(copy, shot.photo.size) != shot.photo.sha256:
            return False
    disk.flush(path)
    os.rename(path, path.removesuffix(copies.PARTIAL) + copies.WHOLE)
    return True
