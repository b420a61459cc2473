"""Files one watched folder's finished shots, in batches and in the right order: steps 3 and 4."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stand_uploader.activity import Activity
from stand_uploader.core.model import FileStat, SourceFile
from stand_uploader.errors import BadFileError, FileCause, Problem, StandCause
from stand_uploader.logs import log
from stand_uploader.storage import disk, failure_files, moves
from stand_uploader.storage.database.writer import Recorder, changes
from stand_uploader.storage.failure_files import Reason
from stand_uploader.storage.hand import Hand
from stand_uploader.storage.shelves import Shelf
from stand_uploader.storage.state_dir import StateDir
from stand_uploader.threads import Batches, Liveness

AGAIN_SOON_S, AGAIN_LATER_S = 0.5, 3.0
PATIENCE = 4  # looks at a file that a writer has opened again


class Filer:
    """Each folder has its own, so a hung share holds up no other."""

    def __init__(self, shelf: Shelf, state: StateDir, hand: Hand, recorder: Recorder, activity: Activity) -> None:
        self.shelf = shelf
        self.folder = shelf.folder
        self.lock = threading.Lock()  # held while files move
        self.pulse = Liveness(900)
        self._hold_s = 0 if self.folder.keep else self.folder.hold_s
        self._queue = Batches[SourceFile]()
        self.unfiled: set[SourceFile] = set()
        self.blocked = False
        # Intake sets these two.
        self.is_present: Callable[[], bool] = lambda: False
        self.on_resent: Callable[[], None] = lambda: None
        self._hand, self._recorder, self._activity = hand, recorder, activity
        self._state = state
        self._busy = Counter[SourceFile]()
        self._flush = disk.Flusher()
        self._holds: dict[SourceFile, tuple[FileStat | None, float]] = {}

    def add(self, shot: SourceFile) -> None:
        self.unfiled.add(shot)
        self._queue.put(shot)

    @property
    def can_progress(self) -> bool:
        return not self.blocked and any(self._busy[shot] <= PATIENCE for shot in self.unfiled.copy())

    def cap_hold(self, seconds: float) -> None:
        self._hold_s = min(self._hold_s, seconds)
        self._queue.hurry()

    def run(self) -> None:
        while True:
            batch = self._queue.take()
            with self.pulse, self.lock:
                self._file_all(batch)

    def reject(self, name: str, stamp: FileStat, fault: BadFileError) -> None:
        """For a file that never became a photo. Raises OSError or Busy if it has to stay for now."""
        source = os.path.join(self.folder.dir, name)
        with self.lock:
            if place := self.shelf.reject(stamp, Reason.of(fault, name)):
                self._flush([os.path.dirname(source), str(place.parent)])
        self._activity.rejected += 1
        log.warning("moved to failed" if place else "failed, left in place", path=source, reason=str(fault))

    def _file_all(self, batch: list[SourceFile]) -> None:
        self.blocked = not self.is_present()
        due: dict[SourceFile, FileStat | None] = {}
        for shot in batch:
            if wait_s := self._wait_s(shot):
                self._queue.put(shot, after_s=wait_s)
            else:
                due[shot] = self._holds[shot][0]
        # The camera may never have flushed its file, and the copy is about to go.
        unflushed = self._flush(shot.source for shot, stamp in due.items() if stamp)
        filed: dict[SourceFile, Path | None] = {}
        for shot, stamp in due.items():
            try:
                if error := unflushed.get(shot.source):
                    raise error
                filed[shot] = self._file(shot, stamp)
            except (moves.Busy, FileNotFoundError):
                self._note_busy(shot)
                self._queue.put(shot, after_s=AGAIN_SOON_S)
            except OSError as error:
                self._postpone([shot], error)
        try:
            if filed:
                self._finish(filed)
        except OSError as error:
            self._postpone(list(filed), error)

    def _wait_s(self, shot: SourceFile) -> float:
        """How long the source must still stay, for its writer's last touches."""
        if self.blocked:
            return AGAIN_SOON_S
        held, changed = self._holds.get(shot, (shot.stamp, shot.noticed if shot.fresh else _changed(shot.stamp)))
        stamp = self._stamp_now(shot, held)
        if stamp != held:
            # A file that has gone may have been renamed; its new name gets time to be noticed.
            changed = _changed(stamp) if stamp else time.monotonic()
        self._holds[shot] = stamp, changed
        return 0 if shot.failed_at else max(changed + self._hold_s - time.monotonic(), 0)

    def _stamp_now(self, shot: SourceFile, checked: FileStat | None) -> FileStat | None:
        """The source's stamp, if it is ours to move and still holds the photo."""
        if not self.folder.keep and not shot.former_folder:
            with suppress(OSError):
                stamp = FileStat.of(os.lstat(shot.source))
                if (stamp == checked and not shot.overwritten) or moves.holds(shot.source, shot.photo):
                    return stamp
        return None

    def _file(self, shot: SourceFile, stamp: FileStat | None) -> Path | None:
        if not shot.failure:
            return self.shelf.store(shot, stamp)
        reason = Reason.of(shot.failure, shot.name, shot.photo)
        if not shot.failed_at:
            if reason.kind == "refused":
                failure_files.note_refusal(self._state, self.shelf.failed)
            return self.shelf.fail(shot, stamp, reason)
        self.shelf.fail_again(shot, reason)
        return None

    def _finish(self, filed: dict[SourceFile, Path | None]) -> None:
        moved = (path for shot, place in filed.items() if place for path in (shot.source, str(place)))
        for error in self._flush(map(os.path.dirname, moved)).values():
            if not isinstance(error, FileNotFoundError):
                raise error
        with self._hand.lock:
            for shot in filed:
                shot.leaving = True  # a touch from now on makes a new shot, instead of changing this one's stamp
        self.shelf.finish(list(filed))
        self._recorder.write(
            change
            for shot, place in filed.items()
            for change in changes(shot, done=True, filed=None if shot.failure else place)
        )
        if not self.blocked:
            self._activity.clear(f"filing {self.folder.dir}")
        for shot, place in filed.items():
            self._hand.copies.drop(shot)
            self._let_go(shot, place)

    def _let_go(self, shot: SourceFile, place: Path | None) -> None:
        about = {"path": shot.source, "key": shot.photo.key}
        if shot.failure and not shot.failed_at:
            event = "moved to failed" if place and not self.folder.keep else "failed, left in place"
            log.warning(event, **about, reason=str(shot.failure))
        elif place:
            log.info("moved to processed", **about, to=str(place))
        if shot.failed_at and not shot.failure:
            self.on_resent()
        del self._holds[shot]
        if self._busy.pop(shot, 0):
            self._activity.clear(shot.id)
        self._activity.announce("filed", shot)
        self._hand.release(shot)
        self.unfiled.discard(shot)

    def _note_busy(self, shot: SourceFile) -> None:
        self._busy[shot] += 1
        if self._busy[shot] > PATIENCE:
            text = f"{shot.source} cannot be filed while another program has it open."
            self._activity.hold_up(shot.id, Problem(FileCause.STILL_OPEN, text, "Close that program."))

    def _postpone(self, shots: list[SourceFile], error: OSError) -> None:
        self.blocked = True
        text = f"Photos from {self.folder.dir} cannot be filed: {error.strerror}."
        fix = f"Make room on that disk and let the service write there, or set {self.folder.prefix}KEEP=true."
        self._activity.hold_up(f"filing {self.folder.dir}", Problem(StandCause.CANNOT_MOVE, text, fix))
        for shot in shots:
            self._queue.put(shot, after_s=AGAIN_LATER_S)


def _changed(stamp: FileStat) -> float:
    """When the file last changed, on the monotonic clock. This time is the kernel's, not the camera's."""
    return time.monotonic() - max(time.time() - stamp.changed_ns / 1e9, 0)
