"""Looks after one watched folder: finds it, locks it, watches it and sweeps it, again if it is replaced."""

import os
import socket
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from stand_uploader.activity import Activity
from stand_uploader.errors import Problem, StandCause
from stand_uploader.ingest import mounts
from stand_uploader.ingest.scanner import Kind, Scanner
from stand_uploader.ingest.taking import Taker
from stand_uploader.logs import log
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.settings import Folder, Settings
from stand_uploader.storage import disk, moves
from stand_uploader.storage.keeper import Spool
from stand_uploader.storage.locks import lock_folder
from stand_uploader.storage.resending import Resender
from stand_uploader.threads import Liveness, spawn

if TYPE_CHECKING:
    from stand_uploader.ingest.watcher import Watch

LOOK_S = 2.0
# More new files than this in one sweep are a backlog, not guests.
MOST_FRESH = 50


class Intake:
    def __init__(
        self,
        folder: Folder,
        settings: Settings,
        spool: Spool,
        renderer: PreviewRenderer,
        activity: Activity,
        *,
        once: bool,
    ) -> None:
        self.folder = folder
        self.pulse = Liveness(20)
        self._slow = Taker(folder, settings, spool, renderer, activity)
        self._usual = Taker(folder, settings, spool, renderer, activity, self._slow.lane)
        self.takers = (self._usual, self._slow)
        self.filer = spool.filers[folder.dir]
        self.filer.is_present, self.filer.on_resent = self._is_present, self.sweep_soon
        self._settings, self._state, self._activity, self._once = settings, spool.state, activity, once
        self._scanner = Scanner(folder)
        self._resender = Resender(spool, self.filer, settings.folders)
        self._asked = threading.Event()
        self._asked.set()
        self._sweeping = False
        self._identity: tuple[int, int] | None = None  # of the folder that has been locked and swept
        self._lock: socket.socket | None = None
        self._watch: Watch | None = None
        self._next_sweep = 0.0
        self._changed_ns = 0

    def start(self) -> None:
        spawn("sweeper", self._run)
        for taker in self.takers:
            spawn("taker", taker.run)

    def stop(self) -> None:
        for taker in self.takers:
            taker.stopped = True

    def sweep_soon(self) -> None:
        self._asked.set()

    @property
    def waiting(self) -> int:
        return sum(len(taker.lane) for taker in self.takers)

    @property
    def is_idle(self) -> bool:
        return not (self._asked.is_set() or self._sweeping or self.waiting)

    def _run(self) -> None:
        while not self._usual.stopped:
            self._sweeping = True
            if asked := self._asked.is_set():
                self._asked.clear()
            with self.pulse:
                try:
                    self._turn(asked)
                    self._activity.clear(f"folder {self.folder.dir}")
                except OSError as error:
                    self._detach()
                    self._activity.report(f"folder {self.folder.dir}", mounts.missing(self.folder, error))
            self._sweeping = False
            polling = self._identity and not self._watch
            pause_s = min(self.folder.poll_ms / 1000 if polling else LOOK_S, self._settings.sweep_interval_s)
            self._asked.wait(None if self._once else pause_s)

    def _turn(self, asked: bool) -> None:
        # A folder that is renamed, unmounted or mounted over sends no event.
        stat = mounts.look_for(self.folder, self._state)
        if (stat.st_dev, stat.st_ino) != self._identity or (self._watch and not self._watch.is_alive):
            self._attach(stat)
        elif self._changed_unheard(stat) or asked or time.monotonic() >= self._next_sweep:
            self._sweep()
        elif not self._watch:
            self._scan(first=False)

    def _changed_unheard(self, stat: os.stat_result) -> bool:
        """A disk that is mounted again between two looks seems the same, but its watch is deaf."""
        changed, self._changed_ns = stat.st_ctime_ns != self._changed_ns, stat.st_ctime_ns
        if not self._watch:
            return False
        heard, self._watch.heard = self._watch.heard, False
        return changed and not heard

    def _attach(self, stat: os.stat_result) -> None:
        self._detach()
        self._lock = lock_folder(self.folder.dir, stat)
        mounts.remember(self.folder, self._state, stat)
        strategy = mounts.strategy(self.folder)
        self._usual.strategy = self._slow.strategy = strategy
        self.filer.shelf.leases = strategy.leases
        if not self.folder.keep:
            with suppress(OSError):  # now, while the disk has room; filing reports any trouble
                for place in (self.folder.processed, self.folder.failed):
                    if place.is_relative_to(self.folder.dir):  # elsewhere, it may hide that a disk is missing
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
        if self._once or self._usual.strategy.polled:
            return
        from stand_uploader.ingest.watcher import Watch

        earlier, self._watch = self._watch, None
        try:
            self._watch = Watch(self.folder, self._on_file, self.sweep_soon)
        except OSError as error:
            log.warning("no file events, polling instead", path=str(self.folder.dir), reason=str(error))
        if earlier:
            earlier.stop()

    def _on_file(self, name: str, finished: bool) -> None:
        if self._scanner.wants(name):
            self._usual.lane.offer(name, finished=finished)

    def _is_present(self) -> bool:
        try:
            stat = os.stat(self.folder.dir)
        except OSError:
            return False
        return (stat.st_dev, stat.st_ino) == self._identity

    def _sweep(self) -> None:
        self._next_sweep = time.monotonic() + self._settings.sweep_interval_s
        topic = f"failed {self.folder.dir}"
        try:
            self._resender.sweep(store_accepts=self._activity.link == "up")
            self._activity.clear(topic)
        except (OSError, moves.Busy) as error:
            fix = f"Let the service's user write in {self.filer.shelf.failed}."
            self._activity.report(
                topic, Problem(StandCause.FOLDER_ACCESS, f"Failed photos cannot be sent again: {error}.", fix)
            )
        first = self._identity is None
        if self._scan(first=first) and not first:
            self._renew_watch()  # events missed something

    def _scan(self, *, first: bool) -> bool:
        """Says whether it found a file that intake did not know of."""
        known, unknown, claims = self.filer.shelf.known, [], []
        for kind, name, stamp in self._scanner.scan():
            self.pulse.beat()
            if kind is Kind.CLAIMED and not self.folder.keep:
                claims.append(name)
            elif stamp and not (
                stamp.fingerprint(name) in known or name in self._usual.lane or name in self._slow.lane
            ):
                unknown.append((stamp.modified_ns, name))
        if claims and self._put_back(claims):
            return self._scan(first=first)
        new = self._usual.lane.set_backlog([name for _, name in sorted(unknown)])
        if not first and len(new) <= MOST_FRESH:
            for name in new:
                self._usual.lane.offer(name)
        return bool(new)

    def _put_back(self, claims: list[str]) -> bool:
        """Under the filer's lock, only claims that a crash left behind still exist."""
        with self.filer.lock:
            left = [path for name in claims if os.path.lexists(path := f"{self.folder.dir}/{name}")]
            try:
                for path in left:
                    moves.unclaim(path)
            except OSError:
                return False  # `status` counts them as waiting, and the next sweep tries again
        return bool(left)
