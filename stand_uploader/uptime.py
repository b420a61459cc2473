"""The one clock that nobody can set."""

import time


def uptime_s() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
