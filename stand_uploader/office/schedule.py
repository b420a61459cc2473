"""The bookings, and their links, as they stand after a run of decisions."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from stand_uploader.office.decisions import Audience, Booked, Cancelled, Decision, Erased, Revoked, Shared
from stand_uploader.protocol import layout
from stand_uploader.protocol.bookings import DAY_S, Booking


class Look(NamedTuple):
    """What an event's guests' pages show and offer."""

    title: str = ""
    logo: str = ""
    originals: bool = False


class Schedule:
    """It does not change once it is made, so threads may share it."""

    def __init__(self, decisions: Iterable[Decision] = ()) -> None:
        self._decisions = list(decisions)
        self.events: dict[str, Booked] = {}
        self.cancelled: dict[str, Booked] = {}
        self.erased_at: dict[str, float] = {}  # when all of an event was last erased
        self.changed_since_erasure: set[str] = set()  # in their stands or times
        self.restyled: set[str] = set()  # events whose guests' pages may show an earlier title, logo or rights
        self.stands_ever: dict[str, set[str]] = {}  # by event, including those that were taken off it
        self.links: dict[tuple[str, Audience], Shared] = {}  # by event and audience; some may have expired
        self.ever_shared: dict[str, Shared] = {}  # by token
        for decision in self._decisions:
            self._apply(decision)
            self._apply_to_links(decision)

    def after(self, what: Booked | Cancelled) -> "Schedule":
        return Schedule([*self._decisions, Decision(at=0, by="", what=what)])

    def bookings_of(self, stand_id: str) -> list[Booking]:
        """In order of time."""
        return self._by_stand.get(stand_id, [])

    def served_before(self, event: str) -> set[str]:
        """The events that this event's stands were booked for in the day before it."""
        if not (booked := self.events.get(event)):
            return set()
        start, others = booked.booking.starts_at, (each for name in booked.stands for each in self.bookings_of(name))
        return {each.event for each in others if start - DAY_S < each.ends_at <= start}

    def look_of(self, event: str) -> Look:
        """A plain one if the event has no booking."""
        return _look_of(self.events[event].booking) if event in self.events else Look()

    def logo_of(self, event: str) -> str:
        return self.look_of(event).logo

    @cached_property
    def stands(self) -> set[str]:
        """All that were ever booked."""
        return set().union(*self.stands_ever.values())

    @cached_property
    def _by_stand(self) -> dict[str, list[Booking]]:
        by_stand: dict[str, list[Booking]] = {}
        for event in sorted(self.events.values(), key=lambda each: each.booking.starts_at):
            for stand_id in event.stands:
                by_stand.setdefault(stand_id, []).append(event.booking)
        return by_stand

    def _apply(self, decision: Decision) -> None:
        match decision.what:
            case Booked(booking=booking) as new:
                old = self.events.get(booking.event) or self.cancelled.pop(booking.event, None)
                if old and _look_of(old.booking) != _look_of(booking):
                    self.restyled.add(booking.event)
                if (
                    booking.event not in self.events
                ):  # a new booking of the name, which an earlier erasure was not about
                    self.erased_at.pop(booking.event, None)
                if not old or slot_of(old) != slot_of(new):
                    self.changed_since_erasure.add(booking.event)
                self.events[booking.event] = new
                self.stands_ever.setdefault(booking.event, set()).update(new.stands)
            case Cancelled(event=name) if name in self.events:
                self.cancelled[name] = self.events.pop(name)
                self.changed_since_erasure.add(name)
            # What reaches `unsorted` later may be anyone's, so its erasure covers only the photos that it names.
            case Erased(event=str(name)) if name != layout.UNSORTED:
                self.erased_at[name] = decision.at
                self.changed_since_erasure.discard(name)

    def _apply_to_links(self, decision: Decision) -> None:
        """A link ends with its booking, so that it never opens for a later client who gets the same name."""
        match decision.what:
            case Shared() as shared if shared.event in self.events:
                self.links[shared.event, shared.audience] = self.ever_shared[shared.token] = shared
            case Revoked() as revoked:
                self.links.pop((revoked.event, revoked.audience), None)
            case Erased(event=str(name)) if name in self.events and decision.at < self.events[name].booking.ends_at:
                pass  # erasing the test shots must not void the cards that are printed already
            case Cancelled(event=name) | Erased(event=str(name)):
                self.links.pop((name, "client"), None)
                self.links.pop((name, "guests"), None)


def slot_of(event: Booked) -> tuple[tuple[str, ...], float, float]:
    """The stands and the times, which are all of a booking that bears on whose a photo is."""
    return event.stands, event.booking.starts_at, event.booking.ends_at


def _look_of(booking: Booking) -> Look:
    return Look(booking.title, booking.logo, booking.guests_get == "originals")


def logo_object(sha256: str) -> str:
    return f"{layout.OFFICE}logos/{sha256}.png"
