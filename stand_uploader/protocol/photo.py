"""A photo as the bucket holds it: its key, its objects' names and their metadata."""

import re
import uuid
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Self
from urllib.parse import quote

from stand_uploader.protocol.documents import is_sound
from stand_uploader.protocol.origin import Origin

CONTENT_TYPES = {
    "jpg": "image/jpeg",
    "png": "image/png",
    "gif": "image/gif",
    "mp4": "video/mp4",
    "mov": "video/quicktime",
    "mkv": "video/x-matroska",
    "avi": "video/x-msvideo",
}
# Larger files are never held in memory, and have their own queues so that they hold up no photo.
LARGE_BYTES = 32 * 2**20
LAST_MS_OF_9999 = 253_402_300_799_999
NUMBER_LENGTH = 6  # a photo's number is the end of its stem
SHORT_HASH = re.compile("[0-9a-f]{20}")
NO_ORIGIN = Origin()  # of a photo from an earlier release


def short_hash(sha256: str) -> str:
    """The last 20 digits of a key's UUID. They name the photo between the office and a stand."""
    version_and_variant = 7 << 76 | 0b10 << 62
    return f"{int(sha256[:20], 16) & ~(0xF << 76 | 0b11 << 62) | version_and_variant:020x}"


class PreviewStyle(NamedTuple):
    """How a photo's preview looks. It is fixed along with the photo's event."""

    max_width: int = 800
    max_height: int = 800
    quality: int = 82
    logo: str = ""  # the PNG's SHA-256, which names it in the state folder
    corner: str = "bottom-right"


class Transfer(NamedTuple):
    """What the server already holds of an original. It is saved, so that it outlives a restart."""

    kept_bytes: int = 0
    progress: str = ""  # only the uploader reads this


@dataclass(frozen=True, slots=True)
class Photo:
    sha256: str
    size: int
    extension: str
    taken_ms: int
    original_name: str  # percent-encoded, as in the metadata
    camera: str
    stand_id: str
    bucket: str
    event: str
    full_prefix: str
    low_prefix: str
    series: str = ""  # the token in its guest link
    booked: bool = False  # it has its event from a booking, and not from EVENT
    style: PreviewStyle | None = None  # None, for a photo from version 1, means today's settings
    origin: Origin = NO_ORIGIN

    @property
    def stem(self) -> str:
        """`{STAND_ID}-{UUID}`. The UUID is version 7: the file's time, then 74 bits of its hash."""
        return f"{self.stand_id}-{uuid.UUID(f'{self.taken_ms:012x}{short_hash(self.sha256)}')}"

    @property
    def key(self) -> str:
        return f"{self.stem}.{self.extension}"

    @property
    def content_type(self) -> str:
        return CONTENT_TYPES[self.extension]

    @property
    def media_type(self) -> str:
        return self.content_type.partition("/")[0]

    @property
    def has_preview(self) -> bool:
        return self.media_type == "image"

    @property
    def full_object(self) -> str:
        return f"{self.event}/{self.full_prefix}/{self.key}".lstrip("/")

    @property
    def low_object(self) -> str:
        return f"{self.event}/{self.low_prefix}/{self.stem}.jpg".lstrip("/")

    @property
    def metadata(self) -> dict[str, str]:
        taken_at = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=self.taken_ms)
        metadata = {
            "stand-id": self.stand_id,
            "original-name": self.original_name,
            "sha256": self.sha256,
            "taken-at": taken_at.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "media-type": self.media_type,
            "camera": quote(self.camera),
            "booked": "true" if self.booked else "",
        }
        return {name: value for name, value in metadata.items() if value} | self.origin.to_metadata()

    def with_logo(self, logo: str) -> Self:
        return replace(self, style=self.style and self.style._replace(logo=logo))

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__match_args__}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Raises ValueError or TypeError. The text may come from a file that someone has edited."""
        style = PreviewStyle(*stored["style"]) if stored.get("style") else None
        photo = replace(cls(**stored), style=style, origin=Origin(*stored.get("origin", ())))
        plain = (each for each in fields(photo) if each.name not in ("style", "origin"))
        if not (
            all(type(getattr(photo, each.name)) is each.type for each in plain)
            and _is_sound_origin(photo.origin)
            and (not style or _is_sound_style(style))
            and re.fullmatch(r"[\w-]*", photo.series, re.ASCII)
            and re.fullmatch(r"[0-9a-f]{64}", photo.sha256)
            and re.fullmatch(r"[!-~]+", photo.stand_id + photo.original_name)
            and f"{photo.camera}{photo.event}{photo.full_prefix}{photo.low_prefix}{photo.bucket}".isprintable()
            and photo.bucket
            and photo.extension in CONTENT_TYPES
            and 0 <= photo.taken_ms <= LAST_MS_OF_9999
            and 0 < photo.size < 2**63
        ):
            raise ValueError("not a photo's description")
        return photo


def _is_sound_origin(origin: Origin) -> bool:
    are_times = all(each is None or is_sound(each, int | float) for each in (origin.arrived_at, origin.arrived_after))
    return are_times and type(origin.chosen) is bool and bool(re.fullmatch(r"[!-~]{0,64}", origin.machine))


def _is_sound_style(style: PreviewStyle) -> bool:
    is_typed = list(map(type, style)) == list(map(type, PreviewStyle()))
    return is_typed and min(style[:3]) > 0 and bool(re.fullmatch(r"([0-9a-f]{64})?", style.logo))
