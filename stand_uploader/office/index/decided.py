"""The decisions and withdrawals that the index has read, and what they add up to for each photo."""

import json
from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from stand_uploader.errors import RetryableError
from stand_uploader.office import decisions
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.decisions import Accepted, Booked, Cancelled, Erased, HeldBack, Kind, Moved, Named, Recorded
from stand_uploader.office.index.database import Database
from stand_uploader.office.orders import orders_for
from stand_uploader.office.photo import PhotoId
from stand_uploader.office.schedule import Schedule

ANY = "*"  # neither a stand nor an event can be called so
# How long to look for objects that were still on their way at a decision. A stand hears of it much sooner.
WATCH_S = 3600
# SQL, to be filled in with a table that has photos' ids, and a condition on the event of the erasure `e`.
IS_ERASED = "EXISTS (SELECT 1 FROM erasures e WHERE e.hash = {0}.hash AND e.stand_id IN ({0}.stand_id, '*') AND {1})"


class Move(NamedTuple):
    target: str
    decision: str
    logo: str | None  # as in `Moved`


class KnownPlace(NamedTuple):
    """A folder in which an erasure or a move says that a photo has been."""

    photo: PhotoId
    event: str | None
    key: str  # empty where a decision did not know it
    machine: str | None
    is_whole: bool


class Unchecked(NamedTuple):
    """An erased or moved photo whose objects `reconcile` has yet to look at."""

    turn: int
    photo: PhotoId
    watch_until: float


