import random
import socket
import time


def until(condition, timeout=60, what=None):
    """Returns the condition's first true value. `what` may be a function that describes a failure."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while True:
        asked_at = time.monotonic()
        if value := condition():
            return value
        if (now := time.monotonic()) > deadline:
            where = f"{condition.__code__.co_filename}:{condition.__code__.co_firstlineno}"
            raise AssertionError(f"not within {timeout} s: {where}\n{what() if callable(what) else what or ''}")
        # A costly condition is asked less often, so that it leaves the cores to what it waits for.
        time.sleep(max(pause, min(2 * (now - asked_at), 1)))
        pause = min(pause * 1.5, 0.1)


def free_port(preferred=None):
    """Below the range that the kernel hands to outgoing connections, so that none takes it meanwhile."""
    port = preferred
    while True:
        port = port or random.SystemRandom().randrange(10000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
                return port
            except OSError:
                port = None
