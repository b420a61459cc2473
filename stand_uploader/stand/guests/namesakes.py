"""Looks in the watched folders for a file of a given name that the service has not picked up yet."""

import os
import time
from contextlib import suppress
from functools import partial

from stand_uploader.hashing import digest
from stand_uploader.media.completeness import Completeness, inspect, picture_format
from stand_uploader.protocol.photo import Photo
from stand_uploader.settings import Folder, Settings
from stand_uploader.stand.core.model import FileStat, new_photo
from stand_uploader.stand.ingest.scanner import Kind, Scanner
from stand_uploader.stand.storage import moves
from stand_uploader.stand.storage.database import lookup
from stand_uploader.stand.storage.database.lookup import PhotoView
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.threads import within

ANSWER_S = 5
JUST_WRITTEN_S = 60


def is_outdated(settings: Settings, name: str, found: PhotoView) -> bool:
    """Whether a newer file of that name has yet to be picked up: in place of `found`, or in another folder."""
    elsewhere = (each for each in settings.folders if each.recursive or os.path.dirname(found.source) != str(each.dir))
    return _is_overwritten(found) or any(
        # Both times must be newer: a camera may set a wrong mtime, and a chmod moves the ctime.
        found.seen_at < min(stat.modified_ns, stat.changed_ns) / 1e9 <= time.time()
        for folder in elsewhere
        for inside, stat in _files_called(name, folder)
        if f"{folder.dir}/{inside}" != found.source
    )


def arriving(settings: Settings, name: str, least_stable_s: float) -> PhotoView | None:
    """A whole picture that has just been written, in a folder whose WATCH_STABLE_MS is `least_stable_s` or more.

    Its link belongs to its bytes, so another guest's photo under the same name never opens there.
    """
    slow_folders = (each for each in settings.folders if (each.stable_ms or 0) >= least_stable_s * 1000)
    files = [(stat, folder, inside) for folder in slow_folders for inside, stat in _files_called(name, folder)]
    if not files:
        return None
    stat, folder, inside = max(files, key=lambda file: file[0].changed_ns)
    if abs(time.time() - stat.modified_ns / 1e9) > JUST_WRITTEN_S:
        return None  # it may be an earlier event's
    with suppress(OSError):
        photo = within(ANSWER_S, partial(_read, settings, folder, inside, stat), about=folder)
        if photo and not lookup.with_bytes(StateDir(settings.state_dir), photo.sha256):
            return PhotoView(photo, f"{folder.dir}/{inside}", time.time(), "arriving")
    return None


def _read(settings: Settings, folder: Folder, inside: str, stat: FileStat) -> Photo | None:
    with open(folder.dir / inside, "rb") as file:
        extension = picture_format(file)
        completeness = extension and inspect(file, stat.size, inside).completeness
        if not extension or completeness not in (Completeness.WHOLE, Completeness.DOUBTFUL):
            return None
        return new_photo(settings, name=inside, stat=stat, sha256=digest(file, stat.size), extension=extension)


def _files_called(name: str, folder: Folder) -> list[tuple[str, FileStat]]:
    def look() -> list[tuple[str, FileStat]]:
        return [
            (inside, stat)
            for kind, inside, stat in Scanner(folder).scan()
            if kind is Kind.PHOTO and stat and lookup.ends_with(f"{folder.dir}/{inside}", name)
        ]

    with suppress(OSError):
        return within(ANSWER_S, look, about=folder)
    return []


def _is_overwritten(found: PhotoView) -> bool:
    def look() -> bool:
        return not moves.holds(found.source, found.photo) and os.path.exists(found.source)

    try:
        return within(ANSWER_S, look, about=os.path.dirname(found.source))
    except TimeoutError:
        return True
