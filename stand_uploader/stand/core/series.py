"""Which shots are one group's, so that one code opens them all and none of the next group's.

A shot belongs to the series that was open for its camera when its file first appeared, however long the file then
took to write. A series stays open while files appear less than GUEST_SERIES_S apart, and until someone taps Done.

Sometimes only a span of time is known in which a file appeared: between two polls, say, or before a restart. Two
shots then share a series only if they would at every moment of their spans. So a shot that may be either group's gets
a series of its own.

A card that is copied in brings many groups at once. So a file that brings a date of its own joins a series only if
that date is close to another shot's too.

Times are uptime, which a restart of the service does not reset.
"""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

MOST_KEPT = 64  # shots of guests, shots of a backlog, and taps
LONGEST_WRITE_S = 60  # that is assumed for a file whose writing the service did not see
COPIED_TOGETHER_S = 0.1  # files of a backlog whose dates are this close were dated by a copy, not by a camera

Camera = tuple[str, str]  # the watched folder's prefix, and the camera's subfolder


@dataclass(eq=False)
class Shot:
    path: str
    camera: Camera
    event: str
    appeared_s: float
    is_fresh: bool = True  # it appeared while the service was watching
    doubt_s: float = 0  # it may have appeared up to this much earlier
    is_read: bool = False
    # These are set once it has been read as a picture.
    token: str = ""  # of its series
    date: float = 0  # Unix time
    has_own_date: bool = False  # its date is not simply the time at which it was written

    @property
    def earliest_s(self) -> float:
        return self.appeared_s - self.doubt_s


class Tap(NamedTuple):
    """Done was tapped while the screen showed the series `token`."""

    camera: Camera
    at_s: float
    token: str


class SeriesTracker:
    def __init__(self, gap_s: float, shots: Iterable[Shot] = (), taps: Iterable[Tap] = ()) -> None:
        self._gap_s = gap_s
        self.shots, self.taps = deque(shots, MOST_KEPT), deque(taps, MOST_KEPT)
        self._backlog = deque[Shot](maxlen=MOST_KEPT)  # apart, so that a backlog cannot push an open series out

    def unread(self, path: str) -> Shot | None:
        return next((each for each in (*self.shots, *self._backlog) if each.path == path and not each.is_read), None)

    def appear(self, shot: Shot) -> None:
        taps = (tap.at_s for tap in self.taps if tap.camera == shot.camera)
        if not shot.is_fresh and any(0 < shot.appeared_s - at_s < LONGEST_WRITE_S for at_s in taps):
            shot.doubt_s = math.inf  # it may have been begun before that tap, under another name
        (self.shots if shot.is_fresh else self._backlog).append(shot)

    def freshen(self, shot: Shot) -> None:
        """A file that was found at start-up turns out to be a guest's, which the camera is still writing."""
        self._backlog.remove(shot)
        shot.is_fresh = True
        self.shots.append(shot)

    def join(self, shot: Shot, date: float, *, has_own_date: bool, new_token: str) -> None:
        """Gives a shot that has been read the token of its series, or `new_token` if it is the first to be read."""
        nearest = min(self._pictures_with(shot), key=lambda each: abs(each.date - date), default=None)
        shot.is_read, shot.date, shot.has_own_date = True, date, has_own_date
        shot.token = nearest.token if nearest and self._are_dated_alike(shot, nearest) else new_token

    def likely_token(self, path: str) -> str:
        """The series that the latest file of this name would join, for a file that is unfinished or broken."""
        shot = next((each for each in reversed(self.shots) if each.path == path), None)
        return pictures[-1].token if shot and (pictures := self._pictures_with(shot)) else ""

    def done(self, token: str, at_s: float) -> None:
        """A second tap for the same series does nothing, so that it cannot split the next group's."""
        shot = next((each for each in self.shots if each.token == token), None)
        if shot and all(tap.token != token for tap in self.taps):
            self.taps.append(Tap(shot.camera, at_s, token))

    def _pictures_with(self, shot: Shot) -> list[Shot]:
        """The camera's other pictures that no pause, tap or change of event parts from this shot."""
        taps = [tap.at_s for tap in self.taps if tap.camera == shot.camera]
        same_camera = [each for each in (*self.shots, *self._backlog) if each.camera == shot.camera]
        # A shot whose own span holds a tap or a pause could be either group's. It joins no run, and breaks none.
        same_camera = [each for each in same_camera if not (each.doubt_s and self._are_parted(each, each, taps))]
        if shot not in same_camera:
            return []
        run: list[Shot] = []
        for each in sorted(same_camera, key=lambda each: each.appeared_s):
            if run and self._are_parted(run[-1], each, taps):
                if shot in run:
                    break
                run = []
            run.append(each)
        return [each for each in run if each.token and each is not shot]

    def _are_parted(self, earlier: Shot, later: Shot, taps: list[float]) -> bool:
        since_s = min(earlier.earliest_s, later.earliest_s)
        is_done = any(since_s <= at_s < later.appeared_s for at_s in taps)
        return is_done or later.appeared_s - since_s >= self._gap_s or earlier.event != later.event

    def _are_dated_alike(self, shot: Shot, other: Shot) -> bool:
        if not (shot.has_own_date or other.has_own_date):
            return True
        least_s = 0 if shot.is_fresh or other.is_fresh else COPIED_TOGETHER_S
        return least_s <= abs(shot.date - other.date) < self._gap_s
