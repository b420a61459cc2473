"""The pages' end of the pipe: the service's latest state, and the way to send it a message."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace

from stand_uploader.stand.screens.state import ServiceState

SILENT_S = 3  # with no sign of life for this long, the service counts as not answering
MOST_WAITING = 4  # requests that wait for a change; the server's other threads stay free


class Subscriber:
    def __init__(self, send: Callable[[object], None]) -> None:
        self.state = ServiceState()
        self.send = send
        self.on_erasure: list[Callable[[], None]] = []
        self._wakings = 0
        self._changed = threading.Condition()
        self._waiting = threading.Semaphore(MOST_WAITING)

    def update(self, state: ServiceState) -> None:
        """Takes a new state. The service sends each preview only once, so it is kept while its photo is recent."""
        known = self.state.previews | state.previews
        keys = (view.photo.key for view in state.views if not view.withdrawn)
        before, self.state = self.state, replace(state, previews={key: known[key] for key in keys if key in known})
        if state.erasures != before.erasures:
            for forget in self.on_erasure:
                forget()
        self.wake()

    def wake(self) -> None:
        with self._changed:
            self._wakings += 1
            self._changed.notify_all()

    def wait_until(self, condition: Callable[[], bool], timeout_s: float) -> bool:
        """Tests `condition` after each new state. If too many requests are waiting, it is tested only once."""
        if not self._waiting.acquire(blocking=False):
            return condition()
        try:
            deadline, wakings = time.monotonic() + timeout_s, self._wakings
            while not condition():
                if (left_s := deadline - time.monotonic()) <= 0:
                    return False
                with self._changed:
                    if self._wakings == wakings:
                        self._changed.wait(left_s)
                    wakings = self._wakings
            return True
        finally:
            self._waiting.release()

    @property
    def service_answers(self) -> bool:
        return time.monotonic() - self.state.healthy_at < SILENT_S
