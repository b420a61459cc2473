"""Runs the engine: one inbox, one thread, and the timers."""

import heapq
import itertools
import math
import queue
import threading
import time
from collections.abc import Callable

from stand_uploader.stand.core.effects import Effect, Timer
from stand_uploader.stand.core.engine import Engine
from stand_uploader.stand.core.messages import Message
from stand_uploader.stand.core.snapshot import Snapshot
from stand_uploader.threads import Liveness, spawn

TIMER_STEP_S = 0.05  # timers that fall due together fire together, so that their moves share a flush


class EngineThread:
    def __init__(self) -> None:
        self.snapshot = Snapshot()
        self.liveness = Liveness(300)
        self._inbox: queue.SimpleQueue[Message | threading.Event] = queue.SimpleQueue()
        self._timers: list[tuple[float, int, Message]] = []
        self._order = itertools.count()

    def start(self, engine: Engine, perform: Callable[[Effect], None]) -> None:
        spawn("engine", self._run, engine, perform)

    def send(self, message: Message) -> None:
        self._inbox.put(message)

    def catch_up(self) -> Snapshot:
        """The snapshot after all messages sent so far. If the engine lags, it says that work is unfinished."""
        self._inbox.put(handled := threading.Event())
        if handled.wait(1):
            return self.snapshot
        return self.snapshot._replace(is_idle=False, is_drained=False, has_unsaved_orders=True)

    def _run(self, engine: Engine, perform: Callable[[Effect], None]) -> None:
        while True:
            message, now = self._next(), time.monotonic()
            if isinstance(message, threading.Event):
                self.snapshot = engine.snapshot(now)
                message.set()
                continue
            with self.liveness:
                effects = engine.handle(message, now)
                self.snapshot = engine.snapshot(now)  # first, so that a listener never sees an older one
                for effect in effects:
                    if isinstance(effect, Timer):
                        due = math.ceil((now + effect.after_s) / TIMER_STEP_S) * TIMER_STEP_S
                        heapq.heappush(self._timers, (due, next(self._order), effect.message))
                    else:
                        perform(effect)
            del message, effects  # they may hold a photo's bytes

    def _next(self) -> Message | threading.Event:
        if not self._timers:
            return self._inbox.get()
        try:
            if (wait_s := self._timers[0][0] - time.monotonic()) > 0:
                return self._inbox.get(timeout=wait_s)
        except queue.Empty:
            pass
        return heapq.heappop(self._timers)[2]
