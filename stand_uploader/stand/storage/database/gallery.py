"""The evening's pictures, for the attendant's pages. They go by the order of pick-up, newest first."""

import json
from typing import NamedTuple

from stand_uploader.protocol.photo import NUMBER_LENGTH
from stand_uploader.stand.storage.database import lookup
from stand_uploader.stand.storage.database.lookup import Evening, PhotoView
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.state_dir import StateDir

# Reading from the newest row backwards ends early. The index on events would mean sorting a whole event.
PICTURES = f"photos NOT INDEXED WHERE {lookup.OFFERED} AND {lookup.PICTURE} AND sha256 NOT IN erased"
NUMBER = f"substr(key, -{NUMBER_LENGTH + len('.jpg')}, {NUMBER_LENGTH})"
LAST_PLACE = 2**62
MOST_HOURS = 48


class Hour(NamedTuple):
    seen_at: float  # of its newest photo
    place: int


class Batch(NamedTuple):
    photos: list[PhotoView]
    next_place: int | None  # where the batch of earlier photos starts


class Gallery:
    def __init__(self, state: StateDir, evening: Evening) -> None:
        self._state, self._evening = state, evening

    def batch(self, most: int, *, place: int = LAST_PLACE, number: str = "") -> Batch:
        """Up to `most` pictures, from `place` backwards, whose photo numbers begin with `number`."""
        sql = f"SELECT rowid, sha256 FROM {PICTURES} AND rowid <= ?6 AND instr({NUMBER}, ?7) = 1"
        rows = lookup.query(self._state, f"{sql} ORDER BY rowid DESC LIMIT ?8", *self._evening, place, number, most + 1)
        hashes = [sha256 for _, sha256 in rows[:most]]
        views = lookup.views(self._state, "shots.sha256 IN (SELECT value FROM json_each(?))", -1, json.dumps(hashes))
        newest = {view.photo.sha256: view for view in reversed(views)}
        return Batch([newest[each] for each in hashes if each in newest], rows[most][0] if rows[most:] else None)

    def files_of(self, key: str) -> list[PhotoView]:
        """Each file in which the photo was seen, newest first."""
        condition = f"shots.sha256 = (SELECT sha256 FROM {PICTURES} AND key = ?6 ORDER BY rowid DESC LIMIT 1)"
        return lookup.views(self._state, condition, lookup.MOST_NAMESAKES, *self._evening, key)

    def hours(self, offset_s: float) -> list[Hour]:
        """The hours that have photos, on a clock that is `offset_s` ahead of the recorded times."""
        sql = f"SELECT seen_at, max(rowid) FROM {PICTURES} GROUP BY CAST((seen_at + ?6) / 3600 AS INTEGER)"
        rows = lookup.query(self._state, f"{sql} ORDER BY 2 DESC LIMIT {MOST_HOURS}", *self._evening, offset_s)
        return [Hour(*row) for row in rows]


def count_stored(records: Records, evening: Evening) -> int:
    """Videos count too, and so do withdrawn photos until they are erased."""
    sql = f"SELECT count(*) FROM photos WHERE {lookup.OFFERED} AND stored AND sha256 NOT IN erased"
    return int(records.query(sql, *evening)[0][0])
