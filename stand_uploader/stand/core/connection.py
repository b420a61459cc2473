"""The outage state machine: whether uploads may go, and when the office must be heard first.

A photo that has waited may have been booked, moved or erased meanwhile. So at the start, and before each try in an
outage, the stand makes contact: it reads the office's instruction and learns the server's time. Only S3's own answer
counts, though that may be "there is none" or "denied". A stand that has no office and knows the time skips the contact.

A contact alone does not end an outage while there are uploads, since a server that answers may be unable to store.
What the server says about one photo or one destination is no outage: see refusals.py.
"""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import Literal

from stand_uploader.errors import FileCause, Problem, ServerCause, StandCause, UploaderError
from stand_uploader.stand.core.effects import ConnectionLost, ConnectionRestored, Contact, Effect
from stand_uploader.stand.core.messages import Contacted
from stand_uploader.stand.core.scheduler import Allowance


class State(Enum):
    STARTING = auto()  # the first contact is on its way
    UP = auto()
    DOWN = auto()  # waiting for the next try
    ASKING = auto()  # a try's contact is on its way
    TRYING = auto()  # the office has been heard, and one upload finds out whether the server stores


TRANSITIONS = {
    (State.STARTING, State.UP): "the office is heard",
    (State.STARTING, State.DOWN): "no clear answer",
    (State.UP, State.DOWN): "a request fails, and no other got through",
    (State.DOWN, State.ASKING): "the delay is over, or a new photo comes",
    (State.ASKING, State.DOWN): "no clear answer",
    (State.ASKING, State.TRYING): "the office is heard",
    (State.ASKING, State.UP): "the office is heard, and no upload is in doubt",
    (State.TRYING, State.UP): "an upload gets through",
    (State.TRYING, State.DOWN): "the upload fails",
    (State.TRYING, State.ASKING): "the next delay is over",
}
# These errors say nothing about the connection: other photos may get through.
ABOUT_ONE_UPLOAD = (ServerCause.TOO_LARGE, ServerCause.CHECKSUM, ServerCause.NO_PROGRESS, ServerCause.STUCK)
# After these, nothing at all has answered.
SILENCES = (
    *(ServerCause.NO_ROUTE, ServerCause.DNS, ServerCause.NO_SERVER, ServerCause.STALLED),
    *(ServerCause.BROKEN, ServerCause.TLS, ServerCause.CERTIFICATE),
)
RECENT_ANSWER_S = 5


def is_local(error: UploaderError) -> bool:
    """Whether it happened on the stand, before the server was asked."""
    return isinstance(error.cause, FileCause | StandCause)


class Connection:
    """Times are monotonic. `began` is when the request in question set off."""

    def __init__(self, emit: Callable[[Effect], None], needs_contact: Callable[[], bool]) -> None:
        self.state = State.STARTING
        self.problem: Problem | None = None
        self._emit, self._needs_contact = emit, needs_contact
        self._asked_at: float | None = None  # of the contact that is on its way
        self._answered_at = self._failed_at = self._lost_at = -math.inf
        self._try_began_at = -math.inf
        self._is_try_used = False  # the one upload that a try allows has started

    @property
    def is_down(self) -> bool:
        return self.state not in (State.STARTING, State.UP)

    @property
    def link(self) -> Literal["up", "down", "unknown"]:
        return "down" if self.is_down else "up" if self._answered_at > -math.inf else "unknown"

    @property
    def has_heard_office(self) -> bool:
        return self.state in (State.UP, State.TRYING)

    @property
    def allowance(self) -> Allowance:
        if self.state is State.TRYING:
            return Allowance.NEW_PREVIEWS if self._is_try_used else Allowance.ONE_TRY
        return Allowance.ALL if self.state is State.UP else Allowance.NONE

    def is_to_blame(self, error: UploaderError, since: float) -> bool:
        """Whether the error means an outage. It does not if another upload has got through after `since`."""
        return not is_local(error) and error.cause not in ABOUT_ONE_UPLOAD and self._answered_at <= since

    def check(self, now: float) -> None:
        """Makes contact, unless one is on its way or the server has just answered."""
        if self._asked_at is None and (self.is_down or now - self._answered_at > RECENT_ANSWER_S):
            if self.is_down and self._needs_contact():
                self._enter(State.ASKING, now)
            self._ask(now)

    def try_again(self, now: float) -> None:
        if self.state in (State.DOWN, State.TRYING):
            self._enter(State.ASKING, now)
            if self._needs_contact():
                self._ask(now)
            else:
                self._heard(now)

    def upload_started(self) -> None:
        self._is_try_used = True

    def contacted(self, contact: Contacted, now: float, *, has_uploads: bool) -> None:
        if self._asked_at is None or contact.began < self._asked_at:
            return  # it is from before the outage
        self._asked_at = None
        if contact.error:
            is_outage = self.state is State.UP and self.is_to_blame(contact.error, since=contact.began)
            if is_outage or self.state in (State.STARTING, State.ASKING):
                self._note_failure(contact.error, now)
                self._enter(State.DOWN, now)
            return
        if not has_uploads:
            self._answered_at = now
        if self.state is State.STARTING:
            self._enter(State.UP, now)
        elif self.state is State.ASKING:
            self._heard(now)
        else:
            self.try_again(now)

    def upload_answered(self, began: float, now: float) -> None:
        if self.is_down and began < self._lost_at:
            return  # a late answer from before the outage
        self._answered_at = now
        if self.state is State.TRYING:
            self._enter(State.UP, now)
        else:
            self.try_again(now)

    def upload_failed(self, error: UploaderError, began: float, now: float) -> None:
        """For an error that means an outage. A try goes on if the upload that failed had begun before it."""
        self._note_failure(error, now)
        if self.state is State.UP or (self.state is State.TRYING and began >= self._try_began_at):
            self._enter(State.DOWN, now)

    def _ask(self, now: float) -> None:
        self._asked_at = now
        self._emit(Contact())

    def _heard(self, now: float) -> None:
        self._try_began_at, self._is_try_used = now, False
        self._enter(State.UP if self._answered_at > self._failed_at else State.TRYING, now)

    def _note_failure(self, error: UploaderError, now: float) -> None:
        self.problem, self._failed_at = error.problem, now

    def _enter(self, state: State, now: float) -> None:
        assert (self.state, state) in TRANSITIONS, (self.state, state)
        was_down, self.state = self.is_down, state
        if self.is_down and not was_down:
            assert self.problem
            self._lost_at, self._asked_at = now, None
            self._emit(ConnectionLost(self.problem))
        elif was_down and not self.is_down:
            self.problem = None
            self._emit(ConnectionRestored(now - self._lost_at))
