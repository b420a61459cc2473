"""Which upload goes next, and on which slot."""

import heapq
import itertools
import math
import threading
import time

from stand_uploader.core.model import LARGE_BYTES
from stand_uploader.delivery.job import Task
from stand_uploader.delivery.link import Link
from stand_uploader.errors import RefusedError, RetryableError

Queue = list[tuple[object, int, Task]]


class Slots:
    """Slot 0 is kept for previews. Originals go oldest first on the others, and large files one at a time."""

    def __init__(self, count: int, link: Link) -> None:
        self.count = count
        self.draining = False
        self._link = link
        self._changed = threading.Condition()
        self._order = itertools.count()
        self._previews: Queue = []
        self._originals: Queue = []
        self._large: Queue = []
        self._large_slot: int | None = None
        self._probing: set[int] = set()
        self._tried: list[Task] = []  # during this outage; others get their turn first
        self._resting: list[tuple[float, int, Task]] = []  # after a failure of their own

    def add(self, task: Task) -> None:
        with self._changed:
            self._enqueue(task)
            self._changed.notify_all()

    def take(self, slot: int) -> Task:
        with self._changed:
            while True:
                now = time.monotonic()
                while self._resting and self._resting[0][0] <= now:
                    self._enqueue(heapq.heappop(self._resting)[2])
                if task := self._pick(slot, now):
                    if task.part == "original":
                        task.job.begun = True
                        if _is_large(task):
                            self._large_slot = slot
                    return task
                wake_at = self._resting[0][0] if self._resting else math.inf
                if self._link.is_down and self._link.next_try > now:
                    wake_at = min(wake_at, self._link.next_try)
                self._changed.wait(None if wake_at == math.inf else wake_at - now)

    def answered(self, began: float, refusal: RefusedError | None = None) -> None:
        with self._changed:
            was_down = self._link.is_down
            self._link.answered(began, refusal)
            if was_down and not self._link.is_down:
                self._requeue_tried()
                self._changed.notify_all()

    def failed(self, task: Task, began: float, error: RetryableError | None, *, was_answered: bool) -> bool:
        """The task goes again later. Says whether the link is to blame; with no `trouble` it is not."""
        with self._changed:
            outage = error is not None and self._link.is_to_blame(error, task.failed_at or began)
            task.failures, task.failed_at = task.failures + 1, time.monotonic()
            if was_answered and self._link.is_down and not (self._tried or self._previews or self._originals):
                self._link.answered(began)  # nothing else is left to bring the good news
            if outage:
                self._tried.append(task)
            else:
                due = task.failed_at + self._link.backoff_s(task.failures)
                heapq.heappush(self._resting, (due, next(self._order), task))
            self._changed.notify_all()
            return outage

    def done(self, slot: int) -> None:
        with self._changed:
            if slot == self._large_slot:
                self._large_slot = None
                self._changed.notify_all()
            if slot in self._probing:
                self._probing.remove(slot)
                self._changed.notify_all()

    def drain(self) -> None:
        with self._changed:
            self.draining = True

    def _enqueue(self, task: Task) -> None:
        if task.part == "preview":
            heapq.heappush(self._previews, (task.job.rank, next(self._order), task))
        else:
            queue = self._large if _is_large(task) else self._originals
            heapq.heappush(queue, (task.job.shot.photo.taken_ms, next(self._order), task))

    def _requeue_tried(self) -> None:
        while self._tried:
            self._enqueue(self._tried.pop())

    def _pick(self, slot: int, now: float) -> Task | None:
        queues = [self._previews]
        if slot > 0 or self.count == 1:
            large = [self._large] if self._large_slot is None else []
            originals = [*large, self._originals] if self.count > 2 else [self._originals, *large]
            queues = [self._previews, *originals] if self.count == 1 else [*originals, self._previews]
        if not self._link.is_down:
            return self._pop(queues)
        newest = self._previews[0][2] if self._previews else None
        if newest and newest.job.shot.fresh and not newest.failures:
            return self._pop([self._previews])  # a new photo tries at once
        # On a silent link each try hangs for a while, so some slots stay free for a new photo.
        if now < self._link.next_try or len(self._probing) >= max(self.count - 2, 1) or (slot == 0 and self.count > 1):
            return None
        if not (self._previews or self._originals or (self._large and self._large_slot is None)) and self._tried:
            self._requeue_tried()
            self._changed.notify_all()
        if task := self._pop([self._previews, *queues]):
            self._link.trying()
            self._probing.add(slot)
        return task

    def _pop(self, queues: list[Queue]) -> Task | None:
        for queue in queues:
            while queue:
                task = heapq.heappop(queue)[2]
                if not task.job.over and (task.job.begun or task.part == "preview" or not self.draining):
                    return task
        return None


def _is_large(task: Task) -> bool:
    return task.job.shot.photo.size > LARGE_BYTES
