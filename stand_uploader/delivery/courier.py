"""Sends each photo's two objects, and tells the spool how it went."""

import itertools
import threading
import time
from functools import partial

from stand_uploader.activity import Activity
from stand_uploader.core.model import SourceFile
from stand_uploader.delivery.job import Job, Task
from stand_uploader.delivery.link import Link
from stand_uploader.delivery.pacing import Pacer
from stand_uploader.delivery.previewing import Previewer
from stand_uploader.delivery.slots import Slots
from stand_uploader.errors import (
    BadFileError,
    FileCause,
    LostError,
    Problem,
    RefusedError,
    RetryableError,
    ServerCause,
    UploaderError,
)
from stand_uploader.logs import log
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.errors import ABOUT_ONE_UPLOAD
from stand_uploader.s3.upload import Upload
from stand_uploader.settings import Settings
from stand_uploader.storage.keeper import Spool
from stand_uploader.threads import Liveness, spawn

LOOKS_BEFORE_LOST = 3  # a renamed file turns up again in a moment


class Courier:
    def __init__(
        self, settings: Settings, spool: Spool, bucket: Bucket, renderer: PreviewRenderer, activity: Activity
    ) -> None:
        self._spool, self._bucket, self._activity = spool, bucket, activity
        self._slots = Slots(settings.max_concurrent_uploads, Link(settings, activity))
        self._pacer = Pacer(settings.upload_limit_kbps, activity)
        self._previewer = Previewer(spool, renderer, activity, lambda job: self._slots.add(Task(job, "preview")))
        self._slot_pulses = [Liveness(900) for _ in range(self._slots.count)]
        self.pulses = self._slot_pulses + self._previewer.pulses
        self._lock = threading.Lock()
        self._jobs: dict[str, Job] = {}
        self._order = itertools.count()

    def start(self) -> None:
        self._previewer.start()
        for slot, pulse in enumerate(self._slot_pulses):
            spawn("slot", self._run, slot, pulse)

    def add(self, shot: SourceFile) -> None:
        with self._lock:
            if job := self._jobs.get(shot.photo.sha256):
                job.shots.append(shot)
                return
            order = next(self._order)
            job = self._jobs[shot.photo.sha256] = Job([shot], (0, -order) if shot.fresh else (1, order))
        if shot.repeat:
            self._slots.add(Task(job, "check"))
        else:
            self._send_both(job)

    def drain(self) -> None:
        """No further original sets off."""
        self._slots.drain()
        self._previewer.draining = True

    @property
    def is_drained(self) -> bool:
        with self._lock:
            return not any(job.begun for job in self._jobs.values())

    def _send_both(self, job: Job) -> None:
        job.left = {"original", "preview"} if job.shot.photo.has_preview else {"original"}
        if job.shot.photo.has_preview:
            self._previewer.add(job)
            if job.shot.fresh:
                self._pacer.clear_line(job)
        self._slots.add(Task(job, "original"))

    def _run(self, slot: int, pulse: Liveness) -> None:
        while True:
            task = self._slots.take(slot)
            with pulse:
                self._attempt(task, pulse)
            self._slots.done(slot)
            if task.part == "preview":
                self._pacer.resume(task.job)

    def _attempt(self, task: Task, pulse: Liveness) -> None:
        job, began = task.job, time.monotonic()
        try:
            if task.part == "check":
                self._check(task, began)
                return
            self._put(task, pulse)
        except RefusedError as refusal:
            self._slots.answered(began, refusal)
            self._end(job, refusal)
        except BadFileError as fault:
            job.no_preview = fault  # the original is stored all the same
            self._part_done(task)
        except (RetryableError, LostError, OSError) as error:
            self._setback(task, began, error)
        else:
            self._slots.answered(began)
            self._spool.buckets.add(job.shot.photo.bucket)
            self._part_done(task)

    def _check(self, task: Task, began: float) -> None:
        """Anything short of a clear yes means a new PUT under the same key."""
        job, photo = task.job, task.job.shot.photo
        with self._spool.hand.content(job.shot) as content:
            is_there = self._bucket.holds_original(photo, content)
        if is_there and (not photo.has_preview or self._bucket.holds_preview(photo)):
            self._slots.answered(began)
            self._end(job, None)
        else:
            self._send_both(job)

    def _put(self, task: Task, pulse: Liveness) -> None:
        job, shot = task.job, task.job.shot
        put = partial(self._bucket.put, pace=partial(self._pace, task, pulse), stall_s=task.stall_s)
        if task.part == "preview":
            upload = Upload.preview(shot.photo, self._previewer.preview(job))
            log.debug("upload started", object=upload.name)
            began = time.monotonic()
            put(upload)
            self._activity.announce("preview stored", shot)
        else:
            with self._spool.hand.content(shot) as content:
                upload = Upload.original(shot.photo, content)
                log.debug("upload started", object=upload.name)
                began = time.monotonic()
                put(upload)
        shot.note(f"upload_{task.part}", began)
        log.info("upload completed", object=upload.name, bytes=upload.size)

    def _pace(self, task: Task, pulse: Liveness, sent: int, size: int) -> None:
        pulse.beat()
        if task.part == "original":
            self._pacer.before_slice(task.job, size)
        if (further := sent + size - task.furthest) > 0:
            task.furthest += further
            with self._lock:
                self._activity.sent_bytes += further
                if task.part == "original" and not task.job.over:
                    task.job.sent_bytes += further
                    self._activity.partly_sent_bytes += further

    def _setback(self, task: Task, began: float, error: RetryableError | LostError | OSError) -> None:
        job = task.job
        if isinstance(error, LostError) and self._spool.filers[job.shot.folder.dir].is_present():
            task.losses += 1
            if task.losses >= LOOKS_BEFORE_LOST:
                self._end(job, error)
                return
        if isinstance(error, RetryableError):
            task.stalls += error.cause == ServerCause.STALLED
            if error.cause == ServerCause.CHECKSUM:
                self._spool.copies.distrust(job.shot)
        if task.part == "original" or self._slots.draining:
            job.begun = False
        self._activity.retries += 1
        log.debug("retry", key=job.shot.photo.key, part=task.part, failures=task.failures + 1, reason=str(error))
        of_the_link = self._of_the_link(job, error)
        outage = self._slots.failed(
            task, began, of_the_link, was_answered=isinstance(error, RetryableError) and not of_the_link
        )
        self._previewer.make_way(job)
        for shot in job.shots:
            self._spool.make_way(shot)
        with self._lock:
            passing = outage or isinstance(error, LostError) or (task.failures == 1 and not _is_lasting(error))
            if not passing and not job.over:
                hint = error.hint if isinstance(error, UploaderError) else "Check the disk that holds it."
                self._activity.hold_up(
                    job.shot.photo.sha256,
                    Problem(getattr(error, "cause", FileCause.CANNOT_READ), f"{job.shot.source} waits. {error}", hint),
                )

    def _of_the_link(self, job: Job, error: Exception) -> RetryableError | None:
        """The trouble, unless it is plainly this photo's own."""
        if not isinstance(error, RetryableError) or error.cause in ABOUT_ONE_UPLOAD:
            return None
        is_earlier_bucket = job.shot.photo.bucket != self._bucket.store.bucket
        return None if error.cause == ServerCause.NO_BUCKET and is_earlier_bucket else error

    def _part_done(self, task: Task) -> None:
        if task.part == "preview":
            self._previewer.release(task.job)
        with self._lock:
            task.job.left.discard(task.part)
            if task.job.left:
                return
        self._end(task.job, task.job.no_preview)

    def _end(self, job: Job, failure: UploaderError | None) -> None:
        photo = job.shot.photo
        with self._lock:
            if job.over:
                return
            job.over = True
            for shot in job.shots:
                shot.failure, shot.proven_at = failure, None if failure else self._bucket.clock.now()
                shot.note("total", shot.noticed)
                self._spool.settle(shot)
            self._activity.partly_sent_bytes -= job.sent_bytes
            del self._jobs[photo.sha256]
            self._activity.clear(photo.sha256)
        self._previewer.release(job)
        if not failure:
            log.info(
                "photo stored",
                key=photo.key,
                **{f"{stage}_ms": ms for stage, ms in job.shot.stage_ms.copy().items()},
            )
        for shot in job.shots:
            self._activity.announce("failed" if failure else "stored", shot)


def _is_lasting(error: Exception) -> bool:
    return isinstance(error, RetryableError) and error.cause == ServerCause.TOO_LARGE
