"""Accounts for each thing in a watched folder."""

import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, assert_never

from stand_uploader.errors import Problem, StandCause, StatusCause
from stand_uploader.media import kinds
from stand_uploader.settings import Folder, Settings
from stand_uploader.stand.ingest import mounts
from stand_uploader.stand.ingest.scanner import Kind, Scanner, is_system_name
from stand_uploader.stand.status import symlinks
from stand_uploader.stand.status.unsent import Unsent
from stand_uploader.stand.storage import failure_files, seen_files
from stand_uploader.stand.storage.failure_files import Failure
from stand_uploader.stand.storage.moves import CLAIM
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.text import printable
from stand_uploader.threads import within

ANSWER_S, LISTING_S = 3, 60
SEE_MORE = "Check its disk, or try again with sudo."


class Waiting(NamedTuple):
    size: int
    since: float


@dataclass
class Contents:
    """What one watched folder holds. It leaves out excluded files, and system files such as Thumbs.db."""

    folder: Folder
    waiting: dict[str, Waiting] = field(default_factory=dict)  # by path
    modified_ns: dict[str, int] = field(default_factory=dict)  # of each photo by name, waiting or done with
    unsent: list[Unsent] = field(default_factory=list)  # including RAW files whose JPEG may be stored
    ignored: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)  # dismissed ones too
    doubts: list[Problem] = field(default_factory=list)
    free_bytes: int | None = None  # None for a folder that cannot be read

    def photos(self) -> Iterator[tuple[str, float]]:
        """The path and modification time of each photo in the folder."""
        root = str(self.folder.dir)
        return ((f"{root}/{name}", at / 1e9) for name, at in self.modified_ns.items())


def survey(folder: Folder, settings: Settings) -> Contents:
    def probe() -> list[str]:
        state = StateDir(settings.state_dir)
        mounts.look_for(folder, state)
        with os.scandir(folder.dir) as entries:
            next(entries, None)
        return mounts.disks_out(folder, state)

    try:
        disks_out = within(ANSWER_S, probe, about=folder)
        contents = within(LISTING_S, partial(_list, folder, settings), about=folder)
    except OSError as error:
        return Contents(folder, doubts=[mounts.missing(folder, error)])
    contents.doubts = [*map(mounts.disk_out, disks_out), *contents.doubts]
    return contents


def failures(folder: Folder, settings: Settings, doubts: list[Problem]) -> list[Failure]:
    """The folder's failed files. If they cannot be listed, a problem is added to `doubts`."""
    state = StateDir(settings.state_dir)
    try:
        found = within(LISTING_S, partial(failure_files.failures, state, folder, settings.folders), about=folder)
    except OSError as error:
        place = str(error.filename or state.failed(folder))
        text = f"The folder {printable(place)} cannot be read: {error.strerror or error}."
        doubts.append(Problem(StandCause.FOLDER_ACCESS, text, SEE_MORE, (place,)))
        return []
    # Windows and NAS boxes leave their thumbnails in failed/ too.
    return [each for each in found if each.reason.at or not any(map(is_system_name, each.reason.name.split("/")))]


def _list(folder: Folder, settings: Settings) -> Contents:
    contents = Contents(folder, free_bytes=shutil.disk_usage(folder.dir).free)
    contents.failures = failures(folder, settings, contents.doubts)
    done_with = seen_files.read(StateDir(settings.state_dir).seen_files(folder)) if folder.keep else set()
    root = f"{folder.dir}/"
    for kind, name, stat in Scanner(folder).scan(everywhere=True):
        if stat:
            contents.modified_ns[name] = stat.modified_ns
            if not done_with or stat.fingerprint(name) not in done_with:
                contents.waiting[root + name] = Waiting(stat.size, stat.changed_ns / 1e9)
        else:
            _account_for(kind, name, contents, settings)
    return contents


def _account_for(kind: Kind, name: str, contents: Contents, settings: Settings) -> None:
    folder, cause = contents.folder, None
    path = f"{folder.dir}/{name}"
    match kind:
        case Kind.PHOTO | Kind.CLAIMED:
            contents.waiting[path.replace(f"/{CLAIM}", "/")] = Waiting(0, time.time())
        case Kind.UNWATCHED:
            cause = StatusCause.UNWATCHED_FOLDER
        case Kind.OTHER_FILE:
            contents.ignored.append(name)
            cause = StatusCause.NOT_UPLOADED_KIND if _may_be_picture(path) else None
        case Kind.LINK:
            contents.ignored.append(name)
            cause = StatusCause.LINKED_FOLDER if symlinks.hides_photos(path, folder, settings) else None
        case Kind.SKIPPED:
            pass
        case Kind.SPECIAL:
            contents.ignored.append(name)
        case Kind.UNREADABLE:
            text = f"The subfolder {printable(folder.dir / name)} cannot be read."
            fix = f"Let the service's user read it, or name it in {folder.prefix}EXCLUDE."
            contents.doubts.append(Problem(StandCause.FOLDER_ACCESS, text, fix, (name,)))
        case _:
            assert_never(kind)
    if cause:
        try:
            contents.unsent.append(Unsent.at(cause, folder, name))
        except FileNotFoundError:  # it may have been given a name that the listing has already passed
            contents.waiting[path] = Waiting(0, time.time())


def _may_be_picture(path: str) -> bool:
    try:
        return kinds.is_picture(path)
    except PermissionError:  # a booth's private settings have an extension; gphoto2's temporary files have none
        return not kinds.extension(path)
    except FileNotFoundError:
        return False
    except OSError:
        return True
