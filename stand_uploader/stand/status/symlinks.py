"""Looks behind a symbolic link in a watched folder, which the service never follows."""

import os
from pathlib import Path

from stand_uploader.media import kinds
from stand_uploader.settings import Folder, Settings
from stand_uploader.stand.ingest.scanner import is_system_name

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
        return not _stood_for_a_file(link, target)  # a missing folder may be on a disk that is out


def _stood_for_a_file(link: str, target: str) -> bool:
    """Whether a dead link led to a file, as `latest.jpg` would. `2027.06.19` or `camera.left` may be a folder."""
    extension = kinds.extension(link)
    return extension[:1].isalpha() and extension == kinds.extension(target)


def _holds_photos(top: str, folder: Folder, settings: Settings) -> bool:
    """Whether any photo lies below `top`, also behind further links."""
    subfolders, visited, seen = [top], {top}, 0
    while subfolders:
        with os.scandir(subfolders.pop()) as entries:
            for entry in entries:
                seen += 1
                if is_system_name(entry.name):
                    continue
                path = os.path.realpath(entry) if entry.is_symlink() else entry.path
                if path in visited or _is_counted_elsewhere(path, settings):
                    continue
                if seen > MOST_ENTRIES or _is_photo(path, folder):
                    return True
                if os.path.isdir(path):
                    visited.add(path)
                    subfolders.append(path)
    return False


def _is_photo(path: str, folder: Folder) -> bool:
    return os.path.isfile(path) and (kinds.extension(path) in folder.extensions or kinds.is_picture(path))


def _is_counted_elsewhere(target: str, settings: Settings) -> bool:
    """Whatever lies in a watched folder is accounted for there, unless it is hidden."""
    path = Path(target)
    for folder in settings.folders:
        if path.is_relative_to(folder.processed) or path.is_relative_to(folder.failed):
            return True
        if path.is_relative_to(folder.dir) and not any(map(is_system_name, path.relative_to(folder.dir).parts)):
            return True
    return path.is_relative_to(settings.state_dir)
