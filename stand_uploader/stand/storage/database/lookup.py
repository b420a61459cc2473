"""Finds photos in the records, newest first. They go by the order of pick-up, which a wrong clock cannot upset."""

import os
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal

from stand_uploader.protocol.photo import NUMBER_LENGTH, Photo
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.database.schema import PHOTO_COLUMNS, photo_from
from stand_uploader.stand.storage.state_dir import StateDir

MOST_NAMESAKES = 500
PICTURE = "extension IN ('jpg', 'png', 'gif')"
IS_REMOVED = "(withdrawn OR photos.sha256 IN erased)"
# A failed photo gets a new row each time it is sent again. Its first row keeps its place in the order.
FIRST_TRY = """NOT EXISTS (
    SELECT 1 FROM shots AS tried WHERE tried.sha256 = shots.sha256 AND tried.rowid < shots.rowid
    AND tried.name = shots.name AND tried.done AND tried.proven_at IS NULL
)"""
# "arriving": a whole file that has not been picked up yet.
# "online": the preview is in the bucket, and the original may not be yet. A refused photo goes again by itself.
State = Literal["arriving", "waiting", "online", "stored", "refused", "failed"]


@dataclass(frozen=True)
class PhotoView:
    """A photo, and the file in which it was seen."""

    photo: Photo
    source: str
    seen_at: float
    state: State
    filed: str = ""  # its path in processed/
    withdrawn: bool = False  # or erased

    @property
    def series(self) -> str:
        return self.photo.series

    @property
    def name(self) -> str:
        return os.path.basename(self.source)

    @property
    def code(self) -> str:
        """Short enough to read out, and enough for the console's filter."""
        return self.photo.stem[-NUMBER_LENGTH:]

    @property
    def is_online(self) -> bool:
        return self.state in ("online", "stored")

    def answers_to(self, name: str) -> bool:
        return self.has_key(name) or ends_with(self.source, name) or ends_with(self.filed, name)

    def has_key(self, name: str) -> bool:
        """`name` is its photo number, its stem, or the end of an object's name."""
        names = (self.photo.full_object, self.photo.low_object, self.photo.stem)
        return name.lower() == self.code or any(ends_with(each, name) for each in names)


def ends_with(path: str, name: str) -> bool:
    return f"/{path}".endswith(f"/{name}")


def newest(state: StateDir, most: int, event: str | None = None) -> list[PhotoView]:
    """Pictures only: a video has no preview."""
    condition = f"{PICTURE} AND (?1 IS NULL OR event = ?1) AND {FIRST_TRY}"
    return views(state, condition, most, event)


def with_bytes(state: StateDir, sha256: str) -> PhotoView | None:
    return next(iter(views(state, "shots.sha256 = ?", 1, sha256)), None)


def named(state: StateDir, name: str) -> PhotoView | None:
    file_name = os.path.basename(name)
    code = re.search(f"[0-9a-f]{{{NUMBER_LENGTH}}}$", os.path.splitext(file_name)[0].lower())
    # A rough filter, which spares reading every row. `answers_to` decides.
    rough = f"iif(name = ?1 OR substr(name, -length(?2)) = ?2, {FIRST_TRY}, substr(filed, -length(?2)) = ?2)"
    rough += " OR (?3 NOT NULL AND shots.sha256 IN (SELECT sha256 FROM photos WHERE instr(key, ?3 || '.')))"
    values = os.fsencode(file_name), os.fsencode(f"/{file_name}"), code and code[0]
    for most in (1, MOST_NAMESAKES):  # the first nearly always is the one, and is found without a full scan
        namesakes = views(state, rough, most, *values)
        found = next((each for each in namesakes if each.answers_to(name)), None)
        if found or not namesakes:
            break
    return found


def last_online(records: Records, bucket: str, stand_id: str) -> Photo | None:
    """The newest photo whose preview should be in that bucket."""
    wanted = f"(preview_stored OR stored) AND {PICTURE} AND NOT {IS_REMOVED} AND bucket = ? AND stand_id = ?"
    rows = records.query(
        f"SELECT {PHOTO_COLUMNS} FROM photos WHERE {wanted} ORDER BY rowid DESC LIMIT 1", bucket, stand_id
    )
    return photo_from(rows[0]) if rows else None


def views(state: StateDir, condition: str, most: int, *values: object) -> list[PhotoView]:
    sql = (
        f"SELECT folder, name, shots.seen_at, stored, preview_stored, done, filed, {IS_REMOVED}, {PHOTO_COLUMNS}"
        f" FROM shots CROSS JOIN photos USING (sha256) WHERE {condition} ORDER BY shots.rowid DESC LIMIT {most}"
    )
    return [
        PhotoView(
            photo=photo_from(photo),
            source=os.fsdecode(b"%b/%b" % (folder, name)),
            seen_at=seen_at,
            state="stored" if stored else "failed" if done else "online" if preview_stored else "waiting",
            filed=os.fsdecode(filed or b""),
            withdrawn=bool(removed),
        )
        for folder, name, seen_at, stored, preview_stored, done, filed, removed, *photo in query(state, sql, *values)
    ]


def query(state: StateDir, sql: str, *values: object) -> list[Any]:
    """Records that cannot be read hold nothing. `status` says why."""
    try:
        with closing(Records.open(state.records)) as records:
            return records.query(sql, *values)
    except (sqlite3.Error, UnicodeError):
        return []
