"""Looks behind a symbolic link in a watched folder, which the service never follows."""

import os
from pathlib import Path

from stand_uploader.ingest.scanner import Scanner, is_system_name
from stand_uploader.media import kinds
from stand_uploader.settings import Folder, Settings

MOST_ENTRIES = 10_000  # a larger tree is assumed to hold photos


def hides_photos(link: str, folder: Folder, settings: Settings) -> bool:
    target = os.path.realpath(link)
    if _is_counted_elsewhere(target, settings):
        return False
    try:
        if os.path.isdir(target):
            return _holds_photos(target, folder, settings)
        os.stat(target)
        return _is_photo(target, folder)
    except OSError:
        # It may lead to a disk that is out. A link with an extension stood for one file, which has been deleted.
        return not kinds.extension(link)


def _holds_photos(top: str, folder: Folder, settings: Settings) -> bool:
    subfolders, seen = [top], 0
    while subfolders:
        with os.scandir(subfolders.pop()) as entries:
            for entry in entries:
                seen += 1
                if is_system_name(entry.name):
                    continue
                if seen > MOST_ENTRIES or _is_photo(entry.path, folder):
                    return True
                if entry.is_dir(follow_symlinks=False) and not _is_counted_elsewhere(entry.path, settings):
                    subfolders.append(entry.path)
    return False


def _is_photo(path: str, folder: Folder) -> bool:
    return os.path.isfile(path) and (kinds.extension(path) in folder.extensions or kinds.is_picture(path))


def _is_counted_elsewhere(target: str, settings: Settings) -> bool:
    path = Path(target)
    for folder in settings.folders:
        if path == folder.dir or path.is_relative_to(folder.processed) or path.is_relative_to(folder.failed):
            return True
        if path.is_relative_to(folder.dir) and Scanner(folder).covers(str(path.relative_to(folder.dir))):
            return True
    return path.is_relative_to(settings.state_dir)
