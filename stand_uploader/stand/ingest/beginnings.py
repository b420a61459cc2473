"""When the writing of each file began, which decides whose series a shot joins.

That may be long before the file has its final name, since many programs write under a temporary one.
"""

import math
import time
from collections.abc import Iterable
from typing import NamedTuple

MOST_NAMES = 1000
RENAME_S = 1  # between the two events of one rename, at most


class Beginning(NamedTuple):
    """A file's writing began between these two monotonic times."""

    earliest: float
    latest: float

    @classmethod
    def now(cls, *, or_since: float = math.inf) -> "Beginning":
        return cls(min(now := time.monotonic(), or_since), now)


class HeardBeginnings:
    """Follows files through their events, in a folder that has them."""

    def __init__(self) -> None:
        self._by_name: dict[str, Beginning] = {}
        self._open: set[str] = set()  # written to, and not closed since
        self._leaving: Beginning | None = None  # of the file that is half-way through a rename
        self._left_at = -math.inf

    def created(self, name: str) -> Beginning:
        self._open.add(name)
        return self._note(name, Beginning.now())

    def written(self, name: str) -> bool:
        """Says whether this is the first write since the file was closed. It may add to a shot, or replace it."""
        if name in self._open:
            return False
        self._open.add(name)
        before = self._by_name.get(name)
        self._note(name, Beginning.now(or_since=before.earliest if before else -math.inf))
        return True

    def closed(self, name: str) -> None:
        self._open.discard(name)

    def moved_from(self, name: str) -> None:
        self._open.discard(name)
        self._leaving, self._left_at = self._by_name.pop(name, Beginning.now(or_since=-math.inf)), time.monotonic()

    def moved_to(self, name: str) -> Beginning:
        """A file that comes from outside the folder begins with its arrival."""
        leaving, self._leaving = self._leaving, None
        return self._note(name, leaving if leaving and time.monotonic() - self._left_at < RENAME_S else Beginning.now())

    def _note(self, name: str, beginning: Beginning) -> Beginning:
        self._by_name.pop(name, None)
        self._by_name[name] = beginning
        if len(self._by_name) > MOST_NAMES:
            del self._by_name[oldest := next(iter(self._by_name))]
            self._open.discard(oldest)
        return beginning


class PolledBeginnings:
    """Compares each listing of a folder with the one before."""

    def __init__(self) -> None:
        self._listed_at = -math.inf
        self._absent_at: dict[str, float] = {}  # for each name that is no photo's, the last listing that lacked it

    def after_listing(self, began_at: float, other_names: Iterable[str]) -> Beginning:
        """For the photos that are new in this listing. Any other name that has gone may have become one of them."""
        before, self._absent_at = self._absent_at, {}
        for name in other_names:
            self._absent_at[name] = before.pop(name, self._listed_at)
        earliest, self._listed_at = min(before.values(), default=self._listed_at), began_at
        return Beginning.now(or_since=earliest)
