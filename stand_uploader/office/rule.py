"""Whose a photo is. Everything that shows a photo to a client asks `judge`, and nothing else decides it.

The rule looks only at the photo, the bookings as they stand now, and what has been decided. It does not matter whether
the copying and deleting that a decision calls for has been done, so unfinished work never leaks a photo.
"""

from enum import StrEnum
from typing import NamedTuple

from stand_uploader.office.photo import Photo
from stand_uploader.office.schedule import Schedule
from stand_uploader.protocol.bookings import Booking

CLOCK_ERROR_S = 1  # the server tells its time in whole seconds


class State(StrEnum):
    HANDED_OVER = "handed-over"  # to the client of the event in whose folder it lies
    HELD = "held"  # until the office accepts or moves it
    MOVED = "moved"  # it has yet to leave this folder
    WITHDRAWN = "withdrawn"
    ERASED = "erased"


class Reason(StrEnum):
    """Why a photo is held, in words for the office."""

    HELD_BACK = "the office holds it back"
    OTHER_STAND = "its stand is not booked for this event"
    OTHER_TIME = "it arrived outside the booking"
    OTHER_BOOKING = "it arrived during another booking of its stand"
    UNKNOWN_TIME = "its stand could not tell when it arrived"
    ERASED_EVENT = "it may have been shot before the event was erased"


class Decided(NamedTuple):
    """What the decisions so far say about one photo."""

    erased: bool = False
    withdrawn: bool = False
    held_back: bool = False
    accepted_into: str | None = None
    moved_to: str | None = None


class Verdict(NamedTuple):
    state: State
    reason: Reason | None = None
    belongs_to: str | None = None  # the event that a held photo's time suggests, or that a moved one goes to

    @property
    def is_barred(self) -> bool:
        """Whether even its guest may no longer see it."""
        return self.state in (State.WITHDRAWN, State.ERASED)


class Arrival(NamedTuple):
    """A photo arrived between these two times. They are the same if its stand could tell."""

    earliest: float
    latest: float

    def is_within(self, booking: Booking) -> bool:
        return booking.covers(self.earliest) and booking.covers(self.latest)

    def may_be_within(self, booking: Booking) -> bool:
        return self.earliest < booking.ends_at and booking.starts_at <= self.latest


def judge(photo: Photo, decided: Decided, schedule: Schedule) -> Verdict:
    if decided.erased:
        return Verdict(State.ERASED)
    if decided.withdrawn:
        return Verdict(State.WITHDRAWN)
    if decided.moved_to not in (None, photo.event):
        return Verdict(State.MOVED, belongs_to=decided.moved_to)
    if decided.held_back:
        return Verdict(State.HELD, Reason.HELD_BACK)
    if photo.event in (decided.accepted_into, decided.moved_to):
        return Verdict(State.HANDED_OVER)
    if reason := _doubt(photo, schedule):
        return Verdict(State.HELD, reason, booked_event(photo, schedule))
    return _after_erasure(photo, schedule)


def arrival_of(photo: Photo) -> Arrival:
    origin = photo.origin
    if origin.arrived_after is not None:
        return Arrival(origin.arrived_after, max(photo.uploaded_at, origin.arrived_after))
    moment = photo.own_date if origin.arrived_at is None else origin.arrived_at
    return Arrival(moment, moment)


def booked_event(photo: Photo, schedule: Schedule) -> str | None:
    """The event that the photo's stand was booked for when it arrived."""
    arrival = arrival_of(photo)
    return next((each.event for each in schedule.bookings_of(photo.id.stand_id) if arrival.is_within(each)), None)


def _doubt(photo: Photo, schedule: Schedule) -> Reason | None:
    """Why the bookings do not give the photo to the event in whose folder it lies."""
    event = schedule.events.get(photo.event)
    if not event or not photo.id.stand_id:  # a picture that was put there by hand has no stand and no time
        return None
    arrival, is_its_stand = arrival_of(photo), photo.id.stand_id in event.stands
    if is_its_stand and arrival.is_within(event.booking):
        return None
    others = (each for each in schedule.bookings_of(photo.id.stand_id) if each.event != photo.event)
    may_be_anothers = any(map(arrival.may_be_within, others))
    if photo.origin.chosen and not may_be_anothers:
        return None
    if not is_its_stand:
        return Reason.OTHER_STAND
    if arrival.earliest < arrival.latest:
        return Reason.UNKNOWN_TIME
    return Reason.OTHER_BOOKING if may_be_anothers else Reason.OTHER_TIME


def _after_erasure(photo: Photo, schedule: Schedule) -> Verdict:
    """Erasing an event also covers photos that were still on their way. One that may not have been meant is held."""
    if (erased_at := schedule.erased_at.get(photo.event)) is None:
        return Verdict(State.HANDED_OVER)
    # A file's own date is no ground for deleting it, since its stand's clock may be wrong.
    was_there = min(photo.origin.arrived_at or photo.uploaded_at, photo.uploaded_at) <= erased_at - CLOCK_ERROR_S
    # The erasure may have spared it as held. A change to this booking can end that, and to any other if it was chosen.
    was_chosen_before = photo.origin.chosen and photo.uploaded_at < erased_at
    if was_there and not was_chosen_before and photo.event not in schedule.changed_since_erasure:
        return Verdict(State.ERASED)
    if arrival_of(photo).earliest < erased_at:
        return Verdict(State.HELD, Reason.ERASED_EVENT)
    return Verdict(State.HANDED_OVER)
