"""Folders, leases and disks, as this process's user finds them."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from stand_uploader.errors import MAKE_ROOM, StandCause, UploaderError
from stand_uploader.settings import Folder, Settings
from stand_uploader.stand import state_change
from stand_uploader.stand.doctor import REINSTALL, Check, SetupCause
from stand_uploader.stand.ingest import file_systems, mounts
from stand_uploader.stand.ingest.scanner import Kind, Scanner
from stand_uploader.stand.status import notices
from stand_uploader.stand.storage import state_history, stored_files
from stand_uploader.stand.storage.database import accounts
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.text import count
from stand_uploader.threads import within

ANSWER_S = 20
SAMPLES = 20
CAP_LEASE = 28
LEASES_ENABLED = Path("/proc/sys/fs/leases-enable")
INSTEAD = "A file counts as finished once it has stopped changing"


def check(settings: Settings, *, unit_has_cap_lease: bool) -> Iterator[Check]:
    state, present = StateDir(settings.state_dir), []
    for folder in settings.folders:
        try:
            yield from within(ANSWER_S, partial(_watched, folder, state, unit_has_cap_lease), about=folder)
            present += [folder.dir] if folder.keep else [folder.dir, folder.processed]
        except OSError as error:
            yield Check.of("folder", "failed", mounts.missing(folder, error))
    yield _state(state)
    if point := state_history.disk_out(state):
        yield Check.of("state", "failed", mounts.disk_out(point))
    for problem in state_change.doubts(settings):
        yield Check.of("state", "failed", problem)
    if in_memory := notices.in_memory(settings):
        yield Check.of("disk", "failed", in_memory._replace(fix="Put it on a disk that keeps what is written."))
    yield _disk([state.root, *present], settings.min_free_mb)


def nearest(path: Path) -> Path:
    """The path if it exists, or else the folder in which it would be made."""
    return next(each for each in (path, *path.parents) if os.path.exists(each))


def _watched(folder: Folder, state: StateDir, unit_has_cap_lease: bool) -> list[Check]:
    mounts.look_for(folder, state)
    found = list(Scanner(folder).scan())
    photos = [folder.dir / name for kind, name, _ in found if kind is Kind.PHOTO]
    closed = [folder.dir / name for kind, name, _ in found if kind is Kind.UNREADABLE]
    closed += [photo for photo in photos if not os.access(photo, os.R_OK) and photo.exists()]
    disks = [Check.of("folder", "failed", mounts.disk_out(point)) for point in mounts.disks_out(folder, state)]
    return [*disks, _access(folder, closed, photos), _leases(folder, photos, unit_has_cap_lease)]


def _access(folder: Folder, unreadable: list[Path], photos: list[Path]) -> Check:
    if unreadable:
        fix = f"{REINSTALL}; with --user NAME if the camera keeps its files private."
        return Check.failed(
            "folder", StandCause.FOLDER_ACCESS, f"The service's user may not read {unreadable[0]}.", fix
        )
    written = () if folder.keep else (folder.dir, folder.processed, folder.failed, *{each.parent for each in photos})
    fix = f"{REINSTALL}; with --user NAME for a FAT disk or a share that is NAME's. Or set {folder.prefix}KEEP=true."
    for place in written:
        if not _may_write(nearest(place)):
            return Check.failed(
                "folder", StandCause.FOLDER_ACCESS, f"The service's user may not write in {place}.", fix
            )
    found = folder.dir.stat()
    if written and found.st_mode & stat.S_ISVTX and os.geteuid() not in (0, found.st_uid):
        text = f"{folder.dir} has the sticky bit, so the service's user may not move other users' photos."
        return Check.failed("folder", StandCause.FOLDER_ACCESS, text, "Take it off with `chmod -t`.")
    return Check.ok("folder", f"{folder.dir} can be read{'' if folder.keep else ' and written'}.")


def _may_write(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)


def _leases(folder: Folder, photos: list[Path], unit_has_cap_lease: bool) -> Check:
    strategy = mounts.strategy(folder)
    fix = f"If the camera pauses in mid-file, set {folder.prefix}STABLE_MS above its longest pause."
    if not strategy.leases:
        text = f"{folder.dir} is on {file_systems.mount_of(folder.dir).kind}, where leases prove nothing. {INSTEAD}."
        return Check.warning("leases", SetupCause.NO_LEASES, text, fix)
    with suppress(OSError), os.scandir(folder.processed) as moved:
        photos = photos[:SAMPLES] + [Path(each) for each in islice(moved, SAMPLES) if each.is_file()]
    if not (unit_has_cap_lease or _has_cap_lease()) and any(map(_is_foreign, [folder.dir, *photos[: 2 * SAMPLES]])):
        text = f"The service gets no leases on other users' files in {folder.dir}. {INSTEAD}."
        return Check.warning("leases", SetupCause.NO_LEASES, text, "Give it CAP_LEASE, as the installed unit does.")
    if LEASES_ENABLED.read_text().strip() == "0":
        text = f"Leases are switched off on this machine. {INSTEAD}."
        return Check.warning("leases", SetupCause.NO_LEASES, text, "Run `sudo sysctl fs.leases-enable=1`.")
    return Check.ok("leases", f"The service can tell when the camera still has a file open in {folder.dir}.")


def _has_cap_lease() -> bool:
    held = re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[0]
    return bool(int(held, 16) >> CAP_LEASE & 1)


def _is_foreign(path: Path) -> bool:
    with suppress(FileNotFoundError):  # moved meanwhile
        return path.stat().st_uid != os.geteuid()
    return False


def _state(state: StateDir) -> Check:
    if not (above := nearest(state.root)).is_dir():
        return Check.failed("state", StandCause.NO_FOLDER, f"{above} is not a folder.", "Correct STATE_DIR.")
    for place in (above, state.copies, state.records):
        if os.path.exists(place) and not os.access(place, os.R_OK | os.W_OK):
            text = f"The service's user may not write {place}."
            return Check.failed(
                "state", StandCause.FOLDER_ACCESS, text, f"Try again with sudo. If this stays: {REINSTALL}."
            )
    if not state.records.exists():
        return Check.ok("state", f"{state.root} can be written, and has no records yet.")
    try:
        with stored_files.reading(state) as records:
            return Check.ok("state", f"{state.root} has records of {count(accounts.count_stored(records), 'photo')}.")
    except UploaderError as error:
        return Check.of("state", "warning", error.problem)


def _disk(places: list[Path], min_free_mb: int) -> Check:
    free_mb, place = min((shutil.disk_usage(nearest(place)).free / 10**6, place) for place in places)
    if free_mb >= min_free_mb:
        return Check.ok("disk", f"{free_mb / 1000:,.1f} GB free.")
    text = f"The disk that holds {place} has {free_mb:,.0f} MB free, less than MIN_FREE_MB ({min_free_mb:,})."
    return Check.failed("disk", StandCause.LOW_DISK, text, MAKE_ROOM)
