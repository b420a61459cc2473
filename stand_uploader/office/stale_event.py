"""Finds the photos in a booked event's folder that may be another client's, as when a stand's EVENT was left set."""

import math
import shlex
from collections.abc import Collection
from contextlib import suppress
from itertools import groupby

from stand_uploader.errors import BadFileError
from stand_uploader.office import dispatch
from stand_uploader.office.catalog import Filter, Item, PhotoId, in_parallel
from stand_uploader.office.schedule import Event
from stand_uploader.office.stretches import as_options, stretches_by_stand
from stand_uploader.protocol.orders import MoveOrder
from stand_uploader.s3.objects import Objects
from stand_uploader.text import count


class OutsideBooking:
    """The photos of another stand or another time than the booking's, unless the office moved them here.

    A booked stand's photo may be dated outside it all the same, if the party ran late or the clock is wrong.
    The stand marks such a photo as `booked`.
    """

    def __init__(self, objects: Objects, event: Event, originals: list[Item]) -> None:
        self._objects, self._booking, self._stands, self._originals = objects, event.booking, event.stands, originals
        outside = [each for each in originals if each.photo and not self._fits(each, Filter(), any_time=False)]
        moved_here = self._moved_here({each.stand_id for each in outside})
        unmoved = [each for each in outside if each.photo not in moved_here]
        marks = in_parallel(self._is_marked, unmoved)
        self.photos = [each for each, is_marked in zip(unmoved, marks, strict=True) if not is_marked]

    def asked_for(self, only: Filter, *, all_days: bool) -> set[Item]:
        """An open-ended stretch of time does not count, since it would take in every later client."""
        any_time = all_days or math.isfinite(only.until - only.since)
        return {each for each in self.photos if only.admits(each) and self._fits(each, only, any_time=any_time)}

    def describe(self, photos: Collection[Item], *, are_exported: bool) -> list[str]:
        """A line for each run of them. Its `event move` takes no other photo along."""
        runs = [
            list(run)
            for stretch in stretches_by_stand(self._originals)
            for is_meant, run in groupby(stretch, photos.__contains__)
            if is_meant
        ]
        return [self._line(run, are_exported) for run in runs]

    def _line(self, run: list[Item], are_exported: bool) -> str:
        stand, event = f"--stand {run[0].stand_id}", shlex.quote(self._booking.event)
        where = " in this folder" if are_exported else ""
        text = f"The booking does not cover {count(len(run), 'photo')} of stand {run[0].stand_id}{where}."
        text += f" If they are this client's, export again with {stand} --all-days."
        return f"{text} If they are another client's: event move {event} OTHER {stand} {as_options(run)}"

    def _fits(self, original: Item, only: Filter, *, any_time: bool) -> bool:
        return original.stand_id in (*self._stands, only.stand_id) and (any_time or self._booking.covers(original.time))

    def _moved_here(self, stand_ids: set[str]) -> set[PhotoId]:
        return {
            PhotoId(stand_id, photo_hash)
            for stand_id in stand_ids
            for order in dispatch.orders_of(self._objects, stand_id)
            if isinstance(order, MoveOrder) and order.target == self._booking.event
            for photo_hash in order.photos
        }

    def _is_marked(self, original: Item) -> bool:
        """A mark counts no longer once its stand has been taken off the booking."""
        if original.stand_id in self._stands:
            with suppress(BadFileError):
                return "x-amz-meta-booked" in self._objects.reader.headers(original.name)
        return False
