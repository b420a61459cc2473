"""The verdict for the pages. One survey of the disk serves every request, and an old one never says "safe"."""

import threading
import time
from dataclasses import replace
from typing import NamedTuple

from stand_uploader.errors import Problem, StandCause
from stand_uploader.settings import Settings
from stand_uploader.stand.guests import shown_links
from stand_uploader.stand.screens import advice
from stand_uploader.stand.screens.subscriber import Subscriber
from stand_uploader.stand.status import Status, assess
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.threads import spawn

SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 5.0
SLACK_S, LONGEST_TRUST_S = 2.0, 20.0
COUNTING = Problem(StandCause.COUNTING, "The stand is counting its photos.", "Wait a moment.")
SILENT = Problem(StandCause.SILENT, advice.SILENT.reason, advice.SILENT.instruction)


class Survey(NamedTuple):
    status: Status
    revision: object  # when the survey began
    ended: float
    took_s: float

    @property
    def pause_s(self) -> float:
        """The pause before the next survey. With huge folders, this limits surveying to a third of the time."""
        return min(max(2 * self.took_s, SHORTEST_PAUSE_S), LONGEST_PAUSE_S)

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.ended

    def still_holds(self, revision: object) -> bool:
        """Whether its "safe" may be shown: nothing has changed since, and the next survey is not overdue."""
        is_recent = self.age_s < min(self.pause_s + 2 * self.took_s + SLACK_S, LONGEST_TRUST_S)
        return is_recent and self.revision == revision


class Verdicts:
    def __init__(self, settings: Settings, subscriber: Subscriber) -> None:
        self._settings, self._subscriber = settings, subscriber
        self._lock = threading.Lock()
        self._surveying: threading.Thread | None = None
        self._last: Survey | None = None
        self._outdated_at = 0.0

    def current(self, patience_s: float) -> Status:
        with self._lock:
            if self._is_due() and not (self._surveying and self._surveying.is_alive()):
                self._surveying = spawn("verdict", self._survey)
        if self._surveying:
            self._surveying.join(patience_s)
        last, state = self._last, self._subscriber.state
        status = last.status if last else self._blank()
        if not self._subscriber.service_answers:
            return replace(status, running=False, link="unknown", doubts=[SILENT, *status.doubts])
        if status.safe_to_pack_up and (state.waiting or not (last and last.still_holds(self._revision()))):
            return replace(status, doubts=[COUNTING])
        return status

    def refresh_soon(self) -> None:
        """Has the next request start a new survey, since a button has changed something."""
        self._outdated_at = time.monotonic()

    def _is_due(self) -> bool:
        if not (last := self._last) or last.age_s > last.pause_s or last.ended - last.took_s < self._outdated_at:
            return True
        return last.status.safe_to_pack_up and last.revision != self._revision()

    def _revision(self) -> object:
        """Changes with the service's state, and when any process shows a guest a code whose page is still to come."""
        return self._subscriber.state.revision, set(shown_links.listed(StateDir(self._settings.state_dir)))

    def _survey(self) -> None:
        revision, began = self._revision(), time.monotonic()
        status = assess(self._settings)
        self._last = Survey(status, revision, ended := time.monotonic(), ended - began)

    def _blank(self) -> Status:
        state = self._subscriber.state
        return Status(
            stand_id=self._settings.stand_id,
            event=state.event,
            running=True,
            link=state.connection,
            clock_skew_s=None,
            bytes_per_s=None,
        )
