"""Stores originals."""

from collections.abc import Callable
from typing import BinaryIO

from stand_uploader.core.model import Photo, Transfer
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.upload import Upload


class OriginalUploader:
    """One for all threads."""

    at_once = 3

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    def store(
        self,
        photo: Photo,
        content: BinaryIO,
        transfer: Transfer,
        *,
        pace: Callable[[int], None],
        on_kept: Callable[[Transfer], None],
    ) -> None:
        """Returns only when the final object is proven."""
        self._bucket.put(Upload.original(photo, content), pace=lambda _sent, size: pace(size))

    def discard(self, photo: Photo, transfer: Transfer) -> None:
        """A single PUT leaves nothing behind."""
