"""Lets one office at a time check and record a decision. Some servers ignore conditional writes, so it uses none.

An office adds an object of its own to the locks' folder, and then lists the folder. Of two that do so at once, at least
one sees the other's object, and tries again later. The lock of an office that has died runs out.
"""

import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from stand_uploader.errors import RetryableError, UploaderError
from stand_uploader.protocol import layout
from stand_uploader.s3.objects import ObjectCause, Objects
from stand_uploader.threads import pause

LASTS_S = 45
USABLE_S = 30  # less, so that a request that has just set off still ends in time
WAIT_S = 2 * LASTS_S

_threads: dict[Path, threading.Lock] = {}  # a thread that waited for the file instead would have to poll


@contextmanager
def locked(objects: Objects, file: Path, office_id: str) -> Iterator[Callable[[], None]]:
    """Gives a function that raises once the lock may have run out. Call it before each write.

    Processes with one `office_id` take turns by the local `file`. So any other object with that id was left by a
    crash, and need not be waited for.
    """
    with _threads.setdefault(file, threading.Lock()), FileLock(file):
        give_up_at = time.monotonic() + WAIT_S
        while True:
            began, name = time.monotonic(), f"{layout.LOCKS}{office_id}-{os.urandom(8).hex()}"
            objects.put(name, b"", "text/plain")
            listed = objects.listing(layout.LOCKS, versions=True)
            others = [
                each
                for each in listed
                if each.is_current and not each.name.startswith(layout.LOCKS + office_id)
                if objects.now() - each.modified < LASTS_S
            ]
            to_clear = [each for each in listed if each not in others]  # this office's, and those that have run out
            if not others and any(each.name == name for each in listed):
                break
            objects.delete(to_clear)
            if time.monotonic() > give_up_at:
                text = "Another office keeps changing the bucket, or a proxy answers with old listings."
                raise RetryableError(ObjectCause.CONTENDED, text, "Nothing was changed. Try again.")
            pause(random.uniform(0.05, 1))

        def require_lock() -> None:
            if time.monotonic() - began > USABLE_S:
                text = "The server answers too slowly to rule out that another office made a change meanwhile."
                raise RetryableError(ObjectCause.CONTENDED, text, "Look at the result, and try again.")

        try:
            yield require_lock
        finally:
            with suppress(UploaderError):
                objects.delete(to_clear)
