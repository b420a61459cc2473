"""Finds the JPEG that a camera wrote together with a RAW or HEIF file."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from stand_uploader.errors import StatusCause
from stand_uploader.media import kinds
from stand_uploader.stand.status.unsent import Unsent
from stand_uploader.stand.status.watched import Contents
from stand_uploader.stand.storage.database import accounts
from stand_uploader.stand.storage.database.records import Records

# A camera's numbers may start again with each card, so the same name alone can be last week's photo.
SAME_PHOTO_S = 3600
FORMAT_FOLDERS = kinds.PICTURES | {"raws", "jpgs", "jpegs"}
# The endings of `IMG_1.CR3`, `IMG_1.CR3.jpg`, `IMG_1.jpg.bak`, `PXL_1.MP.jpg` and `PXL_1.RAW-01.COVER.jpg`.
EXTENSIONS = re.compile(rf"\.(raw-\d\d\..*|(mp|{'|'.join(sorted(kinds.PICTURES))})\.)?[^.]*$")


class LonePictures:
    """Pictures of a kind that is not uploaded, for which no photo has been found yet."""

    def __init__(self, files: Iterable[Unsent], *, newer_by_s: float = math.inf) -> None:
        """`newer_by_s` is how much newer a JPEG may be. By default any, since a person may have made it later."""
        self._newer_by_s = newer_by_s
        self._by_stem: dict[str, list[Unsent]] = {}
        for file in files:
            if file.cause is StatusCause.NOT_UPLOADED_KIND:
                self._by_stem.setdefault(_stem(file.name), []).append(file)

    def __iter__(self) -> Iterator[Unsent]:
        return (file for files in self._by_stem.values() for file in files)

    def has_stem_of(self, path: str) -> bool:
        return _stem(path) in self._by_stem

    def pair(self, photos: Iterable[tuple[str, float]]) -> list[Unsent]:
        """Removes and returns those that belong to one of `photos`, which are paths with modification times.

        It reads no further in `photos` than it must.
        """
        paired: list[Unsent] = []
        if not self._by_stem:
            return paired
        for path, modified_s in photos:
            stem = _stem(path)
            for file in self._by_stem.pop(stem, ()):
                if self._belongs_to(file, path, modified_s):
                    paired.append(file)
                else:
                    self._by_stem.setdefault(stem, []).append(file)
            if not self._by_stem:
                break
        return paired

    def _belongs_to(self, file: Unsent, path: str, modified_s: float) -> bool:
        is_timely = -SAME_PHOTO_S <= modified_s - file.stat.modified_ns / 1e9 <= self._newer_by_s
        is_video = kinds.extension(path) in kinds.NEVER_PHOTOS
        return is_timely and not is_video and _camera(file.path) == _camera(path)


def without_a_photo(found: Sequence[Contents], records: Records | None) -> list[Unsent]:
    """The unsent files, less those whose JPEG is stored, on its way, or still to be dealt with in failed/."""
    unsent = [file for contents in found for file in contents.unsent]
    lone = LonePictures(unsent)
    for contents in found:
        # A kept folder's failed files stay in place, so they are among its photos.
        failed = {f"{each.folder.dir}/{each.reason.name}" for each in contents.failures if each.file}
        lone.pair(photo for photo in contents.photos() if photo[0] not in failed)
        lone.pair(_failed(contents))
    if records:
        lone.pair(_recorded(lone, records))
    lone.pair(_processed(lone))
    return [*lone, *(file for file in unsent if file.cause is not StatusCause.NOT_UPLOADED_KIND)]


def _failed(contents: Contents) -> Iterator[tuple[str, float]]:
    for failure in contents.failures:
        if failure.file and (failure.counts or failure.reason.original_stored):
            with suppress(OSError):
                yield f"{failure.folder.dir}/{failure.reason.name}", failure.file.stat().st_mtime


def _recorded(lone: LonePictures, records: Records) -> Iterator[tuple[str, float]]:
    oldest_s = min(file.stat.modified_ns for file in lone) / 1e9
    yield from accounts.sources_modified(records, oldest_s - SAME_PHOTO_S)


def _processed(lone: LonePictures) -> Iterator[tuple[str, float]]:
    """What lies in processed/ is stored, even if the records of it are lost."""
    places = {(file.folder, os.path.dirname(file.name)) for file in lone}
    for folder, inside in places | {(file.folder, "/".join(_camera(file.name))) for file in lone}:
        with suppress(OSError):
            for name in filter(lone.has_stem_of, os.listdir(folder.processed / inside)):
                yield str(folder.dir / inside / name), (folder.processed / inside / name).stat().st_mtime


def _stem(path: str) -> str:
    return EXTENSIONS.sub("", path.rpartition("/")[2].lower(), count=1)


def _camera(path: str) -> list[str]:
    """The file's folder, less subfolders such as RAW/ and JPG/. Any other folder may be another camera's."""
    return [part for part in path.split("/")[:-1] if part.lower() not in FORMAT_FOLDERS]
