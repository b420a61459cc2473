"""Which shots are one group's, so that one code opens them all and none of the next group's.

A shot belongs to the series that was open for its camera when its file first appeared, however long the file then
took to write. A series stays open while files appear less than GUEST_SERIES_S apart, and until someone taps Done.

A card that is copied in brings many groups at once. So a file that brings a date of its own joins a series only if
that date is close to another shot's too.

Times are uptime, which a restart of the service does not reset.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

MOST_KEPT = 64  # shots of guests, shots of a backlog, and taps
COPIED_TOGETHER_S = 0.1  # files of a backlog whose dates are this close were dated by a copy, not by a camera

Camera = tuple[str, str]  # the watched folder's prefix, and the camera's subfolder


@dataclass(eq=False)
class Shot:
    path: str
    camera: Camera
    event: str
    appeared_s: float
    is_fresh: bool = True  # it appeared while the service was watching
    is_read: bool = False
    # These are set once it has been read as a picture.
    token: str = ""  # of its series
    date: float = 0  # Unix time
    has_own_date: bool = False  # its date is not simply the time at which it was written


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
        same_camera = [each for each in (*self.shots, *self._backlog) if each.camera == shot.camera]
        taps = [tap.at_s for tap in self.taps if tap.camera == shot.camera]
        run: list[Shot] = []
        for each in sorted(same_camera, key=lambda each: each.appeared_s):
            if run and self._are_parted(run[-1], each, taps):
                if shot in run:
                    break
                run = []
            run.append(each)
        return [each for each in run if each.token and each is not shot]

    def _are_parted(self, earlier: Shot, later: Shot, taps: list[float]) -> bool:
        is_done = any(earlier.appeared_s <= at_s < later.appeared_s for at_s in taps)
        return is_done or later.appeared_s - earlier.appeared_s >= self._gap_s or earlier.event != later.event

    def _are_dated_alike(self, shot: Shot, other: Shot) -> bool:
        if not (shot.has_own_date or other.has_own_date):
            return True
        least_s = 0 if shot.is_fresh or other.is_fresh else COPIED_TOGETHER_S
        return least_s <= abs(shot.date - other.date) < self._gap_s
