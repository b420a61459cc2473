"""The folder that an export fills. A file gets its name only when whole and checked."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import msgspec
from filelock import FileLock, Timeout

from stand_uploader import disk
from stand_uploader.errors import UploaderError
from stand_uploader.office import times
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.decisions import unreadable
from stand_uploader.office.export import download, names
from stand_uploader.office.export.names import Exported
from stand_uploader.office.photo import Photo, PhotoId
from stand_uploader.office.work import grouped
from stand_uploader.s3.listing import metadata_in
from stand_uploader.s3.reader import Reader

LABEL, LOCK = ".export/label.json", ".export/lock"
CHANGED, THUMBNAILS = "changed", "thumbnails"
UNFINISHED = re.compile(r"\.export-\d+-[0-9a-f]{16}\.part")
CHANGED_SUFFIX = re.compile(r"-[0-9a-f]{8}(?=\.\w+$)")
THUMBNAIL_BYTES = 50_000


class Label(msgspec.Struct, frozen=True, kw_only=True):
    """What a folder is for. A folder of release 0.1 has none."""

    format: Literal[2, 3] = 3  # 2 also listed photos outside the booking, which the office now accepts instead
    event: str
    utc_offset: Annotated[str, msgspec.Meta(pattern=r"^[+-][01]\d:[0-5]\d$")]
    since: float | None = None
    until: float | None = None
    all_days: bool = False

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        try:
            return msgspec.json.decode((folder / LABEL).read_bytes(), type=cls)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeError) as why:
            raise unreadable(folder / LABEL, why) from None

    def write(self, folder: Path) -> None:
        disk.replace_file(folder / LABEL, msgspec.json.encode(self))


class Saved(NamedTuple):
    path: Path
    is_new: bool
    note: str = ""


class Gone(NamedTuple):
    """An exported photo that is no longer the client's."""

    photo: PhotoId
    is_barred: bool  # withdrawn or erased, so that even a retouched copy must go


@dataclass
class Removed:
    photos: int = 0
    kept: list[Path] = field(default_factory=list)  # where changed files were put


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    disk.make_folder((folder / LOCK).parent)
    try:
        held = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        text = f"Another export is already writing to {folder}."
        raise UploaderError(OfficeCause.FOLDER_BUSY, text, "Wait until it has ended.") from None
    except (OSError, NotImplementedError):  # some shares cannot lock a file
        yield
        return
    with held:
        yield


def exported_in(folder: Path) -> list[Exported]:
    return [each for name in _names_in(folder) if (each := Exported.parse(name))]


def thumbnail_of(name: str) -> str:
    return f"{THUMBNAILS}/{Path(name).stem}.jpg"


def kept_beside(folder: Path) -> Path:
    """For files that someone has changed, and that are no longer this client's."""
    whole = folder.resolve()
    beside = whole.parent if whole.name else Path.home()  # nothing lies beside a drive's root
    return beside / f"{whole.name or 'export'}-not-for-the-client"


def copies_in(folder: Path) -> list[tuple[Path, Exported]]:
    """Every file that was exported here: as it came, changed in place, or set aside."""
    paths = [each / name for each in (folder, folder / CHANGED, kept_beside(folder)) for name in _names_in(each)]
    parsed = ((path, Exported.parse(path.name) or Exported.parse(CHANGED_SUFFIX.sub("", path.name))) for path in paths)
    return [(path, each) for path, each in parsed if each]


def remove(folder: Path, why_gone: Callable[[Exported], Gone | None], removed: Removed) -> None:
    """Takes out what is no longer the client's, and notes it in `removed`."""
    for name in _names_in(folder / THUMBNAILS):
        if (each := Exported.parse(name)) and why_gone(each):
            (folder / THUMBNAILS / name).unlink()
    beside = kept_beside(folder)
    for path, each in copies_in(folder):
        if not (gone := why_gone(each)) or (path.parent == beside and not gone.is_barred):
            continue
        removed.photos += path.parent == folder
        if gone.is_barred or gone.photo.fits(sha256 := _sha256(path) or "0"):
            path.unlink()
        else:
            disk.make_folder(beside)
            removed.kept.append(beside / disk.fit(each.name, f"-{sha256[:8]}"))
            shutil.move(path, removed.kept[-1])


