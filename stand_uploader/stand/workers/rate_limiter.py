"""Shares the bandwidth: originals keep to the operator's limit, and give way to a new preview."""

import threading
import time

from stand_uploader.threads import pause

MAX_PAUSE_S = 1.0


class RateLimiter:
    def __init__(self, limit_kbps: int | None) -> None:
        self._bytes_per_s = limit_kbps * 1000 / 8 if limit_kbps else None
        self._changed = threading.Condition()
        self._free_at = 0.0
        self._urgent: str | None = None  # the hash of the photo whose preview a guest is waiting for
        self._urgent_until = 0.0

    def guest_is_waiting(self) -> bool:
        return self._urgent is not None and time.monotonic() < self._urgent_until

    def give_way_to(self, sha256: str) -> None:
        """Pauses other photos' originals until this photo's preview is sent, or for MAX_PAUSE_S.

        It is called as rendering begins, so that the router's queue has emptied by the time the preview is ready.
        """
        with self._changed:
            self._urgent, self._urgent_until = sha256, time.monotonic() + MAX_PAUSE_S

    def resume_after(self, sha256: str) -> None:
        with self._changed:
            if self._urgent == sha256:
                self._urgent = None
                self._changed.notify_all()

    def before_slice(self, sha256: str, size: int) -> None:
        """Returns when `size` more bytes of this photo's original may go."""
        with self._changed:
            if self._urgent not in (None, sha256):
                self._changed.wait(self._urgent_until - time.monotonic())
            if not self._bytes_per_s:
                return
            now = time.monotonic()
            self._free_at = max(self._free_at, now - 0.05) + size / self._bytes_per_s
            wait_s = self._free_at - now
        pause(wait_s)
