"""One bucket as the office sees it. Every use case takes a `BackOffice`, whether a command or a page calls it."""

import copy
import hashlib
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from stand_uploader.office import decisions, earlier, lock
from stand_uploader.office.decisions import EARLIER, NUMBER_DIGITS, Decision, Recorded, What
from stand_uploader.office.index import Index, cache_folder
from stand_uploader.office.photo import Folders
from stand_uploader.office.schedule import Schedule
from stand_uploader.office.work import Show, in_parallel, show_nothing, shown
from stand_uploader.protocol import layout
from stand_uploader.s3.objects import Objects
from stand_uploader.settings import Office

RequireLock = Callable[[], None]


class BackOffice:
    """Threads may share it. Whatever reaches the bucket raises UploaderError if it cannot."""

    def __init__(self, settings: Office, by: str, show: Show = show_nothing) -> None:
        """`by` is who makes the decisions, and `show` shows the progress of long work."""
        self.settings, self.by, self.show = settings, by, show
        self.objects = Objects(settings.store)
        self.folders = Folders(settings.layout)
        self.cache = cache_folder(settings)
        self.index = Index(self.cache, self.folders)
        self.has_locked = False

    def acting_for(self, by: str, show: Show = show_nothing) -> Self:
        """With the same connections and index."""
        other = copy.copy(self)
        other.by, other.show = by, show
        return other

    @property
    def schedule(self) -> Schedule:
        return self.index.decisions.schedule()

    def now(self) -> float:
        """By the server's clock."""
        return self.objects.now()

    @contextmanager
    def locked(self) -> Iterator[RequireLock]:
        """Inside, the index has every decision, and no other office can add one. It cannot be nested."""
        with self._lock() as require_lock:
            self.read_decisions()
            yield require_lock

    def decide(self, what: What | Callable[[], What | None]) -> Recorded | None:
        """Records a decision, which holds once this returns. The work that it calls for is left to `reconcile`.

        Give a function for a decision that depends on earlier ones. It runs under the lock, and may raise or give None.
        """
        with self._lock() as require_lock:
            last = self.read_decisions()
            if not (decided := what() if callable(what) else what):
                return None
            if last.startswith(EARLIER):
                earlier.shut_out_old_offices(self.objects)
            decision = Decision(at=self.now(), by=self.by, what=decided)
            recorded = Recorded(decisions.id_after(last), decision)
            require_lock()
            self.objects.put(decisions.object_name(recorded.id), decisions.encode(decision), "application/json")
            if last.startswith(EARLIER) or not self.index.learn([recorded], after=last):
                self.read_decisions()
            require_lock()
            return recorded

    def read_decisions(self, *, from_the_start: bool = False) -> str:
        """Lists them from the last one that the index has, and returns the id of the latest."""
        last = self.index.decisions.last_id()
        known = self.index.decisions.ids() if from_the_start else {last}
        after = "" if from_the_start else layout.DECISIONS + last[:NUMBER_DIGITS]
        listed = self.objects.listing(layout.DECISIONS, after=after)
        ids = {each_id for each in listed if (each_id := decisions.id_in(each.name))}
        if any(not each.startswith(EARLIER) for each in known - ids):
            self.index.database.clear()  # the bucket was restored or made afresh, so nothing that was cached holds
            return self.read_decisions()
        # Until the first decision, an office of release 0.2 may still add to its own records.
        if from_the_start or last.startswith(EARLIER) or not earlier.was_read(self.index):
            earlier.read(self.objects, self.index, self.show, with_moves=bool(ids) or not earlier.was_read(self.index))

        def fetch(decision_id: str) -> Recorded:
            name = decisions.object_name(decision_id)
            return Recorded(decision_id, decisions.decode(name, self.objects.get(name) or b""))

        new = sorted(ids - known)
        fetched = list(shown(self.show, "Reading decisions", len(new), in_parallel(fetch, new)))
        return max(ids, default=EARLIER) if self.index.learn(fetched, after=last) else self.read_decisions()

    @contextmanager
    def _lock(self) -> Iterator[RequireLock]:
        self.cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        with lock.locked(self.objects, self.cache / "office.lock", self._office_id()) as require_lock:
            self.has_locked = True
            yield require_lock

    def _office_id(self) -> str:
        """The same for all processes that share this cache folder, and so its lock file."""
        folder = socket.gethostname(), self.cache, os.stat(self.cache).st_ino
        return hashlib.sha256(repr(folder).encode()).hexdigest()[:16]
