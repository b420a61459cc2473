"""One look at the disk serves every request, and none is made while nobody asks. Old news is never "safe"."""

import threading
import time
from dataclasses import replace
from typing import NamedTuple

from stand_uploader.errors import Problem, StandCause
from stand_uploader.settings import Settings
from stand_uploader.status import Status, assess
from stand_uploader.threads import spawn
from stand_uploader.web.snapshot import Snapshot
from stand_uploader.web.subscriber import Subscriber

SHORTEST_REST_S, LONGEST_REST_S = 0.25, 5.0
SLACK_S, LONGEST_TRUST_S = 2.0, 20.0
COUNTING = Problem(StandCause.COUNTING, "The stand is counting its photos.", "Wait a moment.")
SILENT = Problem(
    StandCause.SILENT, "The uploader does not answer.", "Wait a minute. If this stays red, switch the stand off and on."
)


class Survey(NamedTuple):
    status: Status
    mark: object  # the news's, as it began
    ended: float
    took_s: float

    @property
    def rests_s(self) -> float:
        """With huge folders, looking takes about a third of the time."""
        return min(max(2 * self.took_s, SHORTEST_REST_S), LONGEST_REST_S)

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.ended

    def stands(self, news: Snapshot) -> bool:
        """For as long as the next look should take, and only if the service has seen nothing since."""
        is_recent = self.age_s < min(self.rests_s + 2 * self.took_s + SLACK_S, LONGEST_TRUST_S)
        return is_recent and self.mark == news.mark and not news.waiting


class Verdicts:
    def __init__(self, settings: Settings, subscriber: Subscriber) -> None:
        self._settings, self._subscriber = settings, subscriber
        self._lock = threading.Lock()
        self._looking: threading.Thread | None = None
        self._last: Survey | None = None

    def current(self, patience_s: float) -> Status:
        with self._lock:
            last = self._last
            is_outdated = last and last.status.safe_to_pack_up and last.mark != self._subscriber.news.mark
            is_due = not last or is_outdated or last.age_s > last.rests_s
            if is_due and not (self._looking and self._looking.is_alive()):
                self._looking = spawn("verdict", self._look)
        if self._looking:
            self._looking.join(patience_s)
        look, news = self._last, self._subscriber.news
        status = look.status if look else self._blank()
        if not self._subscriber.service_answers:
            return replace(status, running=False, link="unknown", doubts=[SILENT, *status.doubts])
        if status.safe_to_pack_up and not (look and look.stands(news)):
            return replace(status, doubts=[COUNTING])
        return status

    def _look(self) -> None:
        mark, began = self._subscriber.news.mark, time.monotonic()
        status = assess(self._settings)
        self._last = Survey(status, mark, ended := time.monotonic(), ended - began)

    def _blank(self) -> Status:
        return Status(
            stand_id=self._settings.stand_id,
            event=self._settings.layout.event,
            running=True,
            link=self._subscriber.news.link,
            clock_skew_s=None,
            bytes_per_s=None,
        )
