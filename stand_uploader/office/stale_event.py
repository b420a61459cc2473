"""Finds the photos that lie in a booked event's folder only because a stand's EVENT was left set."""

from contextlib import suppress

from stand_uploader.errors import BadFileError
from stand_uploader.office import dispatch
from stand_uploader.office.catalog import Item, PhotoId, in_parallel
from stand_uploader.office.orders import MoveOrder
from stand_uploader.office.schedule import Event
from stand_uploader.s3.objects import Objects


def outside_booking(objects: Objects, event: Event, originals: list[Item]) -> list[Item]:
    """Those of another stand or another time, unless the office moved them here or their stand went by the booking.

    A stand that goes by the booking may date a photo outside it: the party ran late, or its clock is wrong.
    """
    booking = event.booking
    outside = {
        each: each.photo
        for each in originals
        if each.photo and not (each.photo.stand_id in event.stands and booking.covers(each.time))
    }
    moved_here = {
        PhotoId(stand_id, photo_hash)
        for stand_id in {photo.stand_id for photo in outside.values()}
        for order in dispatch.orders_of(objects, stand_id)
        if isinstance(order, MoveOrder) and order.target == booking.event
        for photo_hash in order.photos
    }

    def went_by_booking(original: Item) -> bool:
        with suppress(BadFileError):
            return "x-amz-meta-booked" in objects.reader.headers(original.name)
        return False

    unmoved = [each for each, photo in outside.items() if photo not in moved_here]
    return [each for each, booked in zip(unmoved, in_parallel(went_by_booking, unmoved), strict=True) if not booked]
