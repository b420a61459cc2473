"""Erases an event once its `keep_days` are up, and no sooner than a week after a warning. Times are the server's."""

from typing import NamedTuple

from stand_uploader.logs import log
from stand_uploader.office import erasing, events, reading
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.decisions import Booked, Cancelled, Erased, Warned
from stand_uploader.office.rule import State
from stand_uploader.protocol.bookings import DAY_S

WARNING_S = 7 * DAY_S


class Term(NamedTuple):
    event: str
    due_at: float
    warned_at: float | None = None

    def erase_at(self, now: float) -> float:
        """With no warning yet, as if it were given now."""
        return max(self.due_at, (self.warned_at or now) + WARNING_S)

    def is_near(self, now: float) -> bool:
        return self.due_at - WARNING_S <= now


def terms(office: BackOffice) -> dict[str, Term]:
    """Of the events that have yet to be erased. A warning counts only until the date is changed."""
    found: dict[str, Term] = {}
    for _, decision in office.index.decisions.of_kinds(Booked, Cancelled, Warned):
        match decision.what:
            case Booked(booking=booking, keep_days=int(days)):
                term = Term(booking.event, booking.ends_at + days * DAY_S)
                if found.setdefault(term.event, term).due_at != term.due_at:
                    found[term.event] = term
            case Booked(booking=booking):
                found.pop(booking.event, None)
            case Cancelled(event=event):
                found.pop(event, None)
            case Warned(event=event, due_at=due_at) if found.get(event) == Term(event, due_at):
                found[event] = Term(event, due_at, decision.at)
    erased_at = office.schedule.erased_at
    return {name: term for name, term in found.items() if not _is_done(office, term, erased_at.get(name))}


def note_warning(office: BackOffice, term: Term) -> None:
    """Call it once people have been told. The week counts from here."""
    office.decide(lambda: Warned(term.event, term.due_at) if terms(office).get(term.event) == term else None)


def erase_due(office: BackOffice) -> bool:
    """Returns whether it decided anything. Held photos stay, since they may be another client's."""
    now = office.now()
    due = [each for each in terms(office).values() if each.warned_at and each.erase_at(now) <= now]
    return sum(_erase(office, each) for each in due) > 0


def _erase(office: BackOffice, term: Term) -> bool:
    reading.catch_up(office)
    seen = office.index.decisions.last_id()
    erasure = erasing.plan_event(office, term.event, spare_held=True).erasure or Erased((), term.event)

    def unless_changed() -> Erased | None:
        """Somebody may have kept the event longer, or moved a photo out, while it was listed."""
        is_unchanged = office.index.decisions.last_id() == seen and terms(office).get(term.event) == term
        return erasure if is_unchanged else None

    if recorded := office.decide(unless_changed):
        log.info("event erased", name=term.event, photos=len(erasure.photos))
    return bool(recorded)


def _is_done(office: BackOffice, term: Term, erased_at: float | None) -> bool:
    if erased_at is None:
        return False
    return erased_at >= term.due_at or not events.summary(office, term.event).photos(State.HANDED_OVER)
