"""Looks after one watched folder: finds it, locks it, watches it and sweeps it, again if it is replaced.

A sweep lists the whole folder and gives the reader each file that it does not know, so a lost event loses no photo.
"""

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from stand_uploader import disk
from stand_uploader.logs import log
from stand_uploader.settings import Settings
from stand_uploader.stand.core.messages import Message, Report, Swept
from stand_uploader.stand.ingest import mounts
from stand_uploader.stand.ingest.beginnings import PolledBeginnings
from stand_uploader.stand.ingest.reader import FileReader
from stand_uploader.stand.ingest.scanner import Kind, Scanner
from stand_uploader.stand.storage.locks import lock_folder
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.threads import UNTIL_WOKEN, Liveness, Pause, Periodic

if TYPE_CHECKING:
    from stand_uploader.stand.ingest.watcher import Watch

CHECK_FOLDER_S = 2.0
MOST_NEW_GUESTS = 50  # more new files than this in one sweep are a backlog, not guests


class Sweeper:
    def __init__(self, reader: FileReader, settings: Settings, send: Callable[[Message], None], *, once: bool) -> None:
        self.reader, self.folder = reader, reader.folder
        self.liveness = Liveness(20)
        self._state, self._interval_s = StateDir(settings.state_dir), settings.sweep_interval_s
        self._send, self._once = send, once
        self._scanner, self._beginnings = Scanner(self.folder), PolledBeginnings()
        self._rounds = Periodic("sweeper", self._round)
        self.sweep_soon = self._rounds.wake
        self.sweep_soon()
        self._identity: tuple[int, int] | None = None  # the device and inode of the folder that is locked
        self._lock: socket.socket | None = None
        self._watch: Watch | None = None
        self._next_sweep = 0.0
        self._changed_ns = 0

    def start(self) -> None:
        self.reader.start()
        self._rounds.start()

    @property
    def is_idle(self) -> bool:
        return not (self._rounds.owes_round or self._rounds.is_working or len(self.reader))

    def _round(self) -> Pause:
        problem = None
        with self.liveness:
            try:
                self._turn(asked=self._rounds.was_woken)
            except OSError as error:
                self._detach()
                problem = mounts.missing(self.folder, error)
        self._send(Report(f"folder {self.folder.dir}", problem))
        polling = self._identity and not self._watch
        pause_s = min(self.folder.poll_ms / 1000 if polling else CHECK_FOLDER_S, self._interval_s)
        return UNTIL_WOKEN if self._once else Pause(pause_s)

    def _turn(self, asked: bool) -> None:
        # A folder that is renamed, unmounted or mounted over sends no event.
        stat = mounts.look_for(self.folder, self._state)
        if (stat.st_dev, stat.st_ino) != self._identity or (self._watch and not self._watch.is_alive):
            self._attach(stat)
        elif self._changed_without_event(stat) or asked or time.monotonic() >= self._next_sweep:
            self._sweep()
        elif not self._watch:
            self._scan()

    def _changed_without_event(self, stat: os.stat_result) -> bool:
        """Whether the folder has changed since the last check, although the watch reported nothing.

        A disk that is unmounted and mounted again between two checks looks the same, but its watch is dead.
        """
        changed, self._changed_ns = stat.st_ctime_ns != self._changed_ns, stat.st_ctime_ns
        if not self._watch:
            return False
        heard, self._watch.heard = self._watch.heard, False
        return changed and not heard

    def _attach(self, stat: os.stat_result) -> None:
        self._detach()
        self._lock = lock_folder(self.folder.dir, stat)
        self.reader.strategy = mounts.strategy(self.folder)
        if not self.folder.keep:
            with suppress(OSError):  # they are made now, while the disk has room; the mover reports any error
                for place in (self.folder.processed, self.folder.failed):
                    if place.is_relative_to(self.folder.dir):  # one made elsewhere could hide a missing disk
                        disk.make_folder(place)
        self._renew_watch()
        self._sweep()
        self._identity = stat.st_dev, stat.st_ino
        log.info("watching", path=str(self.folder.dir), mode="notify" if self._watch else "poll")

    def _detach(self) -> None:
        if self._watch:
            self._watch.stop()
        if self._lock:
            self._lock.close()
        self._identity = self._watch = self._lock = None

    def _renew_watch(self) -> None:
        if self._once or self.reader.strategy.polled:
            return
        from stand_uploader.stand.ingest.watcher import Watch

        earlier, self._watch = self._watch, None
        try:
            self._watch = Watch(self.folder, self._scanner.wants, self.reader.queue, self.sweep_soon)
        except OSError as error:
            log.warning("no file events, polling instead", path=str(self.folder.dir), reason=str(error))
        if earlier:
            earlier.stop()

    def _sweep(self) -> None:
        self._next_sweep = time.monotonic() + self._interval_s
        mounts.remember(self.folder, self._state)
        found_new, claims = self._scan()
        if found_new and self._identity:
            self._renew_watch()  # the watch missed a file, so it may be dead
        self._send(Swept(self.folder, claims))

    def _scan(self) -> tuple[bool, tuple[str, ...]]:
        """Whether it found a file that the reader did not know of, and the files that are under a hidden name."""
        reader, began_at, unknown, claims, others = self.reader, time.monotonic(), [], [], []
        for kind, name, stat in self._scanner.scan():
            self.liveness.beat()
            if kind is Kind.CLAIMED and not self.folder.keep:
                claims.append(f"{self.folder.dir}/{name}")
            elif kind is Kind.PHOTO and stat and not (stat.fingerprint(name) in reader.known or name in reader):
                unknown.append((stat.modified_ns, name))
            elif kind in (Kind.OTHER_FILE, Kind.SKIPPED):
                others.append(name)
        beginning = None if self._watch else self._beginnings.after_listing(began_at, others)
        is_first = self._identity is None
        new = reader.queue.set_backlog([name for _, name in sorted(unknown)], found_at_start=is_first)
        if not is_first and len(new) <= MOST_NEW_GUESTS:
            for name in new:
                reader.queue.offer(name, beginning=beginning)
        return bool(new), tuple(claims)
