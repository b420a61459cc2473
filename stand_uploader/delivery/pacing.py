"""Shares the line: originals keep to the operator's limit, and step aside for a new preview."""

import threading
import time

from stand_uploader.activity import Activity
from stand_uploader.delivery.job import Job
from stand_uploader.threads import pause

MAX_PAUSE_S = 1.0


class Pacer:
    def __init__(self, limit_kbps: int | None, activity: Activity) -> None:
        self._bytes_per_s = limit_kbps * 1000 / 8 if limit_kbps else None
        self._changed = threading.Condition()
        self._line_free_at = 0.0
        self._urgent: Job | None = None
        self._activity = activity

    def clear_line(self, job: Job) -> None:
        """Other photos' originals pause. What they have in the pipe drains while this preview is made."""
        with self._changed:
            self._urgent, self._activity.guest_waits_until = job, time.monotonic() + MAX_PAUSE_S

    def resume(self, job: Job) -> None:
        with self._changed:
            if self._urgent is job:
                self._urgent, self._activity.guest_waits_until = None, 0.0
                self._changed.notify_all()

    def before_slice(self, job: Job, size: int) -> None:
        """For originals. Returns when `size` more bytes may go."""
        with self._changed:
            if self._urgent not in (None, job):
                self._changed.wait(self._activity.guest_waits_until - time.monotonic())
            if not self._bytes_per_s:
                return
            now = time.monotonic()
            self._line_free_at = max(self._line_free_at, now - 0.05) + size / self._bytes_per_s
            wait_s = self._line_free_at - now
        pause(wait_s)
