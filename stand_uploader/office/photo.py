"""A photo as the office finds it in the bucket, and how its objects are named."""

import hashlib
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from stand_uploader.protocol import layout
from stand_uploader.protocol.bookings import LAST_SECOND
from stand_uploader.protocol.origin import Origin, read_time
from stand_uploader.protocol.photo import CONTENT_TYPES, NUMBER_LENGTH, short_hash
from stand_uploader.s3.listing import Version
from stand_uploader.settings import Layout

STEM = re.compile(
    r"(?P<stand_id>[\w-]{1,64})-(?P<ms>[0-9a-f]{8}-[0-9a-f]{4})-(?P<hash>7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12})",
    re.ASCII,
)
OWN_FOLDERS = (layout.GUESTS, layout.PIECES, layout.OFFICE)


class PhotoId(NamedTuple):
    """One stand's photo, in whatever event. `hash` is the part of its SHA-256 that its key holds.

    A picture that was put in the bucket by hand has no stand, and its `hash` stands for its name and upload time.
    """

    stand_id: str
    hash: str

    @property
    def number(self) -> str:
        return self.hash[-NUMBER_LENGTH:] if self.stand_id else ""

    def fits(self, sha256: str) -> bool:
        """Whoever overwrites a photo can forge its metadata, but not bytes that fit its key."""
        return short_hash(sha256) == self.hash


class Photo(NamedTuple):
    """It has an original, a preview, or both. A stand wrote its metadata, so that is not trusted."""

    event: str  # the folder that it lies in
    stem: str
    id: PhotoId
    original: Version | None
    preview: Version | None
    metadata: Mapping[str, str]

    @property
    def main(self) -> Version:
        """The original, or the preview while the original is on its way."""
        main = self.original or self.preview
        assert main
        return main

    @property
    def objects(self) -> list[Version]:
        return [each for each in (self.original, self.preview) if each]

    @property
    def key(self) -> str:
        return self.main.name.rpartition("/")[2]

    @property
    def extension(self) -> str:
        return self.key.rpartition(".")[2].lower()

    @property
    def is_video(self) -> bool:
        return CONTENT_TYPES.get(self.extension, "").startswith("video/")

    @property
    def is_whole(self) -> bool:
        """Whether its stand has nothing more of it to send."""
        return bool(self.original and (self.preview or self.is_video)) or not self.id.stand_id

    @property
    def origin(self) -> Origin:
        return Origin.from_metadata(self.metadata)

    @property
    def uploaded_at(self) -> float:
        """A restore from a backup dates each object afresh, and keeps the first date as `mtime`."""
        first, latest = self.metadata.get("mtime", ""), self.main.modified
        return min(float(first), latest) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", first) else latest

    @property
    def own_date(self) -> float:
        """The file's date, by its stand's clock. Without a usable key, when it was uploaded."""
        found = STEM.fullmatch(stem_of(self.stem))
        seconds = int(found["ms"].replace("-", ""), 16) / 1000 if found else math.inf
        return seconds if seconds < LAST_SECOND else self.uploaded_at

    @property
    def time(self) -> float:
        """The time to show and to sort by: when it arrived, if its stand could tell."""
        return read_time(self.metadata.get("arrived-at", "")) or self.own_date


class Place(NamedTuple):
    """What an object's name says."""

    event: str
    stem: str  # the whole key, for an object that no stand would have named so
    is_original: bool


class Folders:
    """Where the events keep their originals and previews."""

    def __init__(self, prefixes: Layout) -> None:
        self._full, self._low = prefixes.full_prefix, prefixes.low_prefix
        self._longest_first = sorted((self._full, self._low), key=len, reverse=True)  # one may end in the other

    def of_originals(self, event: str) -> str:
        return f"{event}/{self._full}/".lstrip("/")

    def of_previews(self, event: str) -> str:
        return f"{event}/{self._low}/".lstrip("/")

    def both(self, event: str) -> tuple[str, str]:
        return self.of_originals(event), self.of_previews(event)

    def place_of(self, name: str) -> Place | None:
        """None for an object that is neither an original nor a preview."""
        folder, _, key = name.rpartition("/")
        prefix = next((each for each in self._longest_first if f"/{folder}".endswith(f"/{each}")), None)
        if not (prefix and key) or name.startswith(OWN_FOLDERS):
            return None
        stem, _, extension = key.partition(".")
        is_from_a_stand = extension in CONTENT_TYPES and STEM.fullmatch(stem)
        event = folder.removesuffix(prefix).removesuffix("/")
        return Place(event, stem if is_from_a_stand else key, prefix == self._full)


def photo_id(name: str) -> PhotoId | None:
    """Of a key or a stem, or of an object named after one."""
    found = STEM.fullmatch(stem_of(name))
    return PhotoId(found["stand_id"], found["hash"].replace("-", "")) if found else None


def id_of(version: Version) -> PhotoId:
    by_hand = f"{version.name} {version.etag} {int(version.modified)}"
    return photo_id(version.name) or PhotoId("", hashlib.sha256(by_hand.encode()).hexdigest()[:20])


def stem_of(name: str) -> str:
    return name.rpartition("/")[2].partition(".")[0]
