"""Where a finished file goes: out of its watched folder, or nowhere if the folder is kept.

Methods return the file's new place, or None if no file was put anywhere.
A `stat` of None means that the source no longer holds the photo.
"""

import os
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from stand_uploader import disk
from stand_uploader.errors import LostError
from stand_uploader.settings import Folder
from stand_uploader.stand.core.model import FileStat, SourceFile, content_fingerprint
from stand_uploader.stand.core.state import FileState, PhotoState
from stand_uploader.stand.storage import failure_files, moves
from stand_uploader.stand.storage.content import open_content
from stand_uploader.stand.storage.copies import Copies
from stand_uploader.stand.storage.database.writer import Database
from stand_uploader.stand.storage.failure_files import Failure, Reason
from stand_uploader.stand.storage.seen_files import SeenFiles
from stand_uploader.stand.storage.state_dir import StateDir


class FolderPolicy(ABC):
    def __init__(self, folder: Folder, state_dir: StateDir) -> None:
        self.folder = folder
        self.failed = state_dir.failed(folder)
        self._state_dir, self._copies = state_dir, Copies(state_dir.copies)

    @abstractmethod
    def store(self, state: PhotoState, source: SourceFile, stat: FileStat | None, leases: bool) -> Path | None: ...

    @abstractmethod
    def fail(
        self, state: PhotoState, source: SourceFile, stat: FileStat | None, reason: Reason, leases: bool
    ) -> Path | None: ...

    @abstractmethod
    def reject(self, source: SourceFile, reason: Reason, leases: bool) -> Path | None:
        """Fails a file that could not be read as a picture."""

    @abstractmethod
    def finish(self, files: list[tuple[FileState, PhotoState]]) -> None:
        """The last step, once these files have been moved and their folders flushed."""

    @abstractmethod
    def take_back(self, failure: Failure) -> None:
        """Has a failed file picked up again, as if it were new."""

    def fail_again(self, place: Path, reason: Reason) -> None:
        earlier = failure_files.read(place)
        if not (earlier and earlier.state == "dismissed"):
            failure_files.write(place, replace(reason, is_note=bool(earlier and earlier.is_note)))

    def _fail_copy(self, state: PhotoState, source: SourceFile, reason: Reason) -> Path | None:
        wanted = self.failed / source.name
        with suppress(LostError), open_content(state, self._copies) as content:
            return moves.copy(content, source.stat, wanted, state.photo, announce=_writing(reason))
        lost = replace(reason, kind="lost")
        with suppress(FileNotFoundError), open(self._copies.path(source.id), "rb") as damaged:
            remains = source.stat._replace(size=min(state.photo.size, os.fstat(damaged.fileno()).st_size))
            return moves.copy(damaged, remains, wanted, None, announce=_writing(lost))
        self._write_reason_alone(lost)
        return None

    def _write_reason_alone(self, reason: Reason) -> None:
        """A photo's reason file has its hash in the name, so that a later photo of that name does not overwrite it."""
        wanted, suffix = self.failed / reason.name, f"-{reason.photo.sha256[:8]}" if reason.photo else ""
        disk.make_folder(wanted.parent)
        wanted = wanted.with_name(disk.fit(wanted.name, suffix))
        places = moves.places(wanted, os.urandom(4).hex(), room=len(failure_files.ENDING))
        failure_files.write(next(place for place in places if not place.exists()), replace(reason, is_note=True))


