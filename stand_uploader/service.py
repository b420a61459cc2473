"""Wires the parts together, ticks, and drains on a signal."""

import os
import queue
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from stand_uploader import __version__
from stand_uploader.activity import Activity
from stand_uploader.delivery.courier import Courier
from stand_uploader.errors import AlreadyRunningError, Problem, StandCause
from stand_uploader.ingest.folder import Intake
from stand_uploader.logs import log
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.s3.client import Bucket
from stand_uploader.settings import Settings
from stand_uploader.storage import runtime_status, state_history
from stand_uploader.storage.keeper import Spool

TICK_S = 0.5
SOON_S = 0.01
DRAIN_HOLD_S = 2.0
LAST_FLUSH_S = 1.0
RATE_TICKS = 30


class Service:
    def __init__(self, settings: Settings, *, once: bool = False) -> None:
        signal.signal(signal.SIGIO, signal.SIG_IGN)  # sent when a writer opens a file that we hold a lease on
        self._signals: queue.SimpleQueue[int] = queue.SimpleQueue()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: self._signals.put(number))
        threading.excepthook = _die
        sys.setswitchinterval(0.001)  # a new photo needs the GIL a dozen times, each after a backlog's turn
        self.settings = settings
        self.activity = Activity()
        self.bucket = Bucket(settings.store, connections=settings.max_concurrent_uploads + 1)
        self.renderer = PreviewRenderer(settings.preview)
        state_history.register(settings)
        self.spool = Spool(settings, self.activity)
        self.on_tick: list[Callable[[], None]] = []  # called twice a second, also during the drain
        self.on_stop: list[Callable[[], None]] = []  # called once, after the drain
        self.draining = False
        self._courier = Courier(settings, self.spool, self.bucket, self.renderer, self.activity)
        self._intakes = [
            Intake(folder, settings, self.spool, self.renderer, self.activity, once=once) for folder in settings.folders
        ]
        self._scope = runtime_status.scope_of(settings.folders)
        self._published: runtime_status.RuntimeStatus | None = None
        self._sent: deque[tuple[float, int]] = deque(maxlen=RATE_TICKS)
        self._next_tick = 0.0

    def start(self) -> None:
        store = self.settings.store
        log.info(
            "started",
            version=__version__,
            stand_id=self.settings.stand_id,
            endpoint=store.endpoint,
            bucket=store.bucket,
            event_name=self.settings.layout.event,
        )
        self._publish()
        self._courier.start()
        self.spool.start(self._courier.add)
        for intake in self._intakes:
            intake.start()

    def run(self, until: Callable[[], bool] | None = None) -> None:
        """Returns when `until` says so, or after the drain that a signal starts."""
        if self._wait(until or (lambda: False), SOON_S if until else TICK_S):
            self._drain()
        self._publish()
        for callback in self.on_stop:
            callback()
        log.info("stopped", waiting=self.waiting)

    @property
    def waiting(self) -> int:
        return self.spool.waiting + sum(intake.waiting for intake in self._intakes)

    @property
    def undelivered(self) -> int:
        settled = len(self.spool.unrecorded) + sum(len(intake.filer.unfiled) for intake in self._intakes)
        return max(self.waiting - settled, 0)

    @property
    def is_idle(self) -> bool:
        """Work passes from intake to the spool and back, so intake is asked on both sides."""

        def intake_is_idle() -> bool:
            return all(intake.is_idle or intake.pulse.stuck for intake in self._intakes)

        return intake_is_idle() and not self.spool.waiting and intake_is_idle()

    @property
    def is_healthy(self) -> bool:
        """An outage is healthy, and so is a share that hangs: a restart would mend neither."""
        pulses = [self.spool.pulse, *self._courier.pulses]
        for intake in self._intakes:
            if not intake.pulse.stuck:
                pulses += [intake.filer.pulse, *(taker.pulse for taker in intake.takers)]
        return not any(pulse.stuck for pulse in pulses)

    def _wait(self, until: Callable[[], bool], pause_s: float) -> bool:
        """Says whether a signal cut the wait short."""
        while not until():
            if time.monotonic() >= self._next_tick:
                self._tick()
            with suppress(queue.Empty):
                return bool(self._signals.get(timeout=pause_s))
        return False

    def _tick(self) -> None:
        self._next_tick = time.monotonic() + TICK_S - SOON_S
        nudged = runtime_status.was_nudged(self.spool.state)
        for intake in self._intakes:
            if nudged:
                intake.sweep_soon()
            if intake.pulse.stuck:
                problem = Problem(
                    StandCause.FOLDER_HANGS,
                    f"The folder {intake.folder.dir} does not answer.",
                    "Check its share or its disk.",
                )
                self.activity.report(f"folder {intake.folder.dir}", problem)
        self.spool.recorder.return_to_disk()
        self._publish()
        for callback in self.on_tick:
            callback()

    def _publish(self) -> None:
        problems = self.activity.problems.copy()
        ordered = [problems.pop("link")] if "link" in problems else []
        holdups = ordered + list(self.activity.holdups.copy().values())
        skew_s = self.bucket.clock.skew_s
        now = runtime_status.RuntimeStatus(
            running=True,
            event=self.settings.layout.event,
            scope=self._scope,
            link=self.activity.link,
            problems=(ordered + list(problems.values()))[:20],
            fix=holdups[0].fix if holdups else None,
            partly_sent_bytes=self.activity.partly_sent_bytes,
            clock_skew_s=None if skew_s is None else round(skew_s),
            bytes_per_s=self._rate(),
        )
        if now != self._published:
            self._note_clock(now)
            self._published = now if runtime_status.publish(self.spool.state, now) else None

    def _note_clock(self, now: runtime_status.RuntimeStatus) -> None:
        if now.clock_is_wrong and not (self._published and self._published.clock_is_wrong):
            log.warning("the stand's clock is wrong, signing with the server's", server_ahead_s=now.clock_skew_s)

    def _rate(self) -> int | None:
        if not self.spool.waiting:
            self._sent.clear()
        self._sent.append((time.monotonic(), self.activity.sent_bytes))
        (began, before), (ended, after) = self._sent[0], self._sent[-1]
        return round((after - before) / (ended - began)) if ended - began > 1 else None

    def _drain(self) -> None:
        log.info("stopping", waiting=self.waiting)
        self.draining = True
        self._courier.drain()
        for intake in self._intakes:
            intake.stop()
            intake.filer.cap_hold(DRAIN_HOLD_S)
        deadline = time.monotonic() + self.settings.shutdown_timeout_s

        def is_over() -> bool:
            if self.activity.link == "down" or time.monotonic() > deadline:
                return True
            unfiled = (intake.filer.can_progress and not intake.pulse.stuck for intake in self._intakes)
            return self._courier.is_drained and not self.spool.unrecorded and not any(unfiled)

        if not self._wait(is_over, SOON_S):
            # What was taken a moment ago gets its copy, and with it its destination, onto the disk.
            last_call = time.monotonic() + LAST_FLUSH_S
            self._wait(lambda: self._is_at_rest() or time.monotonic() > last_call, SOON_S)

    def _is_at_rest(self) -> bool:
        return not (self.spool.unsecured or any(intake.filer.lock.locked() for intake in self._intakes))


def _die(failure: threading.ExceptHookArgs) -> None:
    """A service with a dead thread would look alive and do nothing. systemd starts it again."""
    try:
        if isinstance(failure.exc_value, AlreadyRunningError):
            log.error("already running", reason=str(failure.exc_value), fix=failure.exc_value.hint)
        else:
            log.error("a thread died", exc_info=failure.exc_value)
    finally:
        os._exit(1)
