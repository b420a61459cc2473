"""Moves one watched folder's finished files to processed/ or failed/.

Each folder has its own mover, so a hung share holds up no other, and no two threads ever move the same file.
A batch goes in three steps, so that its files share the flushes: flush the files, move them, flush the folders.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stand_uploader import disk
from stand_uploader.errors import FileCause, Problem, StandCause
from stand_uploader.stand.core.effects import FindFailures, Move, Reject
from stand_uploader.stand.core.messages import Moved, NotMoved, Rejected
from stand_uploader.stand.core.model import FileStat
from stand_uploader.stand.ingest import mounts
from stand_uploader.stand.storage import failure_files, moves
from stand_uploader.stand.storage.failure_files import Reason
from stand_uploader.stand.storage.folder_policy import FolderPolicy
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.stand.workers import Send
from stand_uploader.stand.workers.failed_folder import FailedFolder
from stand_uploader.threads import BatchWorker, Liveness

AGAIN_SOON_S, AGAIN_LATER_S = 0.5, 3.0
LONGEST_HOLD_S = 2.0  # a held file is looked at again this soon, and a stopping service holds none for longer
PATIENCE_S = 2.0  # how long a file may be open in another program before that is reported

Work = Move | Reject | FindFailures


class Mover:
    def __init__(
        self, policy: FolderPolicy, failed: FailedFolder, state_dir: StateDir, leases: Callable[[], bool], send: Send
    ) -> None:
        self.folder = policy.folder
        self.hold_s = 0 if self.folder.keep else self.folder.hold_s
        self._policy, self._failed, self._state_dir, self._leases, self._send = policy, failed, state_dir, leases, send
        self._flush = disk.Flusher()
        self.worker = BatchWorker("mover", self._run, limit_s=900)

    def put(self, work: Work, *, may_wait: bool = False) -> None:
        self.worker.put(work, is_urgent=not may_wait)

    def _run(self, batch: list[Work], liveness: Liveness) -> None:
        if to_move := [work for work in batch if isinstance(work, Move)]:
            self._move_all(to_move, liveness)
        for work in batch:
            liveness.beat()
            if isinstance(work, Reject):
                self._reject(work)
            elif isinstance(work, FindFailures):
                self._send(self._failed.review(work.claims))

    def _move_all(self, batch: list[Move], liveness: Liveness) -> None:
        try:
            mounts.look_for(self.folder, self._state_dir)
        except OSError as error:
            for move in batch:
                self._postpone(move, AGAIN_SOON_S, move.file.good_stat, mounts.missing(self.folder, error))
            return
        due: list[tuple[Move, FileStat | None]] = []
        for move in batch:
            stat = self._stat_now(move)
            if wait_s := self._hold_left_s(move, stat):
                self._postpone(move, min(wait_s, LONGEST_HOLD_S), stat)
            else:
                due.append((move, stat))
        # The camera may never have flushed its file, and the safety copy is about to go.
        unflushed = self._flush(_path(move) for move, stat in due if stat)
        moved: list[tuple[Move, Path | None]] = []
        for move, stat in due:
            liveness.beat()
            try:
                if failure := unflushed.get(_path(move)):
                    raise failure
                moved.append((move, self._move(move, stat)))
            except (moves.Busy, FileNotFoundError):
                self._postpone(move, AGAIN_SOON_S, stat, self._still_open(move))
            except OSError as error:
                self._postpone(move, AGAIN_LATER_S, stat, self._cannot_move(error))
        if moved:
            self._finish(moved)

    def _stat_now(self, move: Move) -> FileStat | None:
        """The source's stat, if it is ours to move and still holds the photo."""
        source = move.file.source
        is_ours = not (self.folder.keep or source.former_folder)
        if is_ours or (move.file.is_erased and (source.failed_at or move.file.place)):
            with suppress(OSError):
                stat = FileStat.of(os.lstat(_path(move)))
                if stat == move.file.good_stat or moves.holds(_path(move), move.state.photo):
                    return stat
        return None

    def _hold_left_s(self, move: Move, stat: FileStat | None) -> float:
        """How long the file must still stay in place, since a booth program may yet rename, edit or print it."""
        if move.file.source.failed_at or move.file.is_erased:
            return 0
        if not stat:
            return 0 if move.file.is_gone else self.hold_s  # if it was renamed, its new name gets time to be noticed
        if move.state.fresh and stat == move.file.source.stat:
            age_s = time.monotonic() - move.file.changed_at
        else:
            age_s = time.time() - stat.changed_ns / 1e9  # the kernel sets ctime, so no camera's clock counts
        return max(self.hold_s - age_s, 0) if age_s >= 0 else 0

    def _move(self, move: Move, stat: FileStat | None) -> Path | None:
        source, failure, leases = move.file.source, move.file.failure, self._leases()
        if not failure:
            place = self._policy.store(move.state, source, stat, leases)
            self._failed.clear_fragments(source.name, place)
            return place
        if move.file.is_erased:
            if stat:
                moves.delete(_path(move), stat, leases=leases)
                disk.remove(failure_files.beside(_path(move)))
            return None
        reason = Reason.of(failure, source.name, move.state.photo)
        if source.failed_at:
            self._policy.fail_again(source.failed_at, reason)
            return None
        if reason.kind == "refused":
            failure_files.note_refusal(self._state_dir, self._policy.failed)
        return self._policy.fail(move.state, source, stat, reason, leases)

    def _finish(self, moved: list[tuple[Move, Path | None]]) -> None:
        changed = [_path(move) for move, place in moved if place or move.file.is_erased]
        changed += [str(place) for _, place in moved if place]
        try:
            for error in self._flush(map(os.path.dirname, changed)).values():
                if not isinstance(error, FileNotFoundError):
                    raise error
            self._policy.finish([(move.file, move.state) for move, _ in moved])
        except OSError as error:
            for move, _ in moved:
                self._postpone(move, AGAIN_LATER_S, None, self._cannot_move(error))
            return
        for move, place in moved:
            self._send(Moved(move.state.photo.sha256, move.file.source.id, str(place) if place else None))

    def _reject(self, reject: Reject) -> None:
        source = reject.source
        try:
            if place := self._policy.reject(source, Reason.of(reject.error, source.name), self._leases()):
                self._flush([os.path.dirname(source.path), str(place.parent)])
            answer = Rejected(source, reject.error)
        except (moves.Busy, OSError) as error:
            answer = Rejected(source, reject.error, is_done=False)
            if isinstance(error, OSError) and os.path.lexists(source.path):
                answer = answer._replace(problem=self._cannot_move(error))
        self._send(answer)

    def _postpone(self, move: Move, seconds: float, stat: FileStat | None, problem: Problem | None = None) -> None:
        self._send(NotMoved(move.state.photo.sha256, move.file.source.id, seconds, stat, problem))

    def _still_open(self, move: Move) -> Problem | None:
        if time.monotonic() - move.file.changed_at < self.hold_s + PATIENCE_S:
            return None
        path = move.file.source.path
        text = f"{path} cannot be moved while another program has it open."
        return Problem(FileCause.STILL_OPEN, text, "Close that program.", (path,))

    def _cannot_move(self, error: OSError) -> Problem:
        text = f"Photos cannot be moved out of {self.folder.dir}: {error.strerror}."
        fix = f"Make room on that disk and let the service write there, or set {self.folder.prefix}KEEP=true."
        return Problem(StandCause.CANNOT_MOVE, text, fix, (str(self.folder.dir),))


def _path(move: Move) -> str:
    """Where the file is now. One that is to be erased may already lie in processed/ or failed/."""
    return move.file.place or move.file.source.path
