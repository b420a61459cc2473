"""The state of the link to the bucket, with one backoff for everyone. The caller holds the slots' lock."""

import math
import time

from stand_uploader.activity import Activity
from stand_uploader.errors import RefusedError, RetryableError
from stand_uploader.logs import log
from stand_uploader.settings import Settings


class Link:
    def __init__(self, settings: Settings, activity: Activity) -> None:
        self.next_try = 0.0
        self._first_s = settings.retry_initial_delay_ms / 1000
        self._cap_s = settings.retry_max_delay_ms / 1000
        self._activity = activity
        self._tries = 0
        self._lost_at = self._answered_at = -math.inf

    @property
    def is_down(self) -> bool:
        return self._activity.link == "down"

    def backoff_s(self, failures: int) -> float:
        """Doubles to the cap. Jitter takes up to a quarter off, so a venue's stands do not retry in step."""
        from tenacity import RetryCallState, Retrying, wait_exponential, wait_random

        state = RetryCallState(Retrying(), None, (), {})
        state.attempt_number = failures
        doubling = wait_exponential(multiplier=self._first_s, max=self._cap_s)(state)
        return wait_random(0.75 * doubling, doubling)(state)

    def trying(self) -> None:
        """While the link is down, one upload at a time finds out whether it is back."""
        self._tries += 1
        self.next_try = time.monotonic() + self.backoff_s(self._tries)

    def answered(self, began: float, refusal: RefusedError | None = None) -> None:
        if self.is_down:
            if began < self._lost_at:
                return  # a straggler from before the outage
            log.info("MinIO connection restored", after_s=round(time.monotonic() - self._lost_at, 1))
        self._answered_at = time.monotonic()
        self._activity.link = "refused" if refusal else "up"
        if refusal:
            self._activity.problems["link"] = refusal.problem
        else:
            self._activity.clear("link")

    def is_to_blame(self, error: RetryableError, since: float) -> bool:
        """It is not, if other uploads got through since this one began or last failed."""
        if self._answered_at > since:
            return False
        if not self.is_down:
            log.warning("MinIO connection lost", reason=str(error), fix=error.hint)
            self._activity.link, self._lost_at, self._tries = "down", time.monotonic(), 0
            self.trying()
        self._activity.problems["link"] = error.problem
        return True
