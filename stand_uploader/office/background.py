"""What a running office does by itself: it follows the bucket, finishes decisions, and runs its duties.

Rented buckets charge for requests. A round with nothing to do makes five at most, and so stays under ten a minute.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from stand_uploader.errors import Problem, StandCause, UploaderError
from stand_uploader.logs import log
from stand_uploader.office import reading
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.freshness import Freshness
from stand_uploader.office.reconcile import instructions, reconcile
from stand_uploader.threads import Pause, Periodic

ROUND = Pause(most_s=32, least_s=2)
ROUND_AFTER_FAILURE = Pause(most_s=10, least_s=2)
HEARTBEATS_A_ROUND = 2  # the listing alone shows that a stand has gone quiet; the others' turn comes later
THOROUGH_EVERY_S = 2 * 3600
BY = "the office"


@dataclass
class Progress:
    doing: str
    total: int
    done: int = 0

    def tick(self) -> None:
        self.done += 1


class Background:
    """One thread reads and runs the duties, and another reconciles, so that a long move holds up no alert."""

    def __init__(self, office: BackOffice) -> None:
        self.office = office.acting_for(BY)
        self.fresh = Freshness(office, on_read=lambda: self._rounds.wake())
        self.duties: dict[str, Callable[[], None]] = {}  # by what they do; each runs after a round has read the bucket
        self.problems: dict[str, Problem] = {}  # by what failed; it is tried again
        self.progress: list[Progress] = []
        self._rounds, self._work = Periodic("rounds", self._round), Periodic("reconcile", self._reconcile)
        self._thorough_at = -math.inf
        self._asked = self._finished = 0

    def start(self) -> None:
        self._rounds.start()
        self._work.start(after_s=math.inf)

    def decided(self) -> None:
        """Carries a new decision out now."""
        self._asked += 1
        self._work.wake()

    @property
    def is_carrying_out(self) -> bool:
        """Whether work on a decision is waiting or under way."""
        return self._finished < self._asked or bool(self.progress)

    def _round(self) -> Pause:
        has_read = False
        with self._attempt("Reading the bucket"):
            if not self._rounds.was_woken:  # otherwise a viewer's refresh has just done it
                reading.catch_up(self.office, most_heartbeats=HEARTBEATS_A_ROUND)
            self._work.wake()
            is_cold = not self.office.index.database.note("read thoroughly")
            if is_cold or time.monotonic() - self._thorough_at > THOROUGH_EVERY_S:
                self._read_thoroughly()
            reading.read_due_events(self.office)
            has_read = True
        if not has_read:
            return ROUND_AFTER_FAILURE
        self._work.wake()
        for doing, duty in self.duties.items():
            with self._attempt(doing):
                duty()
        return ROUND

    def _read_thoroughly(self) -> None:
        """Finds what no heartbeat or decision points to, such as objects that somebody changed by hand."""
        reading.catch_up(self.office)
        self.office.read_decisions(from_the_start=True)
        instructions.read_all(self.office)
        reading.read_bucket(self.office.acting_for(BY, self._show))
        self.office.index.database.set_note("read thoroughly", True)
        self._thorough_at = time.monotonic()

    def _reconcile(self) -> Pause:
        asked = self._asked
        with self._attempt("Carrying out decisions"):
            reconcile(self.office.acting_for(BY, self._show))
        self._finished = asked
        return Pause(most_s=math.inf, least_s=ROUND.least_s if self.problems else 0)

    @contextmanager
    def _show(self, doing: str, total: int) -> Iterator[Progress]:
        self.progress.append(progress := Progress(doing, total))
        try:
            yield progress
        finally:
            self.progress.remove(progress)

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
