"""Publishes guests' pages, and checks which links would open. Each job has a thread of its own."""

import math
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from stand_uploader import disk
from stand_uploader.errors import Problem, RefusedError, UploaderError
from stand_uploader.logs import log
from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3.client import Bucket
from stand_uploader.stand.core.effects import Step
from stand_uploader.stand.guests import access, plan
from stand_uploader.stand.guests.access import Key
from stand_uploader.stand.guests.checking import check_access
from stand_uploader.stand.guests.publisher import Publisher
from stand_uploader.stand.service import Service
from stand_uploader.stand.storage.database import lookup
from stand_uploader.stand.storage.database.guests import FILE, GuestRecords
from stand_uploader.threads import pause, spawn

CHECK_S, CHECK_WITHOUT_PAGE_S, CHECK_AGAIN_S = 300, 60, 15
FIRST_CHECK_S = 3  # `run --once` waits so long for it
# Another process records each shown link, so the records are polled: often just after a photo, and rarely otherwise.
BUSY_FOR_S, BUSY_POLL_S, IDLE_POLL_S = 5, 0.05, 0.5
POLLS_BETWEEN_PASSES = 5  # at most
MOST_FAILURES = 3  # in a row, before a stop no longer waits and `status` says why
MOST_JUST_ONLINE = 8
CHANGES = {"picked up", "preview stored", "stored", "failed", "withdrawn", "erased", "reassigned"}


def attach(service: Service) -> None:
    # With connections of its own, a copy waits neither behind an original nor for a new handshake.
    bucket = Bucket(service.settings.store, connections=2)
    bucket.clock = service.bucket.clock
    checker = AccessChecker(service, bucket)
    pages = PageTask(service, bucket, ask_for_check=checker.check_soon)
    service.listeners.extend([checker.on_step, pages.on_step])
    service.unfinished.extend([checker.is_unfinished, pages.is_unfinished])

    def run() -> None:
        _set_aside_if_damaged(service)
        spawn("guest access", checker.run)
        pages.run()

    spawn("guest pages", run)


def _set_aside_if_damaged(service: Service) -> bool:
    try:
        GuestRecords.check(service.state)
    except sqlite3.OperationalError:
        pass  # the disk is at fault, not the file
    except (sqlite3.DatabaseError, UnicodeError) as error:
        files = (Path(f"{service.state.root / FILE}{ending}") for ending in ("-wal", "-shm", ""))
        place = disk.set_aside(service.state.set_aside, *files)
        log.warning("guests' records set aside", reason=str(error), folder=str(place))
        return True
    return False


class AccessChecker:
    def __init__(self, service: Service, bucket: Bucket) -> None:
        self._service, self._bucket = service, bucket
        self._asked = threading.Event()
        self._just_online: Photo | None = None
        self._is_sure = False  # the page opens and the key reads, so a new preview needs no new check
        # A stand with no screen and no office may never give a link, so it asks only once its photos are stored.
        self._can_wait = not (service.settings.http_listen or service.settings.heartbeat_s)
        self._first_check_until = -math.inf if self._can_wait else time.monotonic() + FIRST_CHECK_S

    def on_step(self, step: Step) -> None:
        if step.name == "preview stored" and step.state and self._is_ours(step.state.photo):
            self._just_online = step.state.photo
            if not (self._is_sure or self._can_wait):
                self.check_soon()
        elif step.name == "moved" and self._can_wait and self._just_online and not self._service.waiting:
            self._can_wait, self._first_check_until = False, time.monotonic() + FIRST_CHECK_S
            self.check_soon()

    def check_soon(self) -> None:
        self._asked.set()

    def is_unfinished(self) -> bool:
        return time.monotonic() < self._first_check_until and not self._service.draining

    def run(self) -> None:
        if self._can_wait:
            self._asked.wait()
        while True:
            self._asked.clear()
            stored, pause_s = self._stored_photo(), CHECK_AGAIN_S
            with suppress(UploaderError):
                pause_s = self._check(stored)
            self._first_check_until = -math.inf
            if stored and pause_s > CHECK_AGAIN_S:
                pause(CHECK_AGAIN_S)  # the least time between checks, however many previews are stored
                pause_s -= CHECK_AGAIN_S
            self._asked.wait(pause_s)

    def _check(self, stored: Photo | None) -> int:
        """Returns the seconds until the next check."""
        settings = self._service.settings
        found = check_access(settings, self._bucket, stored)
        access.remember(settings, found)
        self._is_sure = found.has_page and found.key == Key.READS
        # A refused key is reported with the uploads, and a stand with no screen may have no use for links.
        if settings.http_listen and found.key != Key.REFUSED:
            self._service.report("links", access.problem_with(settings, found))
        return CHECK_S if self._is_sure else CHECK_WITHOUT_PAGE_S

    def _stored_photo(self) -> Photo | None:
        settings, just_online, self._just_online = self._service.settings, self._just_online, None
        with suppress(sqlite3.Error):
            records = self._service.database.records
            return just_online or lookup.last_online(records, settings.store.bucket, settings.stand_id)
        return None

    def _is_ours(self, photo: Photo) -> bool:
        settings = self._service.settings
        return (photo.bucket, photo.stand_id) == (settings.store.bucket, settings.stand_id)


