"""A sleep that works under faketime, with which wrong clocks are tested. There `time.sleep` raises EINVAL."""

import threading


def pause(seconds: float) -> None:
    threading.Event().wait(seconds)
