"""Small facts kept as files, because they must outlive a crash and the records."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from stand_uploader.errors import BadFile
from stand_uploader.photo import Photo
from stand_uploader.spool import disk

MAX_ATTEMPTS = 4


class ProvenBuckets:
    """The buckets that have accepted a write. Any other, in a waiting photo, was a typo."""

    def __init__(self, folder: Path, current: str) -> None:
        self._folder, self._current = folder, current
        self._names = set(os.listdir(folder)) if folder.is_dir() else set()

    def add(self, bucket: str) -> None:
        if (name := quote(bucket)) not in self._names:
            self._names.add(name)
            with suppress(OSError):
                (self._folder / name).touch()
                disk.flush(self._folder)

    def corrected(self, photo: Photo) -> Photo:
        if photo.bucket == self._current or quote(photo.bucket) in self._names:
            return photo
        return replace(photo, bucket=self._current)


class Attempts:
    """Counts decodes that began and never ended, so that no picture can cause a restart loop."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def counting(self, key: str) -> Iterator[bool]:
        """Says whether an earlier attempt died. The count is the file's length, which needs no free space."""
        note, earlier = f"{self._folder}/{key}", 0
        with suppress(OSError), open(note, "ab") as file:
            earlier = file.tell()
            file.truncate(earlier + 1)
        try:
            if earlier >= MAX_ATTEMPTS:
                text = f"The service died {earlier} times while it decoded this picture."
                raise BadFile("no-preview", text, "The stand may have too little memory for a picture this large.")
            yield earlier > 0
        finally:
            disk.remove(note)
