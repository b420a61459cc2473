"""The folder that an export fills. It is its own record: a file gets its name only when whole and checked."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from stand_uploader.errors import BadFileError, CommandCause
from stand_uploader.office.names import Exported, Original, taken_at
from stand_uploader.s3.reader import Download, Reader
from stand_uploader.storage import disk

SET_ASIDE = "changed"
SHA256 = "x-amz-meta-sha256"
UNFINISHED = re.compile(r"\.export-\d+-[0-9a-f]{16}\.part")


class Saved(NamedTuple):
    path: Path
    is_new: bool
    note: str = ""


class Fetched(NamedTuple):
    headers: Mapping[str, str]
    sha256: str

    @property
    def is_as_labelled(self) -> bool:
        return self.headers.get(SHA256, self.sha256).lower() == self.sha256


def exported_in(folder: Path) -> list[Exported]:
    return [each for name in os.listdir(folder) if (each := Exported.parse(name))]


class Album:
    def __init__(self, folder: Path, reader: Reader) -> None:
        self._folder, self._reader = folder, reader
        folder.mkdir(parents=True, exist_ok=True)
        self.remove_unfinished()
        self._present: dict[str, list[Path]] = defaultdict(list)
        for each in exported_in(folder):
            self._present[each.tag].append(folder / each.name)

    def remove_unfinished(self) -> None:
        for name in filter(UNFINISHED.fullmatch, os.listdir(self._folder)):
            disk.remove(self._folder / name)

    def save(self, original: Original) -> Saved:
        """Raises BadFileError if the bucket has no sound copy of this one."""
        for path in self._present.get(original.tag, ()):
            with suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
                if original.is_named_after(sha256) or self._reader.headers(original.name).get(SHA256) == sha256:
                    return Saved(path, is_new=False)
        unfinished = self._folder / f".export-{os.getpid()}-{os.urandom(8).hex()}.part"
        try:
            fetched, note = self._fetch_best(original, unfinished)
            path = self._folder / original.file_name(fetched.headers)
            os.utime(unfinished, (taken_at(fetched.headers),) * 2)
            disk.flush(unfinished)
            for earlier in {path, *self._present.get(original.tag, ())}:  # another time zone gave another name
                note += self._make_way(earlier, fetched.sha256)
            unfinished.replace(path)
        finally:
            disk.remove(unfinished)
        return Saved(path, is_new=True, note=note.strip())

    def _fetch_best(self, original: Original, target: Path) -> tuple[Fetched, str]:
        fetch = partial(self._reader.read, original.name, partial(_write, target))
        fetched = fetch()
        if original.is_named_after(fetched.sha256):
            return fetched, ""
        older = self._reader.older_versions(original.name) if original.stand_id else []
        for version in older:
            if original.is_named_after((earlier := fetch(version=version)).sha256):
                return earlier, "It was overwritten in the bucket; this is the real photo, from an older version."
        if older or not fetched.is_as_labelled:  # the bytes may have changed on the way
            fetched = fetch()
        if original.is_named_after(fetched.sha256):
            return fetched, ""
        if not fetched.is_as_labelled:
            raise BadFileError(
                CommandCause.HASH, "It does not match its hash.", "Run `stand-uploader verify --repair` on its stand."
            )
        if SHA256 not in fetched.headers:
            return fetched, "It has no hash to check it against."
        return fetched, "It matches its hash, but is not what a stand stored under this key."

    def _make_way(self, path: Path, sha256: str) -> str:
        """A file that differs may be someone's edit, so it is kept."""
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            if (found := hashlib.file_digest(file, "sha256").hexdigest()) == sha256:
                return ""
        (self._folder / SET_ASIDE).mkdir(exist_ok=True)
        path.replace(self._folder / SET_ASIDE / disk.fit(path.name, f"-{found[:8]}"))
        return f" The file here had changed, and was moved to {SET_ASIDE}/."


def _write(target: Path, download: Download) -> Fetched:
    hasher = hashlib.sha256()
    with target.open("wb") as file:
        for chunk in download.chunks:
            hasher.update(chunk)
            file.write(chunk)
    return Fetched(download.headers, hasher.hexdigest())
