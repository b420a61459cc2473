"""Originals take turns on the connection, and each request is measured.

On a slow line, three requests at once each take three times as long, and one drop cuts all three. So a request waits
for its turn to send. throughput.py says how many may have a turn at once, and learns that from the measurements.
"""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stand_uploader.errors import Problem, RetryableError, ServerCause
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.multipart import Missing, Unsupported
from stand_uploader.s3.throughput import Throughput, Waste
from stand_uploader.s3.upload import Pace

AWAITING_ANSWERS = 2  # requests that may be wholly sent and unanswered, beside those that are sending
FULL_FOR_S = 30  # how long the line counts as full after a queue was seen on it
LONG_REQUEST_S = 10  # a request that fails after this long may have met a proxy's time limit
TIME_LIMIT_S = 50  # and after this long it probably has
NO_PROGRESS = (
    ServerCause.NO_PROGRESS,
    "Originals cannot get through: the connection drops before one has arrived. To save data, they are tried rarely.",
    "Find a better connection. They are tried again within 15 minutes, or at once when the service restarts.",
)


class CutOff(RetryableError):
    """The request ended on the way. Another try, perhaps a smaller one, is worth making at once."""


class SharedConnection:
    """Gives out the turns.

    The scheduler begins originals oldest first, and a few at a time. Among those, the next turn goes to the one with
    the fewest bytes left, so that a video holds up no photo.
    """

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self.throughput = Throughput()
        self._drops, self._refusals = Waste(), Waste()  # apart, since each has its own advice
        self._too_large: Problem | None = None
        self._changed = threading.Condition()
        self._moved_at = 0.0
        self._order = itertools.count()
        self._waiting: dict[int, Callable[[], int]] = {}
        self._sending: set[int] = set()
        self._unanswered: set[int] = set()  # this includes those that are still sending

    @property
    def sending(self) -> int:
        return len(self._sending)

    @contextmanager
    def turn(self, bytes_left: Callable[[], int], pace: Callable[[int], None]) -> Iterator[Callable[[], None]]:
        """Waits for a turn, and gives a function that ends it early."""
        ticket = next(self._order)

        def is_next() -> bool:
            first = min(self._waiting, key=lambda each: self._waiting[each]())
            lanes = self.throughput.lanes
            # Behind a proxy that buffers, each turn ends at once. Without the limit on unanswered requests, they
            # would pile up there until they all time out.
            return ticket == first and len(self._sending) < lanes and len(self._unanswered) < lanes + AWAITING_ANSWERS

        def end() -> None:
            with self._changed:
                self._waiting.pop(ticket, None)
                self._sending.discard(ticket)
                self._changed.notify_all()

        try:
            while ticket not in self._sending:
                pace(0)
                with self._changed:
                    self._waiting[ticket] = bytes_left
                    if self._changed.wait_for(is_next, 0.2):
                        del self._waiting[ticket]
                        self._sending.add(ticket)
                        self._unanswered.add(ticket)
                        self._changed.notify_all()
            yield end
        finally:
            self._unanswered.discard(ticket)
            end()

    def give_way(self, end_turn: Callable[[], None]) -> bool:
        """Ends the turn if more are sending than should."""
        with self._changed:
            is_crowded = len(self._sending) > self.throughput.lanes
            if is_crowded:
                end_turn()
            return is_crowded

    @contextmanager
    def measured(
        self, size: int, pace: Pace, end_turn: Callable[[], None], *, is_piece: bool = False
    ) -> Iterator[Pace]:
        """Wraps one request, which must use the pace that this gives. Raises CutOff where that applies.

        The turn ends with the last slice, so that the next request fills the wait for the answer.
        """
        began, turn_s, sent, at_once = time.monotonic(), 0.0, 0, 1
        if not is_piece:  # pieces need no rest, since they shrink until they get through
            self._refuse_if_wasteful(size, began)

        def before_slice(offset: int, length: int) -> None:
            nonlocal sent, turn_s, at_once
            pace(offset, length)
            if not length:
                return
            sent = offset + length
            self._moved(length)
            if sent == size:
                turn_s, at_once = time.monotonic() - began, max(self.sending, 1)
                end_turn()

        try:
            yield before_slice
        except RetryableError as error:
            now = time.monotonic()
            if not _is_cut(error, sent, now - began):
                raise
            with self._changed:
                if is_refused := error.cause == ServerCause.TOO_LARGE:
                    self._too_large = error.problem
                if not is_piece:
                    (self._refusals if is_refused else self._drops).cut(size, sent, now - began, now)
                self.throughput.cut(size, began=began, now=now, for_its_size=is_refused or now - began > TIME_LIMIT_S)
            if error.cause == ServerCause.STALLED:
                raise  # no second try at once, since a stall has taken long already
            raise CutOff.of(error.problem) from error
        with self._changed:
            self._drops.carried(size)
            self._refusals.carried(size)
            self.throughput.carried(size, sending_s=turn_s, total_s=time.monotonic() - began, at_once=at_once)

    def _moved(self, size: int) -> None:
        with self._changed:
            before, self._moved_at = self._moved_at, time.monotonic()
            lanes = self.throughput.lanes
            if lanes == 1 and self._moved_at - self._bucket.queue_seen_at < FULL_FOR_S:
                return  # the connection is full, so a trial of more requests could only lose
            self.throughput.moved(size, after_s=self._moved_at - before, at_once=self.sending)
            if self.throughput.lanes > lanes:
                self._changed.notify_all()

    def _refuse_if_wasteful(self, size: int, now: float) -> None:
        if self._too_large and self._refusals.rest_s(size, now):
            raise RetryableError.of(self._too_large)
        if self._drops.rest_s(size, now):
            raise RetryableError(*NO_PROGRESS)


def _is_cut(error: RetryableError, sent: int, seconds: float) -> bool:
    """Whether the line or a proxy ended the request, so that a smaller one might get through."""
    if isinstance(error, Missing | Unsupported) or not isinstance(error.cause, ServerCause):
        return False  # S3's own answer, or a cancellation
    if error.cause in (ServerCause.BROKEN, ServerCause.TOO_LARGE):
        return True
    return sent > 0 and (error.cause == ServerCause.STALLED or seconds > LONG_REQUEST_S)
