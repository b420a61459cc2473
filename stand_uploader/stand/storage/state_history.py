"""Remembers which state folders a stand has used, so that a changed or unmounted STATE_DIR hides no photo.

The notes are symbolic links in the default state folder, which stays put when STATE_DIR changes.
They are kept under each watched folder and under the env file, since either may change along with it.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from stand_uploader import disk
from stand_uploader.settings import Folder, Settings
from stand_uploader.settings.model import INSTALLED_STATE_DIR, default_state_dir
from stand_uploader.stand.storage import copies, seen_files
from stand_uploader.stand.storage.state_dir import StateDir, path_hash

NOTES, EARLIER = "state-dirs.v1", "earlier.v1"
GENERATION = "generation.v1"  # how often a watched folder's notes have passed from one state folder to another


def register(settings: Settings) -> None:
    """Call it when the service starts, before it reads what is known of the watched folders."""
    state, before = StateDir(settings.state_dir), earlier(settings)
    for each in before:  # `status` may be run by a user with another home
        _note(state.root / EARLIER / path_hash(each.root), each.root)
    for folder in settings.folders:
        with suppress(OSError):
            _carry_over(folder, before, state)
    home = Path(os.environ.get("STATE_DIRECTORY") or default_state_dir())  # systemd sets the first
    for notes in _note_folders(home, settings):
        _note(notes / path_hash(state.root), state.root)
    if (mount_point := mount_point_above(state.root)).name:
        _note(_disk_note(home, state), mount_point)


def earlier(settings: Settings) -> list[StateDir]:
    """The other state folders that have served these watched folders or this env file."""
    roots = _targets(settings.state_dir / EARLIER)
    for home in _homes():
        if _has_served(StateDir(home), settings):  # a version that kept no notes most likely used one of these
            roots.add(home)
        for notes in _note_folders(home, settings):
            roots |= _targets(notes)
    return [StateDir(root) for root in sorted(roots - {settings.state_dir})]


def disks_out(settings: Settings) -> list[str]:
    """The mount points of missing disks that held this state folder or an earlier one."""
    return sorted({point for point in _disk_notes(settings).values() if not os.path.ismount(point)})


def forget_disk(settings: Settings, mount_point: str) -> None:
    for note, point in _disk_notes(settings).items():
        if point == mount_point:
            note.unlink()


def mount_point_above(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if os.path.ismount(path) or not path.name)


def _homes() -> tuple[Path, Path]:
    return INSTALLED_STATE_DIR, default_state_dir()


def _disk_note(home: Path, state: StateDir) -> Path:
    return home / NOTES / f"{path_hash(state.root)}.disk"


def _disk_notes(settings: Settings) -> dict[Path, str]:
    states = (StateDir(settings.state_dir), *earlier(settings))
    notes = (_disk_note(home, state) for home in _homes() for state in states)
    return {note: os.readlink(note) for note in notes if os.path.islink(note)}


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
    return [home / NOTES / path_hash(key) for key in keys]


def _carry_over(folder: Folder, before: list[StateDir], state: StateDir) -> None:
    """Takes over what the last state folder knew of a watched folder, also when STATE_DIR is set back.

    Without the list of seen files, a kept folder's old photos would go to today's event.
    """
    if not (known := [each for each in before if os.path.isdir(each.of(folder))]):
        return
    last = max(known, key=lambda each: (_generation(each.of(folder)), os.path.getmtime(each.of(folder))))
    source, target = last.of(folder), state.of(folder)
    ours, theirs = _generation(target), _generation(source)
    if ours > theirs or (ours == theirs and state.seen_files(folder).exists()):
        return
    # Failures come before the seen files, or a power cut could leave a failed file that passes for stored.
    seen = last.seen_files(folder)
    shutil.copytree(source, target, ignore=shutil.ignore_patterns(seen.name, GENERATION), dirs_exist_ok=True)
    for path in (*target.rglob("*"), target, target.parent):
        disk.flush(path)
    seen_files.append(state.seen_files(folder), seen_files.read(seen) - seen_files.read(state.seen_files(folder)))
    disk.replace_file(target / GENERATION, b"%d" % (theirs + 1))


def _generation(notes: Path) -> int:
    with suppress(FileNotFoundError, ValueError):
        return int((notes / GENERATION).read_bytes())
    return 0
