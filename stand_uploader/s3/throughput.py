"""Fits originals to the connection: how many bytes go in one request, and how many requests send at once.

A step is the amount that one request should carry. A drop wastes half a step on average, and each step costs the
server a copy. So steps start at a second of sending, and grow while nothing drops. A lane is one request that is
sending. A slow line gets one lane, unless a trial shows that more lanes raise the total.
"""

import math
import statistics

SIDE_BY_SIDE_BYTES_PER_S = 2_500_000  # on a faster line, any number of requests may send at once
LEAST_STEP_S, MOST_STEP_S = 1.0, 8.0
STEPS_BEFORE_ANY_DROP, STEPS_BETWEEN_DROPS = 8, 20  # a step is the time without a drop, divided by this
MOST_APPEND_S = 3  # pieces grow to this length, so that a slow server keeps up with joining them
USUAL_LEAST_BYTES, LEAST_BYTES = 2**17, 2**14  # of a step; the second applies behind a proxy's limit
COMFORTABLE_STEPS, STEPS_AFTER_A_DROP = 4, 1.5  # an original of up to so many steps goes in one PUT
RECENT_S = 60  # seconds of sending for which a drop is remembered
UNLIMITED_BYTES = 1e18
MOST_LANES = 3
FIRST_TRIAL_AFTER_S, TRIAL_S, BETWEEN_TRIALS_S = 2, 3, 120
WORTH_A_LANE = 1.25  # another lane must raise the total by this factor
FREE_TRIES, MOST_REST_S = 2, 900


class Throughput:
    """What the requests so far say of the connection. It does no I/O and reads no clock."""

    def __init__(self) -> None:
        self.bytes_per_s: float | None = None  # of one request
        self._most_bytes = UNLIMITED_BYTES  # for one request, if a proxy seems to set a limit
        self._calm_s = 0.0  # spent sending since the last cut
        self._regrowth = 1.0  # `_most_bytes` grows by this factor with each request that gets through
        self._was_cut = False
        self._appends_s = (0.0,) * 5  # how long the server took to append each of the latest pieces
        self._cuts_in_a_row, self._cut_at = 0, -math.inf
        self._lanes = _Lanes()

    @property
    def lanes(self) -> float:
        """How many requests may send at once."""
        is_slow = self.bytes_per_s is not None and self.bytes_per_s < SIDE_BY_SIDE_BYTES_PER_S
        return self._lanes.count if is_slow else math.inf

    def piece_size(self, left: int, *, was_one_piece: bool = False) -> int:
        """The size that divides `left` bytes evenly into steps. What `was_one_piece` stays one, if that is bearable."""
        steps = round(left / self._step)
        if was_one_piece and steps <= COMFORTABLE_STEPS:
            steps = 1
        return math.ceil(left / max(steps, math.ceil(left / self._most_bytes), 1))

    def fits(self, size: int) -> bool:
        """Whether one request will comfortably carry it. An unmeasured connection is taken to be good."""
        if size > self._most_bytes:
            return False
        steps = STEPS_AFTER_A_DROP if self._drops else COMFORTABLE_STEPS
        return self.bytes_per_s is None or size <= steps * self._step

    def carried(self, size: int, *, sending_s: float, total_s: float, at_once: int) -> None:
        """A request was answered. `at_once` counts it and those that were sending beside it."""
        self._cuts_in_a_row = 0
        self._most_bytes = min(self._most_bytes * self._regrowth, UNLIMITED_BYTES)
        self._calm_s += sending_s / at_once
        if size < USUAL_LEAST_BYTES / 2:
            return  # it fitted into the buffers, and says nothing of the speed
        # A proxy that buffers makes sending seem instant, so a request takes at least a quarter of its total time.
        sample = size / max(sending_s, total_s / 4, 1e-6)
        self.bytes_per_s = sample if self.bytes_per_s is None else (self.bytes_per_s + sample) / 2

    def moved(self, size: int, *, after_s: float, at_once: int) -> None:
        """A slice of some request was sent, `after_s` after the slice before. The trials of lanes count these."""
        if at_once == self.lanes and after_s < LEAST_STEP_S and not self._drops:
            self._lanes.note(size, after_s)

    def appended(self, seconds: float) -> None:
        self._appends_s = (*self._appends_s[1:], seconds)

    def found_slow(self, bytes_per_s: float) -> None:
        self.bytes_per_s = bytes_per_s

    def cut(self, size: int, *, began: float, now: float, for_its_size: bool) -> None:
        """A request was cut off. One cut is a drop, but several in a row may be a limit on size or time."""
        self._calm_s, self._was_cut, self._lanes = 0.0, True, _Lanes()
        if began > self._cut_at:  # a request that began earlier was cut by the same drop as the last one
            self._cuts_in_a_row, self._cut_at = self._cuts_in_a_row + 1, now
        if for_its_size or self._cuts_in_a_row > 1:
            self._most_bytes = max(min(self._most_bytes, size / 2), LEAST_BYTES)
            self._regrowth = 1.02 if for_its_size else 1.1

    @property
    def _step(self) -> float:
        seconds = self._calm_s / (STEPS_BETWEEN_DROPS if self._was_cut else STEPS_BEFORE_ANY_DROP)
        append_s = min(statistics.median(self._appends_s), MOST_APPEND_S)
        seconds = min(max(seconds, 1.2 * append_s, LEAST_STEP_S), MOST_STEP_S)
        return max((self.bytes_per_s or 0) * seconds, USUAL_LEAST_BYTES)

    @property
    def _drops(self) -> bool:
        return self._was_cut and self._calm_s < RECENT_S


class _Lanes:
    """Tries one more request at once, and keeps it if that raises the total. Now and then it starts again from one."""

    def __init__(self) -> None:
        self.count = 1
        self._bytes, self._seconds, self._best = 0, 0.0, 0.0
        self._is_settled, self._settled_s = True, FIRST_TRIAL_AFTER_S

    def note(self, size: int, seconds: float) -> None:
        self._bytes, self._seconds = self._bytes + size, self._seconds + seconds
        if self._seconds < (self._settled_s if self._is_settled else TRIAL_S):
            return
        total, self._bytes, self._seconds = self._bytes / self._seconds, 0, 0.0
        if self._is_settled:
            self.count, self._best, self._is_settled, self._settled_s = 1, 0.0, False, BETWEEN_TRIALS_S
        elif total < WORTH_A_LANE * self._best:
            self.count, self._is_settled = self.count - 1, True
        elif self.count < MOST_LANES:
            self.count, self._best = self.count + 1, total
        else:
            self._is_settled = True


class Waste:
    """Keeps requests that are always cut off from using up a phone's data: each earns a longer rest."""

    def __init__(self) -> None:
        self._cut_at = -math.inf
        self._least_size, self._tries, self._rest_s = math.inf, 0, 0.0

    def rest_s(self, size: int, now: float) -> float:
        return max(self._cut_at + self._rest_s - now, 0) if self._rest_s and size >= self._least_size else 0

    def carried(self, size: int) -> None:
        if size >= self._least_size / 2:
            self._least_size, self._tries, self._rest_s = math.inf, 0, 0.0

    def cut(self, size: int, sent: int, seconds: float, now: float) -> None:
        is_same_drop = now - seconds < self._cut_at
        if sent < USUAL_LEAST_BYTES or is_same_drop:
            return
        self._cut_at = now
        self._least_size, self._tries = min(self._least_size, size), self._tries + 1
        if self._tries > FREE_TRIES:
            self._rest_s = min(max(4 * seconds, 2 * self._rest_s), MOST_REST_S)
