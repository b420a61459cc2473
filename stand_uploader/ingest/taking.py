"""Decides when a file is ready, and takes it. Waits use the monotonic clock, never the file's date."""

import io
import os
import stat
import time
from typing import BinaryIO

from stand_uploader.activity import Activity
from stand_uploader.core.model import LARGE_BYTES, FileStat, Photo, SourceFile, digest
from stand_uploader.errors import BadFileError, FileCause, Problem
from stand_uploader.ingest.lane import Candidate, Glimpse, Lane
from stand_uploader.ingest.mounts import WatchStrategy
from stand_uploader.media.completeness import Completeness, Inspection, inspect, is_same_photo
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.settings import Folder, Settings
from stand_uploader.storage.keeper import Spool
from stand_uploader.storage.locks import has_writer
from stand_uploader.storage.moves import Busy, open_plain
from stand_uploader.threads import Liveness, pause

CHECK_S = 0.5
# With no lease to ask, a close or a rename is good evidence, and a short quiet confirms it.
AFTER_FINISH_S = 0.05
STEP_ASIDE_S = 0.01
MOST_GLIMPSES = 8
QUIET_S = {Completeness.WHOLE: 0, Completeness.OPEN_ENDED: CHECK_S, Completeness.DOUBTFUL: 2, Completeness.UNUSABLE: 2}


