"""The photos that the index has listed. Each is judged by the rule as it is read."""

import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import unquote

from stand_uploader.office import rule
from stand_uploader.office.index.database import Database
from stand_uploader.office.index.decided import IS_ERASED, DecisionIndex
from stand_uploader.office.photo import Folders, Photo, PhotoId, Place, id_of
from stand_uploader.office.rule import Decided, Reason, State, Verdict
from stand_uploader.office.schedule import Schedule
from stand_uploader.s3.listing import Version

LAST_CHARACTER = "\U0010ffff"
JUDGED = f"""
SELECT p.event, p.stem, p.stand_id, p.hash, p.metadata,
    o.name, o.size, o.etag, o.modified, v.name, v.size, v.etag, v.modified,
    {IS_ERASED.format("p", "e.event IN (p.event, '*')")}, w.hash IS NOT NULL, m.held_back, m.accepted_into, m.moved_to
FROM photos p LEFT JOIN objects o ON o.name = p.original LEFT JOIN objects v ON v.name = p.preview
    LEFT JOIN withdrawals w ON (w.hash, w.stand_id) = (p.hash, p.stand_id)
    LEFT JOIN marks m ON (m.hash, m.stand_id, m.event) = (p.hash, p.stand_id, p.event)
"""
IN_LIST = "IN (SELECT value FROM json_each(?))"


class Judged(NamedTuple):
    photo: Photo
    verdict: Verdict
    decided: Decided

    @property
    def home(self) -> str:
        """The event that the photo is in, or is being moved to."""
        return self.decided.moved_to or self.photo.event


class Count(NamedTuple):
    """Of one stand's photos in one event that have one state."""

    event: str
    stand_id: str
    state: State
    photos: int
    originals: int
    held_back: int
    bytes: int
    first: float
    last: float


