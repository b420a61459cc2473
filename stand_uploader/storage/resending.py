"""Sends failed photos again: refused ones by themselves, others when `retry` has marked them."""

import time
from collections.abc import Sequence
from pathlib import Path

from stand_uploader.core.model import FileStat, SourceFile
from stand_uploader.settings import Folder
from stand_uploader.storage import disk, failure_files, moves
from stand_uploader.storage.filing import Filer
from stand_uploader.storage.keeper import Spool


class Resender:
    def __init__(self, spool: Spool, filer: Filer, among: Sequence[Folder]) -> None:
        self._spool, self._filer, self._among = spool, filer, among
        self._tried_at: dict[Path, float] = {}

    def sweep(self, *, store_accepts: bool) -> None:
        """Until the store accepts writes, one refused photo a sweep finds out whether it does."""
        with self._filer.lock:
            refused, trying = [], False
            found = failure_files.failures(self._spool.state, self._filer.folder, self._among)
            self._forget_emptied(found)
            for failure in found:
                if self._is_in_hand(failure):
                    trying = True
                elif failure.reason.state == "retry":
                    self._retry(failure)
                elif failure.file is None and failure.reason.kind != "lost":
                    disk.remove(failure_files.beside(failure.place))
                elif failure.counts and failure.reason.kind == "refused":
                    refused.append(failure)
            refused.sort(key=lambda failure: self._tried_at.get(failure.place, 0))
            for failure in refused if store_accepts else refused[: 0 if trying else 1]:
                self._resend(failure)

    def _forget_emptied(self, found: list[failure_files.Failure]) -> None:
        state, folder = self._spool.state, self._filer.folder
        others = {state.failed(other) for other in self._among if other is not folder}
        for root, note in failure_files.with_refusals(state).items():
            is_ours = root == state.failed(folder) or (folder is self._among[0] and root not in others)
            if is_ours and root.is_dir() and not any(each.counts and each.place.is_relative_to(root) for each in found):
                disk.remove(note)

    def _is_in_hand(self, failure: failure_files.Failure) -> bool:
        photo = failure.reason.photo
        return bool(photo and any(twin.failed_at == failure.place for twin in self._spool.hand.twins(photo.sha256)))

    def _retry(self, failure: failure_files.Failure) -> None:
        if failure.file and failure.reason.photo and moves.holds(failure.file, failure.reason.photo):
            self._resend(failure)
        elif failure.file:
            self._filer.shelf.take_back(failure)
        else:
            failure.set_state("failed")

    def _resend(self, failure: failure_files.Failure) -> None:
        """From where it lies, to where it was always going."""
        if failure.file and failure.reason.photo:
            self._tried_at[failure.place] = time.monotonic()
            shot = SourceFile(
                photo=failure.reason.photo,
                folder=failure.folder,
                name=failure.reason.name,
                stamp=FileStat.of(failure.file.lstat()),
                seen_at=time.time(),
                failed_at=failure.place,
            )
            self._spool.resume(shot)
