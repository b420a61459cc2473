"""The files waiting to be looked at. A name is here once, however many events and sweeps bring it."""

import heapq
import itertools
import threading
import time
from collections import deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stand_uploader.media.completeness import Inspection
from stand_uploader.stand.core.model import FileStat
from stand_uploader.stand.ingest.beginnings import Beginning
from stand_uploader.stand.ingest.open_series import Sighting


class BufferedFile(NamedTuple):
    """A closed file that may be finished after all, kept in case its name is used again before we know."""

    data: bytes
    stat: FileStat
    inspection: Inspection


@dataclass(slots=True, eq=False)
class Candidate:
    """A file that may be a new photo, with what earlier looks at it have found."""

    name: str
    fresh: bool = False  # it arrived just now, and a guest may be waiting
    found_at_start: bool = False
    noticed: float = field(default_factory=time.monotonic)  # when the latest event, or a sweep, brought it
    finishes: int = 0  # how often a writer closed it or moved it here
    beginning: Beginning | None = None  # of the latest write, until the reader has used it
    # The rest belongs to the thread that examines it.
    sighting: Sighting | None = None  # worked out at the first look at each shot
    finishes_seen: int = 0
    stat: FileStat | None = None
    unchanged_since: float = 0.0
    inspection: Inspection | None = None
    due: float | None = None
    buffered: BufferedFile | None = None
    was_announced: bool = False
    has_problem: bool = False


class FileQueue:
    """Gives out files that events brought, then those due for another look, then the backlog that a sweep found.

    Among events the newest goes first: that guest is still there, and the camera may soon use that name again.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._by_name: dict[str, Candidate] = {}
        self._urgent: dict[str, Candidate] = {}
        self._resting: list[tuple[float, int, Candidate]] = []
        self._rested: deque[Candidate] = deque()
        self._backlog: deque[str] = deque()  # bare names, because there may be very many
        self._is_from_start = False
        self._order = itertools.count()

    def __len__(self) -> int:
        with self._changed:
            return len(self._by_name) + len(self._backlog)

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    @property
    def has_urgent(self) -> bool:
        return bool(self._urgent)

    def offer(
        self, name: str, *, finished: bool = False, fresh: bool = True, beginning: Beginning | None = None
    ) -> None:
        with self._changed:
            candidate = self._by_name.setdefault(name, Candidate(name))
            candidate.beginning = beginning or candidate.beginning
            candidate.fresh |= fresh
            candidate.found_at_start &= not fresh
            candidate.finishes += finished
            candidate.noticed, candidate.due = time.monotonic(), None
            self._urgent.pop(name, None)
            self._urgent[name] = candidate
            self._changed.notify()

    def adopt(self, candidate: Candidate) -> None:
        """Takes a file over from another queue. The time for which it has been unchanged still counts."""
        with self._changed:
            if candidate.name not in self._by_name:
                self._by_name[candidate.name] = replace(candidate, buffered=None, has_problem=False, due=None)
            self.offer(candidate.name, finished=candidate.finishes > candidate.finishes_seen, fresh=candidate.fresh)

    def set_backlog(self, names: list[str], *, found_at_start: bool) -> list[str]:
        """Returns the names that were not in the backlog before."""
        with self._changed:
            self._is_from_start = found_at_start or (self._is_from_start and bool(self._backlog))
            before, self._backlog = set(self._backlog), deque(names)
            self._changed.notify()
        return [name for name in names if name not in before]

    def next(self) -> Candidate:
        with self._changed:
            while True:
                now = time.monotonic()
                self._wake_rested(now)
                if self._urgent:
                    return self._urgent.popitem()[1]
                if self._rested:
                    if (candidate := self._rested.popleft()).due is not None and candidate.due <= now:
                        return candidate
                elif not self._backlog:
                    self._changed.wait(self._resting[0][0] - now if self._resting else None)
                elif (name := self._backlog.popleft()) not in self._by_name:
                    return self._by_name.setdefault(name, Candidate(name, found_at_start=self._is_from_start))

    def put_back(self, candidate: Candidate, after_s: float | None) -> None:
        """Queues the file for another look, or with None drops it. If an event came meanwhile, it stays queued."""
        with self._changed:
            candidate.due = None
            if candidate.name in self._urgent:
                return
            if after_s is None:
                del self._by_name[candidate.name]
            else:
                candidate.due = time.monotonic() + after_s
                heapq.heappush(self._resting, (candidate.due, next(self._order), candidate))

    def _wake_rested(self, now: float) -> None:
        while self._resting and self._resting[0][0] <= now:
            due, _, candidate = heapq.heappop(self._resting)
            if candidate.due == due and candidate.fresh:
                self._urgent[candidate.name] = candidate
            elif candidate.due == due:
                self._rested.append(candidate)
