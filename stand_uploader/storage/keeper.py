"""The spool's front: takes photos into its care, and sees steps 1 and 2 onto the disk."""

import io
import os
import time
from collections import deque
from collections.abc import Callable
from typing import BinaryIO

from stand_uploader.activity import Activity
from stand_uploader.core.model import LARGE_BYTES, Photo, SourceFile
from stand_uploader.errors import Problem, StandCause
from stand_uploader.logs import log
from stand_uploader.settings import Folder, Settings
from stand_uploader.storage import disk
from stand_uploader.storage.copies import PARTIAL, Copies
from stand_uploader.storage.database.writer import Recorder, changes
from stand_uploader.storage.filing import Filer
from stand_uploader.storage.hand import Hand
from stand_uploader.storage.locks import lock_state
from stand_uploader.storage.notes import Attempts, ProvenBuckets
from stand_uploader.storage.recovery import recover
from stand_uploader.storage.shelves import KeptShelf, MovingShelf, Shelf
from stand_uploader.storage.state_dir import StateDir
from stand_uploader.threads import Batches, Liveness, spawn

# Beyond this many on their way, a backlog waits in the records, so memory does not grow with it.
WINDOW = 500


class Spool:
    def __init__(self, settings: Settings, activity: Activity) -> None:
        self.state = StateDir(settings.state_dir)
        self.state.root.mkdir(mode=0o750, parents=True, exist_ok=True)
        self._lock = lock_state(self.state.root)
        for folder in (self.state.copies, self.state.attempts, self.state.buckets):
            folder.mkdir(exist_ok=True)
        disk.flush(self.state.root)
        self.copies = Copies(self.state.copies, reserve_bytes=settings.min_free_mb * 10**6)
        self.hand = Hand(self.copies)
        self.recorder = Recorder(self.state, activity)
        self.attempts = Attempts(self.state.attempts)
        self.buckets = ProvenBuckets(self.state.buckets, settings.store.bucket)
        self.filers = {
            f.dir: Filer(self._shelf(f), self.state, self.hand, self.recorder, activity) for f in settings.folders
        }
        self.pulse = Liveness(300)
        self.unrecorded: set[SourceFile] = set()  # settled, and not yet with their filer
        self.unsecured: set[SourceFile] = set()  # taken, and not yet on the disk
        self._settings, self._activity = settings, activity
        self._deliver: Callable[[SourceFile], None] = lambda shot: None
        self._queue = Batches[tuple[Callable[[SourceFile], None], SourceFile]]()
        self._window: set[SourceFile] = set()
        self._parked: deque[str] = deque()
        self._flush = disk.Flusher()

    def start(self, deliver: Callable[[SourceFile], None]) -> None:
        self._deliver = deliver
        recover(self.state, self.recorder, self._settings.folders)
        for stored in self.recorder.records.waiting():
            shot = SourceFile.from_json(stored, self._settings.folders)
            self._parked.append(shot.id)
            wants_copy = not (shot.proven_at or os.path.exists(self.copies.path(shot)))
            if not (wants_copy and self.copies.has_room(shot.photo.size)):  # or else it is taken again, for one
                self.filers[shot.folder.dir].shelf.known.add(shot.fingerprint)
        self._refill()
        spawn("keeper", self._run)
        for filer in self.filers.values():
            spawn("filer", filer.run)

    @property
    def waiting(self) -> int:
        return self.hand.count + len(self._parked)

    def take(self, shot: SourceFile, content: BinaryIO) -> None:
        """`shot.photo` is only a proposal: bytes that were seen before keep their first destination."""
        shelf = self.filers[shot.folder.dir].shelf
        if shelf.is_done_with(shot):
            return
        known = shelf.known
        with self.hand.lock:
            same = self.hand.same_file(shot)
            if same:
                if not shot.folder.keep:
                    known.discard(same.fingerprint)
                same.stamp, shot = shot.stamp, same
            elif not self._admit(shot, was_known=shot.fingerprint in known):
                return
            known.add(shot.fingerprint)
        if same:
            if same not in self.copies and not same.proven_at and self._copy(same, content):
                self._queue.put((self._secured, same))
            return
        log.info(
            "photo detected",
            path=shot.source,
            key=shot.photo.key,
            **({"repeat": True} if shot.repeat else {}),
        )
        self._activity.announce("taken", shot)
        self.unsecured.add(shot)
        park = not shot.fresh and (len(self._window) >= WINDOW or bool(self._parked))
        if not park:
            shot.data = content.getvalue() if isinstance(content, io.BytesIO) else None
            self._send(shot)
        self._copy(shot, content)
        shot.data = None
        self._queue.put((self._park if park else self._secured, shot), after_s=None if shot.fresh else 0)

    def resume(self, shot: SourceFile) -> None:
        """For a shot from the records or from failed/."""
        shot.noticed = time.monotonic()
        with self.hand.lock:
            self._recall(shot)
            self.hand.add(shot)
        if os.path.exists(self.copies.path(shot)):
            self.copies.adopt(shot)
        if shot.proven_at:
            self.filers[shot.folder.dir].add(shot)
        else:
            self._send(shot)

    def settle(self, shot: SourceFile) -> None:
        """Delivery is over: `shot.proven_at` or `shot.failure` says how it went."""
        self.unrecorded.add(shot)
        self._window.discard(shot)
        self._queue.put((self._settled, shot), after_s=0 if self._window else None)

    def make_way(self, shot: SourceFile) -> None:
        """Its delivery has had a setback, and must not keep the rest of a backlog parked."""
        self._window.discard(shot)
        self._refill()

    def _send(self, shot: SourceFile) -> None:
        self._window.add(shot)
        self._deliver(shot)

    def _refill(self) -> None:
        while self._parked and len(self._window) < WINDOW:
            with self.hand.lock:
                if self._parked:
                    for stored in self.recorder.records.waiting(self._parked[0]):
                        self.resume(SourceFile.from_json(stored, self._settings.folders))
                    self._parked.popleft()

    def _shelf(self, folder: Folder) -> Shelf:
        if folder.keep:
            return KeptShelf(folder, self.state, self.hand)
        return MovingShelf(folder, self.state, self.hand, lambda sha256: self.recorder.records.filed(sha256))

    def _admit(self, shot: SourceFile, *, was_known: bool) -> bool:
        if self._recall(shot) and was_known and shot.folder.keep:
            return False  # a failed file was opened and closed again, with nothing changed
        if was_known:
            self.hand.mark_overwritten(shot)
        self.hand.add(shot)
        return True

    def _recall(self, shot: SourceFile) -> bool:
        """Gives the shot its bytes' first destination, and says whether they had one."""
        entry = self.recorder.records.photo(shot.photo.sha256)
        twins = self.hand.twins(shot.photo.sha256)
        photo: Photo = twins[0].photo if twins else entry.photo if entry else shot.photo
        shot.repeat = bool(entry and entry.stored) or any(twin.proven_at for twin in twins)
        shot.photo = photo if shot.repeat else self.buckets.corrected(photo)
        return bool(entry or twins)

    def _copy(self, shot: SourceFile, content: BinaryIO) -> bool:
        size = shot.photo.size

        def may_drop(other: SourceFile) -> bool:
            return other.folder is shot.folder or self.filers[other.folder.dir].shelf.leases  # not on a share

        try:
            # A backlog has been safe where it lies. It leaves room for new photos, whose name may be used again.
            if not (self.copies.make_room(size, may_drop=may_drop) if shot.fresh else self.copies.has_room(size)):
                raise OSError(0, "the disk is down to MIN_FREE_MB")
            self.copies.write(shot, content)
            if size > LARGE_BYTES:
                disk.flush(self.copies.path(shot, PARTIAL))  # here, or it would hold up a whole batch
        except OSError as error:
            text = f"Photos are sent with no safety copy: {error.strerror}."
            self._activity.report(
                "copies",
                Problem(StandCause.NO_SAFETY_COPY, text, f"Make room on the disk that holds {self.state.root}."),
            )
            return False
        self._activity.clear("copies")
        return True

    def _run(self) -> None:
        while True:
            batch = self._queue.take()
            with self.pulse:
                if new := [shot for then, shot in batch if then != self._settled and shot in self.copies]:
                    self.copies.commit(new, self._flush)
                self.recorder.write(change for _, shot in batch for change in changes(shot))
                for then, shot in batch:
                    then(shot)
                self._refill()

    def _secured(self, shot: SourceFile) -> None:
        self.unsecured.discard(shot)

    def _park(self, shot: SourceFile) -> None:
        with self.hand.lock:
            self._parked.append(shot.id)
            self.copies.forget(shot)
            self.hand.release(shot)
        self._secured(shot)

    def _settled(self, shot: SourceFile) -> None:
        if shot in self.unsecured:  # a quick upload overtook its copy
            self._queue.put((self._settled, shot), after_s=0)
        else:
            self.filers[shot.folder.dir].add(shot)
            self.unrecorded.discard(shot)
