"""The server's picture of the service: the latest news, and what follows from it."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace

from stand_uploader.storage.database.lookup import PhotoView
from stand_uploader.web.snapshot import Snapshot

ON_SCREEN_S = 120
SILENT_S = 3  # the service ticks twice a second
MOST_WAITING = 4  # requests that wait for news; the server's other threads stay free


class Subscriber:
    def __init__(self) -> None:
        self.news = Snapshot()
        self._changed = threading.Condition()
        self._seats = threading.Semaphore(MOST_WAITING)

    def update(self, news: Snapshot) -> None:
        """A preview is sent once, and kept here while its photo is recent."""
        known = self.news.previews | news.previews
        recent = (each.view.photo.key for each in news.recent)
        with self._changed:
            self.news = replace(news, previews={key: known[key] for key in recent if key in known})
            self._changed.notify_all()

    def wait_until(self, condition: Callable[[], bool], timeout_s: float) -> None:
        if self._seats.acquire(blocking=False):
            try:
                with self._changed:
                    self._changed.wait_for(condition, timeout_s)
            finally:
                self._seats.release()

    @property
    def service_answers(self) -> bool:
        return time.monotonic() - self.news.healthy_at < SILENT_S

    def recent(self) -> list[PhotoView]:
        return [each.view for each in self.news.recent]

    def for_guest(self) -> PhotoView | None:
        """The newest photo that has a preview. One that failed to get any clears the screen of the one before."""
        news = self.news
        for each in news.recent:
            if not each.for_guest or each.view.state == "failed" or time.monotonic() - each.taken > ON_SCREEN_S:
                break
            if each.view.photo.key in news.previews:
                return each.view
        return None
