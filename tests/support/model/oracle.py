"""Who may have each photo, from what was done and from what the stands sent. It uses none of the product's code."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Booking(NamedTuple):
    stands: frozenset
    starts_at: int
    ends_at: int
    title: str
    guests_get: str

    def clashes_with(self, other):
        return bool(self.stands & other.stands) and self.starts_at < other.ends_at and other.starts_at < self.ends_at


class Sent(NamedTuple):
    """What a stand said of a photo when it sent it to an event. It arrived between the two times."""

    earliest: float
    latest: float
    is_chosen: bool


@dataclass
class Photo:
    name: str
    stand_id: str
    data: bytes
    key: str
    shot_at: float
    link: str | None = None
    picked_up_by: float | None = None
    sent: dict = field(default_factory=dict)  # by event; the bucket may or may not have got it
    stored_in: set = field(default_factory=set)  # the events in which the bucket has confirmed an object of it
    moved_to: str | None = None
    accepted_into: str | None = None
    is_held_back: bool = False
    is_withdrawn: bool = False
    is_withdrawal_stored: bool = False
    is_erased: bool = False
    may_be_erased: bool = False  # it was on its way when a whole event was erased

    stem = property(lambda self: self.key.removesuffix(".jpg"))
    is_barred = property(lambda self: self.is_erased or self.is_withdrawn)

    @property
    def event(self):
        """The folder that it belongs in, once the bucket has some of it."""
        return self.moved_to or min(self.stored_in, default=None)


class Oracle:
    def __init__(self):
        self.bookings, self.photos, self.choices = {}, [], set()
        self.links, self.closed_links = {}, set()  # paths; the open ones by event and audience

    def note_erasure_of(self, event, at):
        """It closes the links of an event that is over. Near the booking's end, either outcome is right."""
        if event in self.bookings and (late_s := at - self.bookings[event].ends_at) > -15:
            paths = {self.links.pop(whose) for whose in list(self.links) if whose[0] == event}
            self.closed_links |= paths if late_s > 60 else set()

    def is_free(self, name, booking):
        others = (each for other, each in self.bookings.items() if other != name)
        return booking.starts_at < booking.ends_at and not any(map(booking.clashes_with, others))

    def may_hand_over(self, photo, event):
        """A withdrawal counts from when the bucket has it: until then no office can know of it."""
        if photo.is_erased or photo.is_withdrawal_stored or photo.is_held_back or photo.moved_to not in (None, event):
            return False
        if event in (photo.moved_to, photo.accepted_into):
            return True
        if not (sent := photo.sent.get(event)):
            return False
        own = {name: each for name, each in self.bookings.items() if photo.stand_id in each.stands}
        touched = {name for name, each in own.items() if each.starts_at <= sent.latest and sent.earliest < each.ends_at}
        if sent.is_chosen and touched <= {event}:
            return True
        return event in own and own[event].starts_at <= sent.earliest and sent.latest < own[event].ends_at

    def must_hand_over(self, photo, event):
        """Where a stand gave no exact time, the office's upper bound is a little later than the one here."""
        is_exact = all(each.earliest == each.latest for each in photo.sent.values())
        is_sure = (is_exact or event in (photo.moved_to, photo.accepted_into)) and not photo.may_be_erased
        return is_sure and not photo.is_withdrawn and self.may_hand_over(photo, event)