def require_room(folder: Path, photos: Collection[Photo]) -> None:
    present = {each.tag for each in exported_in(folder)}
    needed = sum(each.main.size + THUMBNAIL_BYTES for each in photos if names.tag_of(each.main.name) not in present)
    free = shutil.disk_usage(next(each for each in (folder.resolve(), *folder.resolve().parents) if each.exists())).free
    if needed > free:
        text = f"The export needs {needed / 1e6:,.1f} MB of room in {folder}, and only {free / 1e6:,.1f} MB is free."
        raise UploaderError(OfficeCause.NO_ROOM, text, "Make room, or export to a larger disk.")


class Album:
    """For a folder that is locked."""

    def __init__(self, folder: Path, reader: Reader, label: Label) -> None:
        self._folder, self._reader, self._zone = folder, reader, times.fixed_zone(label.utc_offset)
        self.remove_unfinished()
        self._present = grouped(exported_in(folder), lambda each: each.tag)

    def remove_unfinished(self) -> None:
        for name in filter(UNFINISHED.fullmatch, os.listdir(self._folder)):
            disk.remove(self._folder / name)
        for folder in (self._folder, self._folder / THUMBNAILS):
            disk.remove_unfinished(folder)

    def update_names(self, photo: Photo) -> None:
        """Gives a file of release 0.1 its photo number, and the folder's time zone."""
        for old in self._files_of(photo):
            new = Exported.of(photo, self._zone)._replace(title=old.title)
            if new.number and not old.number and not (self._folder / new.name).exists():
                with suppress(FileNotFoundError):
                    (self._folder / thumbnail_of(old.name)).rename(self._folder / thumbnail_of(new.name))
                (self._folder / old.name).rename(self._folder / new.name)
                self._present[old.tag].remove(old)
                self._present[old.tag].append(new)

    def save(self, photo: Photo) -> Saved:
        """Raises BadFileError if the bucket has no sound copy of this one."""
        present = [self._folder / each.name for each in self._files_of(photo)]
        for path in present:
            if (sha256 := _sha256(path)) and _is_intact(photo, sha256):
                return Saved(path, is_new=False)
        unfinished = self._folder / f".export-{os.getpid()}-{os.urandom(8).hex()}.part"
        try:
            fetched = download.fetch(self._reader, photo, unfinished)
            if fetched.note:  # the index has the metadata of whatever overwrote it
                photo = photo._replace(metadata=metadata_in(fetched.headers))
            path, moment = self._folder / Exported.of(photo, self._zone).name, names.taken_at(photo)
            os.utime(unfinished, (moment, moment))
            disk.flush(unfinished)
            notes = [fetched.note, *(self._make_way(earlier, fetched.sha256) for earlier in {path, *present})]
            unfinished.replace(path)
        finally:
            disk.remove(unfinished)
        if not photo.id.stand_id and download.SHA256 not in fetched.headers:
            notes.append("It has no hash to check it against.")
        return Saved(path, is_new=True, note=" ".join(filter(None, notes)))

    def _files_of(self, photo: Photo) -> list[Exported]:
        return [each for each in self._present.get(names.tag_of(photo.main.name), ()) if each.is_of(photo)]

    def _make_way(self, path: Path, sha256: str) -> str:
        """A file that differs may be someone's edit, so it is kept."""
        if not (found := _sha256(path)):
            return ""
        disk.remove(self._folder / thumbnail_of(path.name))
        if found == sha256:
            path.unlink()
            return ""
        (self._folder / CHANGED).mkdir(exist_ok=True)
        path.replace(self._folder / CHANGED / disk.fit(path.name, f"-{found[:8]}"))
        return f"The file here had changed, and was moved to {CHANGED}/."


def _is_intact(photo: Photo, sha256: str) -> bool:
    return photo.id.fits(sha256) if photo.id.stand_id else photo.metadata.get("sha256") == sha256


def _sha256(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _names_in(folder: Path) -> list[str]:
    return os.listdir(folder) if folder.is_dir() else []
