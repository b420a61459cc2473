"""Remembers which state folder a stand used last, and on which disk, so that a changed STATE_DIR is noticed.

The notes are symbolic links in the default state folder, which stays put when STATE_DIR changes.
They are kept under each watched folder and under the env file, since either may change along with it.
"""

import os
from contextlib import suppress
from pathlib import Path

from stand_uploader import disk
from stand_uploader.settings import Settings
from stand_uploader.settings.model import INSTALLED_STATE_DIR, default_state_dir
from stand_uploader.stand.storage import copies
from stand_uploader.stand.storage.state_dir import StateDir, path_hash

NOTES = "state-dirs.v1"


def remember(settings: Settings) -> None:
    state, home = StateDir(settings.state_dir), _own_home()
    links = {notes / path_hash(state.root): state.root for notes in _note_folders(home, settings)}
    if (mount_point := mount_point_above(state.root)).name:
        links[_disk_note(home, state)] = mount_point
    new = [link for link in links if not os.path.islink(link)]
    with suppress(OSError):  # this user may have no home
        for link in new:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(links[link])
        disk.Flusher()(str(folder) for link in new for folder in link.parents[:4])


def earlier(settings: Settings) -> list[StateDir]:
    """The other state folders that served these watched folders or this env file, and are not forgotten yet."""
    roots = {root for home in _homes() for notes in _note_folders(home, settings) for root in _targets(notes)}
    if not roots:  # release 0.1.0 kept no notes, and most likely used a default folder
        roots = {home for home in _homes() if _has_served(StateDir(home), settings)}
    return [StateDir(root) for root in sorted(roots - {settings.state_dir})]


def forget(settings: Settings, state: StateDir) -> None:
    for home in _homes():
        for notes in _note_folders(home, settings):
            disk.remove(notes / path_hash(state.root))


def disk_out(state: StateDir) -> str | None:
    """The mount point of the disk on which this state folder lay, if nothing is mounted there now."""
    return next((point for point in _disk_notes(state).values() if not os.path.ismount(point)), None)


def forget_disk(settings: Settings, mount_point: str) -> None:
    for state in (StateDir(settings.state_dir), *earlier(settings)):
        for note, point in _disk_notes(state).items():
            if point == mount_point:
                note.unlink()


def mount_point_above(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if os.path.ismount(path) or not path.name)


def _own_home() -> Path:
    """The installed service's user keeps its notes in one place, also when a person runs a command as that user."""
    with suppress(OSError):
        if os.geteuid() != 0 and INSTALLED_STATE_DIR.stat().st_uid == os.geteuid():
            return INSTALLED_STATE_DIR
    return Path(os.environ.get("STATE_DIRECTORY") or default_state_dir())  # systemd sets the first


def _homes() -> tuple[Path, Path]:
    return INSTALLED_STATE_DIR, default_state_dir()


def _note_folders(home: Path, settings: Settings) -> list[Path]:
    paths = [*(folder.dir for folder in settings.folders), settings.env_file]
    return [home / NOTES / path_hash(path) for path in paths if path]


def _targets(notes: Path) -> set[Path]:
    with suppress(OSError):
        return {link.readlink() for link in notes.iterdir()}
    return set()


def _disk_note(home: Path, state: StateDir) -> Path:
    return home / NOTES / f"{path_hash(state.root)}.disk"


def _disk_notes(state: StateDir) -> dict[Path, str]:
    notes = (_disk_note(home, state) for home in _homes())
    return {note: os.readlink(note) for note in notes if os.path.islink(note)}


def _has_served(state: StateDir, settings: Settings) -> bool:
    if any(os.path.isdir(state.of(folder)) for folder in settings.folders):
        return True
    watched = {str(folder.dir) for folder in settings.folders}
    with suppress(OSError, ValueError):
        return any(copies.describe(path).folder in watched for _, path in copies.listed(state.copies))
    return False
