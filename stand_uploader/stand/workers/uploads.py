"""Uploads previews and originals. If a stored photo turns up again, it checks that the bucket still has it."""

import threading
import time

from stand_uploader.errors import FileCause, RetryableError
from stand_uploader.logs import log
from stand_uploader.protocol.photo import Transfer
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.originals import OriginalUploader
from stand_uploader.s3.upload import Upload
from stand_uploader.settings import Settings
from stand_uploader.stand.core.effects import Cancel, Run
from stand_uploader.stand.core.messages import Job, JobDone, Kept, OriginalsAtOnce, Sending
from stand_uploader.stand.storage.content import open_content
from stand_uploader.stand.storage.copies import Copies
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.stand.workers import Send
from stand_uploader.stand.workers.jobs import attempt
from stand_uploader.stand.workers.rate_limiter import RateLimiter
from stand_uploader.threads import Liveness, Pool, spawn

SIGN_OF_LIFE_S = 0.5


class RunningUpload:
    """Follows one upload: it shows that bytes move, and breaks the upload off when it is cancelled."""

    def __init__(self, run: Run, send: Send) -> None:
        self.run, self.transfer = run, run.state.record.transfer
        self.cancelled = threading.Event()
        self._send, self._sha256 = send, run.state.photo.sha256
        self._reached_bytes, self._told_at = self.transfer.kept_bytes, time.monotonic()

    def before_slice(self, size: int) -> None:
        if self.cancelled.is_set():
            raise RetryableError(FileCause.WITHDRAWN, "The upload was cancelled.", "Nothing to do.")
        self._reached_bytes += size
        if size and time.monotonic() - self._told_at > SIGN_OF_LIFE_S:
            self._told_at = time.monotonic()
            self._send(Sending(self._sha256, min(self._reached_bytes, self.run.state.photo.size)))

    def kept(self, transfer: Transfer) -> None:
        self.transfer = transfer
        self._send(Kept(self._sha256, transfer))


class Uploads:
    def __init__(self, settings: Settings, bucket: Bucket, limiter: RateLimiter, send: Send) -> None:
        self._bucket, self._limiter, self._send = bucket, limiter, send
        self._state_dir = StateDir(settings.state_dir)
        self._copies = Copies(self._state_dir.copies)
        self._originals = OriginalUploader(bucket)
        self._running: dict[tuple[str, Job], RunningUpload] = {}
        self._at_once: int | None = None
        self._tell_at_once()
        self.pool = Pool("upload", settings.max_concurrent_uploads, self._run, limit_s=900)

    def start(self, run: Run) -> None:
        upload = self._running[run.state.photo.sha256, run.job] = RunningUpload(run, self._send)
        self.pool.put(upload)

    def cancel(self, cancel: Cancel) -> None:
        running = {job: upload for job in Job if (upload := self._running.get((cancel.photo.sha256, job)))}
        for upload in running.values():
            upload.cancelled.set()
        if Job.ORIGINAL not in running and cancel.transfer.progress:
            spawn("discard", self._originals.discard, cancel.transfer)

    def _run(self, upload: RunningUpload, liveness: Liveness) -> None:
        run, photo = upload.run, upload.run.state.photo
        answer = attempt(run, self._state_dir, lambda _, done: self._upload(upload, liveness, done))
        if run.job is Job.PREVIEW:
            self._limiter.resume_after(photo.sha256)
        del self._running[photo.sha256, run.job]
        if run.job is Job.ORIGINAL and upload.cancelled.is_set():
            self._originals.discard(upload.transfer)
        self._tell_at_once()
        self._send(answer)

    def _upload(self, upload: RunningUpload, liveness: Liveness, done: JobDone) -> JobDone:
        state, photo = upload.run.state, done.photo

        def pace(size: int) -> None:
            upload.before_slice(size)
            liveness.beat()  # waiting is no hang: a request has its own timeouts, and a turn may take long to come
            if size and done.job is Job.ORIGINAL:
                self._limiter.before_slice(photo.sha256, size)

        def on_kept(transfer: Transfer) -> None:
            upload.kept(transfer)
            self._tell_at_once()

        if done.job is Job.PREVIEW:
            assert state.preview
            log.debug("upload started", object=photo.low_object)
            self._bucket.put(Upload.preview(photo, state.preview), pace=lambda _sent, size: pace(size))
        elif done.job is Job.ORIGINAL:
            with open_content(state, self._copies) as content:
                log.debug("upload started", object=photo.full_object)
                self._originals.store(photo, content, state.record.transfer, pace=pace, on_kept=on_kept)
        else:  # a check: unless both objects are clearly there, the photo is uploaded again under the same key
            with open_content(state, self._copies) as content:
                is_there = self._bucket.holds_original(photo, content)
            is_there = is_there and (not photo.has_preview or self._bucket.holds_preview(photo))
            done = done._replace(is_missing=not is_there)
        return done._replace(server_time=self._bucket.clock.now())

    def _tell_at_once(self) -> None:
        if self._at_once != self._originals.at_once:
            self._at_once = self._originals.at_once
            self._send(OriginalsAtOnce(self._at_once))
