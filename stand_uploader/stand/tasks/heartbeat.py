"""Tells the back office how the stand is, from a thread and a connection of its own."""

import itertools
import math
import os
import random
import socket
import threading
import time
from collections import Counter, deque
from contextlib import suppress

from stand_uploader import __version__
from stand_uploader.errors import Fixer, Problem, RefusedError, RetryableError, StandCause, StatusCause
from stand_uploader.logs import log
from stand_uploader.protocol import layout
from stand_uploader.protocol.heartbeat import Heartbeat
from stand_uploader.protocol.photo import short_hash
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.upload import Upload
from stand_uploader.stand.core.effects import Step
from stand_uploader.stand.core.messages import CheckConnection
from stand_uploader.stand.service import Service
from stand_uploader.stand.status import Status, assess
from stand_uploader.stand.storage import calendar
from stand_uploader.stand.storage.database import erasures as sql
from stand_uploader.stand.storage.database import history
from stand_uploader.stand.tasks.instructions import Instructions
from stand_uploader.text import printable
from stand_uploader.threads import Pause, Periodic, pause, within
from stand_uploader.uptime import uptime_s

LAST_BEAT_S = 1.0
CALENDAR_S = 10.0
CLONE_INTERVALS = 10
# Servers soon close an idle connection, so each round costs a TLS handshake. On a metered SIM that adds up.
IDLE_AFTER_ROUNDS, IDLE_FACTOR = 15, 3


def attach(service: Service) -> None:
    sender = HeartbeatSender(service)
    service.on_tick.append(sender.tick)
    service.on_stop.append(sender.sign_off)
    service.listeners.append(sender.notice)


class CloneDetector:
    """A cloned card has the same files and ids, so its only sign is that it overwrites this stand's heartbeat.

    It must do so twice, because the last heartbeat before a restart may arrive late.
    """

    def __init__(self) -> None:
        self._host = ""
        self._doubt_until: deque[float] = deque([-math.inf] * 2, maxlen=2)

    def overwritten(self, ours: Heartbeat, theirs: Heartbeat) -> None:
        self._host = theirs.host
        until = time.monotonic() + CLONE_INTERVALS * max(ours.interval_s, theirs.interval_s)
        self._doubt_until.append(until)
        if theirs.twin_host is not None:  # the other machine has noticed too, so once is enough
            self._doubt_until.append(until)

    @property
    def twin_host(self) -> str | None:
        return self._host if time.monotonic() < min(self._doubt_until) else None


