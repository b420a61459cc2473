"""Connects the engine to its workers: which of them carries out which effect."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import assert_never

from stand_uploader.errors import Problem, StandCause
from stand_uploader.logs import log
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.s3.client import Bucket
from stand_uploader.settings import Folder, Settings
from stand_uploader.stand.core import effects as e
from stand_uploader.stand.core.bookings import ClockReading
from stand_uploader.stand.core.engine import Engine
from stand_uploader.stand.core.messages import ClockRead, Drain, Job, Recovered, Report, TimeTold
from stand_uploader.stand.ingest.known_files import KnownFiles
from stand_uploader.stand.ingest.open_series import OpenSeries
from stand_uploader.stand.ingest.reader import FileReader, ReaderTools
from stand_uploader.stand.ingest.sweeper import Sweeper
from stand_uploader.stand.storage import addresses, calendar
from stand_uploader.stand.storage.attempts import Attempts
from stand_uploader.stand.storage.copies import Copies
from stand_uploader.stand.storage.database.ledger import Ledger
from stand_uploader.stand.storage.database.writer import Database
from stand_uploader.stand.storage.folder_policy import KeepPolicy, MovePolicy
from stand_uploader.stand.storage.recovery import recover
from stand_uploader.stand.storage.seen_files import SeenFiles
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.stand.workers.disk_writer import DiskWriter
from stand_uploader.stand.workers.engine_thread import EngineThread
from stand_uploader.stand.workers.failed_folder import FailedFolder
from stand_uploader.stand.workers.logbook import log_step
from stand_uploader.stand.workers.mover import LONGEST_HOLD_S, Mover
from stand_uploader.stand.workers.previews import Previews
from stand_uploader.stand.workers.rate_limiter import RateLimiter
from stand_uploader.stand.workers.reconnect import Reconnector
from stand_uploader.stand.workers.uploads import Uploads
from stand_uploader.uptime import uptime_s

MOST_CORES = 4
SLOW_MOVE_S = 20
CLOCK_SET_S = 5  # a larger jump of the clock against the uptime means that it has been set
READ_CLOCK_S = 900


class Pipeline:
    def __init__(
        self,
        settings: Settings,
        bucket: Bucket,
        renderer: PreviewRenderer,
        database: Database,
        engine: EngineThread,
        *,
        once: bool,
    ) -> None:
        self.listeners: list[Callable[[e.Step], None]] = []
        self.draining = False
        self._boot_id = calendar.boot_id()
        self._clock: ClockReading | None = None
        self._settings, self._database, self._engine = settings, database, engine
        self._state_dir = state_dir = StateDir(settings.state_dir)
        self._cores = min(len(os.sched_getaffinity(0)), MOST_CORES)
        if renderer.logo_png:
            with suppress(OSError):
                calendar.save_logo(state_dir, renderer.logo_png)  # a waiting photo keeps the logo of its time
        attempts, send = Attempts(state_dir.attempts), engine.send
        bucket.clock.on_change = lambda booted_at: send(TimeTold(booted_at))
        self._limiter = RateLimiter(settings.upload_limit_kbps)
        self._disk = DiskWriter(settings, database, send)
        self._previews = Previews(state_dir, renderer, attempts, self._cores, send)
        self._uploads = Uploads(settings, bucket, self._limiter, send)
        self.reconnector = Reconnector(settings, bucket, send)
        self._copies = Copies(state_dir.copies, reserve_bytes=settings.min_free_mb * 10**6)
        self.series = OpenSeries(settings, self._boot_id, lambda: engine.snapshot.calendar)
        is_guest_waiting = self._limiter.guest_is_waiting
        tools = ReaderTools(
            settings, renderer, self._copies, attempts, self.series, is_guest_waiting, self._local_folders, send
        )
        self._sweepers: dict[str, Sweeper] = {}
        self._movers: dict[str, Mover] = {}
        for folder in settings.folders:
            self._add_folder(folder, tools, once)

    def _add_folder(self, folder: Folder, tools: ReaderTools, once: bool) -> None:
        state_dir, send = self._state_dir, self._engine.send
        seen = SeenFiles(state_dir.seen_files(folder)) if folder.keep else None
        policy = KeepPolicy(folder, state_dir, seen) if seen else MovePolicy(folder, state_dir, self._database)
        reader = FileReader(folder, KnownFiles(seen), tools)
        sweeper = self._sweepers[folder.prefix] = Sweeper(reader, self._settings, send, once=once)
        failed = FailedFolder(policy, state_dir, self._settings.folders, sweeper.sweep_soon, send)
        self._movers[folder.prefix] = Mover(policy, failed, state_dir, lambda: reader.strategy.leases, send)

    def _local_folders(self) -> list[Folder]:
        return [sweeper.folder for sweeper in self._sweepers.values() if sweeper.reader.strategy.leases]

    def start(self) -> None:
        settings, state_dir, waiting = self._settings, self._state_dir, dict[str, int]()
        recover(state_dir, self._database, settings.folders)
        for sha256, source, is_proven in self._database.records.unfinished(settings.folders):
            waiting[sha256] = waiting.get(sha256, 0) + 1
            # The reader skips known files. One with no safety copy stays unknown if there is room now, and so gets one.
            if is_proven or os.path.exists(self._copies.path(source.id)) or not self._copies.has_room(source.stat.size):
                self._sweepers[source.folder.prefix].reader.known.add(source, sha256)
        known_calendar = calendar.load(state_dir)
        engine = Engine(
            settings,
            known_calendar,
            addresses.begin(settings),
            boot_id=self._boot_id,
            cores=self._cores,
            machine=Ledger(state_dir).machine(),
        )
        self._engine.send(Recovered(waiting))
        self._read_clock()
        self._engine.start(engine, self._perform)
        self._engine.catch_up()
        for sweeper in self._sweepers.values():
            sweeper.start()

    def _perform(self, effect: e.Effect) -> None:
        match effect:
            case e.Step():
                log_step(effect, draining=self.draining)
                for listener in self.listeners:
                    listener(effect)
            case e.Run(job=Job.RENDER):
                if effect.state.fresh:
                    self._limiter.give_way_to(effect.state.photo.sha256)
                self._previews.start(effect)
            case e.Run():
                self._uploads.start(effect)
            case e.Save() | e.DeleteCopy() | e.SaveCalendar() | e.SaveAddresses():
                self._disk.put(effect, may_wait=self._engine.snapshot.has_backlog)
            case e.Load():
                self._disk.loader.put(effect)
            case e.Move():
                self._movers[effect.file.source.folder.prefix].put(effect, may_wait=self._engine.snapshot.has_backlog)
            case e.Release(source=source):
                self._sweepers[source.folder.prefix].reader.known.release(source, effect.sha256)
            case e.Reject():
                self._movers[effect.source.folder.prefix].put(effect)
            case e.FindFailures():
                self._movers[effect.folder.prefix].put(effect)
            case e.Cancel():
                self._uploads.cancel(effect)
            case e.Contact():
                self.reconnector.pool.put(effect)
            case e.ConnectionLost(problem=problem):
                log.warning("MinIO connection lost", reason=problem.text, fix=problem.fix)
                self.reconnector.connection_lost()
            case e.ConnectionRestored(after_s=after_s):
                log.info("MinIO connection restored", after_s=round(after_s, 1))
                self.reconnector.connection_restored()
            case e.NewProblem(problem=problem):
                log.warning("problem", reason=problem.text, fix=problem.fix)
            case e.Timer() | Report():
                raise AssertionError("these stay with the engine")
            case _:
                assert_never(effect)

    def rescan(self) -> None:
        for sweeper in self._sweepers.values():
            sweeper.sweep_soon()

    def drain(self) -> None:
        self.draining = True
        self._engine.send(Drain())
        for sweeper in self._sweepers.values():
            sweeper.reader.only_fresh = True
        for mover in self._movers.values():
            mover.hold_s = min(mover.hold_s, LONGEST_HOLD_S)

    def _read_clock(self) -> None:
        """The next run needs to know how the clock stood, to tell when the files that it finds have arrived."""
        last, now = self._clock, ClockReading(self._boot_id, uptime_s(), time.time())
        was_set = last and abs(last.uptime_at(now.own_time) - now.uptime_s) > CLOCK_SET_S
        if not last or was_set or now.uptime_s - last.uptime_s > READ_CLOCK_S:
            self._clock = now
            self._engine.send(ClockRead(now))

    def tick(self) -> None:
        self._read_clock()
        for prefix, sweeper in self._sweepers.items():
            problem, folder = None, sweeper.folder
            if self.hangs(folder):
                place = folder.dir if sweeper.liveness.stuck else folder.processed
                text = f"The folder {place} does not answer."
                problem = Problem(StandCause.FOLDER_HANGS, text, "Check its share or its disk.", (str(place),))
            self._engine.send(Report(f"hangs {prefix}", problem, holds_up=True))

    def hangs(self, folder: Folder) -> bool:
        is_move_slow = self._movers[folder.prefix].worker.liveness.quiet_s > SLOW_MOVE_S
        return is_move_slow or self._sweepers[folder.prefix].liveness.stuck

    @property
    def unread(self) -> int:
        return sum(len(sweeper.reader) for sweeper in self._sweepers.values())

    @property
    def is_reading(self) -> bool:
        return any(sweeper.reader.is_busy and not sweeper.liveness.stuck for sweeper in self._sweepers.values())

    @property
    def has_read_all(self) -> bool:
        return all(sweeper.is_idle or sweeper.liveness.stuck for sweeper in self._sweepers.values())

    @property
    def is_healthy(self) -> bool:
        """An outage is healthy, and so is a share that hangs: a restart would mend neither."""
        loops = [self._engine.liveness, self._disk.writer.liveness]
        loops += self._disk.loader.livenesses + self._uploads.pool.livenesses + self.reconnector.pool.livenesses
        for pool in self._previews.pools.values():
            loops += pool.livenesses
        for prefix, sweeper in self._sweepers.items():
            if not sweeper.liveness.stuck:
                loops += [self._movers[prefix].worker.liveness, *sweeper.reader.livenesses]
        return not any(loop.stuck for loop in loops)
