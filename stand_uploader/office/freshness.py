"""Brings the index up to date for whoever is looking. Any number of viewers cost the bucket as much as one."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from stand_uploader.errors import RetryableError, ServerCause
from stand_uploader.office import reading
from stand_uploader.office.back_office import BackOffice
from stand_uploader.protocol import layout
from stand_uploader.threads import spawn

DECISIONS_S, PHOTOS_S = 1.8, 1.0  # a caller waits rather than use a refresh that began longer ago
RENEW_AT = 0.6  # of that age, so that under steady use nobody has to wait
PATIENCE_S = 10
WHOLE_EVERY_S = 30  # finds a photo whose key is older than the last one's, as from a camera with a slow clock
MANY_PHOTOS = 1000  # beyond which whole listings are rarer in proportion, or they would never pause
FEW_PHOTOS = 50  # for which a whole listing costs less than one for each stand


class SharedRefresh:
    """Runs `work` on a thread of its own, one run at a time. Callers share its outcome, an error too."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._run: Future[None] | None = None
        self._began = self._good_since = -math.inf  # when the latest run began, and the latest that succeeded

    def renew_after(self, age_s: float) -> tuple[Future[None], float]:
        """Starts a run if the last one is over and began longer ago. Gives the latest run, and when it began."""
        with self._lock:
            now = time.monotonic()
            if not self._run or (self._run.done() and now - self._began > age_s):
                self._run, self._began = Future(), now
                spawn("refresh", self._do, self._run, now)
            return self._run, self._began

    def require(self, oldest_s: float) -> None:
        """Returns once a run has succeeded that began at most `oldest_s` before the call."""
        since = time.monotonic() - oldest_s
        while True:
            run, began = self.renew_after(RENEW_AT * oldest_s)
            if self._good_since >= since:
                return
            try:
                # Counted from the run's start, so that a silent server does not tie up a thread for each viewer.
                run.result(max(began + PATIENCE_S - time.monotonic(), 0))
            except TimeoutError:
                text = "The bucket is slow to answer, or there is much to read after a fresh start."
                raise RetryableError(ServerCause.STALLED, text, "Try again in a moment.") from None
            if began >= since:
                return

    def _do(self, run: Future[None], began: float) -> None:
        try:
            self._work()
        except Exception as error:
            run.set_exception(error)
        else:
            self._good_since = began
            run.set_result(None)


class Freshness:
    """Call a method before reading the index. Each raises UploaderError if the bucket fails or is too slow."""

    def __init__(self, office: BackOffice, on_read: Callable[[], None] = lambda: None) -> None:
        """`on_read` is called after each refresh of the decisions, which may have brought work."""
        self._office, self._on_read = office, on_read
        self._decisions = SharedRefresh(self._catch_up)
        self._events: dict[str, _EventRefresh] = {}

    def decisions(self) -> None:
        """Decisions, withdrawals and heartbeats."""
        if not reading.has_caught_up(self._office):  # the cache is new, or has been deleted
            self._events.clear()
            self._decisions.require(oldest_s=0)
        self._decisions.require(DECISIONS_S)

    def event(self, name: str) -> None:
        """The decisions, and the event's new photos."""
        self.decisions()
        self._refresh_of(name).new_photos.require(PHOTOS_S)

    def running_events(self) -> None:
        """The decisions, and the new photos of the events that are running, and of `unsorted`."""
        self.decisions()
        running = (
            name for name, each in self._office.schedule.events.items() if each.booking.covers(self._office.now())
        )
        refreshes = [self._refresh_of(name).new_photos for name in (*running, layout.UNSORTED)]
        for each in refreshes:  # side by side
            each.renew_after(RENEW_AT * PHOTOS_S)
        for each in refreshes:
            each.require(PHOTOS_S)

    def _refresh_of(self, name: str) -> "_EventRefresh":
        return self._events.get(name) or self._events.setdefault(name, _EventRefresh(self._office, name))

    def _catch_up(self) -> None:
        reading.catch_up(self._office)
        self._on_read()


class _EventRefresh:
    def __init__(self, office: BackOffice, name: str) -> None:
        self._office, self._name = office, name
        self.new_photos, self._whole = SharedRefresh(self._read_new), SharedRefresh(self._read_whole)

    def _read_whole(self) -> None:
        last_move = self._office.index.decisions.last_move_to(self._name)
        reading.read_event(self._office, self._name)
        self._office.index.database.set_note(f"listed {self._name}", last_move)

    def _read_new(self) -> None:
        index = self._office.index
        # Photos that were moved here have old keys, which a listing from the last key on would miss.
        is_listed = index.database.note(f"listed {self._name}") == index.decisions.last_move_to(self._name)
        photos = sum(each.photos for each in index.photos.counts(self._name))
        if is_listed and photos > FEW_PHOTOS:
            reading.read_new_photos(self._office, self._name)
            self._whole.renew_after(WHOLE_EVERY_S * max(photos / MANY_PHOTOS, 1))
        else:
            self._whole.require(oldest_s=0)
