"""Threads that can be seen to hang, and a queue that hands work over in batches."""

import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
M_ARENA_MAX = -8


def spawn(name: str, work: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=args, name=name, daemon=True)
    thread.start()
    return thread


def pause(seconds: float) -> None:
    """Unlike `time.sleep`, it works under faketime, with which wrong clocks are tested."""
    threading.Event().wait(seconds)


def share_one_heap() -> None:
    """glibc gives each thread a heap of its own, and each would keep the largest picture it ever held."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)


_overdue: dict[object, threading.Thread] = {}


def within(seconds: float, work: Callable[[], T], *, about: object) -> T:
    """The result of `work`, or TimeoutError: a call on a dead share may never return.

    While one call `about` something hangs, no second is made, so threads do not pile up.
    """
    results: list[T] = []
    errors: list[Exception] = []

    def attempt() -> None:
        try:
            results.append(work())
        except Exception as error:
            errors.append(error)

    if not ((thread := _overdue.get(about)) and thread.is_alive()):
        thread = spawn("within", attempt)
        thread.join(seconds)
    if errors:
        raise errors[0]
    if not results:
        _overdue[about] = thread
        raise TimeoutError("It does not answer")
    return results[0]


class Liveness:
    """Wraps each piece of a loop's work. A loop that waits for work is healthy; one stuck in it is not."""

    def __init__(self, limit_s: float) -> None:
        self._limit_s = limit_s
        self._deadline = math.inf

    def beat(self) -> None:
        self._deadline = time.monotonic() + self._limit_s

    def __enter__(self) -> None:
        self.beat()

    def __exit__(self, *_: object) -> None:
        self._deadline = math.inf

    @property
    def stuck(self) -> bool:
        return time.monotonic() > self._deadline


class Batches(Generic[T]):
    """Items come out when due, all at once, so that one flush serves many."""

    TICK_S = 0.1

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._items: list[tuple[float, int, T]] = []
        self._order = itertools.count()

    def put(self, item: T, *, after_s: float | None = None) -> None:
        """Due now, or on the first tick once `after_s` has passed."""
        due = 0.0
        if after_s is not None:
            due = math.ceil((time.monotonic() + after_s) / self.TICK_S) * self.TICK_S
        with self._changed:
            if not self._items or due < self._items[0][0]:
                self._changed.notify()
            heapq.heappush(self._items, (due, next(self._order), item))

    def hurry(self) -> None:
        with self._changed:
            self._items = sorted((0.0, order, item) for _, order, item in self._items)
            self._changed.notify()

    def take(self, most: int = 200) -> list[T]:
        with self._changed:
            while True:
                now = time.monotonic()
                batch: list[T] = []
                while self._items and self._items[0][0] <= now and len(batch) < most:
                    batch.append(heapq.heappop(self._items)[2])
                if batch:
                    return batch
                self._changed.wait(self._items[0][0] - now if self._items else None)
