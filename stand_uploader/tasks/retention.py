"""KEEP_PROCESSED_DAYS: deletes old files from processed/, each only after the bucket has just confirmed it.

Age is told by the server's clock at both ends, so the stand's clock and the files' dates play no part.
"""

import math
from contextlib import suppress
from functools import partial
from itertools import takewhile

from stand_uploader.errors import Problem, RefusedError, RetryableError, ServerCause, StandCause, UploaderError
from stand_uploader.ingest import mounts
from stand_uploader.logs import log
from stand_uploader.s3.inspection import Inspector, look_up
from stand_uploader.service import Service
from stand_uploader.storage import moves, retention
from stand_uploader.storage.retention import Filed
from stand_uploader.threads import pause, spawn

DAY_S = 86400
LONGEST_PAUSE_S = 6 * 3600
TOPIC, KEPT = "clean-up", "Old photos are kept in spite of KEEP_PROCESSED_DAYS."
UNCONFIRMED = Problem(
    StandCause.NOT_CLEANED_UP, "The bucket does not confirm some of them.", "Run `stand-uploader verify --repair`."
)
NO_CLOCK = Problem(
    StandCause.NOT_CLEANED_UP,
    "The server does not tell the time.",
    "Delete them by hand, after `stand-uploader verify`.",
)


def attach(service: Service) -> None:
    spawn("cleaner", Cleaner(service).run)


class Cleaner:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._keep_s = (service.settings.keep_processed_days or 0) * DAY_S
        self._deleted: list[Filed] = []

    def run(self) -> None:
        soon_s = self._service.settings.sweep_interval_s
        while True:
            pause(soon_s)  # first, so that a backlog and the network get their start
            try:
                obstacle = self._round()
            except RetryableError:
                continue  # an outage; a stand that is only on for an evening should not wait hours for the next try
            if obstacle:
                self._service.report(TOPIC, Problem(StandCause.NOT_CLEANED_UP, f"{KEPT} {obstacle.text}", obstacle.fix))
            else:
                self._service.clear(TOPIC)
            pause(min(self._keep_s / 24, LONGEST_PAUSE_S))

    def _round(self) -> Problem | None:
        """The last thing that kept an old file from being deleted."""
        bucket, database = self._service.bucket, self._service.database
        if bucket.clock.skew_s is None:
            if not (any_file := next(retention.filed_before(database.records, math.inf), None)):
                return None
            with suppress(RefusedError):  # every answer from S3 tells the time, a refusal too
                look_up(bucket, bucket.store.bucket, any_file.photo.full_object)
            if bucket.clock.skew_s is None:
                return NO_CLOCK
        inspector, obstacle = Inspector(bucket), None
        old = retention.filed_before(database.records, bucket.clock.now() - self._keep_s)
        try:
            for filed in takewhile(lambda _: not self._service.draining, old):
                obstacle = self._clean(inspector, filed) or obstacle
                if len(self._deleted) >= retention.PAGE:
                    self._record()
        finally:
            self._record()
        return obstacle

    def _clean(self, inspector: Inspector, filed: Filed) -> Problem | None:
        photo, folders = filed.photo, self._service.settings.folders
        try:
            if not (folder := next((each for each in folders if retention.is_in_processed(filed.path, each)), None)):
                return None
            if photo.has_preview and inspector.preview(photo) != "fine":
                return UNCONFIRMED
            if inspector.original(photo, partial(moves.open_plain, filed.path)) != "fine":
                return UNCONFIRMED
            if retention.delete(filed, leases=mounts.strategy(folder).leases):
                self._deleted.append(filed)
                log.info("deleted from processed", path=str(filed.path), key=photo.key)
        except UploaderError as error:
            if (
                isinstance(error, RetryableError) and error.cause != ServerCause.NO_BUCKET
            ):  # an old event's bucket may be gone
                raise
            return error.problem
        except OSError as error:
            return Problem(
                StandCause.NOT_CLEANED_UP,
                f"{filed.path}: {error.strerror}.",
                "Check its disk, and run `stand-uploader doctor`.",
            )
        return None

    def _record(self) -> None:
        if self._deleted:
            retention.forget(self._service.database, self._deleted)
            self._deleted.clear()
