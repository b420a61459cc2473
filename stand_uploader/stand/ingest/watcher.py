"""File events. Every use of watchdog, its internals included, is in this file."""

import os
from collections.abc import Callable

from watchdog import events
from watchdog.observers.inotify import InotifyObserver
from watchdog.observers.inotify_move_event_grouper import InotifyMoveEventGrouper

from stand_uploader.settings import Folder

# To pair the halves of a rename, watchdog holds all events for half a second after a file leaves the
# folder, as every finished photo does. Only the arriving half matters here.
InotifyMoveEventGrouper.delay = 0

WANTED: list[type[events.FileSystemEvent]] = [
    events.FileClosedEvent,
    events.FileCreatedEvent,
    events.FileMovedEvent,
    events.EventsLostEvent,
]


class Watch(events.FileSystemEventHandler):
    """Calls `on_file(name, finished)`; `finished` means that a writer closed the file or moved it here."""

    def __init__(self, folder: Folder, on_file: Callable[[str, bool], None], on_lost: Callable[[], None]) -> None:
        self._root = f"{folder.dir}/"
        self._on_file, self._on_lost = on_file, on_lost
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
        elif path := event.dest_path if isinstance(event, events.FileMovedEvent) else event.src_path:
            self._on_file(os.fsdecode(path).removeprefix(self._root), not isinstance(event, events.FileCreatedEvent))
