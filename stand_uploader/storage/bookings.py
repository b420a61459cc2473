"""A stand's instruction from the office, and the copy that it keeps for use offline."""

import hashlib
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from stand_uploader import layout
from stand_uploader.core.bookings import Booking
from stand_uploader.settings import values
from stand_uploader.storage import disk, documents
from stand_uploader.storage.documents import SHA256, field
from stand_uploader.storage.state_dir import StateDir

FORMAT = 1
MAX_BYTES = 2**18
MAX_LOGO_BYTES = 5 * 2**20
MAX_TITLE = 200
LAST_SECOND = 2**33  # in the year 2242
LANGUAGE = re.compile(r"([a-z]{2,3}(-[A-Za-z0-9]{2,8})?)?")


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


def save_logo(state: StateDir, data: bytes) -> None:
    """A logo is never deleted, since a repair may need it years later."""
    path = state.logo(hashlib.sha256(data).hexdigest())
    disk.make_folder(path.parent)
    disk.replace_file(path, data)


def save(state: StateDir, instruction: Instruction) -> None:
    disk.replace_file(_file(state), instruction.encode())


def saved(state: StateDir) -> Instruction | None:
    """A file that cannot be read still shows that EVENT no longer counts, so photos go to `unsorted`."""
    try:
        return Instruction.decode(_file(state).read_bytes())
    except (OSError, ValueError):
        return Instruction(log_id="", bookings=()) if os.path.exists(_file(state)) else None


def load(state: StateDir) -> tuple[Booking, ...] | None:
    """None for a stand that has never been booked."""
    instruction = saved(state)
    return instruction.bookings if instruction else None


def _file(state: StateDir) -> Path:
    return state.root / "instruction.json"
