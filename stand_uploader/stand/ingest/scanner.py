"""Which files in a watched folder are photos. The service and `status` both ask here."""

import fnmatch
import os
import re
from collections.abc import Iterator
from enum import Enum, auto

from stand_uploader.settings import Folder
from stand_uploader.stand.core.model import FileStat
from stand_uploader.stand.storage.moves import CLAIM

# Bins, snapshots and thumbnails, in lower case. Names that start with a dot are skipped too.
SYSTEM_NAMES = frozenset(
    {"$recycle.bin", "recycler", "recycled", "system volume information", "thumbs.db", "desktop.ini"}  # Windows
    | {f"found.{number:03}" for number in range(10)}  # its disk check
    | {"__macosx", "network trash folder", "temporary items", "thevolumesettingsfolder"}  # macOS
    | {"lost+found", "lost.dir"}  # Linux and Android
    | {"@eadir", "#recycle", "#snapshot", "@sharebin", "@tmp"}  # Synology
    | {"@recycle", "@recently-snapshot", "@__thumb", "@transcode"}  # QNAP
    | {"trashbox", "~snapshot", "$recycle bin", "network recycle bin"}  # other NAS boxes
    | {"recycle bin", "recycle.bin", "recycle-bin"}
    | {"thmbnl", "avf_info", "avchdtn", "canonmsc"}  # cameras
)


class Kind(Enum):
    PHOTO = auto()
    UNWATCHED = auto()  # a photo in a subfolder that is neither watched nor excluded
    OTHER_FILE = auto()  # a regular file of a kind that is not uploaded
    SKIPPED = auto()  # hidden, excluded or a system's
    LINK = auto()  # a symbolic link, which is never followed
    SPECIAL = auto()  # a pipe, a socket or a device
    CLAIMED = auto()  # being moved, or left under its hidden name by a crash
    UNREADABLE = auto()  # a subfolder that cannot be listed


Found = tuple[Kind, str, FileStat | None]


def is_system_name(name: str) -> bool:
    return not name or name[0] == "." or name.lower() in SYSTEM_NAMES


class Scanner:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._root = f"{folder.dir}/"
        self._endings = tuple(f".{extension}" for extension in folder.extensions)
        self._own = {str(folder.processed), str(folder.failed)}
        patterns = (pattern.removeprefix("./").removesuffix("/*").strip("/") for pattern in folder.exclude)
        self._excluded = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)", re.IGNORECASE)

    def wants(self, name: str) -> bool:
        """Whether a file that an event names is a photo to upload. It may lie anywhere below the folder."""
        if not name.lower().endswith(self._endings) or ("/" in name and not self._folder.recursive):
            return False
        return self.covers(name)

    def covers(self, name: str) -> bool:
        """Whether a path below the folder counts: not excluded, not a system's, and not in our own folders."""
        parts = name.split("/")
        paths = ("/".join(parts[: depth + 1]) for depth in range(len(parts)))
        return not any(self._skips(path, part) or self._is_own(path) for path, part in zip(paths, parts, strict=True))

    def scan(self, *, everywhere: bool = False) -> Iterator[Found]:
        """Raises OSError if the folder itself cannot be listed. Only photos come with their FileStat."""
        # If processed/ is a link to another subfolder, that one is ours too.
        self._own = self._own | {os.path.realpath(place) for place in self._own if place.startswith(self._root)}
        subfolders = [""]
        while subfolders:
            inside = subfolders.pop()
            try:
                with os.scandir(self._root + inside) as entries:
                    for entry in entries:
                        name = inside + entry.name
                        if self._skips(name, entry.name):
                            yield Kind.CLAIMED if entry.name.startswith(CLAIM) else Kind.SKIPPED, name, None
                        elif entry.is_file(follow_symlinks=False):
                            if found := self._file(name, entry):
                                yield found
                        elif self._is_own(name):
                            continue
                        elif not entry.is_dir(follow_symlinks=False):
                            yield Kind.LINK if entry.is_symlink() else Kind.SPECIAL, name, None
                        elif everywhere or self._folder.recursive:
                            subfolders.append(f"{name}/")
            except OSError as error:
                if not inside:
                    raise
                if not isinstance(error, FileNotFoundError):
                    yield Kind.UNREADABLE, inside, None

    def _file(self, name: str, entry: os.DirEntry[str]) -> Found | None:
        if not name.lower().endswith(self._endings):
            return Kind.OTHER_FILE, name, None
        if "/" in name and not self._folder.recursive:
            return Kind.UNWATCHED, name, None
        try:
            return Kind.PHOTO, name, FileStat.of(entry.stat(follow_symlinks=False))
        except FileNotFoundError:
            return None

    def _skips(self, name: str, last_part: str) -> bool:
        if self._folder.exclude and (self._excluded.match(name) or self._excluded.match(last_part)):
            return True
        return is_system_name(last_part)

    def _is_own(self, name: str) -> bool:
        path = self._root + name
        if path in self._own:
            return True
        # On FAT and on most shares, `Processed` is `processed`. FUSE gives each spelling its own inode number,
        # so we try two unlikely spellings instead: they exist only where letter case does not count.
        if path.lower() not in map(str.lower, self._own):
            return False
        return all(os.path.lexists(self._root + spelling) for spelling in (name.upper(), name.title().swapcase()))
