"""What the office has decided. Each decision is one object in the bucket, written before any of the work it calls for.

Decisions are numbered, and are only ever added. A change of mind is a later decision.
"""

import os
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from stand_uploader.errors import UploaderError
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.photo import Photo, PhotoId
from stand_uploader.protocol import layout
from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.documents import SHA256

NUMBER_DIGITS = 10
EARLIER = "0" * NUMBER_DIGITS  # the number of whatever an earlier release recorded


class Named(Struct, frozen=True, omit_defaults=True):
    """A photo in a decision, with all that is needed to find its objects and its files after they have moved."""

    stand_id: str
    hash: Annotated[str, Meta(pattern="^[0-9a-f]{20}$")]
    event: str | None = None  # where it lay, if the bucket had it
    key: str = ""
    sha256: str = ""
    size: int = 0
    machine: str | None = None
    is_whole: bool = False  # otherwise an object of it may still arrive
    is_shared: bool = False  # another event has it too, and an erasure spares that one

    @property
    def id(self) -> PhotoId:
        return PhotoId(self.stand_id, self.hash)


def named(photo: Photo, *, is_shared: bool = False) -> Named:
    sha256 = photo.metadata.get("sha256", "")
    is_true = bool(SHA256.fullmatch(sha256)) and photo.id.fits(sha256)
    return Named(
        *photo.id,
        event=photo.event,
        key=photo.key,
        sha256=sha256 if is_true else "",
        size=photo.original.size if photo.original and is_true else 0,
        machine=photo.origin.machine,
        is_whole=photo.is_whole,
        is_shared=is_shared,
    )


class Kind(Struct, frozen=True, tag_field="kind", tag=str.lower):
    """A decision is about an event, photos, or something else. Whoever adds a kind adds it to `What` too."""


class Booked(Kind, frozen=True):
    """The whole of a booking, whether it is new or changed."""

    booking: Booking
    stands: tuple[str, ...]
    zone: str = ""  # IANA's name; empty for the zone of whichever computer shows it
    keep_days: int | None = None


class Cancelled(Kind, frozen=True):
    event: str


class Accepted(Kind, frozen=True):
    event: str
    photos: tuple[Named, ...]


class HeldBack(Kind, frozen=True):
    event: str
    photos: tuple[Named, ...]


class Moved(Kind, frozen=True):
    source: str
    target: str
    photos: tuple[Named, ...]
    logo: str | None = None  # to make the previews again with: its SHA-256, or "" for none. None leaves them.


class Erased(Kind, frozen=True):
    photos: tuple[Named, ...]
    event: str | None = None  # all of it, including photos that are still on their way
    pages: tuple[str, ...] = ()  # guests' folders, likewise
    any_stand: bool = False  # the same bytes are erased whichever stand stored them
    also_tell: tuple[str, ...] = ()  # the stands that might have such bytes


class Warned(Kind, frozen=True):
    """The office has said that it will erase an event whose days are up."""

    event: str
    due_at: float


class KeyMade(Kind, frozen=True):
    stand_id: str


class Retired(Kind, frozen=True):
    stand_id: str
    is_stolen: bool
    stored: dict[str, int]  # by event: photos of which it may still have copies
    unsent: dict[str, int]  # by event: photos that only it had


class PasswordSet(Kind, frozen=True):
    name: str
    password_hash: str
    is_new: bool  # the user


class UserRemoved(Kind, frozen=True):
    name: str


class LoggedOut(Kind, frozen=True):
    login_id: str


AboutPhotos = Booked | Cancelled | Accepted | HeldBack | Moved | Erased | Warned
Audience = Literal["client", "guests"]


class Shared(Kind, frozen=True):
    """The whole of one of an event's two links, whether it is new or changed."""

    event: str
    audience: Audience
    token: str  # whoever knows it can open the link
    days: int  # that it lasts, from the event's end
    password_hash: str = ""


class Revoked(Kind, frozen=True):
    event: str
    audience: Audience


What = AboutPhotos | KeyMade | Retired | PasswordSet | UserRemoved | LoggedOut | Shared | Revoked


class Decision(Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    at: float  # by the server's clock
    by: str
    what: What


class Recorded(NamedTuple):
    id: str  # its number, a dash and random digits, so that ids sort in the order of the decisions
    decision: Decision


def id_after(last_id: str) -> str:
    return f"{int(last_id[:NUMBER_DIGITS]) + 1:0{NUMBER_DIGITS}}-{os.urandom(4).hex()}"


def object_name(decision_id: str) -> str:
    return f"{layout.DECISIONS}{decision_id}.json"


def id_in(object_name: str) -> str | None:
    """None for an object that is no decision."""
    decision_id = object_name.removeprefix(layout.DECISIONS).removesuffix(".json")
    return decision_id if decision_id[:NUMBER_DIGITS].isdecimal() and object_name.endswith(".json") else None


def encode(decision: Decision) -> bytes:
    return msgspec.json.encode(decision)


def decode(name: str, data: bytes) -> Decision:
    """A decision that cannot be read may be an erasure, so the office stops rather than skip it."""
    try:
        return msgspec.json.decode(data, type=Decision)
    except (msgspec.DecodeError, UnicodeError) as why:
        raise unreadable(name, why) from None


def unreadable(name: object, why: Exception) -> UploaderError:
    hint = "If a later release wrote it, update this computer. Otherwise restore its last good version."
    return UploaderError(OfficeCause.UNREADABLE_RECORD, f"{name} cannot be read: {why}.", hint)
