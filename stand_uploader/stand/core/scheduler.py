"""Which job goes next. It is told each photo's state, and does nothing itself."""

import heapq
import itertools
from collections.abc import Iterator
from enum import Enum, auto
from typing import Literal

from stand_uploader.protocol.photo import LARGE_BYTES
from stand_uploader.stand.core.messages import Job
from stand_uploader.stand.core.state import NO_JOBS, PhotoState

MOST_AHEAD = 16  # a backlog's previews that may be rendered and not yet sent; enough to outlast a slow flush

JobId = tuple[str, Job]  # a photo's hash, and one of its jobs
Kind = Literal["render", "preview", "original", "large"]  # each has its own queue
Rank = tuple[int, float]  # the lowest goes first
FRESH, BACKLOG = 0, 1


class Allowance(Enum):
    """Which uploads the connection lets start."""

    NONE = auto()
    NEW_PREVIEWS = auto()
    ONE_TRY = auto()  # of any kind, and new previews too
    ALL = auto()


class Queue:
    """Jobs by rank. One can be taken out of the middle, or given a new rank."""

    def __init__(self) -> None:
        self.ranks: dict[JobId, Rank] = {}
        self._heap: list[tuple[Rank, JobId]] = []  # it also holds outdated entries, until they reach the top

    def __len__(self) -> int:
        return len(self.ranks)

    def put(self, job_id: JobId, rank: Rank) -> None:
        if len(self._heap) > 2 * len(self.ranks):
            self._heap = sorted((rank, job_id) for job_id, rank in self.ranks.items())
        if self.ranks.get(job_id) != rank:
            self.ranks[job_id] = rank
            heapq.heappush(self._heap, (rank, job_id))

    def first(self) -> JobId:
        while self.ranks.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][1]


class Scheduler:
    """One upload slot is kept for previews, the newest guest's first. The others begin the oldest originals."""

    def __init__(self, slots: int, cores: int) -> None:
        self.originals_at_once = slots  # the uploader lowers it where more would not raise the total
        self._slots, self._cores = slots, cores
        self._queues: dict[Kind, Queue] = {"render": Queue(), "preview": Queue(), "original": Queue(), "large": Queue()}
        self._running: dict[JobId, tuple[Kind, int]] = {}
        self._running_tries: set[JobId] = set()  # uploads that are running as an outage's tries
        self._failed_tries: dict[JobId, int] = {}  # the order in which jobs failed during this outage
        self._order = itertools.count(1)

    @property
    def backlog(self) -> int:
        return max(map(len, self._queues.values()))

    @property
    def has_queued_uploads(self) -> bool:
        return any(self._queues[kind] for kind in ("preview", "original", "large"))

    @property
    def has_uploads(self) -> bool:
        return self.has_queued_uploads or any(kind != "render" for kind, _ in self._running.values())

    @property
    def has_new_preview(self) -> bool:
        """Whether a guest's preview is queued that has had no try in this outage."""
        return any(map(self._is_new_preview, self._queues["preview"].ranks))

    def update(self, before: PhotoState, after: PhotoState, *, draining: bool) -> None:
        sha256, ready = after.photo.sha256, after.ready_jobs
        if draining and not after.begun:
            ready &= {Job.PREVIEW}
        for job in before.todo - ready:
            self._queues[_kind(job, after)].ranks.pop((sha256, job), None)
        for job in ready:
            self._queues[kind := _kind(job, after)].put((sha256, job), _rank(kind, after))
        for job in (before.running | before.todo) - after.running:  # `todo` covers a job cancelled as it began
            self._running.pop((sha256, job), None)
            self._running_tries.discard((sha256, job))

    def forget(self, state: PhotoState) -> None:
        self.update(state, state._replace(todo=NO_JOBS), draining=False)
        for job in Job:
            self._failed_tries.pop((state.photo.sha256, job), None)

    def note_failed_try(self, job_id: JobId) -> None:
        """The other jobs get their try before this one goes again."""
        self._failed_tries[job_id] = next(self._order)

    def note_failed_contact(self) -> None:
        """A failed contact counts as a try for each waiting preview, so that they back off too."""
        for job_id in self._queues["preview"].ranks.keys() - self._failed_tries.keys():
            self._failed_tries[job_id] = 0

    def forget_tries(self) -> None:
        self._failed_tries.clear()

    def next(self, allowance: Allowance) -> JobId | None:
        """The caller must start what it gets."""
        if job_id := self._next_render():
            return self._begin(job_id, "render")
        kinds = [kind for kind in self._open_kinds() if self._queues[kind]]
        if not kinds or allowance is Allowance.NONE:
            return None
        if allowance is Allowance.ALL:
            return self._begin(self._queues[kinds[0]].first(), kinds[0])
        kind, job_id = self._next_try(kinds)
        if not self._is_new_preview(job_id):
            # On a silent connection each try hangs for a while, so some slots stay free for a new photo.
            if allowance is not Allowance.ONE_TRY or len(self._running_tries) >= max(self._slots - 2, 1):
                return None
            self._running_tries.add(job_id)
        return self._begin(job_id, kind)

    def _begin(self, job_id: JobId, kind: Kind) -> JobId:
        self._running[job_id] = kind, self._queues[kind].ranks.pop(job_id)[0]
        return job_id

    def _next_render(self) -> JobId | None:
        """A guest's preview never waits for an old one. A backlog is rendered only as fast as it is sent."""
        if not self._queues["render"]:
            return None
        running = [urgency for kind, urgency in self._running.values() if kind == "render"]
        if running.count(FRESH) >= self._cores:
            return None
        job_id = self._queues["render"].first()
        if self._queues["render"].ranks[job_id][0] == FRESH:
            return job_id
        # One more than there are cores, so that a thread that finishes has its next picture at hand.
        has_room = len(running) <= self._cores and len(self._queues["preview"]) < MOST_AHEAD
        return job_id if has_room and FRESH not in running else None

    def _open_kinds(self) -> Iterator[Kind]:
        """The queues that may start an upload now, the most deserving first."""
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

    def _next_try(self, kinds: list[Kind]) -> tuple[Kind, JobId]:
        """For an outage's try: the job that has gone longest without one, and a preview before an original."""
        *_, kind, job_id = min(
            (self._failed_tries.get(job_id, 0), kind != "preview", rank, kind, job_id)
            for kind in kinds
            for job_id, rank in self._queues[kind].ranks.items()
        )
        return kind, job_id

    def _is_new_preview(self, job_id: JobId) -> bool:
        return job_id not in self._failed_tries and self._queues["preview"].ranks.get(job_id, (BACKLOG,))[0] == FRESH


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
