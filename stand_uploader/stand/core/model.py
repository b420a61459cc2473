"""What a stand records of a photo, and of each file that brought it."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote

from stand_uploader.protocol.photo import LAST_MS_OF_9999, Photo, Transfer
from stand_uploader.settings import Folder, Settings
from stand_uploader.stand.core.bookings import Arrival


class FileStat(NamedTuple):
    """What the file system knows of a file's contents. No writer can set `changed_ns` back."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, stat: os.stat_result) -> Self:
        return cls(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)

    def same_but_moved(self, other: "FileStat") -> bool:
        return (self.size, self.modified_ns) == (other.size, other.modified_ns) and self.inode == other.inode

    def fingerprint(self, name: str) -> int:
        """A number that stands for this state of the file `name`, small enough to keep for every file."""
        return _fingerprint(b"%d %d %d %d" % self, name)


class Moment(NamedTuple):
    """A time that no setting of the stand's clock can change."""

    boot_id: str = ""  # empty if it is not known
    uptime_s: float = 0

    @classmethod
    def of(cls, arrival: Arrival | None) -> Self:
        return cls(arrival.boot_id, arrival.uptime_s) if arrival and not arrival.is_dated_ahead else cls()


class Record(NamedTuple):
    """What the database holds of a photo."""

    photo: Photo
    arrival: Arrival | None = None  # while it is set, nothing has left the stand and the event may still change
    stored: bool = False
    preview_stored: bool = False
    withdrawn: bool = False
    erased: bool = False
    transfer: Transfer = Transfer()
    repeated_in: str | None = None  # another event, during which these bytes turned up again
    arrived: Moment = Moment()  # kept for good, to tell this evening's photos from earlier ones


class SourceFile(NamedTuple):
    """One file that held a photo's bytes, on its way from a watched folder to processed/ or failed/."""

    id: str  # it names the safety copy
    folder: Folder
    name: str  # inside the folder
    stat: FileStat
    seen_at: float  # by the stand's clock
    former_folder: str | None = None  # where it was picked up, if that is no longer watched
    failed_at: Path | None = None  # its place in failed/, if it is being sent again

    @property
    def path(self) -> str:
        if self.failed_at:
            return str(self.failed_at)
        return f"{self.former_folder or self.folder.dir}/{self.name}"

    @property
    def fingerprint(self) -> int:
        return self.stat.fingerprint(self.name)

    @classmethod
    def restore(
        cls, id: str, folder: str, name: str, stat: Sequence[int], seen_at: float, among: Sequence[Folder]
    ) -> Self:
        """From a record. If its folder is no longer watched, it is moved to the first folder's processed/."""
        home = next((each for each in among if str(each.dir) == folder), None)
        return cls(id, home or among[0], name, FileStat(*stat), seen_at, None if home else folder)


def new_photo(settings: Settings, *, name: str, stat: FileStat, sha256: str, extension: str) -> Photo:
    """Fixes the destination. `name` is the file's path inside its watched folder."""
    return Photo(
        sha256=sha256,
        size=stat.size,
        extension=extension,
        taken_ms=min(max(stat.modified_ns // 10**6, 0), LAST_MS_OF_9999),
        original_name=quoted_name(name),
        camera=camera_of(name),
        stand_id=settings.stand_id,
        bucket=settings.store.bucket,
        event=settings.layout.event,
        full_prefix=settings.layout.full_prefix,
        low_prefix=settings.layout.low_prefix,
    )


def made_up_photo(settings: Settings) -> Photo:
    """For trying an access key's rights, which may cover only names like a real photo's."""
    return new_photo(settings, name="", stat=FileStat(0, 0, 0, 0), sha256="0" * 64, extension="jpg")


def content_fingerprint(sha256: str, name: str) -> int:
    """Stands for these bytes under this name, whatever happens to the file's owner, times or inode."""
    return _fingerprint(sha256.encode(), name)


def _fingerprint(facts: bytes, name: str) -> int:
    text = b"%b %b" % (facts, name.encode(errors="surrogateescape"))
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())


def quoted_name(name: str) -> str:
    return quote(os.fsencode(os.path.basename(name)))


def camera_of(name: str) -> str:
    """From a file's path inside its watched folder. It is empty for a file that lies in no subfolder."""
    subfolder, slash, _ = name.partition("/")
    return camera_name(subfolder) if slash else ""


def camera_name(subfolder: str) -> str:
    """`Front Door` gives `front_door`, and `Entrée` gives `entree`."""
    letters = (char for char in unicodedata.normalize("NFKD", subfolder) if not unicodedata.combining(char))
    return re.sub(r"[\W_]+", "_", "".join(letters).lower()).strip("_")[:64] or "camera"
