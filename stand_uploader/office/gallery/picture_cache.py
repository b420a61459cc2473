"""Keeps the pictures that were made for browsers, in a folder of bounded size. It can be deleted at any time."""

import os
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

from stand_uploader.office.back_office import BackOffice

MOST_BYTES = 10**9
TRIM_AFTER_BYTES = MOST_BYTES // 20  # trimming looks at every file, so it is not done for each new one

_added: Counter[Path] = Counter()  # bytes since this process last trimmed the folder


def folder_of(office: BackOffice) -> Path:
    return office.cache / "pictures"


def get(office: BackOffice, photo_hash: str, variant: str) -> bytes | None:
    path = folder_of(office) / f"{photo_hash}.{variant}"
    with suppress(OSError):
        os.utime(path)
        return path.read_bytes() or None  # a power cut may have left it empty
    return None


def put(office: BackOffice, photo_hash: str, variant: str, data: bytes) -> None:
    """With a full disk nothing is kept, and pictures are made each time."""
    folder = folder_of(office)
    path = folder / f"{photo_hash}.{variant}"
    unfinished = folder / f"{path.name}.{os.getpid()}-{threading.get_native_id()}"
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not 0 < _added[folder] < TRIM_AFTER_BYTES:
            _added[folder] = 0
            trim(folder, MOST_BYTES - 2 * TRIM_AFTER_BYTES)
        _added[folder] += len(data)
        unfinished.write_bytes(data)
        unfinished.replace(path)
        if office.index.decisions.erased_among([photo_hash]):  # while it was being made
            path.unlink()


def trim(folder: Path, most_bytes: int) -> None:
    """Deletes those that were used longest ago."""
    files = []
    for entry in os.scandir(folder):
        with suppress(FileNotFoundError):
            files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    for _, size, path in sorted(files, reverse=True):
        if (most_bytes := most_bytes - size) < 0:
            Path(path).unlink(missing_ok=True)


def forget_erased(office: BackOffice) -> None:
    """Once after each decision."""
    index, folder = office.index, folder_of(office)
    if (last := index.decisions.last_id()) == index.database.note("pictures checked"):
        return
    names = os.listdir(folder) if folder.is_dir() else []
    erased = index.decisions.erased_among({name.partition(".")[0] for name in names})
    for name in names:
        if name.partition(".")[0] in erased:
            (folder / name).unlink(missing_ok=True)
    index.proofs.forget_erased()
    index.database.set_note("pictures checked", last)
