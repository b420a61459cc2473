"""Makes previews ahead of the slots: new photos at once, the backlog only as fast as it is sent."""

import heapq
import os
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext

from stand_uploader.activity import Activity
from stand_uploader.delivery.job import Job
from stand_uploader.errors import BadFileError, UploaderError
from stand_uploader.logs import log
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.storage.keeper import Spool
from stand_uploader.threads import Liveness, spawn

MOST_AHEAD = 8
MOST_HELD = 32  # in a long outage the oldest are let go, and made again when their turn comes


class Previewer:
    def __init__(
        self, spool: Spool, renderer: PreviewRenderer, activity: Activity, then: Callable[[Job], None]
    ) -> None:
        self._cores = min(len(os.sched_getaffinity(0)), 4)
        # One thread more than the backlog may use, so a new photo never waits for an old one's decode.
        self.pulses = [Liveness(180) for _ in range(self._cores + 1)]
        self.draining = False
        self._spool, self._renderer, self._activity, self._then = spool, renderer, activity, then
        self._changed = threading.Condition()
        self._queue: list[tuple[tuple[int, int], Job]] = []
        self._held: dict[Job, bool] = {}  # oldest first; True until its first setback
        self._busy: set[Job] = set()

    def start(self) -> None:
        for pulse in self.pulses:
            spawn("previewer", self._run, pulse)

    def add(self, job: Job) -> None:
        with self._changed:
            heapq.heappush(self._queue, (job.rank, job))
            self._changed.notify()

    def release(self, job: Job) -> None:
        with self._changed:
            job.preview = None
            if self._held.pop(job, False) and self._queue:
                self._changed.notify()

    def make_way(self, job: Job) -> None:
        """A preview that cannot be sent must not keep others from being made."""
        with self._changed:
            if self._held.get(job):
                self._held[job] = False
                self._changed.notify()

    def preview(self, job: Job) -> bytes:
        """Raises BadFileError, Lost or OSError."""
        if made := job.preview:
            return made
        if job.no_preview:
            raise job.no_preview
        shot, began = job.shot, time.monotonic()
        log.debug("resize started", key=shot.photo.key)
        # A new photo is spared the note on disk: after a crash it is no longer new.
        counting = nullcontext() if shot.fresh else self._spool.attempts.counting(shot.photo.sha256)
        with self._spool.hand.content(shot) as content, counting:
            made = self._renderer.preview(content, shot.photo.size)
        shot.note("resize", began)
        with self._changed:
            if not job.over:
                job.preview, self._held[job] = made, True
            if len(self._held) > MOST_HELD:
                self.release(next(iter(self._held)))
        self._activity.announce("previewed", shot, made)
        return made

    def _run(self, pulse: Liveness) -> None:
        while True:
            job = self._take()
            with pulse:
                try:
                    self.preview(job)
                except BadFileError as fault:
                    job.no_preview = fault
                except (UploaderError, OSError):
                    pass  # its slot tries again, and deals with what it finds
                self._then(job)
            with self._changed:
                self._busy.discard(job)
                if job.shot.fresh and self._queue:
                    self._changed.notify_all()

    def _take(self) -> Job:
        with self._changed:
            while True:
                while self._queue and self._is_dropped(self._queue[0][1]):
                    heapq.heappop(self._queue)
                if self._queue and self._may_start(self._queue[0][1]):
                    self._busy.add(job := heapq.heappop(self._queue)[1])
                    return job
                self._changed.wait()

    def _is_dropped(self, job: Job) -> bool:
        return job.over or (self.draining and not job.begun)

    def _may_start(self, job: Job) -> bool:
        fresh = sum(other.shot.fresh for other in self._busy)
        if job.shot.fresh:
            return fresh < self._cores
        return not fresh and len(self._busy) < self._cores and sum(self._held.values()) < MOST_AHEAD
