"""Small facts kept as files, because they must outlive a crash and the records."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from stand_uploader.core.model import Photo
from stand_uploader.errors import BadFileError, FileCause
from stand_uploader.storage import disk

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
        self._one_suspect = threading.Lock()  # so that the next crash is counted against the guilty one

    @contextmanager
    def counting(self, key: str) -> Iterator[None]:
        """The count is a file's length, which needs no free space."""
        note = self._folder / key
        earlier = note.stat().st_size if note.exists() else 0
        try:
            if earlier >= MAX_ATTEMPTS:
                text = f"The service died {earlier} times while it decoded this picture."
                raise BadFileError(
                    FileCause.NO_PREVIEW, text, "The stand may have too little memory for a picture this large."
                )
            with self._one_suspect if earlier else nullcontext():
                with suppress(OSError), note.open("ab") as file:
                    file.truncate(earlier + 1)
                yield
        finally:
            disk.remove(note)
