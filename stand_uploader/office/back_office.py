"""One bucket as the office sees it. Every use case takes a `BackOffice`, whether a command or a page calls it."""

import copy
import hashlib
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from stand_uploader.office import decisions, earlier, lock
from stand_uploader.office.decisions import NUMBER_DIGITS, Decision, Recorded, What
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
        self.cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        with lock.locked(self.objects, self.cache / "office.lock", self._office_id()) as require_lock:
            self.read_decisions()
            yield require_lock

    def decide(self, what: What | Callable[[], What | None]) -> Recorded | None:
        """Records a decision, which holds once this returns. The work that it calls for is left to `reconcile`.

        Give a function for a decision that depends on earlier ones. It runs under the lock, and may raise or give None.
        """
        with self.locked() as require_lock:
            if not (decided := what() if callable(what) else what):
                return None
            number = int(self.index.decisions.last_id()[:NUMBER_DIGITS]) + 1
            decision = Decision(at=self.now(), by=self.by, what=decided)
            recorded = Recorded(f"{number:0{NUMBER_DIGITS}}-{os.urandom(4).hex()}", decision)
            require_lock()
            self.objects.put(decisions.object_name(recorded.id), decisions.encode(decision), "application/json")
            self.index.learn([recorded])
            require_lock()
            return recorded

    def read_decisions(self, *, from_the_start: bool = False) -> None:
        """One listing, from the last number that the index has. If that decision is gone, so is all that it cached."""
        last = self.index.decisions.last_id()
        known = self.index.decisions.ids() if from_the_start else {last}
        after = "" if from_the_start else layout.DECISIONS + last[:NUMBER_DIGITS]
        listed = self.objects.listing(layout.DECISIONS, after=after)
        ids = {each_id for each in listed if (each_id := decisions.id_in(each.name))}
        if any(not each.startswith(decisions.EARLIER) for each in known - ids):
            self.index.database.clear()  # the bucket was restored or made afresh
            return self.read_decisions()
        if from_the_start or self.index.database.note("earlier") is None:
            earlier.read(self.objects, self.index, self.show)

        def fetch(decision_id: str) -> Recorded:
            name = decisions.object_name(decision_id)
            return Recorded(decision_id, decisions.decode(name, self.objects.get(name) or b""))

        new = sorted(ids - known)
        return self.index.learn(list(shown(self.show, "Reading decisions", len(new), in_parallel(fetch, new))))

    def _office_id(self) -> str:
        return hashlib.sha256(
            repr((socket.gethostname(), self.cache, os.stat(self.cache).st_ino)).encode()
        ).hexdigest()[:16]