class PageTask:
    """Runs the Publisher whenever a photo moves on or a link is shown, and retries after a failure."""

    def __init__(self, service: Service, bucket: Bucket, ask_for_check: Callable[[], None]) -> None:
        self._service, self._bucket, self._ask_for_check = service, bucket, ask_for_check
        self._woken = threading.Event()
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
                self._woken.set()

    def is_unfinished(self) -> bool:
        if self._failures >= MOST_FAILURES:
            return False
        return bool(self._changed) or plan.unpublished(self._service.state) > 0

    def run(self) -> None:
        while True:
            try:
                with closing(GuestRecords.open(self._service.state, write=True)) as guests:
                    self._run(guests)
                _set_aside_if_damaged(self._service)
                self._ask_for_check()  # what was known of it has gone with the file
            except sqlite3.Error as error:
                if self._failures < MOST_FAILURES:
                    log.warning("guests' records cannot be saved", reason=str(error))
                self._failures = MOST_FAILURES
                self._changed.clear()
                if not _set_aside_if_damaged(self._service):
                    pause(CHECK_AGAIN_S)

    def _run(self, guests: GuestRecords) -> None:
        """Returns if guests.db is emptied or replaced under its connection."""
        service = self._service
        publisher = Publisher(
            service.settings, self._bucket, guests, lambda: service.database.records, self._hear_office
        )
        publisher.restore_lost_links()
        while not guests.has_pages():
            if guests.is_detached():
                return
            self._has_pages, self._failures = False, 0
            self._changed.clear()
            pause(self._poll_s())
        self._has_pages = True
        while not guests.is_detached():
            generation = guests.generation()
            self._woken.clear()
            self._publish(publisher, partial(self._has_work, guests, generation))
            polls = 0
            while polls < POLLS_BETWEEN_PASSES or time.monotonic() < self._retry_at:
                polls += 1
                self._woken.wait(self._poll_s())
                if self._has_work(guests, generation):
                    break

    def _hear_office(self) -> Sequence[Booking]:
        return self._service.snapshot.calendar.bookings or ()

    def _poll_s(self) -> float:
        return BUSY_POLL_S if time.monotonic() < self._busy_until else IDLE_POLL_S

    def _has_work(self, guests: GuestRecords, generation: int) -> bool:
        return self._woken.is_set() or guests.generation() != generation

    def _publish(self, publisher: Publisher, should_restart: Callable[[], bool]) -> None:
        settings, bookings = self._service.settings, self._service.snapshot.calendar.bookings or ()
        changed = list(self._changed.copy())
        publisher.restore_lost_links()
        publisher.notice_changes(set(changed))
        for _ in changed:
            self._changed.popleft()
        try:
            publisher.publish(bookings, self._just_online, should_restart)
        except UploaderError as error:
            self._note_failure(error)
            delay_ms = min(settings.retry_initial_delay_ms << min(self._failures - 1, 20), settings.retry_max_delay_ms)
            self._retry_at = time.monotonic() + delay_ms / 1000
        else:
            if self._failures:
                self._service.clear("guest pages")
            self._failures, self._retry_at = 0, 0

    def _note_failure(self, error: UploaderError) -> None:
        self._failures += 1
        hint = error.hint
        if isinstance(error, RefusedError):
            self._failures = max(self._failures, MOST_FAILURES)
            hint = "Ask the office to check the stand's key, and to run `stand-uploader provision --update`."
            self._ask_for_check()
        if self._service.snapshot.link in ("down", "refused"):
            self._service.clear("guest pages")  # the uploads already say why
        elif self._failures >= MOST_FAILURES:
            self._service.report("guest pages", Problem(error.cause, f"Guests' pages are behind. {error}", hint))