class HeartbeatSender:
    def __init__(self, service: Service) -> None:
        self._service, self._settings = service, service.settings
        self._interval_s = self._usual_interval_s = service.settings.heartbeat_s or math.inf
        self._uneventful_rounds = itertools.count()
        self._name = layout.heartbeat_of(self._settings.stand_id)
        self._bucket = Bucket(self._settings.store, connections=2)
        self._bucket.clock = service.bucket.clock
        self._boot_id = calendar.boot_id()
        self._run_id = os.urandom(8).hex()
        self._clones = CloneDetector()
        self._in_bucket: Heartbeat | None = None  # the last one sent, to see whether a clone overwrites it
        self._beating = threading.Lock()
        self._rounds = Periodic("heartbeat", self._round)
        self._rest_s = 0.0
        self._is_reachable = True
        self._instructions = Instructions(service, self._bucket)
        self._instructions.orders.on_done = self._rounds.wake

    def notice(self, step: Step) -> None:
        self._uneventful_rounds = itertools.count()
        if step.name == "withdrawn" or self._interval_s != self._usual_interval_s:
            self._rounds.wake()

    def tick(self) -> None:
        # Not before the first tick: until the service has started, the verdict would be "not running".
        self._rounds.start()
        if not self._rounds.is_working and self._is_outdated():
            self._rounds.wake()

    def _is_outdated(self) -> bool:
        """Whether the last photo has been stored, or the event has changed, since the last heartbeat."""
        if not (beat := self._in_bucket):  # the last one was lost, perhaps in an outage that is now over
            return not self._is_reachable and self._service.snapshot.link == "up" and not self._service.waiting
        present = self._service.snapshot.calendar.present(self._boot_id, uptime_s())
        return bool((beat.waiting and not self._service.waiting) or (present and present.event != beat.event))

    def sign_off(self) -> None:
        """Tells the office that the silence to come is meant, if that takes no more than a moment."""

        def last_beat() -> None:
            self._beating.acquire()  # never released, so that no beat follows this one
            self._beat(stopped=True)

        if self._is_reachable and self._service.snapshot.link != "down":
            with suppress(TimeoutError):
                within(LAST_BEAT_S, last_beat, about=self)

    def _round(self) -> Pause:
        before = self._instructions.saved
        with suppress(RetryableError):
            self._instructions.read()
        self._wait_for_calendar()
        self._choose_interval(has_news=self._instructions.saved != before)
        with self._beating:
            self._beat(stopped=False)
        if not self._is_reachable and self._service.snapshot.link != "down":
            self._service.send(CheckConnection())  # or an idle stand would not notice an outage
        # Jitter keeps a venue's stands, and clones, from beating in step.
        pause_s = self._interval_s * random.uniform(0.8, 1)
        # Early beats in a row lie further and further apart, so that a busy stand keeps to about its interval.
        self._rest_s = min(2 * self._rest_s + 1, pause_s) if self._rounds.was_woken else 0
        return Pause(pause_s, self._rest_s)

    def _choose_interval(self, *, has_news: bool) -> None:
        """An idle stand slows down. The heartbeat that follows says so, and the office expects the next one later."""
        is_booked = self._service.snapshot.calendar.present(self._boot_id, uptime_s()) is not None
        if has_news or is_booked or self._service.waiting or not self._is_reachable:
            self._uneventful_rounds = itertools.count()
        is_idle = next(self._uneventful_rounds) >= IDLE_AFTER_ROUNDS
        self._interval_s = self._usual_interval_s * (IDLE_FACTOR if is_idle else 1)

    def _wait_for_calendar(self) -> None:
        """The server's first answer tells the time. Until the engine has saved it, the event reads `unsorted`."""
        saved = self._instructions.saved
        if saved and saved.bookings and self._bucket.clock.skew_s is not None:
            deadline = time.monotonic() + CALENDAR_S
            while self._boot_id not in calendar.load(self._service.state).boot_times and time.monotonic() < deadline:
                pause(0.05)

    def _beat(self, *, stopped: bool) -> None:
        try:
            if not stopped:
                self._look_for_clone()
            beat = self._describe(stopped)
            self._bucket.put(
                Upload.of_bytes(self._settings.store.bucket, self._name, beat.encode(), "application/json", {})
            )
        except (RetryableError, OSError) as error:
            self._is_reachable = False
            log.debug("heartbeat not sent", reason=str(error))
        except RefusedError as refusal:
            text = f"The office gets no heartbeats. {refusal}"
            fix = "Ask the office for a new key. A stand that needs no bookings or erasures can set HEARTBEAT_S=off."
            self._service.report("heartbeat", Problem(StandCause.NO_HEARTBEAT, text, fix))
        else:
            self._in_bucket, self._is_reachable = beat, True
            self._service.clear("heartbeat")

    def _look_for_clone(self) -> None:
        ours, self._in_bucket = self._in_bucket, None
        if ours:
            answer = self._bucket.request("GET", self._settings.store.bucket, self._name)
            with suppress(ValueError):  # an access key that may not read gets an error page, and beats all the same
                if (theirs := Heartbeat.decode(answer.body)).run_id != self._run_id:
                    self._clones.overwritten(ours, theirs)
        if (host := self._clones.twin_host) is None:
            self._service.clear("twin")
        else:
            text = f"Another machine, {printable(host)}, is also called {self._settings.stand_id}."
            fix = "Ask the office to provision one of them under a new STAND_ID. Photos are stored meanwhile."
            self._service.report("twin", Problem(StandCause.CLONED, text, fix))

    def _describe(self, stopped: bool) -> Heartbeat:
        position, records = self._instructions.orders.done, self._service.database.records
        status = assess(self._settings)
        withdrawn = list(map(short_hash, sql.withdrawn(records)))
        kept = [problem.names for problem in status.problems if problem.cause == StatusCause.ERASED_KEPT]
        worst = min(status.problems, key=lambda problem: problem.cause.fixer is Fixer.NOBODY, default=None)
        return Heartbeat(
            stand_id=status.stand_id,
            run_id=self._run_id,
            host=socket.gethostname(),
            twin_host=self._clones.twin_host,
            interval_s=self._interval_s,
            stopped=stopped,
            version=__version__,
            event=status.event,
            full_prefix=self._settings.layout.full_prefix,
            link=status.link,
            stored=status.stored_this_event,
            waiting=status.waiting,
            oldest_waiting_s=status.oldest_waiting_s,
            failed=len(status.failures),
            disk_free_bytes=status.disk_free_bytes,
            safe_to_pack_up=status.safe_to_pack_up,
            verdict=status.verdict,
            problem=worst.text if worst else None,
            problem_passes=bool(worst and worst.cause.fixer is Fixer.NOBODY),
            bookings_revision=self._instructions.revision,
            log_id=position.log_id,
            orders_done=position.done,
            erased_files_kept=sum(map(len, kept)),
            withdrawn_count=len(withdrawn),
            withdrawn=withdrawn,
            unstored=self._unstored(status),
            machine=self._service.ledger.machine(),
            last_photo_at=self._last_photo_at(),
        )

    def _last_photo_at(self) -> float | None:
        if not (last := history.last_picked_up(self._service.database.records)):
            return None
        photo, seen_at = last
        clock = self._bucket.clock
        return round(max(photo.origin.arrived_at or min(seen_at + (clock.skew_s or 0), clock.now()), 0))

    def _unstored(self, status: Status) -> dict[str, int]:
        records = self._service.database.records
        reasons = (failure.reason for failure in status.failures)
        failed = [reason.photo.sha256 for reason in reasons if reason.photo and not reason.original_stored]
        not_picked_up = Counter({status.event: max(status.waiting - sql.count_unfinished(records), 0)})
        return dict(not_picked_up + Counter(sql.unstored(records, failed)))