class MovePolicy(FolderPolicy):
    """Files leave the watched folder. If the source has changed or gone, its safety copy goes instead."""

    def __init__(self, folder: Folder, state_dir: StateDir, database: Database) -> None:
        super().__init__(folder, state_dir)
        self._database = database

    def store(self, state: PhotoState, source: SourceFile, stat: FileStat | None, leases: bool) -> Path | None:
        wanted = self.folder.processed / source.name
        if stat:
            return moves.move(source.path, stat, wanted, state.photo, leases=leases)
        if (place := moves.find(wanted, state.photo)) or self._was_renamed(state, source):
            return place
        with suppress(LostError), open_content(state, self._copies) as content:
            return moves.copy(content, source.stat, wanted, state.photo)
        return None

    def fail(
        self, state: PhotoState, source: SourceFile, stat: FileStat | None, reason: Reason, leases: bool
    ) -> Path | None:
        if stat:
            return self.reject(source._replace(stat=stat), reason, leases)
        return None if self._was_renamed(state, source) else self._fail_copy(state, source, reason)

    def reject(self, source: SourceFile, reason: Reason, leases: bool) -> Path | None:
        wanted = self.failed / source.name
        return moves.move(source.path, source.stat, wanted, reason.photo, leases=leases, announce=_writing(reason))

    def finish(self, files: list[tuple[FileState, PhotoState]]) -> None:
        for place in (file.source.failed_at for file, _ in files):
            if place and not os.path.lexists(place):
                disk.remove(failure_files.beside(place))

    def take_back(self, failure: Failure) -> None:
        if failure.file:
            stat = FileStat.of(failure.file.lstat())
            moves.move(str(failure.file), stat, self.folder.dir / failure.reason.name, None, leases=False)
        disk.remove(failure_files.beside(failure.place))

    def _was_renamed(self, state: PhotoState, source: SourceFile) -> bool:
        """A renamed file is moved under its new name, so its old name needs nothing in processed/."""
        others = [each for each in state.sources if each.folder is self.folder and each.path != source.path]
        paths = [path for each in others for path in (each.path, str(self.folder.processed / each.name))]
        paths += self._database.records.places_of(state.photo.sha256)
        return any(moves.holds(path, state.photo) for path in paths)


class KeepPolicy(FolderPolicy):
    """Nothing in the watched folder is moved or written. Failures go to the state folder."""

    def __init__(self, folder: Folder, state_dir: StateDir, seen: SeenFiles) -> None:
        super().__init__(folder, state_dir)
        self._seen = seen

    def store(self, state: PhotoState, source: SourceFile, stat: FileStat | None, leases: bool) -> None:
        return None

    def fail(
        self, state: PhotoState, source: SourceFile, stat: FileStat | None, reason: Reason, leases: bool
    ) -> Path | None:
        if os.path.exists(self._copies.path(source.id)) or reason.kind == "lost":
            return self._fail_copy(state, source, reason)  # the booth program may yet overwrite its file
        self._write_reason_alone(reason)
        return None

    def reject(self, source: SourceFile, reason: Reason, leases: bool) -> None:
        self._write_reason_alone(reason)
        self._seen.add([source.fingerprint])

    def finish(self, files: list[tuple[FileState, PhotoState]]) -> None:
        stored = [(file.source, state.photo) for file, state in files if not file.failure]
        contents = [content_fingerprint(photo.sha256, source.name) for source, photo in stored]
        self._seen.add([file.source.fingerprint for file, _ in files] + contents)
        for source, _ in stored:
            place = source.failed_at or self.failed / source.name  # or where a fragment of this name failed
            if source.failed_at and place.is_relative_to(self._state_dir.root):
                disk.remove(place)
            if not os.path.lexists(place):
                disk.remove(failure_files.beside(place))
            elif source.failed_at:  # it failed before the folder was kept, and now has nowhere to go
                reason = Reason(name=source.name, state="replaced", reason="It has since been stored.")
                failure_files.write(place, reason)

    def take_back(self, failure: Failure) -> None:
        name = failure.reason.name
        with suppress(FileNotFoundError):
            self._seen.remove(FileStat.of((self.folder.dir / name).lstat()).fingerprint(name))
        if failure.file == failure.place:
            failure.set_state("failed")  # a damaged safety copy; only dismissing ends that
        else:
            disk.remove(failure_files.beside(failure.place))


def _writing(reason: Reason) -> moves.Announce:
    """The reason is written first, so that no file ever lies in failed/ without one."""
    return partial(failure_files.write, reason=reason)
