"""A booking, and the instruction that brings a stand its bookings."""

import hashlib
import re
from dataclasses import asdict, dataclass
from typing import Literal, Self

from stand_uploader.protocol import documents, layout
from stand_uploader.protocol.documents import SHA256, field
from stand_uploader.settings import values

FORMAT = 1
MAX_BYTES = 2**18
MAX_LOGO_BYTES = 5 * 2**20
MAX_TITLE = 200
DAY_S = 86400
LAST_SECOND = 2**33  # in the year 2242
LANGUAGE = re.compile(r"([a-z]{2,3}(-[A-Za-z0-9]{2,8})?)?")


@dataclass(frozen=True, kw_only=True)
class Booking:
    event: str
    starts_at: float  # Unix time
    ends_at: float
    title: str = ""
    language: str = ""
    logo: str = ""  # the PNG's SHA-256
    guests_get: Literal["previews", "originals"] = "previews"

    def covers(self, moment: float) -> bool:
        return self.starts_at <= moment < self.ends_at

    def distance_s(self, moment: float) -> float:
        """To its nearer end. It is negative within the booking."""
        return max(self.starts_at - moment, moment - self.ends_at)


@dataclass(frozen=True, kw_only=True)
class Instruction:
    """Erasures and moves are numbered orders beside it, so that it does not grow with them."""

    log_id: str  # random; orders count from 1 again under a new one
    last_order: int = 0
    bookings: tuple[Booking, ...] | None = None  # None: never booked

    @property
    def revision(self) -> str:
        """Stands for the bookings in a heartbeat."""
        return hashlib.sha256(documents.encode(FORMAT, {"bookings": asdict(self)["bookings"]})).hexdigest()[:16]

    def encode(self) -> bytes:
        return documents.encode(FORMAT, asdict(self))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Raises ValueError with what is wrong."""
        facts = documents.decode(FORMAT, data, MAX_BYTES)
        bookings = field(facts, "bookings", list | None)
        return cls(
            log_id=field(facts, "log_id", str),
            last_order=field(facts, "last_order", int),
            bookings=None if bookings is None else tuple(map(booking_from, bookings)),
        )


def booking_from(facts: object) -> Booking:
    """Raises ValueError."""
    booking = Booking(
        event=field(facts, "event", str),
        starts_at=field(facts, "starts_at", int | float),
        ends_at=field(facts, "ends_at", int | float),
        title=field(facts, "title", str),
        language=field(facts, "language", str),
        logo=field(facts, "logo", str),
        guests_get=field(facts, "guests_get", str),
    )
    if not (
        is_event_name(booking.event)
        and booking.starts_at < booking.ends_at < LAST_SECOND
        and is_title(booking.title)
        and LANGUAGE.fullmatch(booking.language)
        and (not booking.logo or SHA256.fullmatch(booking.logo))
        and booking.guests_get in ("previews", "originals")
    ):
        raise ValueError("one of its bookings is wrong")
    return booking


def is_event_name(name: str) -> bool:
    """Whether photos may be given this event. The product's own folders are none."""
    own_folders = (layout.STATUS, layout.GUESTS, layout.PIECES, layout.OFFICE)
    try:
        return values.prefix(name) == name and not any(name.split("/")[0] == own.split("/")[0] for own in own_folders)
    except ValueError:
        return False


def is_title(text: str) -> bool:
    """Any one line of text. Unlike a name, it may hold no-break spaces and joined emoji."""
    return len(text) <= MAX_TITLE and not re.search("[\0-\x1f\x7f-\x9f\ud800-\udfff]", text)


def instruction_object(stand_id: str) -> str:
    return f"{layout.instructions_for(stand_id)}instruction.json"


def logo_object(stand_id: str, sha256: str) -> str:
    return f"{layout.instructions_for(stand_id)}logos/{sha256}.png"
