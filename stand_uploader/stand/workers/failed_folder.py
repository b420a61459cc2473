"""Looks after one watched folder's failed/: it finds files to send again, on the thread that moves files."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from stand_uploader import disk
from stand_uploader.errors import FileCause, Problem, StandCause
from stand_uploader.media.completeness import is_same_photo
from stand_uploader.protocol.photo import LARGE_BYTES, Photo
from stand_uploader.settings import Folder
from stand_uploader.stand.core.messages import FailuresFound, Report, Resend
from stand_uploader.stand.core.model import FileStat, SourceFile
from stand_uploader.stand.storage import failure_files, moves
from stand_uploader.stand.storage.failure_files import Failure
from stand_uploader.stand.storage.folder_policy import FolderPolicy
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.stand.workers import Send


class FailedFolder:
    def __init__(
        self, policy: FolderPolicy, state_dir: StateDir, among: Sequence[Folder], rescan: Callable[[], None], send: Send
    ) -> None:
        self._policy, self._folder, self._state_dir = policy, policy.folder, state_dir
        self._among, self._rescan, self._send = among, rescan, send
        self._is_first_review = True

    def review(self, claims: Sequence[str]) -> FailuresFound:
        """Finds the failed photos to send again. It also restores `claims`, which a crash left under hidden names."""
        resends: list[Resend] = []
        problem = None
        try:
            for claim in filter(os.path.lexists, claims):
                moves.unclaim(claim)
                self._rescan()
            self._remove_unfinished()
            found = failure_files.failures(self._state_dir, self._folder, self._among)
            self._forget_emptied(found)
            resends.extend(self._resends(found))
        except (OSError, moves.Busy) as error:
            fix = f"Let the service's user write in {self._policy.failed}."
            problem = Problem(StandCause.FOLDER_ACCESS, f"Failed photos cannot be sent again: {error}.", fix)
        self._send(Report(f"failed {self._folder.dir}", problem))
        return FailuresFound(self._folder, resends)

    def clear_fragments(self, name: str, stored: Path | None) -> None:
        """Once a photo is stored, a broken file of the same name no longer counts, unless it is of another photo."""
        if not (stored and os.path.exists(f"{self._policy.failed}/{name}")):
            return
        with suppress(OSError), stored.open("rb") as good:
            whole = good.read(LARGE_BYTES)
            for failure in failure_files.failures(self._state_dir, self._folder):
                if failure.counts and failure.file and failure.reason.name == name and not failure.reason.photo:
                    with failure.file.open("rb") as broken:
                        is_fragment = is_same_photo(broken.read(LARGE_BYTES), whole)
                    if is_fragment or failure.reason.cause == FileCause.NOT_A_PICTURE:
                        failure.set_state("replaced")

    def _remove_unfinished(self) -> None:
        """Once, at the start: a crash may have left half a reason file."""
        if self._is_first_review:
            for parent, _, _ in os.walk(self._policy.failed):
                disk.remove_unfinished(Path(parent))
        self._is_first_review = False

    def _resends(self, found: list[Failure]) -> Iterator[Resend]:
        for failure in found:
            file, photo = failure.file, failure.reason.photo
            if failure.reason.state == "retry":
                if file and photo and moves.holds(file, photo):
                    yield _resend(failure, file, photo, was_asked=True)
                elif file:
                    self._policy.take_back(failure)
                    self._rescan()
                else:
                    failure.set_state("failed")
            elif file is None and failure.reason.kind != "lost":
                disk.remove(failure_files.beside(failure.place))
            elif file and photo and failure.counts and failure.reason.kind == "refused":
                yield _resend(failure, file, photo, was_asked=False)

    def _forget_emptied(self, found: list[Failure]) -> None:
        """Takes failed folders off the ledger's list once none of their files counts."""
        others = {self._state_dir.failed(other) for other in self._among if other is not self._folder}
        for root in failure_files.with_refusals(self._state_dir):
            is_ours = root == self._policy.failed or (self._folder is self._among[0] and root not in others)
            if is_ours and root.is_dir() and not any(each.counts and each.place.is_relative_to(root) for each in found):
                failure_files.forget_refusals(self._state_dir, root)


def _resend(failure: Failure, file: Path, photo: Photo, *, was_asked: bool) -> Resend:
    stat = FileStat.of(file.lstat())
    source = SourceFile(
        os.urandom(8).hex(), failure.folder, failure.reason.name, stat, time.time(), None, failure.place
    )
    return Resend(photo.sha256, source, photo, was_asked)
