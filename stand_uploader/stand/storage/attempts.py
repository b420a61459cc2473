"""Counts decodes that began and never ended, so that no picture can cause a restart loop."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from stand_uploader import disk
from stand_uploader.errors import BadFileError, FileCause

MAX_ATTEMPTS = 4


class Attempts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._one_suspect = threading.Lock()  # after a crash, pictures are decoded singly to find the guilty one

    @contextmanager
    def counting(self, key: str) -> Iterator[None]:
        """Wraps one decode. The count is kept as the length of a sparse file, which needs no room on a full disk."""
        counter = self._folder / key
        earlier = counter.stat().st_size if counter.exists() else 0
        try:
            if earlier >= MAX_ATTEMPTS:
                text = f"The service died {earlier} times while it decoded this picture."
                hint = "The stand may have too little memory for a picture this large."
                raise BadFileError(FileCause.NO_PREVIEW, text, hint)
            with self._one_suspect if earlier else nullcontext():
                with suppress(OSError), counter.open("ab", buffering=0) as file:
                    file.truncate(earlier + 1)
                yield
        finally:
            disk.remove(counter)
