"""Does many requests side by side, and shows how far they are."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from multiprocessing.pool import ThreadPool
from typing import Protocol, TypeVar

from stand_uploader.s3.objects import CONNECTIONS

T = TypeVar("T")
R = TypeVar("R")

HEAVY_AT_ONCE = 3  # listings and deletions; with more, a small server answers none of them in time


class Meter(Protocol):
    def tick(self) -> None: ...


# Shows progress, given what is being done and how many steps it has.
Show = Callable[[str, int], AbstractContextManager[Meter]]


class _Unseen:
    def tick(self) -> None:
        pass


@contextmanager
def show_nothing(doing: str, total: int) -> Iterator[Meter]:
    yield _Unseen()


def in_parallel(work: Callable[[T], R], things: Collection[T], at_once: int = CONNECTIONS) -> Iterator[R]:
    """The results in order. Unlike an executor, this pool does not wait for a stalled request after Ctrl-C."""
    if len(things) < 2:
        yield from map(work, things)
        return
    with ThreadPool(min(at_once, len(things))) as pool:
        yield from pool.imap(work, things)


def shown(show: Show, doing: str, total: int, results: Iterable[R]) -> Iterator[R]:
    if total:
        with show(doing, total) as meter:
            for result in results:
                meter.tick()
                yield result


def grouped(things: Iterable[T], key: Callable[[T], R]) -> dict[R, list[T]]:
    groups = defaultdict(list)
    for thing in things:
        groups[key(thing)].append(thing)
    return dict(groups)


def batches(things: Sequence[T], size: int) -> list[Sequence[T]]:
    return [things[start : start + size] for start in range(0, len(things), size)]
