"""From an object to a file's name. A stand chose the object's name and metadata, so neither is trusted."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import NamedTuple, Self
from urllib.parse import unquote

from stand_uploader.office.catalog import Item
from stand_uploader.protocol.bookings import LAST_SECOND
from stand_uploader.settings.values import EXTENSIONS

FILE_NAME = re.compile(
    rf"(\d{{4}}-\d\d-\d\d)_(\d\d-\d\d-\d\d)_(.*?)(?:_no-([0-9a-f]{{6}}))?_([0-9a-f]{{8}})\.({'|'.join(EXTENSIONS)})",
    re.ASCII,
)
LONGEST_TITLE_BYTES = 150
TAG = re.compile("[0-9a-f]{8}")


class Exported(NamedTuple):
    """An exported file's name, in its parts."""

    day: str
    time: str
    title: str
    number: str  # empty in a folder of release 1, and for a picture that was put in the bucket by hand
    tag: str
    extension: str

    @classmethod
    def of(cls, original: Item, title: str, moment: float, zone: tzinfo) -> Self:
        day, time = f"{datetime.fromtimestamp(moment, zone):%Y-%m-%d %H-%M-%S}".split()
        return cls(day, time, title, number_of(original), tag_of(original.name), extension_of(original))

    @classmethod
    def parse(cls, name: str) -> Self | None:
        found = FILE_NAME.fullmatch(name)
        return cls(*found.groups("")) if found and name.isprintable() else None

    @property
    def name(self) -> str:
        number = f"_no-{self.number}" if self.number else ""
        return f"{self.day}_{self.time}_{self.title}{number}_{self.tag}.{self.extension}"

    def is_of(self, original: Item) -> bool:
        """In a large event two photos may share a tag, or a number, but hardly both."""
        return self.tag == tag_of(original.name) and self.number in ("", number_of(original))


def tag_of(object_name: str) -> str:
    """Keeps namesakes apart, and ties a file to its event and key without giving the key away."""
    return hashlib.sha256(object_name.encode()).hexdigest()[:8]


def number_of(original: Item) -> str:
    return original.photo.number if original.photo else ""


def extension_of(original: Item) -> str:
    """The key's, never the metadata's."""
    return original.key.rpartition(".")[2].lower()


def title_of(original: Item, headers: Mapping[str, str]) -> str:
    """Valid in a file's name on Windows and macOS too."""
    given = unquote(headers.get("x-amz-meta-original-name", "")) or original.key
    stem = unicodedata.normalize("NFC", os.path.splitext(given)[0])
    title = re.sub(r'[<>:"/\\|?*]', "_", "".join(char if char.isprintable() else "_" for char in stem))
    return title.encode()[:LONGEST_TITLE_BYTES].decode(errors="ignore")


def taken_at(original: Item, headers: Mapping[str, str]) -> float:
    """With no usable date in the metadata, the time of the upload."""
    with suppress(ValueError, OverflowError):
        seconds = datetime.fromisoformat(headers.get("x-amz-meta-taken-at", "")).timestamp()
        if 0 <= seconds < LAST_SECOND:
            return seconds
    return original.version.modified
