"""Deletes the files on a stand that hold erased photos. They are known by their bytes, whatever their names."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from stand_uploader import disk
from stand_uploader.hashing import digest
from stand_uploader.settings import Settings
from stand_uploader.stand.core.model import FileStat
from stand_uploader.stand.storage import copies, failure_files, moves
from stand_uploader.stand.storage.state_dir import StateDir


def delete_files(settings: Settings, sizes: Mapping[str, int], recorded: Iterable[str]) -> list[str]:
    """Searches processed/, failed/, set-aside/ and the `recorded` paths for the photos, given as sizes by hash.

    Returns the paths that are left: those in a kept folder, and those that cannot be deleted.
    Raises OSError if a folder cannot be searched.
    """
    state, all_sizes = StateDir(settings.state_dir), set(sizes.values())
    folders = {folder.processed for folder in settings.folders if not folder.keep}
    folders |= {*map(state.failed, settings.folders), *failure_files.with_refusals(state)}
    paths = {*map(Path, recorded), *(path for folder in folders for path in _files_in(folder))}
    found = {path: stat for path in paths if (stat := _stat_if_erased(path, sizes, all_sizes))}
    found |= {path: FileStat.of(path.lstat()) for path in _files_in(state.set_aside) if _begins_with(path, sizes)}

    left = []
    for path, stat in found.items():
        if any(folder.keep and path.is_relative_to(folder.dir) for folder in settings.folders):
            left.append(str(path))
            continue
        try:
            moves.delete(str(path), stat, leases=False)
        except (OSError, moves.Busy):
            left.append(str(path))
    for failure in failure_files.every_failure(settings):
        if failure.reason.photo and failure.reason.photo.sha256 in sizes:
            if failure.reason.kind == "lost":
                disk.remove(failure.place)  # what remained of its safety copy
            if not os.path.lexists(failure.place):
                disk.remove(failure_files.beside(failure.place))
    for parent in {path.parent for path in found}:
        disk.flush(parent)
    return sorted(left)


def _stat_if_erased(path: Path, sizes: Mapping[str, int], all_sizes: set[int]) -> FileStat | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        stat = FileStat.of(path.lstat())
        if stat.size in all_sizes and path.is_file() and not path.is_symlink():
            with moves.open_plain(path) as file:
                return stat if digest(file, stat.size) in sizes else None
    return None


def _begins_with(path: Path, sizes: Mapping[str, int]) -> bool:
    """Whether it is a safety copy of one of the photos: the bytes, and then a description."""
    length = path.lstat().st_size
    with moves.open_plain(path) as file:
        near = {size for size in sizes.values() if 0 <= length - size <= 2 * copies.MAX_DESCRIPTION_BYTES}
        return any(digest(file, size) in sizes for size in near)


def _files_in(folder: Path) -> Iterator[Path]:
    def raise_unless_absent(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError) and not str(error.filename).endswith("lost+found"):
            raise error

    return (Path(parent, name) for parent, _, names in os.walk(folder, onerror=raise_unless_absent) for name in names)
