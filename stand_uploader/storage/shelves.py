"""Where a finished file goes. A shelf's methods return its place, or None if no file was put anywhere.

A `stamp` of None means that the source no longer holds the photo.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from stand_uploader.core.model import FileStat, SourceFile
from stand_uploader.errors import LostError
from stand_uploader.settings import Folder
from stand_uploader.storage import disk, failure_files, moves, seen_files
from stand_uploader.storage.failure_files import Reason
from stand_uploader.storage.hand import Hand
from stand_uploader.storage.state_dir import StateDir


class Shelf(ABC):
    def __init__(self, folder: Folder, state: StateDir, hand: Hand) -> None:
        self.folder = folder
        self.failed = state.failed(folder)
        self.known: set[int] = set()  # marks of the files that intake may skip
        self.leases = True  # whether this file system's leases can be believed
        self._state, self._hand = state, hand

    @abstractmethod
    def store(self, shot: SourceFile, stamp: FileStat | None) -> Path | None: ...

    @abstractmethod
    def fail(self, shot: SourceFile, stamp: FileStat | None, reason: Reason) -> Path | None: ...

    @abstractmethod
    def reject(self, stamp: FileStat, reason: Reason) -> Path | None:
        """For a file that never became a photo."""

    @abstractmethod
    def finish(self, shots: list[SourceFile]) -> None:
        """These are filed and flushed."""

    @abstractmethod
    def take_back(self, failure: failure_files.Failure) -> None:
        """Lets intake judge the file afresh."""

    def is_done_with(self, shot: SourceFile) -> bool:
        """Whether the file was only touched since it was stored."""
        return False

    def fail_again(self, shot: SourceFile, reason: Reason) -> None:
        assert shot.failed_at is not None
        earlier = failure_files.read(shot.failed_at)
        if not (earlier and earlier.state == "dismissed"):
            failure_files.write(shot.failed_at, replace(reason, is_note=bool(earlier and earlier.is_note)))

    def _fail_copy(self, shot: SourceFile, reason: Reason) -> Path | None:
        with suppress(LostError), self._hand.content(shot) as content:
            return moves.copy(content, shot.stamp, self.failed / shot.name, shot.photo, announce=_writing(reason))
        lost = replace(reason, kind="lost")
        with suppress(FileNotFoundError), self._hand.copies.open(shot) as damaged:
            remains = shot.stamp._replace(size=min(shot.photo.size, os.fstat(damaged.fileno()).st_size))
            return moves.copy(damaged, remains, self.failed / shot.name, None, announce=_writing(lost))
        self._note(lost)
        return None

    def _note(self, reason: Reason) -> None:
        """A reason with no file. A photo's gets a name of its own, so that no later one writes over it."""
        wanted, suffix = self.failed / reason.name, f"-{reason.photo.sha256[:8]}" if reason.photo else ""
        disk.make_folder(wanted.parent)
        wanted = wanted.with_name(disk.fit(wanted.name, suffix))
        places = moves.places(wanted, os.urandom(4).hex(), room=len(failure_files.ENDING))
        failure_files.write(next(place for place in places if not place.exists()), replace(reason, is_note=True))


