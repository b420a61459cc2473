"""A photo's true bytes, from wherever they still are: memory, a safety copy or a source."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from stand_uploader.errors import FileCause, LostError
from stand_uploader.hashing import digest
from stand_uploader.stand.core.state import PhotoState
from stand_uploader.stand.storage.copies import PARTIAL, WHOLE, Copies
from stand_uploader.stand.storage.moves import open_plain

TRUST_S = 60  # a copy this young is read back from the kernel's memory, and needs no second hash
SMALL_BYTES = 2**19  # a photo up to this size is read in one go, since each system call costs a wait for the GIL


@contextmanager
def open_content(state: PhotoState, copies: Copies) -> Iterator[BinaryIO]:
    """Opens a file that begins with the photo's bytes. In a safety copy, a description follows them.

    Raises LostError if the bytes are nowhere, and OSError if they may be somewhere that cannot be read now.
    """
    if state.data is not None:
        yield io.BytesIO(state.data)
        return
    photo, unreadable = state.photo, None
    for path, is_trusted in _places(state, copies):
        with ExitStack() as stack:
            try:
                file = stack.enter_context(open_plain(path))
                if os.fstat(file.fileno()).st_size < photo.size:
                    continue
                if not is_trusted and digest(file, photo.size) != photo.sha256:
                    continue
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                continue
            except OSError as error:
                unreadable = error
                continue
            file.seek(0)
            yield io.BytesIO(file.read(photo.size)) if photo.size <= SMALL_BYTES else file
            return
    raise unreadable or LostError(
        FileCause.LOST,
        "The file was changed or deleted before it was stored, and there is no intact safety copy.",
        "Copy it from the camera's card again. More free disk space prevents this.",
    )


def _places(state: PhotoState, copies: Copies) -> Iterator[tuple[str, bool]]:
    """Each path that may hold the photo, and whether it can be trusted without hashing it."""
    is_young = state.copied_at is not None and time.monotonic() - state.copied_at < TRUST_S
    for source in state.sources:
        for ending in (PARTIAL, WHOLE):  # in this order, as the one is renamed to the other
            yield copies.path(source.id, ending), is_young and len(state.files) == 1
    for file in state.files:
        yield file.place or file.source.path, False
        if file.source.failed_at and file.source.folder.keep:
            yield f"{file.source.folder.dir}/{file.source.name}", False
