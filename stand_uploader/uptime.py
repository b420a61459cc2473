"""The one clock that nobody can set."""

import sys
import time


def uptime_s() -> float:
    """Seconds since boot, sleep included. Other systems run only the office, which needs no more than differences."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.monotonic()
