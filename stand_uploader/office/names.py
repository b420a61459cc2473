"""From an object to a file's name. A stand chose the object's name and metadata, so neither is trusted."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple, Self
from urllib.parse import unquote

from stand_uploader.core.model import CONTENT_TYPES, Photo

KEY = re.compile(r"(?P<stand_id>[\w-]+)-(?P<ms>[0-9a-f]{8}-[0-9a-f]{4})-7\w{3}-\w{4}-\w{12}\.\w+", re.ASCII)
EXTENSIONS = (*CONTENT_TYPES, "jpeg")
FILE_NAME = re.compile(
    rf"(\d{{4}}-\d\d-\d\d)_(\d\d-\d\d-\d\d)_(.*)_([0-9a-f]{{8}})\.({'|'.join(EXTENSIONS)})", re.ASCII
)
LONGEST_TITLE_BYTES = 150
LAST_SECOND = 2**33  # in the year 2242; disks hold no dates much later


@dataclass(frozen=True)
class Original:
    """An object in an event's folder of originals."""

    name: str

    @property
    def key(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def extension(self) -> str:
        return self.key.rpartition(".")[2].lower()

    @property
    def stand_id(self) -> str | None:
        return found["stand_id"] if (found := KEY.fullmatch(self.key)) else None

    @property
    def tag(self) -> str:
        """Keeps namesakes apart, and finds the file again whatever the time zone. It gives away no key."""
        return hashlib.sha256(self.name.encode()).hexdigest()[:8]

    def is_named_after(self, sha256: str) -> bool:
        """A key holds 74 bits of its photo's hash. Whoever overwrites a photo can forge the metadata, but not those."""
        if not (found := KEY.fullmatch(self.key)):
            return False
        taken_ms = int(found["ms"].replace("-", ""), 16)
        return Photo(sha256, 0, self.extension, taken_ms, "", "", found["stand_id"], "", "", "", "").key == self.key

    def file_name(self, headers: Mapping[str, str]) -> str:
        """Valid on Windows and macOS too. The extension is the key's, never the metadata's."""
        given = unquote(headers.get("x-amz-meta-original-name", "")) or self.key
        stem = unicodedata.normalize("NFC", os.path.splitext(given)[0])
        title = re.sub(r'[<>:"/\\|?*]', "_", "".join(char if char.isprintable() else "_" for char in stem))
        title = title.encode()[:LONGEST_TITLE_BYTES].decode(errors="ignore")
        return f"{datetime.fromtimestamp(taken_at(headers)):%Y-%m-%d_%H-%M-%S}_{title}_{self.tag}.{self.extension}"


class Exported(NamedTuple):
    """What an exported file's name says."""

    name: str
    day: str
    time: str
    title: str
    tag: str
    extension: str

    @classmethod
    def parse(cls, name: str) -> Self | None:
        found = FILE_NAME.fullmatch(name)
        return cls(name, *found.groups()) if found and name.isprintable() else None


def taken_at(headers: Mapping[str, str]) -> float:
    """With no usable date in the metadata, the time of the upload."""
    with suppress(ValueError, OverflowError):
        seconds = datetime.fromisoformat(headers.get("x-amz-meta-taken-at", "")).timestamp()
        if 0 <= seconds < LAST_SECOND:
            return seconds
    return parsedate_to_datetime(headers.get("last-modified", "")).timestamp()
