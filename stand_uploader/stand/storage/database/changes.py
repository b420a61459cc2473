"""The statements that save a photo and its files."""

import json
import os
from collections.abc import Iterator, Sequence

from stand_uploader.stand.core.model import Record, SourceFile
from stand_uploader.stand.core.state import PhotoState, Stage
from stand_uploader.stand.storage.database.schema import RECORD_NAMES, row_of

Statement = tuple[str, Sequence[object]]

ADD_PHOTO = f"INSERT INTO photos (seen_at, key, {', '.join(RECORD_NAMES)}) VALUES (?, ?{', ?' * len(RECORD_NAMES)})"
SAVE_PHOTO = f"{ADD_PHOTO} ON CONFLICT DO UPDATE SET key = excluded.key, " + ", ".join(
    f"{name} = excluded.{name}" for name in RECORD_NAMES if name != "sha256"
)
ADD_FILE = "INSERT INTO shots VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
SAVE_FILE = f"""{ADD_FILE} ON CONFLICT DO UPDATE SET
    stamp = excluded.stamp, proven_at = excluded.proven_at, done = excluded.done, filed = excluded.filed"""


def saving(state: PhotoState) -> Iterator[Statement]:
    record, sha256 = state.record, state.photo.sha256
    if record != state.saved:
        seen_at = state.sources[0].seen_at if state.files else None
        yield SAVE_PHOTO, (seen_at, record.photo.key, *row_of(record))
    if record.erased:
        yield "INSERT OR IGNORE INTO erased VALUES (?)", (sha256,)
    for file in state.files:
        is_done = file.stage is Stage.FINISHING
        # A file from failed/ is tracked by its reason file, and gets a row here only once it is stored.
        is_changed = (is_done and not file.failure) if file.source.failed_at else is_done or file.stage is Stage.SAVING
        if is_changed:
            place = os.fsencode(file.place) if file.place and not file.failure else None
            yield SAVE_FILE, (*_file_row(file.source, sha256), file.proven_at, is_done, place)


def adopting(record: Record, source: SourceFile) -> Iterator[Statement]:
    """Records the photo and the file of a safety copy that was found at start-up, unless they are on record."""
    yield f"{ADD_PHOTO} ON CONFLICT DO NOTHING", (source.seen_at, record.photo.key, *row_of(record))
    yield f"{ADD_FILE} ON CONFLICT DO NOTHING", (*_file_row(source, record.photo.sha256), None, False, None)


def _file_row(source: SourceFile, sha256: str) -> tuple[object, ...]:
    folder = os.fsencode(source.former_folder or source.folder.dir)
    return source.id, sha256, folder, os.fsencode(source.name), json.dumps(source.stat), source.seen_at
