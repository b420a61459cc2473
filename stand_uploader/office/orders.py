"""The orders that tell stands of a decision. They follow from the decision alone, so every office derives the same."""

from collections.abc import Iterator

from stand_uploader.office.decisions import EARLIER, Erased, Moved, Named, Recorded
from stand_uploader.office.work import batches, grouped
from stand_uploader.protocol import orders
from stand_uploader.protocol.orders import MOST_PHOTOS, EraseOrder, MoveOrder, Order


def orders_for(recorded: Recorded) -> list[tuple[str, str, bytes]]:
    """Each with its stand and its id. An earlier release sent its orders before it recorded anything."""
    if recorded.id.startswith(EARLIER) or not isinstance(what := recorded.decision.what, Erased | Moved):
        return []
    found = []
    for part, (stand_id, order) in enumerate(_erasing(what) if isinstance(what, Erased) else _moving(what)):
        order_id = f"{recorded.id}/{part:05}"
        found.append((stand_id, order_id, orders.encode(order, order_id)))
    return found


def _moving(moved: Moved) -> Iterator[tuple[str, Order]]:
    for stand_id, photos in grouped((each for each in moved.photos if each.stand_id), _stand_of).items():
        for part in batches(sorted({each.hash for each in photos}), MOST_PHOTOS):
            yield stand_id, MoveOrder(moved.source, moved.target, list(part), moved.logo)


def _erasing(erased: Erased) -> Iterator[tuple[str, Order]]:
    photos = [each for each in erased.photos if each.stand_id and not each.is_shared]
    by_stand = grouped(photos, _stand_of)
    for stand_id in sorted({*by_stand, *erased.also_tell}):
        own = by_stand.get(stand_id, [])
        hashes = {each.hash for each in own}
        others = [each for each in photos if stand_id in erased.also_tell and each.hash not in hashes]
        for these, is_own in ((own, True), (others, False)):
            for part in batches(sorted({(each.sha256 or each.hash, each.size) for each in these}), MOST_PHOTOS):
                yield stand_id, EraseOrder(dict(part), is_own)


def _stand_of(photo: Named) -> str:
    return photo.stand_id
