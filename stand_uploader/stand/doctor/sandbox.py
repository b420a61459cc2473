"""What the unit's sandbox must open for these settings. The installer writes it, and `doctor` compares."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from stand_uploader.settings import Settings
from stand_uploader.settings.model import INSTALLED_STATE_DIR

STATE_DIR = INSTALLED_STATE_DIR
HOMES = ("/home", "/root", "/run/user")  # hidden by ProtectHome=
TEMPORARY = ("/tmp", "/var/tmp")  # hidden by PrivateTmp=


class Place(NamedTuple):
    setting: str
    path: Path
    is_written: bool


def places(settings: Settings) -> Iterator[Place]:
    """Every path that the service uses."""
    yield Place("STATE_DIR", settings.state_dir, True)
    for folder in settings.folders:
        yield Place(f"{folder.prefix}DIR", folder.dir, not folder.keep)
        for name, path in (("PROCESSED_DIR", folder.processed_dir), ("FAILED_DIR", folder.failed_dir)):
            if path and not folder.keep:
                yield Place(folder.prefix + name, path, True)
    only_read = {
        "MINIO_CA_FILE": settings.store.ca_file,
        "LOW_WATERMARK": settings.preview.watermark,
        "GUEST_LANGUAGES_DIR": settings.guest_languages_dir,
    }
    for name, path in only_read.items():
        if path:
            yield Place(name, path, False)


class Sandbox(NamedTuple):
    writable: list[Path]
    hides_homes: bool
    hides_temporary: bool

    @classmethod
    def around(cls, settings: Settings) -> Self:
        used = list(places(settings))
        hides_temporary = not any(lies_in(place.path, *TEMPORARY) for place in used)
        writable = {_anchor(place.path) for place in used if place.is_written and place.setting != "STATE_DIR"}
        writable |= {settings.state_dir} - {STATE_DIR}
        writable |= set() if hides_temporary else set(map(Path, TEMPORARY))
        # Each becomes a mount of its own, and a rename between two mounts is a copy.
        outermost = [path for path in sorted(writable) if not lies_in(path, *writable - {path})]
        return cls(outermost, not any(lies_in(place.path, *HOMES) for place in used), hides_temporary)

    def admits(self, place: Place) -> bool:
        if self.hides_homes and lies_in(place.path, *HOMES):
            return False
        if self.hides_temporary and lies_in(place.path, *TEMPORARY):
            return False
        return not place.is_written or lies_in(place.path, STATE_DIR, *self.writable)

    def unit_lines(self) -> Iterator[str]:
        for path in self.writable:
            quoted = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
            yield f'ReadWritePaths="-{quoted}"'  # with the dash, a missing path does not stop the unit
        if not self.hides_homes:
            yield "ProtectHome=read-only"
        if not self.hides_temporary:
            yield "PrivateTmp=no"


def lies_in(path: Path, *folders: str | Path) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _anchor(folder: Path) -> Path:
    """The folder to open: one above this one, and above any disk that it lies on.

    The sandbox mounts what it opens. A mount on the folder itself would miss a folder that is made anew,
    and one inside a disk would keep that disk from being unmounted.
    """
    *above, top = (folder, *folder.parents)[:-1] or (folder,)
    for path in reversed(above):
        if path == folder or not os.path.isdir(path) or os.path.ismount(path) or os.path.ismount(top):
            break
        top = path
    return top