class MovingShelf(Shelf):
    """Files leave the watched folder. If the source has changed or gone, its safety copy goes instead."""

    def __init__(self, folder: Folder, state: StateDir, hand: Hand, filed: Callable[[str], list[str]]) -> None:
        super().__init__(folder, state, hand)
        self._filed = filed

    def store(self, shot: SourceFile, stamp: FileStat | None) -> Path | None:
        wanted = self.folder.processed / shot.name
        if stamp:
            return moves.move(shot.source, stamp, wanted, shot.photo, leases=self.leases)
        if (place := moves.find(wanted, shot.photo)) or self._was_renamed(shot):
            return place
        with suppress(LostError), self._hand.content(shot) as content:
            return moves.copy(content, shot.stamp, wanted, shot.photo)
        return None

    def fail(self, shot: SourceFile, stamp: FileStat | None, reason: Reason) -> Path | None:
        if stamp:
            return self._move_to_failed(stamp, reason)
        return None if self._was_renamed(shot) else self._fail_copy(shot, reason)

    def reject(self, stamp: FileStat, reason: Reason) -> Path | None:
        return self._move_to_failed(stamp, reason)

    def finish(self, shots: list[SourceFile]) -> None:
        for shot in shots:
            self.known.discard(shot.fingerprint)
            if shot.failed_at and not os.path.lexists(shot.failed_at):
                disk.remove(failure_files.beside(shot.failed_at))

    def take_back(self, failure: failure_files.Failure) -> None:
        if failure.file:
            stamp = FileStat.of(failure.file.lstat())
            moves.move(str(failure.file), stamp, self.folder.dir / failure.reason.name, None, leases=False)
        disk.remove(failure_files.beside(failure.place))

    def _move_to_failed(self, stamp: FileStat, reason: Reason) -> Path:
        source, wanted = os.path.join(self.folder.dir, reason.name), self.failed / reason.name
        return moves.move(source, stamp, wanted, reason.photo, leases=self.leases, announce=_writing(reason))

    def _was_renamed(self, shot: SourceFile) -> bool:
        """Then it is filed under its new name, and filing the copy too would double it."""
        paths = [twin.source for twin in self._hand.twins(shot.photo.sha256) if twin.folder is self.folder]
        paths += self._filed(shot.photo.sha256)
        return any(moves.holds(path, shot.photo) for path in paths if path != shot.source)


class KeptShelf(Shelf):
    """Nothing in the watched folder is moved or written. Failures are noted in the state folder."""

    def __init__(self, folder: Folder, state: StateDir, hand: Hand) -> None:
        super().__init__(folder, state, hand)
        self._ledger = state.ledger(folder)
        self.known = seen_files.read(self._ledger)

    def store(self, shot: SourceFile, stamp: FileStat | None) -> None:
        return None

    def fail(self, shot: SourceFile, stamp: FileStat | None, reason: Reason) -> Path | None:
        if shot in self._hand.copies or reason.kind == "lost":
            return self._fail_copy(shot, reason)  # the booth program may yet overwrite its file
        self._note(reason)
        return None

    def reject(self, stamp: FileStat, reason: Reason) -> None:
        self._note(reason)
        seen_files.append(self._ledger, [stamp.fingerprint(reason.name)])
        self.known.add(stamp.fingerprint(reason.name))

    def finish(self, shots: list[SourceFile]) -> None:
        stored = [shot for shot in shots if not shot.failure]
        marks = [shot.fingerprint for shot in shots] + [shot.content_fingerprint for shot in stored]
        seen_files.append(self._ledger, marks)
        self.known.update(marks)
        for shot in stored:
            place = shot.failed_at or self.failed / shot.name  # or a note on a fragment that had this name
            if shot.failed_at and place.is_relative_to(self._state.root):
                disk.remove(place)
            if not os.path.lexists(place):
                disk.remove(failure_files.beside(place))
            elif shot.failed_at:  # it failed before the folder was kept, and now has nowhere to go
                failure_files.write(
                    place, Reason(name=shot.name, state="dismissed", reason="It has since been stored.")
                )

    def is_done_with(self, shot: SourceFile) -> bool:
        if shot.content_fingerprint not in self.known:
            return False
        if shot.fingerprint not in self.known:
            self.known.add(shot.fingerprint)
            with suppress(OSError):  # losing this costs one more read
                seen_files.append(self._ledger, [shot.fingerprint], durably=False)
        return True

    def take_back(self, failure: failure_files.Failure) -> None:
        with suppress(FileNotFoundError):
            self.known.discard(
                FileStat.of((self.folder.dir / failure.reason.name).lstat()).fingerprint(failure.reason.name)
            )
            disk.replace_file(self._ledger, seen_files.lines(self.known.copy()))
        if failure.file == failure.place:
            failure.set_state("failed")  # a damaged safety copy; only dismissing ends that
        else:
            disk.remove(failure_files.beside(failure.place))


def _writing(reason: Reason) -> moves.Announce:
    """The reason is written first, so that no file ever lies in failed/ without one."""
    return partial(failure_files.write, reason=reason)
