"""Reads each file once it is ready, tells the engine, and writes the safety copy.

A file that is not ready goes back into the queue, to be looked at again. The reader never waits for the engine,
since a camera may use the file's name again at once.
"""

import io
import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from stat import S_ISREG
from typing import BinaryIO, NamedTuple

from stand_uploader.errors import BadFileError, FileCause, Problem, StandCause
from stand_uploader.hashing import digest
from stand_uploader.media.completeness import Completeness, Inspection, inspect, is_same_photo
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.protocol.photo import LARGE_BYTES
from stand_uploader.settings import Folder, Settings
from stand_uploader.stand.core import messages as m
from stand_uploader.stand.core.bookings import Arrival
from stand_uploader.stand.core.model import FileStat, Record, SourceFile, camera_of, new_photo
from stand_uploader.stand.ingest import readiness
from stand_uploader.stand.ingest.file_queue import BufferedFile, Candidate, FileQueue
from stand_uploader.stand.ingest.known_files import KnownFiles
from stand_uploader.stand.ingest.mounts import WatchStrategy
from stand_uploader.stand.ingest.open_series import OpenSeries, Sighting
from stand_uploader.stand.ingest.readiness import AFTER_FINISH_S, CHECK_S, next_look_s
from stand_uploader.stand.storage import calendar
from stand_uploader.stand.storage.attempts import Attempts
from stand_uploader.stand.storage.copies import Copies
from stand_uploader.stand.storage.moves import Busy, open_plain
from stand_uploader.threads import Liveness, pause, spawn
from stand_uploader.uptime import uptime_s

STEP_ASIDE_S = 0.01  # the pause before each file of a backlog while a guest waits, which leaves the CPU to the preview
MOST_BUFFERED = 8  # files whose bytes are kept in memory while it is unclear whether they are finished


class ReaderTools(NamedTuple):
    """What all folders' readers use."""

    settings: Settings
    renderer: PreviewRenderer
    copies: Copies
    attempts: Attempts
    series: OpenSeries
    guest_is_waiting: Callable[[], bool]
    local_folders: Callable[[], list[Folder]]  # those that are on no share, and so cannot hang
    send: Callable[[m.Message], None]


