"""File events. Every use of watchdog, its internals included, is in this file."""

import os
import time
from collections.abc import Callable

from watchdog import events
from watchdog.observers.inotify import InotifyObserver
from watchdog.observers.inotify_move_event_grouper import InotifyMoveEventGrouper

from stand_uploader.settings import Folder
from stand_uploader.stand.ingest.file_queue import FileQueue

# To pair the halves of a rename, watchdog holds all events for half a second after a file leaves the
# folder, as every finished photo does. `Watch` pairs them itself.
InotifyMoveEventGrouper.delay = 0

WANTED: list[type[events.FileSystemEvent]] = [
    events.FileClosedEvent,
    events.FileCreatedEvent,
    events.FileMovedEvent,
    events.EventsLostEvent,
]
MOST_TEMPORARY = 100
RENAME_S = 1  # between the two halves of a rename, at most


class TemporaryNames:
    """When each file with a name that the stand ignores was begun. Many programs rename a shot once it is whole."""

    def __init__(self) -> None:
        self._begun: dict[str, tuple[float, bool]] = {}  # monotonic time, and whether the file has been closed since
        self._leaving: tuple[float, float] | None = None  # when the file that last lost its name was begun, and lost it

    def written(self, name: str, *, is_closed: bool) -> None:
        begun, was_closed = self._begun.pop(name, (0, True))
        self._begun[name] = begun if is_closed and not was_closed else time.monotonic(), is_closed
        if len(self._begun) > MOST_TEMPORARY:
            del self._begun[next(iter(self._begun))]

    def left(self, name: str) -> None:
        entry = self._begun.pop(name, None)
        self._leaving = entry and (entry[0], time.monotonic())

    def arrived(self) -> float | None:
        """When the file that has just been given a new name was begun, if that is known."""
        leaving, self._leaving = self._leaving, None
        return leaving[0] if leaving and time.monotonic() - leaving[1] < RENAME_S else None


class Watch(events.FileSystemEventHandler):
    """Offers `queue` each file that is created, closed or moved here, if `wants` its name."""

    def __init__(
        self, folder: Folder, wants: Callable[[str], bool], queue: FileQueue, on_lost: Callable[[], None]
    ) -> None:
        self._root = f"{folder.dir}/"
        self._wants, self._queue, self._on_lost = wants, queue, on_lost
        self._temporary = TemporaryNames()
        self.heard = False
        self._observer = InotifyObserver(generate_full_events=True)
        try:
            self._observer.schedule(self, str(folder.dir), recursive=folder.recursive, event_filter=WANTED)
            self._observer.start()
        except OSError:
            self.stop()
            raise

    @property
    def is_alive(self) -> bool:
        return all(emitter.is_alive() for emitter in self._observer.emitters)

    def stop(self) -> None:
        self._observer.stop()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        self.heard = True
        if isinstance(event, events.EventsLostEvent):
            self._on_lost()
        elif isinstance(event, events.FileMovedEvent):  # its two halves may come as one event or as two
            if event.src_path:
                self._temporary.left(self._name(event.src_path))
            if event.dest_path:
                begun = self._temporary.arrived()
                if self._wants(name := self._name(event.dest_path)):
                    self._queue.offer(name, finished=True, begun=begun)
        elif self._wants(name := self._name(event.src_path)):
            self._queue.offer(name, finished=isinstance(event, events.FileClosedEvent))
        else:
            self._temporary.written(name, is_closed=isinstance(event, events.FileClosedEvent))

    def _name(self, path: str | bytes) -> str:
        return os.fsdecode(path).removeprefix(self._root)
