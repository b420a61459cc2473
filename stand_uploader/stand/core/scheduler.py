"""Which job goes next. It is told each photo's state, and does nothing itself."""

import heapq
import itertools
from collections.abc import Iterator
from typing import Literal

from stand_uploader.protocol.photo import LARGE_BYTES
from stand_uploader.stand.core.messages import Job
from stand_uploader.stand.core.state import NO_JOBS, PhotoState

MOST_AHEAD = 8  # previews that a backlog has ready before they can be sent

Key = tuple[str, Job]  # a photo's hash, and one of its jobs
Kind = Literal["render", "preview", "original", "large"]  # each has its own queue
Rank = tuple[int, float]  # the lowest goes first
FRESH, BACKLOG = 0, 1


class Queue:
    """Jobs by rank. One can be taken out of the middle, or given a new rank."""

    def __init__(self) -> None:
        self.ranks: dict[Key, Rank] = {}
        self._heap: list[tuple[Rank, Key]] = []  # it also holds outdated entries, until they reach the top

    def __len__(self) -> int:
        return len(self.ranks)

    def put(self, key: Key, rank: Rank) -> None:
        if len(self._heap) > 2 * len(self.ranks):
            self._heap = sorted((rank, key) for key, rank in self.ranks.items())
        if self.ranks.get(key) != rank:
            self.ranks[key] = rank
            heapq.heappush(self._heap, (rank, key))

    def first(self) -> Key:
        while self.ranks.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][1]


class Scheduler:
    """One upload slot is kept for previews, the newest guest's first. Originals go oldest first on the others."""

    def __init__(self, slots: int, cores: int) -> None:
        self.originals_at_once = slots  # the uploader lowers it where more would not raise the total
        self.needs_contact = False  # the office's instructions come before any upload
        self.is_contacting = False
        self._slots, self._cores = slots, cores
        self._queues: dict[Kind, Queue] = {"render": Queue(), "preview": Queue(), "original": Queue(), "large": Queue()}
        self._running: dict[Key, tuple[Kind, int]] = {}
        # During an outage.
        self._may_probe = False
        self._probes: set[Key] = set()
        self._tried: dict[Key, int] = {}
        self._order = itertools.count(1)

    @property
    def backlog(self) -> int:
        return max(map(len, self._queues.values()))

    @property
    def has_uploads(self) -> bool:
        return any(self._queues[kind] for kind in ("preview", "original", "large"))

    def update(self, before: PhotoState, after: PhotoState, *, draining: bool) -> None:
        sha256, ready = after.photo.sha256, after.ready_jobs
        if draining and not after.begun:
            ready &= {Job.PREVIEW}
        for job in before.todo - ready:
            self._queues[_kind(job, after)].ranks.pop((sha256, job), None)
        for job in ready:
            self._queues[kind := _kind(job, after)].put((sha256, job), _rank(kind, after))
        for job in (before.running | before.todo) - after.running:  # with `todo`, one that was called off as it began
            self._running.pop((sha256, job), None)
            self._probes.discard((sha256, job))

    def forget(self, state: PhotoState) -> None:
        self.update(state, state._replace(todo=NO_JOBS), draining=False)
        for job in Job:
            self._tried.pop((state.photo.sha256, job), None)

    def allow_probe(self) -> None:
        self._may_probe = True

    def note_failed_try(self, key: Key) -> None:
        """Others get their try before this one goes again."""
        self._tried[key] = next(self._order)

    def note_failed_contact(self) -> None:
        """It was the try of every preview that waited for it."""
        for key in self._queues["preview"].ranks.keys() - self._tried.keys():
            self._tried[key] = 0

    def forget_tries(self) -> None:
        self._may_probe = False
        self._tried.clear()

    def next(self, *, is_down: bool) -> Key | Literal["contact"] | None:
        """The caller must start what it gets."""
        if key := self._next_render():
            return self._begin(key, "render")
        kinds = [kind for kind in self._open_kinds() if self._queues[kind]]
        if not kinds:
            return None
        kind, key = self._next_probe(kinds) if is_down else (kinds[0], self._queues[kinds[0]].first())
        is_probe = is_down and not self._is_new_preview(key)  # a new photo tries at once
        # On a silent connection each try hangs for a while, so some slots stay free for a new photo.
        if is_probe and not (self._may_probe and len(self._probes) < max(self._slots - 2, 1)):
            return None
        if self.needs_contact and self.is_contacting:
            return None
        self._may_probe &= not is_probe
        if self.needs_contact:
            self.is_contacting = True
            return "contact"
        if is_probe:
            self._probes.add(key)
        return self._begin(key, kind)

    def _begin(self, key: Key, kind: Kind) -> Key:
        self._running[key] = kind, self._queues[kind].ranks.pop(key)[0]
        return key

    def _next_render(self) -> Key | None:
        """A guest's preview never waits for an old one. A backlog is rendered only as fast as it is sent."""
        if not self._queues["render"]:
            return None
        running = [urgency for kind, urgency in self._running.values() if kind == "render"]
        if running.count(FRESH) >= self._cores:
            return None
        key = self._queues["render"].first()
        if self._queues["render"].ranks[key][0] == FRESH:
            return key
        # One more than there are cores, so that a thread that finishes has its next picture at hand.
        has_room = len(running) <= self._cores and len(self._queues["preview"]) < MOST_AHEAD
        return key if has_room and FRESH not in running else None

    def _open_kinds(self) -> Iterator[Kind]:
        """Those that may start an upload now, the most deserving first."""
        running = [kind for kind, _ in self._running.values() if kind != "render"]
        if len(running) >= self._slots:
            return
        if "preview" not in running:
            yield "preview"
        most_originals = min(max(self._slots - 1, 1), self.originals_at_once)
        if len(running) - running.count("preview") < most_originals:
            large: list[Kind] = [] if "large" in running else ["large"]
            yield from [*large, "original"] if most_originals > 1 else ["original", *large]
        yield "preview"

    def _next_probe(self, kinds: list[Kind]) -> tuple[Kind, Key]:
        """The job that has gone longest without a try, and a preview before an original."""
        *_, kind, key = min(
            (self._tried.get(key, 0), kind != "preview", rank, kind, key)
            for kind in kinds
            for key, rank in self._queues[kind].ranks.items()
        )
        return kind, key

    def _is_new_preview(self, key: Key) -> bool:
        return key not in self._tried and self._queues["preview"].ranks.get(key, (BACKLOG,))[0] == FRESH


def _kind(job: Job, state: PhotoState) -> Kind:
    if job is Job.RENDER:
        return "render"
    if job is Job.PREVIEW:
        return "preview"
    return "large" if state.photo.size > LARGE_BYTES else "original"


def _rank(kind: Kind, state: PhotoState) -> Rank:
    if state.fresh and kind in ("render", "preview"):
        return FRESH, -state.noticed
    return BACKLOG, state.photo.taken_ms