class Taker:
    """Works through one lane. Large and bad files go on to `slow_lane`, where they hold up no photo."""

    def __init__(
        self,
        folder: Folder,
        settings: Settings,
        spool: Spool,
        renderer: PreviewRenderer,
        activity: Activity,
        slow_lane: Lane | None = None,
    ) -> None:
        self.lane = Lane()
        self.strategy = WatchStrategy(polled=False, leases=True, stable_s=0)
        self.pulse = Liveness(300 if slow_lane is not None else 3600)
        self.stopped = False
        self._folder, self._settings, self._spool = folder, settings, spool
        self._renderer, self._activity, self._slow_lane = renderer, activity, slow_lane
        self._glimpsed: set[Candidate] = set()
        self._filer = spool.filers[folder.dir]

    def run(self) -> None:
        while (candidate := self.lane.next()) and not self.stopped:
            path = f"{self._folder.dir}/{candidate.name}"
            if not candidate.fresh and time.monotonic() < self._activity.guest_waits_until:
                pause(STEP_ASIDE_S)
            with self.pulse:
                try:
                    wait_s = self._examine(candidate, path)
                except (FileNotFoundError, NotADirectoryError):
                    wait_s = None
                except Busy:
                    wait_s = self._busy(candidate, path)
                except OSError as error:
                    wait_s = 10 * CHECK_S if candidate.shape else CHECK_S  # the first reads it all again
                    if time.monotonic() - candidate.noticed > CHECK_S:  # gphoto2 opens its files up a moment later
                        fix = "Let the service's user read and move it. It is tried again by itself."
                        self._activity.hold_up(
                            path, Problem(FileCause.CANNOT_READ, f"{path} cannot be taken: {error.strerror}.", fix)
                        )
            if wait_s is None:
                self._settle_glimpse(candidate, None)
                self._activity.clear(path)
            self.lane.put_back(candidate, wait_s)

    def _examine(self, candidate: Candidate, path: str) -> float | None:
        """How long until the next look, or None when there is nothing more to do."""
        finishes, found = candidate.finishes, os.lstat(path)
        if not stat.S_ISREG(found.st_mode):
            return None
        stamp = FileStat.of(found)
        if stamp.size > LARGE_BYTES and self._slow_lane is not None:
            self._slow_lane.adopt(candidate)
            return None
        # After a write the stamp can be the same, where the clock is coarse.
        if not finishes and stamp.fingerprint(candidate.name) in self._filer.shelf.known:
            return None
        if stamp != candidate.stamp:
            candidate.stamp, candidate.unchanged_since, candidate.shape = stamp, time.monotonic(), None
        if finishes != candidate.finishes_seen:
            candidate.finishes_seen, candidate.shape = finishes, None
        if wait_s := self._left(candidate, self._quiet_needed(candidate.shape)):
            return wait_s
        with open_plain(path) as file:
            if self._has_writer(file) is None and (
                wait_s := self._left(candidate, AFTER_FINISH_S if finishes else CHECK_S)
            ):
                return wait_s
            return self._read(candidate, file, stamp)

    def _read(self, candidate: Candidate, file: BinaryIO, stamp: FileStat) -> float | None:
        began = time.monotonic()
        data = file.read(stamp.size) if stamp.size <= LARGE_BYTES else None
        content = file if data is None else io.BytesIO(data)
        shape = inspect(content, stamp.size, candidate.name)
        sha256 = digest(content, stamp.size) if shape.extension else ""
        self._confirm_unchanged(file, stamp)
        self._settle_glimpse(candidate, data)
        if wait_s := self._left(candidate, self._quiet_needed(shape)):
            candidate.shape = shape
            if data and shape.extension == "jpg" and candidate.fresh and len(self._glimpsed) < MOST_GLIMPSES:
                candidate.glimpse = Glimpse(data, stamp, shape)
                self._glimpsed.add(candidate)
            return wait_s
        if shape.fault and self._slow_lane is not None:
            self._slow_lane.adopt(candidate)  # failing a file waits for the disk
        elif shape.fault and not self._is_whole_without_end(shape, content, stamp, candidate.name):
            candidate.shape = shape
            self._filer.reject(candidate.name, stamp, shape.fault)
        else:
            self._take(candidate, content, stamp, sha256, shape.extension, began)
        return None

    def _settle_glimpse(self, candidate: Candidate, now_holds: bytes | None) -> None:
        """If the name has gone on to another photo, or gone, what we glimpsed is all there will ever be."""
        glimpse, candidate.glimpse = candidate.glimpse, None
        self._glimpsed.discard(candidate)
        if not glimpse or (now_holds and is_same_photo(glimpse.data, now_holds)):
            return
        data, stamp, shape = glimpse
        if now_holds is None and shape.completeness is Completeness.TRAILER_CUT:
            return  # an FTP server has cleared away a broken transfer
        content = io.BytesIO(data)
        if not shape.fault or self._is_whole_without_end(shape, content, stamp, candidate.name):
            self._take(candidate, content, stamp, digest(content, stamp.size), shape.extension, time.monotonic())

    def _take(
        self, candidate: Candidate, content: BinaryIO, stamp: FileStat, sha256: str, extension: str, began: float
    ) -> None:
        shot = SourceFile(
            photo=Photo.new(self._settings, name=candidate.name, stamp=stamp, sha256=sha256, extension=extension),
            folder=self._folder,
            name=candidate.name,
            stamp=stamp,
            seen_at=time.time(),
            noticed=min(candidate.noticed, began),
            fresh=candidate.fresh,
        )
        shot.note("ready", shot.noticed, began)
        shot.note("take", began)
        self._spool.take(shot, content)

    def _quiet_needed(self, shape: Inspection | None) -> float:
        timeout_s = self._settings.ready_timeout_s
        return max(self.strategy.stable_s, min(QUIET_S.get(shape.completeness, timeout_s), timeout_s) if shape else 0)

    def _left(self, candidate: Candidate, quiet_s: float) -> float:
        return min(max(candidate.unchanged_since + quiet_s - time.monotonic(), 0), CHECK_S)

    def _has_writer(self, file: BinaryIO) -> bool | None:
        """Raises Busy instead of saying yes."""
        answer = has_writer(file.fileno()) if self.strategy.leases else None
        if answer:
            raise Busy
        return answer

    def _confirm_unchanged(self, file: BinaryIO, stamp: FileStat) -> None:
        now = os.fstat(file.fileno())
        # A file that was replaced while we read it is still the photo that we read.
        if FileStat.of(now) != stamp and not (now.st_nlink == 0 and stamp.same_but_moved(FileStat.of(now))):
            raise Busy
        self._has_writer(file)

    def _is_whole_without_end(self, shape: Inspection, content: BinaryIO, stamp: FileStat, name: str) -> bool:
        if shape.completeness is not Completeness.UNENDED:
            return False
        try:
            with self._spool.attempts.counting(f"{stamp.fingerprint(name):x}"):
                return self._renderer.has_all_pixels(content, stamp.size)
        except BadFileError:
            return False

    def _busy(self, candidate: Candidate, path: str) -> float:
        now = time.monotonic()
        if now - candidate.unchanged_since > self._settings.ready_timeout_s:
            fix = "Close the program that is writing it. It is tried again by itself."
            self._activity.hold_up(
                path, Problem(FileCause.STILL_OPEN, f"{path} is still open in another program.", fix)
            )
        # The kernel announces a close a moment before it lets go of the file, so look again soon.
        return min(max(now - candidate.noticed, 0.001), CHECK_S) if candidate.finishes else CHECK_S
