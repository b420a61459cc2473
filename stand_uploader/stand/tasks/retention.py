"""KEEP_PROCESSED_DAYS: deletes old files from processed/, each only after the bucket has just confirmed it.

The server's clock and the stand's must both find a photo old, so one wrong clock deletes nothing.
"""

import math
import time
from contextlib import suppress
from functools import partial
from itertools import takewhile

from stand_uploader.errors import Problem, RefusedError, RetryableError, ServerCause, StandCause, UploaderError
from stand_uploader.logs import log
from stand_uploader.protocol.bookings import DAY_S
from stand_uploader.s3.inspection import Inspector, look_up
from stand_uploader.stand.ingest import mounts
from stand_uploader.stand.service import Service
from stand_uploader.stand.storage import moves, stored_files
from stand_uploader.stand.storage.database import history
from stand_uploader.stand.storage.database.history import ProcessedFile
from stand_uploader.stand.storage.runtime_status import WRONG_CLOCK_S
from stand_uploader.threads import Pause, Periodic

LONGEST_PAUSE_S = 6 * 3600
TOPIC = "clean-up"


def _kept(why: str, fix: str) -> Problem:
    return Problem(StandCause.NOT_CLEANED_UP, f"Old photos are kept in spite of KEEP_PROCESSED_DAYS. {why}", fix)


UNCONFIRMED = _kept("The bucket does not confirm some of them.", "Run `stand-uploader verify --repair`.")
NO_CLOCK = _kept("The server does not tell the time.", "Delete them by hand, after `stand-uploader verify`.")
CLOCKS_DISAGREE = _kept(
    "They are old by the server's clock, but not by the stand's.",
    "Set whichever clock is wrong. They go once both clocks find them old.",
)


def attach(service: Service) -> None:
    Periodic("cleaner", Cleaner(service).work).start(after_s=service.settings.sweep_interval_s)  # uploads go first


class Cleaner:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._keep_s = (service.settings.keep_processed_days or 0) * DAY_S
        self._deleted: list[ProcessedFile] = []

    def work(self) -> Pause:
        soon_s = self._service.settings.sweep_interval_s
        try:
            self._service.report(TOPIC, self._round())
        except RetryableError:
            return Pause(soon_s)  # an outage: a stand that is on for one evening should not wait hours to try again
        return Pause(soon_s + min(self._keep_s / 24, LONGEST_PAUSE_S))

    def _round(self) -> Problem | None:
        """Deletes the files that are old enough. Returns the last problem that kept one from being deleted."""
        bucket, database = self._service.bucket, self._service.database
        if bucket.clock.skew_s is None:
            if not (any_file := next(history.proven_before(database.records, math.inf), None)):
                return None
            with suppress(RefusedError):  # every answer from S3 tells the time, a refusal too
                look_up(bucket, bucket.store.bucket, any_file.photo.full_object)
            if bucket.clock.skew_s is None:
                return NO_CLOCK
        inspector, obstacle = Inspector(bucket), None
        old = history.proven_before(database.records, bucket.clock.now() - self._keep_s)
        try:
            for file in takewhile(lambda _: not self._service.draining, old):
                obstacle = self._clean(inspector, file) or obstacle
                if len(self._deleted) >= history.PAGE:
                    self._record()
        finally:
            self._record()
        return obstacle

    def _clean(self, inspector: Inspector, file: ProcessedFile) -> Problem | None:
        photo, folders = file.photo, self._service.settings.folders
        try:
            folder = next((each for each in folders if stored_files.is_in_processed(file.path, each)), None)
            if not folder:
                return None
            if self._is_young_by_our_clock(file):
                return CLOCKS_DISAGREE
            if photo.has_preview and inspector.preview(photo) != "fine":
                return UNCONFIRMED
            if inspector.original(photo, partial(moves.open_plain, file.path)) != "fine":
                return UNCONFIRMED
            if stored_files.delete(file.path, photo, leases=mounts.strategy(folder).leases):
                self._deleted.append(file)
                log.info("deleted from processed", path=str(file.path), key=photo.key)
        except UploaderError as error:
            # A missing bucket is no outage here: it may be an old event's.
            if isinstance(error, RetryableError) and error.cause != ServerCause.NO_BUCKET:
                raise
            return _kept(str(error), error.hint)
        except OSError as error:
            return _kept(f"{file.path}: {error.strerror}.", "Check its disk, and run `stand-uploader doctor`.")
        return None

    def _is_young_by_our_clock(self, file: ProcessedFile) -> bool:
        age_s = time.time() - file.seen_at
        is_clock_set_back = age_s <= -DAY_S  # then only the server's clock counts
        return age_s < self._keep_s - WRONG_CLOCK_S and not is_clock_set_back

    def _record(self) -> None:
        if self._deleted:
            history.forget(self._service.database, self._deleted)
            self._deleted.clear()
