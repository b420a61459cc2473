"""One event's pictures, for the attendant's pages. They go by the order of pick-up, newest first."""

import json
from typing import NamedTuple

from stand_uploader.protocol.photo import NUMBER_LENGTH
from stand_uploader.stand.storage.database import lookup
from stand_uploader.stand.storage.database.lookup import PhotoView
from stand_uploader.stand.storage.state_dir import StateDir

# Reading from the newest row backwards ends early. The index on events would mean sorting a whole event.
PICTURES = f"""photos NOT INDEXED WHERE event = ?1 AND min(seen_at, taken_ms / 1000.0) >= ?2
    AND {lookup.PICTURE} AND sha256 NOT IN erased"""
NUMBER = f"substr(key, -{NUMBER_LENGTH + len('.jpg')}, {NUMBER_LENGTH})"
LAST_PLACE = 2**62
MOST_HOURS = 48


class Hour(NamedTuple):
    seen_at: float  # of its newest photo
    place: int


class Page(NamedTuple):
    photos: list[PhotoView]
    next_place: int | None  # where the page of earlier photos starts


class Gallery:
    def __init__(self, state: StateDir, event: str, *, since: float = 0) -> None:
        """`since` leaves out photos that were made or picked up before then."""
        self._state, self._scope = state, (event, since)

    def page(self, most: int, *, place: int = LAST_PLACE, number: str = "") -> Page:
        """`number` is the beginning of a photo number."""
        sql = f"SELECT rowid, sha256 FROM {PICTURES} AND rowid <= ?3 AND instr({NUMBER}, ?4) = 1"
        rows = lookup.query(self._state, f"{sql} ORDER BY rowid DESC LIMIT ?5", *self._scope, place, number, most + 1)
        hashes = [sha256 for _, sha256 in rows[:most]]
        views = lookup.views(self._state, "shots.sha256 IN (SELECT value FROM json_each(?))", -1, json.dumps(hashes))
        newest = {view.photo.sha256: view for view in reversed(views)}
        return Page([newest[each] for each in hashes if each in newest], rows[most][0] if rows[most:] else None)

    def files_of(self, key: str) -> list[PhotoView]:
        """Each file in which the photo was seen, newest first."""
        condition = f"shots.sha256 = (SELECT sha256 FROM {PICTURES} AND key = ?3 ORDER BY rowid DESC LIMIT 1)"
        return lookup.views(self._state, condition, lookup.MOST_NAMESAKES, *self._scope, key)

    def hours(self, offset_s: float) -> list[Hour]:
        """The hours that have photos, on a clock that is `offset_s` ahead of the recorded times."""
        sql = f"SELECT seen_at, max(rowid) FROM {PICTURES} GROUP BY CAST((seen_at + ?3) / 3600 AS INTEGER)"
        rows = lookup.query(self._state, f"{sql} ORDER BY 2 DESC LIMIT {MOST_HOURS}", *self._scope, offset_s)
        return [Hour(*row) for row in rows]


def count_erased(state: StateDir) -> int:
    return sum(number for (number,) in lookup.query(state, "SELECT count(*) FROM erased"))