class FileReader:
    """Reads one watched folder. Large and bad files go to a second queue and thread, where they hold up no photo."""

    def __init__(self, folder: Folder, known: KnownFiles, tools: ReaderTools) -> None:
        self.folder, self.known = folder, known
        self.queue, self._slow_queue = FileQueue(), FileQueue()
        self.strategy = WatchStrategy(polled=False, leases=True, stable_s=0)
        self.livenesses = Liveness(300), Liveness(3600)
        self.only_fresh = False  # set while the service stops: then a backlog is left for the next start
        self._tools, self._send, self._timeout_s = tools, tools.send, tools.settings.ready_timeout_s
        self._boot_id = calendar.boot_id()
        self._buffered: set[Candidate] = set()

    def __len__(self) -> int:
        return len(self.queue) + len(self._slow_queue)

    def __contains__(self, name: str) -> bool:
        return name in self.queue or name in self._slow_queue

    @property
    def is_busy(self) -> bool:
        return self.queue.has_urgent or self.livenesses[0].quiet_s > 0

    def start(self) -> None:
        for queue, liveness in zip((self.queue, self._slow_queue), self.livenesses, strict=True):
            spawn("reader", self._run, queue, liveness)

    def _run(self, queue: FileQueue, liveness: Liveness) -> None:
        while candidate := queue.next():
            if not candidate.fresh and self._tools.guest_is_waiting():
                pause(STEP_ASIDE_S)
            with liveness:
                wait_s = None if self.only_fresh and not candidate.fresh else self._look_at(candidate, queue)
                if wait_s is None:
                    self._settle_buffered(candidate, None)
                    self._report(candidate, None)
                    if candidate.name not in self._slow_queue or queue is self._slow_queue:
                        self._end_shot(candidate)
                elif candidate.stat:
                    self._tools.series.appeared(self._sighting(candidate, candidate.stat))
                    if candidate.fresh and not candidate.was_announced:
                        candidate.was_announced = True
                        self._send(m.Arriving(self._path(candidate)))
                self._tools.series.save()
                queue.put_back(candidate, wait_s)

    def _look_at(self, candidate: Candidate, queue: FileQueue) -> float | None:
        """How long until the next look, or None when there is nothing more to do."""
        path = self._path(candidate)
        try:
            return self._examine(candidate, path, may_take_long=queue is self._slow_queue)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except Busy:
            if time.monotonic() - candidate.unchanged_since > self._timeout_s:
                fix = "Close the program that is writing it. It is tried again by itself."
                self._report(candidate, Problem(FileCause.STILL_OPEN, f"{path} is still open in another program.", fix))
            # The kernel announces a close a moment before it lets go of the file, so look again soon.
            return min(max(time.monotonic() - candidate.noticed, 0.001), CHECK_S) if candidate.finishes else CHECK_S
        except OSError as error:
            if time.monotonic() - candidate.noticed > CHECK_S:  # gphoto2 makes its files readable a moment later
                fix = "Let the service's user read and move it. It is tried again by itself."
                self._report(
                    candidate, Problem(FileCause.CANNOT_READ, f"{path} cannot be read: {error.strerror}.", fix)
                )
            # A file that got as far as being inspected is read in full at each try, so it is tried less often.
            return 10 * CHECK_S if candidate.inspection else CHECK_S

    def _examine(self, candidate: Candidate, path: str, *, may_take_long: bool) -> float | None:
        finishes, found = candidate.finishes, os.lstat(path)
        stat = FileStat.of(found)
        # A known file is read again if a writer has closed it: with coarse timestamps, new bytes can have the old stat.
        if not S_ISREG(found.st_mode) or (not finishes and stat.fingerprint(candidate.name) in self.known):
            return None
        if stat.size > LARGE_BYTES and not may_take_long:
            self._slow_queue.adopt(candidate)
            return None
        if stat != candidate.stat:
            candidate.stat, candidate.unchanged_since, candidate.inspection = stat, time.monotonic(), None
        if finishes != candidate.finishes_seen:
            candidate.finishes_seen, candidate.inspection = finishes, None
        if wait_s := self._wait_s(candidate, candidate.inspection):
            return wait_s
        with open_plain(path) as file:
            is_closed = readiness.is_known_closed(file, self.strategy)
            if not is_closed and (wait_s := next_look_s(candidate, AFTER_FINISH_S if finishes else CHECK_S)):
                return wait_s
            return self._read(candidate, file, stat, may_take_long)

    def _read(self, candidate: Candidate, file: BinaryIO, stat: FileStat, may_take_long: bool) -> float | None:
        began = time.monotonic()
        data = file.read(stat.size) if stat.size <= LARGE_BYTES else None
        content = file if data is None else io.BytesIO(data)
        inspection = inspect(content, stat.size, candidate.name)
        sha256 = digest(content, stat.size) if inspection.extension else ""
        if not readiness.is_unchanged(file, stat):
            raise Busy
        readiness.is_known_closed(file, self.strategy)  # raises Busy if a writer has opened it meanwhile
        self._settle_buffered(candidate, data)
        if wait_s := self._wait_s(candidate, inspection):
            candidate.inspection = inspection
            if data and inspection.extension == "jpg" and candidate.fresh and len(self._buffered) < MOST_BUFFERED:
                candidate.buffered = BufferedFile(data, stat, inspection)
                self._buffered.add(candidate)
            return wait_s
        source = self._source(candidate, stat)
        if inspection.fault and not may_take_long:
            self._slow_queue.adopt(candidate)  # judging it may take a decode
        elif inspection.fault and not self._lacks_only_its_end(inspection, content, source):
            self.known.add(source, "")
            self._send(m.BadFileFound(source, inspection.fault))
        else:
            self._pick_up(candidate, source, content, sha256, inspection.extension, began)
        return None

    def _settle_buffered(self, candidate: Candidate, now_holds: bytes | None) -> None:
        """Picks up the bytes kept from an earlier look, if the file has since been deleted or used for another photo.

        They were kept because more might follow. Now nothing will, and they are all that is left of that photo.
        """
        buffered, candidate.buffered = candidate.buffered, None
        self._buffered.discard(candidate)
        if not buffered or (now_holds and is_same_photo(buffered.data, now_holds)):
            return
        data, stat, inspection = buffered
        if now_holds is None and inspection.completeness is Completeness.TRAILER_CUT:
            return  # an FTP server has cleared away a broken transfer
        content, source = io.BytesIO(data), self._source(candidate, stat)
        if not inspection.fault or self._lacks_only_its_end(inspection, content, source):
            self._pick_up(
                candidate, source, content, digest(content, stat.size), inspection.extension, time.monotonic()
            )
        self._end_shot(candidate)

    def _pick_up(
        self, candidate: Candidate, source: SourceFile, content: BinaryIO, sha256: str, extension: str, began: float
    ) -> None:
        if self.known.is_unchanged(source, sha256):
            return
        if overwritten := self.known.add(source, sha256):
            self._send(m.Overwritten(overwritten, source.path))
        photo = new_photo(self._tools.settings, name=source.name, stat=source.stat, sha256=sha256, extension=extension)
        sighting = self._sighting(candidate, source.stat)
        series = self._tools.series.picked_up(sighting, photo.taken_ms / 1000) if photo.has_preview else ""
        photo = replace(photo, series=series, style=self._tools.renderer.style)
        noticed, arrival = min(candidate.noticed, began), self._arrival(candidate, source.stat)
        data = content.getvalue() if isinstance(content, io.BytesIO) else None
        stage_ms = {"ready": round((began - noticed) * 1000, 1), "take": round((time.monotonic() - began) * 1000, 1)}
        self._send(m.PickedUp(sha256, source, photo, arrival, data, candidate.fresh, noticed, stage_ms))
        self._send(m.Copied(sha256, source.id, self._copy(Record(photo, arrival), source, content, candidate.fresh)))

    def _copy(self, record: Record, source: SourceFile, content: BinaryIO, is_fresh: bool) -> Problem | None:
        copies = self._tools.copies
        try:
            if is_fresh:  # a new photo needs its copy most, since the camera may soon overwrite the file
                copies.make_room(source.stat.size, [self.folder, *self._tools.local_folders()])
            copies.write(record, source, content)
        except OSError as error:
            fix = f"Make room on the disk that holds {self._tools.settings.state_dir}."
            return Problem(StandCause.NO_SAFETY_COPY, f"Photos are sent with no safety copy: {error.strerror}.", fix)
        return None

    def _sighting(self, candidate: Candidate, stat: FileStat) -> Sighting:
        """With no event to go by, a file had appeared by the time that it last changed."""
        if not candidate.sighting:
            earliest, latest = candidate.beginning or (candidate.noticed, candidate.noticed)
            to_uptime = uptime_s() - time.monotonic()
            changed = time.monotonic() - (time.time() - stat.changed_ns / 1e9)
            unseen_s = math.inf if candidate.found_at_start else self.strategy.polled * self.folder.poll_ms / 1000
            appeared = min(max(changed, latest - unseen_s), latest)
            camera, doubt_s = (self.folder.prefix, camera_of(candidate.name)), max(appeared - earliest, 0)
            candidate.sighting = Sighting(self._path(candidate), camera, appeared + to_uptime, candidate.fresh, doubt_s)
            candidate.beginning = None
        return candidate.sighting._replace(is_fresh=candidate.fresh)

    def _end_shot(self, candidate: Candidate) -> None:
        """Whatever is written under this name from now on is another shot."""
        self._tools.series.ended(self._path(candidate))
        candidate.sighting = None

    def _arrival(self, candidate: Candidate, stat: FileStat) -> Arrival:
        if not candidate.found_at_start:
            return Arrival(self._boot_id, uptime_s() - (time.monotonic() - candidate.noticed))
        own_date, now_s = stat.modified_ns / 1e9, uptime_s()
        return Arrival(self._boot_id, now_s - (time.time() - own_date), own_date, found_at_s=now_s)

    def _lacks_only_its_end(self, inspection: Inspection, content: BinaryIO, source: SourceFile) -> bool:
        if inspection.completeness is Completeness.UNENDED:
            with suppress(BadFileError), self._tools.attempts.counting(f"{source.fingerprint:x}"):
                return self._tools.renderer.has_all_pixels(content, source.stat.size)
        return False

    def _wait_s(self, candidate: Candidate, inspection: Inspection | None) -> float:
        return next_look_s(candidate, readiness.quiet_needed_s(inspection, self.strategy, self._timeout_s))

    def _report(self, candidate: Candidate, problem: Problem | None) -> None:
        if problem or candidate.has_problem:
            path, candidate.has_problem = self._path(candidate), problem is not None
            self._send(m.Report(path, problem and problem._replace(names=(path,)), holds_up=True))

    def _source(self, candidate: Candidate, stat: FileStat) -> SourceFile:
        return SourceFile(os.urandom(8).hex(), self.folder, candidate.name, stat, seen_at=time.time())

    def _path(self, candidate: Candidate) -> str:
        return f"{self.folder.dir}/{candidate.name}"
