"""Finds photos in the records, newest first. They go by the order of pick-up, which a wrong clock cannot upset."""

import json
import os
import re
import sqlite3
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from stand_uploader.protocol.layout import UNSORTED
from stand_uploader.protocol.photo import NUMBER_LENGTH, Photo
from stand_uploader.stand.core.model import Moment
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.database.schema import PHOTO_COLUMNS, path_from, photo_from
from stand_uploader.stand.storage.state_dir import StateDir

MOST_NAMESAKES = 500
PICTURE = "extension IN ('jpg', 'png', 'gif')"
IS_REMOVED = "(withdrawn OR photos.sha256 IN erased)"
# A failed photo gets a new row each time it is sent again. Only its first counts, or it would pass for the newest.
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
    arrived: Moment = field(default_factory=Moment)

    @property
    def series(self) -> str:
        return self.photo.series

    @property
    def name(self) -> str:
        return os.path.basename(self.source)

    @property
    def code(self) -> str:
        """The photo number. It is short enough to read out, and enough to find the photo in the MinIO console."""
        return self.photo.stem[-NUMBER_LENGTH:]

    @property
    def is_online(self) -> bool:
        return self.state in ("online", "stored")

    def answers_to(self, name: str) -> bool:
        return self.has_key(name) or ends_with(self.source, name) or ends_with(self.filed, name)

    def has_key(self, name: str) -> bool:
        """Whether `name` is the photo's number, its stem, or the end of one of its objects' names."""
        names = (self.photo.full_object, self.photo.low_object, self.photo.stem)
        return name.lower() == self.code or any(ends_with(each, name) for each in names)


class Evening(NamedTuple):
    """The photos that the stand offers now; guests/evening.py has the rule. Times are uptime in the boot `boot_id`."""

    event: str
    is_whole: bool = False  # all of the event's photos are offered
    boot_id: str = ""
    since_s: float | None = None  # otherwise, those that arrived since then
    unsorted_since_s: float | None = None

    def offers(self, view: PhotoView) -> bool:
        is_of_event = view.photo.event == self.event
        if is_of_event and self.is_whole:
            return True
        since_s = self.since_s if is_of_event else self.unsorted_since_s if view.photo.event == UNSORTED else None
        return since_s is not None and view.arrived.boot_id == self.boot_id and view.arrived.uptime_s >= since_s


# Evening.offers in SQL. A query that uses it takes an Evening's fields as its first five values.
OFFERED = f"""(event = ?1 AND ?2
    OR boot_id = ?3 AND uptime_s >= CASE event WHEN ?1 THEN ?4 WHEN '{UNSORTED}' THEN ?5 END)"""


def ends_with(path: str, name: str) -> bool:
    return f"/{path}".endswith(f"/{name}")


def newest(state: StateDir, evening: Evening) -> PhotoView | None:
    """Pictures only: a video has no preview."""
    return next(iter(views(state, f"{PICTURE} AND {OFFERED} AND {FIRST_TRY}", 1, *evening)), None)


def last_arrival_of_another(state: StateDir, event: str, boot_id: str, since_s: float) -> float | None:
    """The uptime at which the last photo of any other client than `event` arrived, if one has since `since_s`."""
    sql = "SELECT uptime_s FROM photos WHERE boot_id = ? AND uptime_s >= ? AND event NOT IN (?, ?)"
    rows = query(state, f"{sql} ORDER BY uptime_s DESC LIMIT 1", boot_id, since_s, event, UNSORTED)
    return rows[0][0] if rows else None


def count_series(state: StateDir, token: str, besides: Collection[str]) -> int:
    """How many pictures a series has for its guests, besides those with these hashes."""
    others = f"{PICTURE} AND NOT {IS_REMOVED} AND sha256 NOT IN (SELECT value FROM json_each(?))"
    rows = query(state, f"SELECT count(*) FROM photos WHERE series = ? AND {others}", token, json.dumps([*besides]))
    return rows[0][0] if rows else 0


def with_bytes(state: StateDir, sha256: str) -> PhotoView | None:
    return next(iter(views(state, "shots.sha256 = ?", 1, sha256)), None)


def named(state: StateDir, name: str) -> PhotoView | None:
    file_name = os.path.basename(name)
    code = re.search(f"[0-9a-f]{{{NUMBER_LENGTH}}}$", os.path.splitext(file_name)[0].lower())
    # A rough filter, which spares reading every row. `answers_to` decides.
    rough = f"iif(name = ?1 OR substr(name, -length(?2)) = ?2, {FIRST_TRY}, substr(filed, -length(?2)) = ?2)"
    rough += " OR (?3 NOT NULL AND shots.sha256 IN (SELECT sha256 FROM photos WHERE instr(key, ?3 || '.')))"
    values = os.fsencode(file_name), os.fsencode(f"/{file_name}"), code and code[0]
    for most in (1, MOST_NAMESAKES):  # the newest match is nearly always right, and needs no full scan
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
        f"SELECT folder, name, shots.seen_at, stored, preview_stored, done, filed, {IS_REMOVED},"
        f" boot_id, uptime_s, {PHOTO_COLUMNS} FROM shots CROSS JOIN photos USING (sha256)"
        f" WHERE {condition} ORDER BY shots.rowid DESC LIMIT {most}"
    )
    return [_view(row) for row in query(state, sql, *values)]


def _view(row: Sequence[Any]) -> PhotoView:
    folder, name, seen_at, stored, preview_stored, done, filed, removed, boot_id, uptime_s, *photo = row
    return PhotoView(
        photo=photo_from(photo),
        source=path_from(folder, name),
        seen_at=seen_at,
        state="stored" if stored else "failed" if done else "online" if preview_stored else "waiting",
        filed=os.fsdecode(filed or b""),
        withdrawn=bool(removed),
        arrived=Moment(boot_id, uptime_s),
    )


def query(state: StateDir, sql: str, *values: object) -> list[Any]:
    """Returns no rows if the records cannot be read. `status` says why."""
    try:
        with closing(Records.open(state.records)) as records:
            return records.query(sql, *values)
    except (sqlite3.Error, UnicodeError):
        return []