class PhotoIndex:
    def __init__(self, database: Database, decisions: DecisionIndex, folders: Folders) -> None:
        self._db, self._decisions, self._folders = database, decisions, folders

    def where(self, condition: str, *values: object) -> list[Judged]:
        """`condition` is SQL about the table `photos`, as `p`. It may end in ORDER BY and LIMIT."""
        schedule = self._decisions.schedule()
        return [_judged(row, schedule) for row in self._db.rows(f"{JUDGED} WHERE {condition}", *values)]

    def of_event(self, event: str) -> list[Judged]:
        """In order of time."""
        return self.where("p.event = ? ORDER BY p.time, p.stem", event)

    def with_stems(self, event: str, stems: Iterable[str]) -> list[Judged]:
        return self.where(f"p.event = ? AND p.stem {IN_LIST}", event, json.dumps(list(stems)))

    def handed_over_etags(self, event: str) -> dict[str, str]:
        """By stem, in order of time: each original's ETag, or "" while it is on its way. By the last verdicts."""
        sql = """SELECT p.stem, coalesce(o.etag, '') FROM photos p LEFT JOIN objects o ON o.name = p.original
            WHERE p.event = ? AND p.state = 'handed-over' ORDER BY p.time, p.stem"""
        return dict(self._db.rows(sql, event))

    def with_hashes(self, hashes: Iterable[str]) -> list[Judged]:
        return self.where(f"p.hash {IN_LIST}", json.dumps(list(hashes)))

    def with_ids(self, ids: Collection[PhotoId]) -> list[Judged]:
        return [each for each in self.with_hashes({each.hash for each in ids}) if each.photo.id in ids]

    def kept_outside(self, event: str, ids: Collection[PhotoId]) -> set[PhotoId]:
        """Those of these photos that another event has."""
        found = (each for each in self.with_ids(ids) if each.verdict.state is not State.ERASED)
        return {each.photo.id for each in found if each.home != event}

    def numbered(self, number: str) -> list[Judged]:
        return self.where("p.number = ?", number)

    def called(self, file_name: str, most: int = 200) -> list[Judged]:
        """By the name that the camera gave the file, with or without its ending. The newest first."""
        return self.where("p.file_name = ? ORDER BY p.time DESC LIMIT ?", _searchable(file_name), most)

    def in_state(self, state: State) -> list[Judged]:
        """Any state but HANDED_OVER."""
        found = self.where("p.state != 'handed-over' AND p.state = ? ORDER BY p.event, p.time", state.value)
        return [each for each in found if each.verdict.state is state]

    def chosen(self) -> list[Judged]:
        """Those whose event an attendant chose."""
        return self.where("p.chosen")

    def leftovers(self) -> set[PhotoId]:
        """Photos with objects to delete or to move. A preview that needs a new logo has to wait for its original."""
        sql = """SELECT stand_id, hash FROM photos p LEFT JOIN marks m USING (hash, stand_id, event)
            WHERE state != 'handed-over' AND state IN ('erased', 'moved') AND (state = 'erased' OR logo IS NULL
                OR EXISTS (SELECT 1 FROM photos q
                    WHERE (q.hash, q.stand_id) = (p.hash, p.stand_id) AND q.original IS NOT NULL))"""
        return {PhotoId(*row) for row in self._db.rows(sql)}

    def counts(self, event: str | None = None) -> list[Count]:
        where, values = ("", ()) if event is None else ("WHERE event = ?", (event,))
        rows = self._db.rows(f"SELECT * FROM counts {where}", *values)
        return [Count(row[0], row[1], State(row[2]), *row[3:]) for row in rows]

    def revision(self, event: str) -> bytes | None:
        """Changes whenever the event's photos, or the verdicts on them, do."""
        revision: bytes | None = self._db.note(f"photos of {event}")
        return revision

    def last_whole_stem(self, event: str, stand_id: str) -> str:
        """Whatever the stand sends next sorts after this: its newest photo, or the oldest that lacks an object."""
        sql = """SELECT coalesce(
                min(stem) FILTER (WHERE original IS NULL OR (preview IS NULL AND original GLOB '*.jpg')), max(stem), ''
            ) FROM photos WHERE event = ? AND stem >= ? AND stem < ? AND stand_id = ?"""
        return str(self._db.column(sql, event, f"{stand_id}-", f"{stand_id}.", stand_id)[0])

    def objects_under(self, prefix: str, after: str = "") -> dict[str, tuple[str, int]]:
        """Each one's ETag and time, by its name."""
        sql = "SELECT name, etag, modified FROM objects WHERE name >= ? AND name > ? AND name < ?"
        return {name: (etag, int(at)) for name, etag, at in self._db.rows(sql, prefix, after, prefix + LAST_CHARACTER)}

    def has(self, place: Place) -> bool:
        return bool(self._db.rows("SELECT 1 FROM photos WHERE event = ? AND stem = ?", place.event, place.stem))

    def update(self, changed: Sequence[Version], gone: Collection[str]) -> None:
        """Takes in new or different objects, and forgets those with the names in `gone`."""
        if not changed and not gone:
            return
        places = {
            name: place for name in (*gone, *(each.name for each in changed)) if (place := self._folders.place_of(name))
        }
        told = {each.name: each.metadata for each in changed if each.metadata is not None}
        with self._db.transaction():
            self._db.many("DELETE FROM objects WHERE name = ?", [(name,) for name in gone])
            rows = [(each.name, *places[each.name], each.size, each.etag, each.modified) for each in changed]
            self._db.many("REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            hashes = {self._pair(event, stem, told) for event, stem in {place[:2] for place in places.values()}}
            self.judge_again(hashes, also_count={place.event for place in places.values()})

    def judge_again(
        self, hashes: Collection[str], events: Collection[str] = (), *, also_count: Iterable[str] = ()
    ) -> None:
        """Stores fresh verdicts on the photos with these hashes or in these events, and counts their events again.

        A booking also bears on photos that an attendant gave to another event, so those are judged with any event.
        """
        touched = {*events, *also_count}
        found = [self.with_hashes(hashes), self.chosen() if events else []]
        for judged in chain(found, map(self.of_event, events)):
            rows = [
                (each.verdict.state.value, each.verdict.reason is Reason.HELD_BACK, *each.photo[:2]) for each in judged
            ]
            self._db.many("UPDATE photos SET state = ?, held_back = ? WHERE event = ? AND stem = ?", rows)
            touched.update(each.photo.event for each in judged)
        for event in touched:
            self._db.rows("DELETE FROM counts WHERE event = ?", event)
            sql = """INSERT INTO counts SELECT event, stand_id, state, count(*), count(original), sum(held_back),
                sum(size), min(time), max(time) FROM photos WHERE event = ? GROUP BY stand_id, state"""
            self._db.rows(sql, event)
            self._db.rows("REPLACE INTO notes VALUES (?, randomblob(8))", f"photos of {event}")

    def _pair(self, event: str, stem: str, told: Mapping[str, Mapping[str, str]]) -> str:
        """Makes one photo of the objects with this stem, and returns its hash."""
        sql = """SELECT is_original, name, size, etag, modified FROM objects
            WHERE event = ? AND stem = ? ORDER BY modified DESC"""
        first = {row[0]: Version(*row[1:]) for row in self._db.rows(sql, event, stem)}  # of each kind, the oldest
        old = self._db.column("DELETE FROM photos WHERE event = ? AND stem = ? RETURNING metadata", event, stem)
        original, preview = first.get(True), first.get(False)
        if not (main := original or preview):
            return ""
        metadata = told.get(main.name) or (json.loads(old[0]) if old else {})
        photo = Photo(event, stem, id_of(main), original, preview, metadata)
        self._db.rows(
            "INSERT INTO photos VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
            *(event, stem, *photo.id, photo.id.number, original and original.name, preview and preview.name),
            *(original.size if original else 0, json.dumps(dict(metadata))),
            *(_searchable(unquote(metadata.get("original-name", photo.key))), photo.time, photo.origin.chosen),
        )
        return photo.id.hash


def _judged(row: Sequence[Any], schedule: Schedule) -> Judged:
    original, preview = (Version(*part) if part[0] else None for part in (row[5:9], row[9:13]))
    photo = Photo(row[0], row[1], PhotoId(*row[2:4]), original, preview, json.loads(row[4]))
    decided = Decided(bool(row[13]), bool(row[14]), bool(row[15]), *row[16:])
    return Judged(photo, rule.judge(photo, decided, schedule), decided)


def _searchable(file_name: str) -> str:
    return os.path.splitext(file_name.strip())[0].casefold().encode(errors="replace").decode()
