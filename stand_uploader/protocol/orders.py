"""An order tells one stand that photos were erased or moved. It names them by hash, never by path."""

import re
from dataclasses import asdict, dataclass
from typing import Self

from stand_uploader.protocol import bookings, documents, layout
from stand_uploader.protocol.documents import field
from stand_uploader.protocol.photo import SHORT_HASH

FORMAT = 1
MAX_BYTES = 2**17
MOST_PHOTOS = 500
ANY_HASH = re.compile("[0-9a-f]{20}|[0-9a-f]{64}")


def folder(stand_id: str) -> str:
    return f"{layout.instructions_for(stand_id)}orders/"


def object_name(stand_id: str, number: int) -> str:
    return f"{folder(stand_id)}{number}.json"


@dataclass(frozen=True)
class EraseOrder:
    """`photos` maps each SHA-256 to the file's size, by which a stand that has lost its records finds the file.

    Where the bucket no longer tells them, there is the short hash from the key, and a size of 0.
    Unless `is_own`, the office found the photos only under other stands' keys.
    """

    photos: dict[str, int]
    is_own: bool = True

    @classmethod
    def from_facts(cls, facts: object) -> Self:
        photos = field(facts, "photos", dict)
        if not all(ANY_HASH.fullmatch(each) and documents.is_sound(size, int) for each, size in photos.items()):
            raise ValueError("it names a photo by something other than a hash")
        return cls(photos, field(facts, "is_own", bool))


@dataclass(frozen=True)
class MoveOrder:
    source: str
    target: str
    photos: list[str]  # short hashes
    logo: str | None = None  # the SHA-256 of the logo that their previews have now, "" for none, None for no change

    @classmethod
    def from_facts(cls, facts: object) -> Self:
        order = cls(
            source=field(facts, "source", str),
            target=field(facts, "target", str),
            photos=documents.texts(facts, "photos", SHORT_HASH),
            logo=field(facts, "logo", str | None),
        )
        if order.target and not bookings.is_event_name(order.target):
            raise ValueError("its target is no event's name")
        if order.logo and not documents.SHA256.fullmatch(order.logo):
            raise ValueError("its logo is wrong")
        return order


Order = EraseOrder | MoveOrder


def encode(order: Order, order_id: str = "") -> bytes:
    """By its id the office knows that it has sent the order. Stands ignore it, and release 0.2 wrote none."""
    kind = "erase" if isinstance(order, EraseOrder) else "move"
    return documents.encode(FORMAT, {"kind": kind, "id": order_id} | asdict(order))


def id_in(data: bytes) -> str:
    """Raises ValueError."""
    return field(documents.decode(FORMAT, data, MAX_BYTES), "id", str | None) or ""


def decode(data: bytes) -> Order:
    """Raises ValueError with what is wrong."""
    facts = documents.decode(FORMAT, data, MAX_BYTES)
    match field(facts, "kind", str):
        case "erase":
            return EraseOrder.from_facts(facts)
        case "move":
            return MoveOrder.from_facts(facts)
    raise documents.NewerFormat("its kind is unknown; update stand-uploader on this computer")