class DecisionIndex:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._schedule: tuple[object, Schedule] = None, Schedule()

    def ids(self) -> set[str]:
        return set(self._db.column("SELECT id FROM decisions"))

    def last_id(self) -> str:
        return str(self._db.column("SELECT coalesce(max(id), ?) FROM decisions", decisions.EARLIER)[0])

    def of_kinds(self, *kinds: type[Kind]) -> list[Recorded]:
        """In their order."""
        names = [kind.__name__ for kind in kinds]
        return self._load(f"WHERE kind IN ({', '.join('?' * len(names))}) ORDER BY id", *names)

    def with_ids(self, ids: Iterable[str]) -> list[Recorded]:
        return self._load("WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id", json.dumps(list(ids)))

    def latest(self, most: int, before: str = "~") -> list[Recorded]:
        """The newest first."""
        return self._load("WHERE id < ? ORDER BY id DESC LIMIT ?", before, most)

    def schedule(self) -> Schedule:
        revision = self._db.note("schedule")
        if revision is None:  # or an index that was deleted just now would hand over an erased photo
            raise RetryableError(OfficeCause.INDEX, "The index has not read the decisions yet.", "Try again.")
        known, schedule = self._schedule
        if known != revision:
            schedule = Schedule(each.decision for each in self._about_events())
            self._schedule = revision, schedule
        return schedule

    def add(self, new: Iterable[Recorded]) -> tuple[set[str], set[str]]:
        """Returns the hashes and the events whose photos must be judged again."""
        hashes: set[str] = set()
        events: set[str] = set()
        has_new_schedule = False
        for recorded in sorted(new, key=lambda each: each.id):
            what = recorded.decision.what
            event = _event_concerned(what)
            kind, body = type(what).__name__, decisions.encode(recorded.decision)
            if self._db.rows("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?) RETURNING 1", recorded.id, kind, body):
                hashes.update(each.hash for each in self._apply(recorded))
                if event is not None:
                    events.add(event)
                if event is not None or isinstance(what, decisions.Shared | decisions.Revoked):
                    self._add_about_event(recorded)
                    has_new_schedule = True
        if has_new_schedule or self._db.note("schedule") is None:
            self._db.rows("REPLACE INTO notes VALUES ('schedule', randomblob(8))")
        return hashes, events

    def add_withdrawals(self, withdrawn: dict[PhotoId, float], *, is_stored: bool) -> set[str]:
        """Returns the hashes of the new ones. One that only a heartbeat names is not stored yet."""
        known = {
            PhotoId(*row)
            for row in self._db.rows("SELECT stand_id, hash FROM withdrawals WHERE is_stored >= ?", is_stored)
        }
        new = [(each.hash, each.stand_id, at, is_stored) for each, at in withdrawn.items() if each not in known]
        if new:
            self._db.many("INSERT INTO withdrawals VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET is_stored = 1", new)
        return {row[0] for row in new}

    def withdrawn(self) -> dict[PhotoId, float]:
        """Those that are not erased yet, with the time of the withdrawal."""
        sql = f"SELECT stand_id, hash, at FROM withdrawals w WHERE NOT {IS_ERASED.format('w', 'e.event = ?')}"
        return {PhotoId(stand_id, digits): at for stand_id, digits, at in self._db.rows(sql, ANY)}

    def ever_withdrawn(self) -> set[PhotoId]:
        return {PhotoId(*row) for row in self._db.rows("SELECT stand_id, hash FROM withdrawals")}

    def unstored_withdrawals(self) -> list[PhotoId]:
        return [PhotoId(*row) for row in self._db.rows("SELECT stand_id, hash FROM withdrawals WHERE NOT is_stored")]

    def is_withdrawn(self, photo: PhotoId) -> bool:
        return bool(self._db.rows("SELECT 1 FROM withdrawals WHERE stand_id = ? AND hash = ?", *photo))

    def is_erased(self, photo: PhotoId, event: str = ANY, *, by_name: bool = False) -> bool:
        """`by_name` leaves out erasures that cover it only because another stand stored the same bytes."""
        sql = "SELECT 1 FROM erasures WHERE stand_id IN (?, ?) AND hash = ? AND event IN (?, '*')"
        return bool(self._db.rows(sql, photo.stand_id if by_name else ANY, *photo, event))

    def erased_among(self, hashes: Iterable[str]) -> set[str]:
        """Those that are erased in any event."""
        sql = "SELECT hash FROM erasures WHERE hash IN (SELECT value FROM json_each(?))"
        return set(self._db.column(sql, json.dumps(list(hashes))))

    def is_page_erased(self, folder: str) -> bool:
        return bool(self._db.rows("SELECT 1 FROM erased_pages WHERE folder = ?", folder))

    def move_of(self, photo: PhotoId, event: str) -> Move | None:
        """Where the moves so far send the photo from this event. The target is the event itself if it was moved in."""
        sql = """SELECT moved_to, moved_by, logo FROM marks
            WHERE stand_id = ? AND hash = ? AND event = ? AND moved_to IS NOT NULL"""
        return next((Move(*row) for row in self._db.rows(sql, *photo, event)), None)

    def is_moved_out(self, photo: PhotoId, event: str) -> bool:
        return bool((move := self.move_of(photo, event)) and move.target != event)

    def last_move_to(self, event: str) -> str:
        """The decision's id, or an empty one."""
        return str(self._db.column("SELECT coalesce(max(moved_by), '') FROM marks WHERE moved_to = ?", event)[0])

    def places_of(self, photo: PhotoId) -> list[KnownPlace]:
        return self._places("stand_id = ? AND hash = ?", *photo)

    def places_numbered(self, number: str | None) -> list[KnownPlace]:
        """All of them for None."""
        return self._places("true") if number is None else self._places("number = ?", number)

    def places_in(self, event: str) -> list[KnownPlace]:
        return self._places("event = ?", event)

    def awaited_from(self, target: str) -> set[str]:
        """The events out of which photos were moved to `target` whose originals have not been seen since."""
        sql = """SELECT DISTINCT event FROM places JOIN marks m USING (hash, stand_id, event)
            WHERE NOT is_whole AND moved_to = ? AND event != moved_to AND NOT EXISTS
                (SELECT 1 FROM photos p WHERE (p.hash, p.stand_id) = (m.hash, m.stand_id) AND original IS NOT NULL)"""
        return set(self._db.column(sql, target))

    def latest_by_stand(self) -> dict[str, tuple[str, int]]:
        """The id of the latest erasure or move of each stand's photos, and how many it has withdrawn."""
        withdrawn = dict(self._db.rows("SELECT stand_id, count(*) FROM withdrawals GROUP BY 1"))
        decided = dict(self._db.rows("SELECT stand_id, max(decision) FROM places WHERE stand_id != '' GROUP BY 1"))
        return {each: (decided.get(each, ""), withdrawn.get(each, 0)) for each in {*withdrawn, *decided}}

    def unchecked(self) -> list[Unchecked]:
        rows = self._db.rows("SELECT turn, stand_id, hash, watch_until FROM unchecked")
        return [Unchecked(turn, PhotoId(stand_id, digits), until) for turn, stand_id, digits, until in rows]

    def check_again(self, photos: Iterable[PhotoId], watch_until: float = 0) -> None:
        sql = "REPLACE INTO unchecked (stand_id, hash, watch_until) VALUES (?, ?, ?)"
        self._db.many(sql, [(*photo, watch_until) for photo in photos])

    def note_checked(self, checked: Collection[Unchecked]) -> None:
        """A photo that a new decision has named meanwhile has a new turn, and stays."""
        self._db.many("DELETE FROM unchecked WHERE turn = ?", [(each.turn,) for each in checked])

    def _load(self, where: str, *values: object) -> list[Recorded]:
        rows = self._db.rows(f"SELECT id, body FROM decisions {where}", *values)
        return [Recorded(each, decisions.decode(each, body)) for each, body in rows]

    def _about_events(self) -> list[Recorded]:
        rows = self._db.rows("SELECT id, body FROM about_events ORDER BY id")
        return [Recorded(each, decisions.decode(each, body)) for each, body in rows]

    def _add_about_event(self, recorded: Recorded) -> None:
        """Without an erased event's photos, which are many and which the schedule does not need."""
        decision = recorded.decision
        if isinstance(decision.what, Erased):
            decision = replace(decision, what=Erased((), decision.what.event))
        self._db.rows("INSERT INTO about_events VALUES (?, ?)", recorded.id, decisions.encode(decision))

    def _places(self, where: str, *values: object) -> list[KnownPlace]:
        rows = self._db.rows(f"SELECT stand_id, hash, event, key, machine, is_whole FROM places WHERE {where}", *values)
        return [KnownPlace(PhotoId(*row[:2]), *row[2:]) for row in rows]

    def _apply(self, recorded: Recorded) -> Collection[Named]:
        match what := recorded.decision.what:
            case Accepted():
                self._mark(recorded.id, what.photos, what.event, held_back=False, accepted_into=what.event)
            case HeldBack():
                self._mark(recorded.id, what.photos, what.event, held_back=True)
            case Moved():
                self._mark_moved(recorded.id, what)
                self._add_places(recorded, what.photos, what.target)
            case Erased():
                rows = [(each.hash, each.stand_id, each.event if each.is_shared else ANY) for each in what.photos]
                rows += [(each.hash, ANY, ANY) for each in what.photos if what.any_stand and each.stand_id]
                self._db.many("INSERT OR IGNORE INTO erasures VALUES (?, ?, ?)", rows)
                self._db.many("INSERT OR IGNORE INTO erased_pages VALUES (?)", [(each,) for each in what.pages])
                self._add_places(recorded, what.photos)
            case _:
                return ()
        self._db.many("INSERT OR IGNORE INTO wanted_orders VALUES (?, ?, ?)", orders_for(recorded))
        return what.photos

    def _mark(self, decision_id: str, photos: Iterable[Named], event: str, **marks: object) -> None:
        """The later decision wins, whichever the index has read first."""
        names = ["decision", *marks]
        sql = f"""INSERT INTO marks (stand_id, hash, event, {", ".join(names)}) VALUES (?, ?, ?{", ?" * len(names)})
            ON CONFLICT DO UPDATE SET {", ".join(f"{each} = excluded.{each}" for each in names)}
            WHERE excluded.decision > decision"""
        self._db.many(sql, [(*each.id, event, decision_id, *marks.values()) for each in photos])

    def _mark_moved(self, decision_id: str, move: Moved) -> None:
        marks = {"held_back": False, "accepted_into": None, "moved_to": move.target, "moved_by": decision_id}
        self._mark(decision_id, move.photos, move.source, **marks, logo=move.logo)
        self._mark(decision_id, move.photos, move.target, **marks, logo=None)
        # An object that is left in the source of an earlier move goes straight to the new target.
        sql = """UPDATE marks SET decision = ?1, moved_by = ?1, moved_to = ?2, logo = coalesce(?3, logo)
            WHERE moved_to = ?4 AND stand_id = ?5 AND hash = ?6 AND decision < ?1"""
        self._db.many(sql, [(decision_id, move.target, move.logo, move.source, *each.id) for each in move.photos])

    def _add_places(self, recorded: Recorded, photos: Collection[Named], *targets: str) -> None:
        rows = [
            (each.hash, each.stand_id, each.id.number, event, each.key, each.machine, each.is_whole, recorded.id)
            for each in photos
            for event in (each.event, *targets)
        ]
        self._db.many("INSERT INTO places VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        self.check_again(each.id for each in photos if each.is_whole)
        self.check_again((each.id for each in photos if not each.is_whole), recorded.decision.at + WATCH_S)


def _event_concerned(what: decisions.What) -> str | None:
    """The event for whose photos, whichever they are, the rule may now give another verdict."""
    if isinstance(what, Booked):
        return what.booking.event
    return what.event if isinstance(what, Cancelled | Erased) else None
