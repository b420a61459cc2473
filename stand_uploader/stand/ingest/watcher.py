"""File events. Every use of watchdog, its internals included, is in this file."""

import os
from collections.abc import Callable

from watchdog import events
from watchdog.observers.inotify import InotifyFullEmitter, InotifyObserver
from watchdog.observers.inotify_c import InotifyConstants, Mask
from watchdog.observers.inotify_move_event_grouper import InotifyMoveEventGrouper

from stand_uploader.settings import Folder
from stand_uploader.stand.ingest.beginnings import Beginning, HeardBeginnings
from stand_uploader.stand.ingest.file_queue import FileQueue
from stand_uploader.stand.storage.moves import CLAIM

# To pair the halves of a rename, watchdog holds all events for half a second after a file leaves the
# folder, as every finished photo does. `Watch` pairs them itself.
InotifyMoveEventGrouper.delay = 0

WANTED: list[type[events.FileSystemEvent]] = [
    events.FileClosedEvent,
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.EventsLostEvent,
]


class WritesEmitter(InotifyFullEmitter):
    """Reports a file as modified only when it is written to. A chmod begins no shot."""

    def get_event_mask_from_filter(self) -> Mask:
        return Mask(super().get_event_mask_from_filter() & ~InotifyConstants.IN_ATTRIB)


class Watch(events.FileSystemEventHandler):
    """Offers `queue` each file that is created, overwritten, closed or moved here, if `wants` its name."""

    def __init__(
        self, folder: Folder, wants: Callable[[str], bool], queue: FileQueue, on_lost: Callable[[], None]
    ) -> None:
        self._root = f"{folder.dir}/"
        self._wants, self._queue, self._on_lost = wants, queue, on_lost
        self._beginnings = HeardBeginnings()
        self.heard = False
        self._observer = InotifyObserver()
        self._observer._emitter_class = WritesEmitter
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
        name = self._name(event.src_path)
        if isinstance(event, events.EventsLostEvent):
            self._on_lost()
        elif isinstance(event, events.FileCreatedEvent):
            self._offer(name, self._beginnings.created(name))
        elif isinstance(event, events.FileModifiedEvent):
            if self._beginnings.written(name):
                self._offer(name, Beginning.now())
        elif isinstance(event, events.FileClosedEvent):
            self._beginnings.closed(name)
            self._offer(name, None, finished=True)
        else:  # a move, whose two halves may come as one event or as two
            if name and not os.path.basename(name).startswith(CLAIM):  # that is the service filing a photo away
                self._beginnings.moved_from(name)
            if new_name := self._name(event.dest_path):
                self._offer(new_name, self._beginnings.moved_to(new_name), finished=True)

    def _offer(self, name: str, beginning: Beginning | None, *, finished: bool = False) -> None:
        if self._wants(name):
            self._queue.offer(name, finished=finished, beginning=beginning)

    def _name(self, path: str | bytes) -> str:
        return os.fsdecode(path).removeprefix(self._root)
