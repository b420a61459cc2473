"""On a stand's PYTHONPATH, it makes the service's pauses and timers run SPEED times as fast.

The code that talks to the server keeps the real clock, or its timeouts would end healthy requests.
"""

import os
import sys
import threading
import time

SPEED = float(os.environ["SPEED"])
real_monotonic, real_wait = time.monotonic, threading.Condition.wait


def monotonic():
    caller = sys._getframe(1).f_globals["__name__"]
    is_timer = caller.startswith("stand_uploader.") and not caller.startswith("stand_uploader.s3.")
    return real_monotonic() * (SPEED if is_timer else 1)


time.monotonic = monotonic
threading.Condition.wait = lambda self, timeout=None: real_wait(self, timeout and timeout / SPEED)
