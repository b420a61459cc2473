"""Threads that can be seen to hang, and pools of them."""

import math
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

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

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_ARENA_MAX, 1)


def return_free_memory() -> None:
    """glibc keeps what a busy moment has needed, unless it is asked."""
    import ctypes

    if sys.platform == "linux" and (malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        malloc_trim(0)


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


class Pause(NamedTuple):
    """How long a periodic task rests. Waking it cuts the rest short, but not below `least_s`."""

    most_s: float
    least_s: float = 0


UNTIL_WOKEN = Pause(math.inf)


class Periodic:
    """Does `work` again and again on a thread of its own. Each round says how long to rest before the next."""

    def __init__(self, name: str, work: Callable[[], Pause]) -> None:
        self.is_working = False
        self.was_woken = False  # whether `wake` asked for the present round
        self._name, self._work = name, work
        self._woken = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, after_s: float = 0) -> None:
        """Only the first call counts."""
        self._thread = self._thread or spawn(self._name, self._run, Pause(after_s))

    def wake(self) -> None:
        """During a round, this asks for another."""
        self._woken.set()

    @property
    def owes_round(self) -> bool:
        """Whether a round that `wake` asked for has yet to end."""
        return self._woken.is_set() or self.was_woken

    def _run(self, rest: Pause) -> None:
        while True:
            pause(least_s := min(rest))
            self._woken.wait(min(rest.most_s - least_s, threading.TIMEOUT_MAX))
            self.is_working, self.was_woken = True, self._woken.is_set()
            if self.was_woken:
                self._woken.clear()
            rest = self._work()
            self.is_working = self.was_woken = False


class Liveness:
    """Wraps each piece of a loop's work. A loop that waits for work is healthy; one that hangs in it is not."""

    def __init__(self, limit_s: float) -> None:
        self._limit_s = limit_s
        self._last_beat = math.inf

    def beat(self) -> None:
        self._last_beat = time.monotonic()

    def __enter__(self) -> None:
        self.beat()

    def __exit__(self, *_: object) -> None:
        self._last_beat = math.inf

    @property
    def quiet_s(self) -> float:
        """How long the present piece of work has shown no progress. 0 while there is none."""
        return max(time.monotonic() - self._last_beat, 0)

    @property
    def stuck(self) -> bool:
        return self.quiet_s > self._limit_s


class Pool(Generic[T]):
    """Threads that each do one item at a time."""

    def __init__(self, name: str, size: int, work: Callable[[T, Liveness], None], *, limit_s: float) -> None:
        self.livenesses = [Liveness(limit_s) for _ in range(size)]
        self._items: queue.SimpleQueue[T] = queue.SimpleQueue()
        self._work = work
        for liveness in self.livenesses:
            spawn(name, self._run, liveness)

    def put(self, item: T) -> None:
        self._items.put(item)

    def _run(self, liveness: Liveness) -> None:
        while True:
            item = self._items.get()
            with liveness:
                self._work(item, liveness)
            del item  # it may hold a photo's bytes


class BatchWorker(Generic[T]):
    """One thread that does all waiting items together. Unless one is urgent, it gathers for a moment first."""

    GATHER_S, MOST = 0.1, 200

    def __init__(self, name: str, work: Callable[[list[T], Liveness], None], *, limit_s: float) -> None:
        self.liveness = Liveness(limit_s)
        self._items: queue.SimpleQueue[T] = queue.SimpleQueue()
        self._urgent = threading.Event()
        self._work = work
        spawn(name, self._run)

    def put(self, item: T, *, is_urgent: bool) -> None:
        self._items.put(item)
        if is_urgent:
            self._urgent.set()

    def _run(self) -> None:
        while True:
            batch = [self._items.get()]
            self._urgent.wait(self.GATHER_S)
            self._urgent.clear()
            while len(batch) < self.MOST and not self._items.empty():
                batch.append(self._items.get())
            with self.liveness:
                self._work(batch, self.liveness)
