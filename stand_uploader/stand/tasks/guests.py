"""Publishes guests' pages, on a thread of its own."""

import sqlite3
import time
from collections import deque
from collections.abc import Callable, Sequence

from stand_uploader.errors import Problem, RefusedError, UploaderError
from stand_uploader.logs import log
from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3.client import Bucket
from stand_uploader.stand.core.effects import Step
from stand_uploader.stand.guests import plan
from stand_uploader.stand.guests.publisher import Publisher
from stand_uploader.stand.service import Service
from stand_uploader.stand.storage.database.guests import GuestRecords
from stand_uploader.stand.storage.database.schema import set_aside
from stand_uploader.stand.tasks.guest_access import AccessChecker
from stand_uploader.threads import Pause, Periodic

OPEN_AGAIN_S = 15  # after guests.db could not be written
# Another process records each shown link, so the records are polled: often just after a photo, and rarely otherwise.
BUSY_FOR_S, BUSY_POLL_S, IDLE_POLL_S = 5, 0.05, 0.5
POLLS_BETWEEN_PASSES = 5  # open pages are looked at after this many polls, even if nothing is new
MOST_FAILURES = 3  # after this many in a row, `status` reports the cause and a stop no longer waits for the pages
MOST_JUST_ONLINE = 8  # previews that are remembered as stored, since the records learn of it a moment later
CHANGES = {"picked up", "preview stored", "stored", "failed", "withdrawn", "erased", "reassigned"}


def attach(service: Service) -> None:
    # Pages have connections of their own, so that a copy waits neither for an original nor for a handshake.
    bucket = Bucket(service.settings.store, connections=2)
    bucket.clock = service.bucket.clock
    checker = AccessChecker(service, bucket)
    pages = PageTask(service, bucket, checker)
    service.listeners.extend([checker.on_step, pages.on_step])
    service.unfinished.extend([checker.is_unfinished, pages.is_unfinished])
    service.on_tick.append(pages.rounds.start)  # before the first tick, the office's word cannot be read


def _set_aside_if_damaged(service: Service) -> bool:
    try:
        GuestRecords.check(service.state)
    except sqlite3.OperationalError:
        pass  # the disk is at fault, not the file
    except (sqlite3.DatabaseError, UnicodeError) as error:
        place = set_aside(service.state.guests, service.state.set_aside)
        log.warning("guests' records set aside", reason=str(error), folder=str(place))
        return True
    return False


class PageTask:
    """Runs the Publisher whenever a photo moves on or a link is shown, and retries after a failure."""

    def __init__(self, service: Service, bucket: Bucket, checker: AccessChecker) -> None:
        self._service, self._bucket, self._checker = service, bucket, checker
        self.rounds = Periodic("guest pages", self._round)
        self._guests: GuestRecords | None = None
        self._generation: int | None = None  # of guests.db, when the last pass began
        self._polls = 0  # since the last pass
        self._is_urgent = False
        self._changed: deque[Photo] = deque()
        self._just_online: dict[str, Photo] = {}  # replaced as a whole, since another thread reads it
        self._busy_until = self._retry_at = 0.0
        self._failures = 0
        self._has_pages = True  # until it is known that no link has ever been shown

    def on_step(self, step: Step) -> None:
        if not step.state or step.name not in CHANGES:
            return
        photo = step.state.photo
        if step.name == "preview stored":
            online = self._just_online | {photo.sha256: photo}
            self._just_online = dict(list(online.items())[-MOST_JUST_ONLINE:])
        elif step.name in ("withdrawn", "erased", "reassigned"):
            self._just_online = {sha256: each for sha256, each in self._just_online.items() if sha256 != photo.sha256}
        self._busy_until = time.monotonic() + BUSY_FOR_S
        if self._has_pages:
            self._changed.append(photo)
            if step.state.fresh or self._failures:  # a backlog's photos wait for the next pass
                self._is_urgent = True
                self.rounds.wake()

    def is_unfinished(self) -> bool:
        if self._failures >= MOST_FAILURES:
            return False
        return bool(self._changed) or plan.unpublished(self._service.state) > 0

    def _round(self) -> Pause:
        try:
            self._poll(self._opened())
        except sqlite3.Error as error:
            if self._failures < MOST_FAILURES:
                log.warning("guests' records cannot be saved", reason=str(error))
            self._failures = MOST_FAILURES
            self._changed.clear()
            self._close()
            if not _set_aside_if_damaged(self._service):
                return Pause(OPEN_AGAIN_S, OPEN_AGAIN_S)
        return Pause(BUSY_POLL_S if time.monotonic() < self._busy_until else IDLE_POLL_S)

    def _opened(self) -> GuestRecords:
        service = self._service
        if was_lost := bool(self._guests and self._guests.is_detached()):
            self._close()
        if not self._guests:
            _set_aside_if_damaged(service)
            self._checker.start()
            if was_lost:
                self._checker.check_soon()  # guests.db also held the last check's result
            self._guests = guests = GuestRecords.open(service.state, write=True)
            self._publisher = Publisher(
                service.settings, self._bucket, guests, lambda: service.database.records, self._hear_office
            )
            self._publisher.restore_lost_links()
        return self._guests

    def _close(self) -> None:
        if self._guests:
            self._guests.close()
        self._guests = self._generation = None

    def _poll(self, guests: GuestRecords) -> None:
        def has_news() -> bool:
            return self._is_urgent or guests.generation() != self._generation

        self._polls += 1
        self._has_pages = guests.has_pages()
        if not self._has_pages:
            self._failures = 0
            self._changed.clear()
        elif has_news() or (self._polls >= POLLS_BETWEEN_PASSES and time.monotonic() >= self._retry_at):
            self._generation, self._is_urgent, self._polls = guests.generation(), False, 0
            self._publish(should_restart=has_news)
            if has_news():
                self.rounds.wake()

    def _hear_office(self, offers_original: bool) -> Sequence[Booking] | None:
        """Reads the office's word after an outage and before an original, since the photo may have been erased.

        Any failure to publish counts as an outage, because the engine hears only of failed uploads.
        """
        if self._service.snapshot.has_heard_office and not (offers_original or self._failures):
            return None
        self._service.hear_office()
        return self._service.snapshot.calendar.bookings or ()

    def _publish(self, should_restart: Callable[[], bool]) -> None:
        publisher, bookings = self._publisher, self._service.snapshot.calendar.bookings or ()
        changed = list(self._changed.copy())
        publisher.restore_lost_links()
        publisher.notice_changes(set(changed))
        for _ in changed:
            self._changed.popleft()
        try:
            publisher.publish(bookings, self._just_online, should_restart)
        except UploaderError as error:
            self._note_failure(error)
            self._retry_at = time.monotonic() + self._service.settings.retry_delay_s(self._failures)
        else:
            if self._failures:
                self._service.clear("guest pages")
            self._failures, self._retry_at = 0, 0

    def _note_failure(self, error: UploaderError) -> None:
        self._failures += 1
        hint = error.hint
        if isinstance(error, RefusedError):
            self._failures = max(self._failures, MOST_FAILURES)
            hint = "Ask the office to check the stand's access key, and to run `stand-uploader provision --update`."
            self._checker.check_soon()
        if self._service.snapshot.link in ("down", "refused"):
            self._service.clear("guest pages")  # the uploads already say why
        elif self._failures >= MOST_FAILURES:
            self._service.report("guest pages", Problem(error.cause, f"Guests' pages are behind. {error}", hint))
