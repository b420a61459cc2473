"""Reads what release 0.2 recorded in the bucket as decisions. Those objects stay as they are."""

import re

from stand_uploader.office.decisions import EARLIER, Booked, Decision, Erased, Moved, Named, Recorded, What, unreadable
from stand_uploader.office.index import Index
from stand_uploader.office.photo import PhotoId, photo_id
from stand_uploader.office.work import Show, in_parallel, shown
from stand_uploader.protocol import documents, layout, orders
from stand_uploader.protocol.bookings import booking_from
from stand_uploader.s3.listing import Version
from stand_uploader.s3.objects import Objects

BOOKINGS = f"{layout.OFFICE}bookings.json"
ERASURES = f"{layout.OFFICE}erased/"
BY = "release 0.2"
FORMAT, MAX_BYTES = 1, 2**28
PHOTO = re.compile(r"[\w-]+/[0-9a-f]{20}", re.ASCII)
ORDER = re.compile(r"([0-9]{1,9})\.json")
ANY_TEXT = re.compile(".+", re.DOTALL)


def read(objects: Objects, index: Index, show: Show) -> None:
    """Adds to the index whatever it does not have yet."""
    known = {each.rpartition("-")[0] for each in index.decisions.ids()}
    top = objects.listing(layout.OFFICE, recursive=False)
    listed = [each for each in top if each.name == BOOKINGS]
    listed += objects.listing(ERASURES) if any(each.name == ERASURES for each in top) else []
    new = [each for each in listed if _id_of(each) not in known]
    found = in_parallel(lambda each: _decisions_in(each, objects.get(each.name) or b""), new)
    recorded = [each for part in shown(show, "Reading earlier records", len(new), found) for each in part]
    if any(each.name == layout.STANDS for each in top):
        for stand_id in stands_in(objects, layout.STANDS):
            read_orders(objects, index, stand_id)
    index.learn(recorded)
    index.database.set_note("earlier", True)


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
            moves.append(_recorded(listed[number], number, Moved(order.source, order.target, photos)))
    with index.database.transaction():
        index.stands.add_sent_orders(stand_id, sent, known.keys() - listed.keys())
        if moves:
            index.learn(moves)


def _id_of(listed: Version) -> str:
    """Every decision that comes from this object has an id that starts so."""
    return f"{EARLIER}-{listed.etag}"


def _decisions_in(listed: Version, data: bytes) -> list[Recorded]:
    """Of the list of bookings, or of the record of one erasure."""
    try:
        facts = documents.decode(FORMAT, data, MAX_BYTES)
        found = _bookings(facts) if listed.name == BOOKINGS else [_erasure(facts)]
    except ValueError as why:
        raise unreadable(listed.name, why) from None
    return [_recorded(listed, number, what) for number, what in enumerate(found)]


def _recorded(listed: Version, number: int, what: What) -> Recorded:
    """Moves of one photo are all in one stand's orders, so their numbers put them in order."""
    start = f"{EARLIER}-move-{number:06}-{listed.etag}" if isinstance(what, Moved) else _id_of(listed)
    return Recorded(f"{start}-{number}", Decision(at=listed.modified, by=BY, what=what))


def _bookings(facts: object) -> list[What]:
    listed = documents.field(facts, "events", list)
    return [Booked(booking_from(each), tuple(documents.texts(each, "stands", ANY_TEXT))) for each in listed]


def _erasure(facts: object) -> What:
    keys = {photo_id(key): key for key in documents.texts(facts, "keys", ANY_TEXT)}
    ids = {PhotoId(*each.split("/")) for each in documents.texts(facts, "photos", PHOTO)}
    photos = [Named(*each, key=keys.get(each, ""), is_whole=True) for each in sorted(ids)]
    # Pictures that were put there by hand have only a key, by which an export still knows their files.
    others = [key for key in documents.texts(facts, "keys", ANY_TEXT) if photo_id(key) not in ids]
    photos += [Named("", f"{0:020x}", key=key, is_whole=True) for key in others]
    folders = documents.texts(facts, "folders", ANY_TEXT)
    return Erased(tuple(photos), pages=tuple(each for each in folders if each.startswith(layout.GUESTS)))
