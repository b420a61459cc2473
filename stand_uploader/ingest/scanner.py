"""Which files in a watched folder are photos. The service and `status` both ask here."""

import fnmatch
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto

from stand_uploader.core.model import FileStat
from stand_uploader.settings import Folder
from stand_uploader.storage.moves import CLAIM


class Kind(Enum):
    PHOTO = auto()
    UNWATCHED = auto()  # a photo in a subfolder that is neither watched nor excluded
    IGNORED = auto()  # visible, and not for us
    CLAIMED = auto()  # being filed, or left so by a crash
    UNREADABLE = auto()  # a subfolder that cannot be listed


class Scanner:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._root = f"{folder.dir}/"
        self._endings = tuple(f".{extension}" for extension in folder.extensions)
        own = (place for place in (folder.processed, folder.failed) if place.is_relative_to(folder.dir))
        self._own = {str(place.relative_to(folder.dir)) for place in own}
        patterns = (pattern.removeprefix("./").removesuffix("/*").strip("/") for pattern in folder.exclude)
        self._excluded = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)", re.IGNORECASE)

    def wants(self, name: str) -> bool:
        """For a name from an event, which may lie anywhere below the folder."""
        parts = name.split("/")
        if not name.lower().endswith(self._endings) or (len(parts) > 1 and not self._folder.recursive):
            return False
        return not any(self._skips("/".join(parts[: depth + 1]), part) for depth, part in enumerate(parts))

    def scan(self, *, everywhere: bool = False) -> Iterator[tuple[Kind, str, FileStat | None]]:
        """Raises OSError if the folder itself cannot be listed. Photos come with their stamp."""
        subfolders = [""]
        while subfolders:
            inside = subfolders.pop()
            try:
                with os.scandir(self._root + inside) as entries:
                    for entry in entries:
                        name = inside + entry.name
                        if self._skips(name, entry.name):
                            if entry.name.startswith(CLAIM):
                                yield Kind.CLAIMED, name, None
                        elif entry.is_dir(follow_symlinks=False):
                            if everywhere or self._folder.recursive:
                                subfolders.append(f"{name}/")
                        elif not (entry.is_file(follow_symlinks=False) and name.lower().endswith(self._endings)):
                            yield Kind.IGNORED, name, None
                        elif inside and not self._folder.recursive:
                            yield Kind.UNWATCHED, name, None
                        else:
                            with suppress(FileNotFoundError):
                                yield Kind.PHOTO, name, FileStat.of(entry.stat(follow_symlinks=False))
            except OSError as error:
                if not inside:
                    raise
                if not isinstance(error, FileNotFoundError):
                    yield Kind.UNREADABLE, inside, None

    def _skips(self, name: str, last_part: str) -> bool:
        if last_part[:1] in (".", "") or name in self._own or name == "lost+found":
            return True
        return bool(self._folder.exclude and (self._excluded.match(name) or self._excluded.match(last_part)))
