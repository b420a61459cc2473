"""Remembers which state folders a stand has used, so that a changed or unmounted STATE_DIR hides no photo.

The notes are symbolic links in the default state folder, which stays put when STATE_DIR changes.
They are kept under each watched folder and under the env file, since either may change along with it.
"""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from stand_uploader.settings import Settings
from stand_uploader.settings.model import INSTALLED_STATE_DIR, default_state_dir
from stand_uploader.storage import copies, disk
from stand_uploader.storage.state_dir import StateDir

NOTES, EARLIER = "state-dirs.v1", "earlier.v1"


def register(settings: Settings) -> None:
    """Call it when the service starts, before it reads what is known of the watched folders."""
    state, before = StateDir(settings.state_dir), earlier(settings)
    for each in before:  # `status` may be run by a user with another home
        _note(state.root / EARLIER / _hash(each.root), each.root)
    for folder in settings.folders:
        # Without its list of seen files, a kept folder's old photos would all go to today's event.
        known = [each.of(folder) for each in before if os.path.isdir(each.of(folder))]
        if known and not state.of(folder).exists():
            with suppress(OSError):
                _copy_folder(max(known, key=os.path.getmtime), state.of(folder))
    home = Path(os.environ.get("STATE_DIRECTORY") or default_state_dir())  # systemd sets the first
    for notes in _note_folders(home, settings):
        _note(notes / _hash(state.root), state.root)
    if (mount_point := mount_point_above(state.root)).name:
        _note(_disk_note(home, settings), mount_point)


def earlier(settings: Settings) -> list[StateDir]:
    """The other state folders that have served these watched folders or this env file."""
    roots = _targets(settings.state_dir / EARLIER)
    for home in _homes():
        if _has_served(StateDir(home), settings):  # a version that kept no notes most likely used one of these
            roots.add(home)
        for notes in _note_folders(home, settings):
            roots |= _targets(notes)
    return [StateDir(root) for root in sorted(roots - {settings.state_dir})]


def disks_out(settings: Settings) -> dict[str, Path]:
    """The mount point of the state folder's own disk, if that disk is gone, and the note that says so."""
    notes = (note for home in _homes() if os.path.islink(note := _disk_note(home, settings)))
    return {os.readlink(note): note for note in notes if not os.path.ismount(os.readlink(note))}


def mount_point_above(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if os.path.ismount(path) or not path.name)


def _homes() -> tuple[Path, Path]:
    return INSTALLED_STATE_DIR, default_state_dir()


def _disk_note(home: Path, settings: Settings) -> Path:
    return home / NOTES / f"{_hash(settings.state_dir)}.disk"


def _note(link: Path, target: Path) -> None:
    with suppress(OSError):  # it is there already, or this user has no home
        disk.make_folder(link.parent)
        link.symlink_to(target)
        disk.flush(link.parent)


def _targets(notes: Path) -> set[Path]:
    with suppress(OSError):
        return {link.readlink() for link in notes.iterdir()}
    return set()


def _has_served(state: StateDir, settings: Settings) -> bool:
    if state.root == settings.state_dir or any(os.path.isdir(state.of(folder)) for folder in settings.folders):
        return True
    watched = {str(folder.dir) for folder in settings.folders}
    with suppress(OSError, ValueError):
        return any(copies.describe(path).get("folder") in watched for _, path in copies.listed(state.copies))
    return False


def _note_folders(home: Path, settings: Settings) -> list[Path]:
    keys = [folder.dir for folder in settings.folders]
    if settings.env_file:
        keys.append(settings.env_file)
    return [home / NOTES / _hash(key) for key in keys]


def _hash(path: Path) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:16]


def _copy_folder(source: Path, target: Path) -> None:
    """All or nothing, across a power cut too."""
    partial = target.with_suffix(".part")
    shutil.copytree(source, partial, dirs_exist_ok=True)
    for path in (*partial.rglob("*"), partial):
        disk.flush(path)
    partial.rename(target)
    disk.flush(target.parent)
