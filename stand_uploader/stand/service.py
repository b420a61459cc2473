"""The service: it sets everything up, ticks, and drains on a signal."""

import os
import queue
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from stand_uploader import __version__, disk
from stand_uploader.errors import AlreadyRunningError, Problem
from stand_uploader.logs import log
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.s3.client import Bucket
from stand_uploader.settings import Settings
from stand_uploader.stand import state_change
from stand_uploader.stand.core.messages import AddressesChanged, Report
from stand_uploader.stand.core.snapshot import Snapshot
from stand_uploader.stand.storage import addresses, calendar, runtime_status, state_history
from stand_uploader.stand.storage.database.writer import Database, open_ledger
from stand_uploader.stand.storage.locks import lock_state
from stand_uploader.stand.storage.runtime_status import RuntimeStatus
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.stand.workers.engine_thread import EngineThread
from stand_uploader.stand.workers.pipeline import Pipeline
from stand_uploader.threads import pause
from stand_uploader.uptime import uptime_s

TICK_S = 0.5
SOON_S = 0.01
LAST_FLUSH_S = 1.0
RATE_TICKS = 30


class Service:
    """Tasks attach themselves through the service's lists of callbacks, before `start`."""

    def __init__(self, settings: Settings, *, once: bool = False) -> None:
        signal.signal(signal.SIGIO, signal.SIG_IGN)  # sent when a writer opens a file that we hold a lease on
        self._signals: queue.SimpleQueue[int] = queue.SimpleQueue()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: self._signals.put(number))
        threading.excepthook = _die
        sys.setswitchinterval(0.001)  # a new photo needs the GIL many times, each after a backlog's turn
        self.settings, self.state = settings, StateDir(settings.state_dir)
        self.bucket = Bucket(settings.store)
        self.renderer = PreviewRenderer(settings.preview, self.state.logos)
        state_change.refuse_to_leave_work(settings, once=once)
        self._lock = _open_state(self.state)
        self.ledger = open_ledger(self.state)
        state_change.take_over(settings, self.ledger)
        state_history.remember(settings)
        self._engine = EngineThread()
        self.send = self._engine.send
        self.database = Database(self.state, partial(self.report, "records"))
        self._pipeline = Pipeline(settings, self.bucket, self.renderer, self.database, self._engine, once=once)
        self.series = self._pipeline.series

        self.listeners = self._pipeline.listeners  # called with each Step on the engine's thread, so they must not wait
        self.on_rescan: list[Callable[[], None]] = []  # called when a command has changed something on the disk
        self.on_tick: list[Callable[[], None]] = []  # called twice a second, also during the drain
        self.on_stop: list[Callable[[], None]] = []  # called once, after the drain
        self.unfinished: list[Callable[[], bool]] = []  # the drain and `run --once` wait while one says yes

        self._scope = runtime_status.scope_of(settings.folders)
        self._published: RuntimeStatus | None = None
        self._sent: deque[tuple[float, int]] = deque(maxlen=RATE_TICKS)
        self._next_tick = 0.0
        self._noted_event: str | None = None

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
        self._pipeline.start()

    def run(self, until: Callable[[], bool] | None = None) -> None:
        """Returns when `until` says so, or after the drain that a signal starts."""
        if self._wait(until or (lambda: False), SOON_S if until else TICK_S):
            self._drain()
        self._publish()
        for callback in self.on_stop:
            callback()
        log.info("stopped", waiting=self.waiting)

    def follow_office(self, read_instruction: Callable[[], None]) -> None:
        """`read_instruction` is called before the first upload, and before each try in an outage."""
        self._pipeline.reconnector.read_instruction = read_instruction

    def hear_office(self) -> None:
        """Returns once the records show the office's latest orders. Raises RetryableError if they cannot be read."""
        if read_instruction := self._pipeline.reconnector.read_instruction:
            read_instruction()

    def wait_until_orders_are_saved(self) -> None:
        while self._engine.catch_up().has_unsaved_orders:
            pause(SOON_S)

    def report(self, topic: str, problem: Problem | None) -> None:
        """Shows in `status` until the topic is cleared, and is logged once."""
        self.send(Report(topic, problem))

    def clear(self, topic: str) -> None:
        self.report(topic, None)

    @property
    def snapshot(self) -> Snapshot:
        return self._engine.snapshot

    @property
    def waiting(self) -> int:
        return self.snapshot.waiting + self._pipeline.unread

    @property
    def draining(self) -> bool:
        return self._pipeline.draining

    @property
    def is_healthy(self) -> bool:
        return self._pipeline.is_healthy

    @property
    def is_idle(self) -> bool:
        """Whether all work is done.

        A file passes from a reader to the engine. So the engine is asked both before and after the readers.
        """
        before = self.snapshot
        if not (before.is_idle and self._pipeline.has_read_all):
            return False
        return self._engine.catch_up() == before and not self._tasks_are_busy()

    def _tasks_are_busy(self) -> bool:
        return any(is_busy() for is_busy in self.unfinished)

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
        if runtime_status.was_asked_for_rescan(self.state):
            self.send(AddressesChanged(addresses.load(self.settings)))
            self._pipeline.rescan()
            for callback in self.on_rescan:
                callback()
        self._pipeline.tick()
        self.database.return_to_disk()
        self._note_event()
        self._publish()
        for callback in self.on_tick:
            callback()

    def _note_event(self) -> None:
        event = self.snapshot.calendar.event_at(
            calendar.boot_id(), uptime_s(), unless_booked=self.settings.layout.event
        )
        if event != self._noted_event:
            with suppress(OSError):
                calendar.note_event(self.state, event)
            self._noted_event = event

    def _publish(self) -> None:
        snapshot, skew_s = self.snapshot, self.bucket.clock.skew_s
        now = RuntimeStatus(
            running=True,
            event=self.settings.layout.event,
            scope=self._scope,
            link=snapshot.link,
            problems=list(snapshot.problems),
            fix=snapshot.holdup.fix if snapshot.holdup else None,
            clock_skew_s=None if skew_s is None else round(skew_s),
            bytes_per_s=self._rate(snapshot),
        )
        if now == self._published:
            return
        if now.clock_is_wrong and not (self._published and self._published.clock_is_wrong):
            log.warning("the stand's clock is wrong, signing with the server's", server_ahead_s=now.clock_skew_s)
        self._published = now if runtime_status.publish(self.state, now) else None

    def _rate(self, snapshot: Snapshot) -> int | None:
        if not snapshot.waiting:
            self._sent.clear()
        self._sent.append((time.monotonic(), snapshot.sent_bytes))
        (began, before), (ended, after) = self._sent[0], self._sent[-1]
        return round((after - before) / (ended - began)) if ended - began > 1 else None

    def _drain(self) -> None:
        self._pipeline.drain()
        log.info("stopping", waiting=self.waiting)
        deadline = time.monotonic() + self.settings.shutdown_timeout_s

        def is_over() -> bool:
            snapshot = self._engine.catch_up()
            if snapshot.link == "down" or time.monotonic() > deadline:
                return True
            folders = (folder for folder in self.settings.folders if folder.dir in snapshot.moving_in)
            return snapshot.is_drained and all(map(self._pipeline.hangs, folders)) and not self._tasks_are_busy()

        def is_on_disk() -> bool:
            return not self._pipeline.is_reading and self._engine.catch_up().is_saved

        if not self._wait(is_over, SOON_S):
            # What arrived a moment ago still gets its safety copy, and with it its destination, onto the disk.
            last_call = time.monotonic() + LAST_FLUSH_S
            self._wait(lambda: is_on_disk() or time.monotonic() > last_call, SOON_S)


def _open_state(state: StateDir) -> int:
    """Makes the state folder ready. Returns the descriptor that holds its lock."""
    state.root.mkdir(mode=0o750, parents=True, exist_ok=True)
    lock = lock_state(state.root)
    state.attempts.mkdir(exist_ok=True)
    disk.make_folder(state.copies)
    disk.remove_unfinished(state.root)
    return lock


def _die(failure: threading.ExceptHookArgs) -> None:
    """A service with a dead thread would look alive and do nothing. systemd starts it again."""
    try:
        if isinstance(failure.exc_value, AlreadyRunningError):
            log.error("already running", reason=str(failure.exc_value), fix=failure.exc_value.hint)
        else:
            log.error("a thread died", exc_info=failure.exc_value)
    finally:
        os._exit(1)
