"""Reads as decisions what release 0.2 recorded in the bucket: its list of bookings, its erasures and its moves."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from stand_uploader.office.decisions import (
    EARLIER,
    Booked,
    Cancelled,
    Decision,
    Erased,
    Moved,
    Named,
    Recorded,
    What,
    unreadable,
)
from stand_uploader.office.index import Index
from stand_uploader.office.photo import PhotoId, photo_id
from stand_uploader.office.schedule import Schedule
from stand_uploader.office.work import Show, in_parallel, shown
from stand_uploader.protocol import documents, layout, orders
from stand_uploader.protocol.bookings import booking_from
from stand_uploader.s3.listing import Version
from stand_uploader.s3.objects import Objects

T = TypeVar("T")

BOOKINGS = f"{layout.OFFICE}bookings.json"
ERASURES = f"{layout.OFFICE}erased/"
BY = "release 0.2"
READ = "earlier"  # the index's note of the ETag that the list of bookings had when it was last read
FORMAT, MAX_BYTES = 1, 2**28
CLOSED_FORMAT = 2  # of the list of bookings; it is the same as format 1, but release 0.2 refuses it
PHOTO = re.compile(r"[\w-]+/[0-9a-f]{20}", re.ASCII)
ORDER = re.compile(r"([0-9]{1,9})\.json")
ANY_TEXT = re.compile(".+", re.DOTALL)


def read(objects: Objects, index: Index, show: Show, *, with_moves: bool) -> None:
    """Adds to the index whatever it does not have yet. Moves cost a listing for each stand."""
    known = index.decisions.ids()
    top = {each.name: each for each in objects.listing(layout.OFFICE, recursive=False)}
    erasures = [each for each in (objects.listing(ERASURES) if ERASURES in top else ()) if _id_of(each) not in known]
    fetched = in_parallel(lambda each: _recorded(_id_of(each), each, _decoded(objects, each, _erasure)), erasures)
    found = list(shown(show, "Reading earlier records", len(erasures), fetched))
    bookings = top.get(BOOKINGS, Version(BOOKINGS))
    is_changed = bookings.etag != index.database.note(READ)
    if bookings.etag and is_changed:
        found += _changes(index, bookings, _decoded(objects, bookings, _bookings))
    if with_moves and layout.STANDS in top:
        for stand_id in stands_in(objects, layout.STANDS):
            read_orders(objects, index, stand_id)
    if found or is_changed:
        with index.database.transaction():
            index.learn(found)
            index.database.set_note(READ, bookings.etag)


def was_read(index: Index) -> bool:
    return index.database.note(READ) is not None


def shut_out_old_offices(objects: Objects) -> None:
    """Release 0.2 knows no decisions, so it would hand over held photos and take bookings away from stands.

    Each of its commands reads the list of bookings first, and asks for an update if that has a newer format.
    """

    def closed(data: bytes) -> bytes:
        return documents.encode(CLOSED_FORMAT, {"events": _facts(data)["events"]})

    if not objects.rewrite(BOOKINGS, closed, "application/json", MAX_BYTES):
        objects.put(BOOKINGS, documents.encode(CLOSED_FORMAT, {"events": []}), "application/json")


def stands_in(objects: Objects, folder: str) -> list[str]:
    names = (each.name.removeprefix(folder).rstrip("/") for each in objects.listing(folder, recursive=False))
    return list(filter(layout.STAND_ID.fullmatch, names))


def read_orders(objects: Objects, index: Index, stand_id: str) -> None:
    """Notes which orders a stand has been sent. In release 0.2, an order was the only record of a move."""
    named = ((ORDER.fullmatch(each.name.rpartition("/")[2]), each) for each in objects.listing(orders.folder(stand_id)))
    listed, known = {int(found[1]): each for found, each in named if found}, index.stands.sent_orders(stand_id)
    new = [number for number, each in listed.items() if known.get(number) != each.etag]
    sent, moves = [], []
    for number, data in zip(new, in_parallel(lambda each: objects.get(listed[each].name) or b"", new), strict=True):
        try:
            order_id, order = orders.id_in(data), orders.decode(data)
        except ValueError:
            order_id, order = "", None  # if a decision calls for it, it is sent again
        sent.append((number, listed[number].etag, order_id))
        if not order_id and isinstance(order, orders.MoveOrder):
            # Its logo is left out, since the previews were made again then.
            photos = tuple(Named(stand_id, each, order.source, is_whole=True) for each in order.photos)
            # All moves of one photo are in one stand's orders, so the orders' numbers put them in order.
            move_id = f"{EARLIER}-move-{number:06}-{listed[number].etag}"
            moves.append(_recorded(move_id, listed[number], Moved(order.source, order.target, photos)))
    with index.database.transaction():
        index.stands.add_sent_orders(stand_id, sent, known.keys() - listed.keys())
        if moves:
            index.learn(moves)


def _id_of(erasure: Version) -> str:
    return f"{EARLIER}-erasure-{erasure.etag}"


def _recorded(decision_id: str, source: Version, what: What) -> Recorded:
    return Recorded(decision_id, Decision(at=source.modified, by=BY, what=what))


def _decoded(objects: Objects, listed: Version, read_facts: Callable[[object], T]) -> T:
    try:
        return read_facts(_facts(objects.get(listed.name) or b""))
    except ValueError as why:
        raise unreadable(listed.name, why) from None


def _facts(data: bytes) -> dict[str, Any]:
    try:
        return documents.decode(FORMAT, data, MAX_BYTES)
    except documents.NewerFormat:
        return documents.decode(CLOSED_FORMAT, data, MAX_BYTES)


def _bookings(facts: object) -> dict[str, Booked]:
    listed = documents.field(facts, "events", list)
    found = (Booked(booking_from(each), tuple(documents.texts(each, "stands", layout.STAND_ID))) for each in listed)
    return {each.booking.event: each for each in found}


def _changes(index: Index, listed: Version, booked: dict[str, Booked]) -> list[Recorded]:
    """Release 0.2 rewrites its whole list, so the decisions are the differences from the list as it was last read."""
    read_before = [each for each in index.decisions.of_kinds(Booked, Cancelled) if each.id.startswith(EARLIER)]
    before = Schedule(each.decision for each in read_before).events
    changes: list[What] = [Cancelled(name) for name in before if name not in booked]
    changes += [each for name, each in booked.items() if before.get(name) != each]
    numbered = enumerate(changes, len(read_before))
    return [_recorded(f"{EARLIER}-booking-{number:06}", listed, what) for number, what in numbered]


def _erasure(facts: object) -> What:
    keys = {photo_id(key): key for key in documents.texts(facts, "keys", ANY_TEXT)}
    ids = {PhotoId(*each.split("/")) for each in documents.texts(facts, "photos", PHOTO)}
    photos = [Named(*each, key=keys.get(each, ""), is_whole=True) for each in sorted(ids)]
    # A key with no photo is of a picture that was put in the bucket by hand. An export still knows its file by it.
    others = [key for key in documents.texts(facts, "keys", ANY_TEXT) if photo_id(key) not in ids]
    photos += [Named("", f"{0:020x}", key=key, is_whole=True) for key in others]
    folders = documents.texts(facts, "folders", ANY_TEXT)
    return Erased(tuple(photos), pages=tuple(each for each in folders if each.startswith(layout.GUESTS)))
