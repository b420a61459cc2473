"""What a running office does by itself: it follows the bucket, finishes decisions, alerts, and applies keep-days.

Rented buckets charge for requests. A round with nothing to do makes five at most, and so stays under ten a minute.
"""

import gc
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from stand_uploader.errors import Problem, StandCause, UploaderError
from stand_uploader.logs import log
from stand_uploader.office import concerns, keeping, reading
from stand_uploader.office.alerts.telling import Alerts
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.freshness import Freshness
from stand_uploader.office.reconcile import instructions, reconcile
from stand_uploader.protocol import layout
from stand_uploader.protocol.bookings import DAY_S
from stand_uploader.threads import Pause, Periodic, return_free_memory

ROUND = Pause(most_s=35, least_s=2)
ROUND_AFTER_FAILURE = Pause(most_s=10, least_s=2)
HEARTBEATS_A_ROUND = 2  # the listing alone shows that a stand has gone quiet; the others' turn comes later
THOROUGH_EVERY_S = 2 * 3600
OBJECTS_A_LISTING = 1000
STOP_S = 20
LONG_S = 1  # shorter work would only flicker on the pages
BY, READING = "the office", "Reading the bucket"


@dataclass(eq=False)
class Progress:
    doing: str
    total: int
    done: int = 0
    began: float = field(default_factory=time.monotonic)

    def tick(self) -> None:
        self.done += 1


class Background:
    """One thread reads and sends alerts, and another reconciles, so that a long move holds up no alert."""

    def __init__(self, office: BackOffice) -> None:
        self.office = office.acting_for(BY)
        self.fresh = Freshness(office, on_read=lambda: self._rounds.wake())
        self.alerts = Alerts(self.office)
        self.problems: dict[str, Problem] = {}  # by what failed; it is tried again
        self._progress: list[Progress] = []
        self._rounds, self._work = Periodic("rounds", self._round), Periodic("reconcile", self._reconcile)
        self._thorough_at, self._turn = -math.inf, 0
        self._is_sweep_wanted = False

    def start(self) -> None:
        self._rounds.start()
        self._work.start(after_s=math.inf)

    def stop(self) -> None:
        """Only an alert that is on its way is waited for. All other work is taken up again at the next start."""
        self.alerts.sending.acquire(timeout=STOP_S)

    def decided(self) -> None:
        """Carries a new decision out now."""
        self._work.wake()

    @property
    def long_work(self) -> list[Progress]:
        return [each for each in self._progress.copy() if time.monotonic() - each.began > LONG_S]

    def read_everything(self) -> None:
        """Lists the whole bucket again, soon."""
        self._is_sweep_wanted = True
        self._rounds.wake()

    def _round(self) -> Pause:
        with self._attempt(READING):
            self._read()
        if READING in self.problems:
            return ROUND_AFTER_FAILURE
        self._work.wake()
        with self._attempt("Erasing events whose time is up"):
            if keeping.erase_due(self.office):
                self._work.wake()
        with self._attempt("Sending alerts"):
            self.alerts.tell()
        if not self._rounds.was_woken:  # nobody is looking
            gc.collect()
            return_free_memory()
        return ROUND

    def _read(self) -> None:
        is_cold = not self.office.index.database.note("read thoroughly")
        if is_cold or self._is_sweep_wanted or time.monotonic() - self._thorough_at > THOROUGH_EVERY_S:
            self._read_thoroughly()
        elif not self._rounds.was_woken:  # otherwise a viewer's refresh has just caught up
            before = self._heartbeat_etags()
            reading.catch_up(self.office, most_heartbeats=HEARTBEATS_A_ROUND)
            if self._heartbeat_etags() == before:
                self._read_an_event_in_turn()
        reading.read_due_events(self.office)

    def _heartbeat_etags(self) -> list[str]:
        return [each.etag for each in self.office.index.stands.heartbeats().values()]

    def _read_an_event_in_turn(self) -> None:
        """With the round's two spare requests. A stand with no heartbeats gives no other sign of its photos."""
        now, bookings = self.office.now(), (each.booking for each in self.office.schedule.events.values())
        names = [*(each.event for each in bookings if each.starts_at <= now < each.ends_at + DAY_S), layout.UNSORTED]
        name, self._turn = names[self._turn % len(names)], self._turn + 1
        if sum(each.photos for each in self.office.index.photos.counts(name)) < OBJECTS_A_LISTING:
            reading.read_event(self.office, name)

    def _read_thoroughly(self) -> None:
        """Finds what no heartbeat or decision points to, such as objects that somebody changed by hand."""
        showing = self.office.acting_for(BY, self._show)
        reading.catch_up(showing)
        self.office.read_decisions(from_the_start=True)
        instructions.read_all(self.office)
        self._work.wake()  # what a kill has left undone need not wait for the listings
        concerns.read_backup(self.office)
        reading.read_bucket(showing)
        if self._is_sweep_wanted:
            reading.sweep_all(showing)
        self.office.index.database.set_note("read thoroughly", True)
        self._thorough_at, self._is_sweep_wanted = time.monotonic(), False

    def _reconcile(self) -> Pause:
        with self._attempt("Carrying out decisions"):
            reconcile(self.office.acting_for(BY, self._show))
        return Pause(most_s=math.inf, least_s=ROUND.least_s if self.problems else 0)

    @contextmanager
    def _show(self, doing: str, total: int) -> Iterator[Progress]:
        self._progress.append(progress := Progress(doing, total))
        try:
            yield progress
        finally:
            self._progress.remove(progress)

    @contextmanager
    def _attempt(self, doing: str) -> Iterator[None]:
        """A failure is logged once, and kept for the pages to show."""
        try:
            yield
        except UploaderError as error:
            if doing not in self.problems:
                log.warning("problem", doing=doing, reason=str(error), fix=error.hint)
            self.problems[doing] = error.problem
        except Exception as error:
            if doing not in self.problems:
                log.error("problem", doing=doing, exc_info=error)
            self.problems[doing] = Problem(StandCause.UNKNOWN, "The office met a fault of its own.", "See its log.")
        else:
            if self.problems.pop(doing, None):
                log.info("problem over", doing=doing)
