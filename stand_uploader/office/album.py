"""The folder that an export fills. A file gets its name only when whole and checked."""

import fcntl
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta, timezone
from pathlib import Path
from typing import NamedTuple, Self

from stand_uploader import disk
from stand_uploader.errors import UploaderError
from stand_uploader.office import download, names, schedule
from stand_uploader.office.catalog import Item, grouped
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.names import Exported
from stand_uploader.protocol import documents
from stand_uploader.protocol.documents import field
from stand_uploader.s3.reader import Reader

FORMAT = 2  # a folder of release 1 has no label
LABEL = ".export/label.json"
SET_ASIDE, THUMBNAILS = "changed", "thumbnails"
UNFINISHED = re.compile(r"\.export-\d+-[0-9a-f]{16}\.part")
SET_ASIDE_SUFFIX = re.compile(r"-[0-9a-f]{8}(?=\.\w+$)")


class Label(NamedTuple):
    """What a folder is for. With one fixed offset, names sort in true order even when the clocks go back."""

    event: str
    utc_offset: str  # such as +02:00
    since: float | None = None
    until: float | None = None
    all_days: bool = False
    taken_in: tuple[str, ...] = ()  # the tags of photos outside the booking that the office has asked for

    @property
    def zone(self) -> timezone:
        hours, minutes = self.utc_offset[1:].split(":")
        offset = timedelta(hours=int(hours), minutes=int(minutes))
        return timezone(-offset if self.utc_offset.startswith("-") else offset)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        try:
            facts = documents.decode(FORMAT, (folder / LABEL).read_bytes(), 2**22)
            if not re.fullmatch(r"[+-][01]\d:[0-5]\d", offset := field(facts, "utc_offset", str)):
                raise ValueError("its utc_offset is wrong")
            since, until = (field(facts, name, int | float | None) for name in ("since", "until"))
            taken_in = tuple(documents.texts(facts, "taken_in", names.TAG))
            return cls(field(facts, "event", str), offset, since, until, field(facts, "all_days", bool), taken_in)
        except FileNotFoundError:
            return None
        except ValueError as why:
            raise schedule.unreadable(folder / LABEL, why) from None

    def write(self, folder: Path) -> None:
        disk.make_folder((folder / LABEL).parent)
        disk.replace_file(folder / LABEL, documents.encode(FORMAT, self._asdict()))


class Saved(NamedTuple):
    path: Path
    is_new: bool
    note: str = ""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            text = f"Another export is already writing to {folder}."
            raise UploaderError(OfficeCause.FOLDER_BUSY, text, "Wait until it has ended.") from None
        except OSError:
            pass  # some shares cannot lock a folder
        yield
    finally:
        os.close(descriptor)


def exported_in(folder: Path) -> list[Exported]:
    return [each for name in _names_in(folder) if (each := Exported.parse(name))]


def thumbnail_of(name: str) -> str:
    return f"{THUMBNAILS}/{Path(name).stem}.jpg"


def remove(folder: Path, is_gone: Callable[[Exported], bool]) -> int:
    """Deletes photos, with their thumbnails and the edited copies that were set aside. Returns how many."""
    for name in _names_in(folder / THUMBNAILS):
        if (each := Exported.parse(name)) and is_gone(each):
            (folder / THUMBNAILS / name).unlink()
    for name in _names_in(folder / SET_ASIDE):
        if (each := Exported.parse(SET_ASIDE_SUFFIX.sub("", name))) and is_gone(each):
            (folder / SET_ASIDE / name).unlink()
    gone = list(filter(is_gone, exported_in(folder)))
    for each in gone:
        (folder / each.name).unlink()
    return len(gone)


class Album:
    """For a folder that is locked."""

    def __init__(self, folder: Path, reader: Reader, label: Label) -> None:
        self._folder, self._reader, self._zone = folder, reader, label.zone
        self.remove_unfinished()
        self._present = grouped(exported_in(folder), lambda each: each.tag)

    def remove_unfinished(self) -> None:
        for name in filter(UNFINISHED.fullmatch, os.listdir(self._folder)):
            disk.remove(self._folder / name)

    def update_names(self, original: Item) -> None:
        """Gives a file of release 1 its photo number, and the folder's time zone."""
        for old in self._files_of(original):
            new = Exported.of(original, old.title, original.time, self._zone)
            if original.photo and not old.number and not (self._folder / new.name).exists():
                with suppress(FileNotFoundError):
                    (self._folder / thumbnail_of(old.name)).rename(self._folder / thumbnail_of(new.name))
                (self._folder / old.name).rename(self._folder / new.name)
                self._present[old.tag].remove(old)
                self._present[old.tag].append(new)

    def save(self, original: Item) -> Saved:
        """Raises BadFileError if the bucket has no sound copy of this one."""
        present = [self._folder / each.name for each in self._files_of(original)]
        for path in present:
            if (sha256 := _sha256(path)) and self._is_intact(original, sha256):
                return Saved(path, is_new=False)
        unfinished = self._folder / f".export-{os.getpid()}-{os.urandom(8).hex()}.part"
        try:
            fetched = download.fetch(self._reader, original, unfinished)
            moment = names.taken_at(original, fetched.headers)
            path = (
                self._folder / Exported.of(original, names.title_of(original, fetched.headers), moment, self._zone).name
            )
            os.utime(unfinished, (moment, moment))
            disk.flush(unfinished)
            notes = [fetched.note, *(self._make_way(earlier, fetched.sha256) for earlier in {path, *present})]
            unfinished.replace(path)
        finally:
            disk.remove(unfinished)
        if not original.photo and download.SHA256 not in fetched.headers:
            notes.append("It has no hash to check it against.")
        return Saved(path, is_new=True, note=" ".join(filter(None, notes)))

    def _files_of(self, original: Item) -> list[Exported]:
        return [each for each in self._present.get(names.tag_of(original.name), ()) if each.is_of(original)]

    def _is_intact(self, original: Item, sha256: str) -> bool:
        if original.photo:
            return original.photo.fits(sha256)
        return self._reader.headers(original.name).get(download.SHA256) == sha256

    def _make_way(self, path: Path, sha256: str) -> str:
        """A file that differs may be someone's edit, so it is kept."""
        if not (found := _sha256(path)):
            return ""
        disk.remove(self._folder / thumbnail_of(path.name))
        if found == sha256:
            path.unlink()
            return ""
        (self._folder / SET_ASIDE).mkdir(exist_ok=True)
        path.replace(self._folder / SET_ASIDE / disk.fit(path.name, f"-{found[:8]}"))
        return f"The file here had changed, and was moved to {SET_ASIDE}/."


def _sha256(path: Path) -> str | None:
    with suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _names_in(folder: Path) -> list[str]:
    return os.listdir(folder) if folder.is_dir() else []
