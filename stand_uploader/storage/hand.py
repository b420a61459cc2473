"""The shots in hand: taken, and not yet filed."""

import io
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

from stand_uploader.core.model import SourceFile, digest
from stand_uploader.errors import FileCause, LostError
from stand_uploader.storage.copies import Copies
from stand_uploader.storage.moves import open_plain


class Hand:
    def __init__(self, copies: Copies) -> None:
        self.lock = threading.RLock()
        self.copies = copies
        self.count = 0
        self._by_hash: dict[str, tuple[SourceFile, ...]] = {}

    def add(self, shot: SourceFile) -> None:
        with self.lock:
            self._by_hash[shot.photo.sha256] = (*self.twins(shot.photo.sha256), shot)
            self.count += 1

    def release(self, shot: SourceFile) -> None:
        with self.lock:
            if others := tuple(twin for twin in self._by_hash.pop(shot.photo.sha256) if twin is not shot):
                self._by_hash[shot.photo.sha256] = others
            self.count -= 1

    def twins(self, sha256: str) -> tuple[SourceFile, ...]:
        return self._by_hash.get(sha256, ())

    def same_file(self, shot: SourceFile) -> SourceFile | None:
        """The shot already in hand for these bytes under this name: the file was only touched."""
        return next(
            (twin for twin in self.twins(shot.photo.sha256) if twin.source == shot.source and not twin.leaving), None
        )

    def mark_overwritten(self, newcomer: SourceFile) -> None:
        """On a coarse clock, other bytes can come with the very same stamp."""
        for twins in self._by_hash.values():
            for shot in twins:
                shot.overwritten |= shot.stamp == newcomer.stamp and shot.name == newcomer.name

    @contextmanager
    def content(self, shot: SourceFile) -> Iterator[BinaryIO]:
        """The photo's true bytes, from wherever they still are. More may follow `photo.size`.

        Raises Lost if they are nowhere, and OSError if they may be somewhere that cannot be read now.
        """
        if (data := shot.data) is not None:
            yield io.BytesIO(data)
            return
        unreadable: OSError | None = None
        for opener, trusted in self._homes(shot):
            try:
                file = opener()
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                continue
            except OSError as error:
                unreadable = error
                continue
            with file:
                try:
                    intact = trusted or digest(file, shot.photo.size) == shot.photo.sha256
                except OSError as error:
                    intact, unreadable = False, error
                if intact and os.fstat(file.fileno()).st_size >= shot.photo.size:
                    file.seek(0)
                    yield file
                    return
        raise unreadable or LostError(
            FileCause.LOST,
            "The file was changed or deleted before it was stored, and there is no intact safety copy.",
            "Copy it from the camera's card again. More free disk space prevents this.",
        )

    def _homes(self, shot: SourceFile) -> Iterator[tuple[Callable[[], BinaryIO], bool]]:
        twins = dict.fromkeys((shot, *self.twins(shot.photo.sha256)))
        for twin in twins:
            yield partial(self.copies.open, twin), self.copies.is_trusted(twin)
        for twin in twins:
            yield partial(open_plain, twin.source), False
