"""A series in the bucket: its link, its objects' names, and the manifest that the phone's page reads.

    guests/v1/{STAND_ID}/{token}/series.json
                                 {stem}.preview.jpg
                                 {stem}.original.{extension}
                                 logo.png

A photo's stem holds only its stand, its time and part of its hash, so it tells a guest nothing new.
A copy is not named quite like a photo, since a stand's policy denies such names in this folder.
"""

import json
import re
from collections.abc import Collection
from typing import NamedTuple, Self
from urllib.parse import unquote

from stand_uploader.protocol import layout

MANIFEST, LOGO = "series.json", "logo.png"
MANIFEST_VERSION = 1
MANIFEST_TYPE = "application/json"

_FRAGMENT = re.compile(r"#(?P<stand_id>[\w-]+)/(?P<token>[\w-]{22})(?![\w-])", re.ASCII)


class Series(NamedTuple):
    stand_id: str
    token: str

    @property
    def folder(self) -> str:
        return f"{layout.guests_of(self.stand_id)}{self.token}/"

    def preview(self, stem: str) -> str:
        return f"{self.folder}{stem}.preview.jpg"

    def original(self, stem: str, extension: str) -> str:
        return f"{self.folder}{stem}.original.{extension}"

    def link(self, page_url: str, day: int | None) -> str:
        """The guest's link. The token is in the fragment, which reaches no server's log.

        `day` counts from 1970 by the server's clock. With it, the page can tell an expired link from an early one.
        """
        url = f"{page_url}#{self.stand_id}/{self.token}"
        return url if day is None else f"{url}/{day}"


def parse_link(text: str) -> Series | None:
    """The series that a guest's link opens. None for any other text, a direct link included."""
    match = _FRAGMENT.search(unquote(text))
    return Series(**match.groupdict()) if match else None


def manifest_beside(object_name: str) -> str:
    return f"{object_name.rpartition('/')[0]}/{MANIFEST}"


class Entry(NamedTuple):
    stem: str
    original: str | None = None  # its extension, once the original has been copied


class Manifest(NamedTuple):
    title: str = ""
    logo: bool = False
    originals: bool = False  # each photo's original will be offered
    photos: tuple[Entry, ...] = ()
    coming: int = 0
    removed: int = 0

    def to_bytes(self) -> bytes:
        fields = self._asdict() | {"photos": [entry._asdict() for entry in self.photos]}
        return json.dumps({"version": MANIFEST_VERSION} | fields, separators=(",", ":")).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises ValueError for anything else, which a stand's access key could have written."""
        try:
            fields = {**json.loads(data)}
            if fields.pop("version") != MANIFEST_VERSION:
                raise ValueError("another version")
            fields["photos"] = tuple(Entry(str(each["stem"]), each["original"]) for each in fields["photos"])
            fields |= {name: int(fields[name]) for name in ("coming", "removed")}
            return cls(**fields)
        except (TypeError, LookupError, OverflowError, RecursionError) as error:
            raise ValueError("not a manifest") from error


def without(data: bytes, stems: Collection[str]) -> bytes:
    """A manifest from which these photos have been removed. One that cannot be read keeps nothing."""
    try:
        manifest = Manifest.from_bytes(data)
    except ValueError:
        return Manifest(removed=1).to_bytes()
    kept = tuple(entry for entry in manifest.photos if entry.stem not in stems)
    removed = manifest.removed + len(manifest.photos) - len(kept)
    if not kept and not manifest.coming:
        return Manifest(removed=removed).to_bytes()
    return manifest._replace(photos=kept, removed=removed).to_bytes()
