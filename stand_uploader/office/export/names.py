"""From an object to a file's name. A stand chose the object's name and metadata, so neither is trusted."""

import hashlib
import posixpath
import re
import unicodedata
from datetime import datetime, tzinfo
from typing import NamedTuple, Self
from urllib.parse import unquote

from stand_uploader.office import times
from stand_uploader.office.decisions import Booked
from stand_uploader.office.photo import Photo
from stand_uploader.protocol.origin import read_time
from stand_uploader.settings.values import EXTENSIONS

FILE_NAME = re.compile(
    rf"(\d{{4}}-\d\d-\d\d)_(\d\d-\d\d-\d\d)_(.*?)(?:_no-([0-9a-f]{{6}}))?_([0-9a-f]{{8}})\.({'|'.join(EXTENSIONS)})",
    re.ASCII,
)
LONGEST_TITLE_BYTES = 150


class Exported(NamedTuple):
    """An exported file's name, in its parts."""

    day: str
    time: str
    title: str
    number: str  # empty in a folder of release 0.1, and for a picture that was put in the bucket by hand
    tag: str
    extension: str

    @classmethod
    def of(cls, photo: Photo, zone: tzinfo) -> Self:
        day, time = f"{datetime.fromtimestamp(taken_at(photo), zone):%Y-%m-%d %H-%M-%S}".split()
        return cls(day, time, title_of(photo), photo.id.number, tag_of(photo.main.name), photo.extension)

    @classmethod
    def parse(cls, name: str) -> Self | None:
        found = FILE_NAME.fullmatch(name)
        return cls(*found.groups("")) if found and name.isprintable() else None

    @property
    def name(self) -> str:
        number = f"_no-{self.number}" if self.number else ""
        return f"{self.day}_{self.time}_{self.title}{number}_{self.tag}.{self.extension}"

    def is_of(self, photo: Photo) -> bool:
        """In a large event two photos may share a tag, or a number, but hardly both."""
        return self.tag == tag_of(photo.main.name) and self.number in ("", photo.id.number)


def utc_offset_of(event: Booked) -> str:
    """All of an event's files are named with this one offset, so that they stay in order when the clocks go back."""
    return times.utc_offset(event.booking.starts_at, event.zone)


def tag_of(object_name: str) -> str:
    """Keeps namesakes apart, and ties a file to its event and key without giving the key away."""
    return hashlib.sha256(object_name.encode()).hexdigest()[:8]


def title_of(photo: Photo) -> str:
    """Valid in a file's name on Windows and macOS too."""
    given = unquote(photo.metadata.get("original-name", "")) or photo.key
    stem = unicodedata.normalize("NFC", posixpath.splitext(given)[0])
    title = re.sub(r'[<>:"/\\|?*]', "_", "".join(char if char.isprintable() else "_" for char in stem))
    return title.encode()[:LONGEST_TITLE_BYTES].decode(errors="ignore")


def taken_at(photo: Photo) -> float:
    """With no usable date in the metadata, the time of the upload."""
    seconds = read_time(photo.metadata.get("taken-at", ""))
    return photo.uploaded_at if seconds is None else seconds
