"""What the service tells the pages' process. Each message is whole, so one that is skipped loses nothing."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from stand_uploader.stand.core.bookings import Calendar
from stand_uploader.stand.storage.database.lookup import Evening, PhotoView

STAGE_BOUNDS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, math.inf)


class Recent(NamedTuple):
    """A file that has just come from the camera. Its time is uptime, which both processes share."""

    source: str
    changed_s: float
    series: str = ""  # for a file that is no photo, the series that it would join
    view: PhotoView | None = None  # None until it is picked up
    is_broken: bool = False


class Done(NamedTuple):
    """From the pages to the service: a guest has tapped Done."""

    series: str
    at_s: float  # uptime


class Histogram(NamedTuple):
    """How long photos took in one stage of their way."""

    counts: tuple[int, ...] = (0,) * len(STAGE_BOUNDS_S)  # of the photos that took no longer than each bound
    total_s: float = 0

    def plus(self, seconds: float) -> "Histogram":
        counts = (count + (seconds <= bound) for count, bound in zip(self.counts, STAGE_BOUNDS_S, strict=True))
        return Histogram(tuple(counts), self.total_s + seconds)


@dataclass(frozen=True, kw_only=True)
class ServiceState:
    healthy_at: float = -math.inf  # the monotonic time of the last tick with no thread stuck
    revision: object = None  # changes whenever a photo moves on, or a problem comes or goes
    waiting: int = 0
    connection: str = "unknown"
    clock_skew_s: float | None = None
    event: str = ""  # that a photo would get now
    evening: Evening = field(default_factory=lambda: Evening(""))
    calendar: Calendar = field(default_factory=Calendar)
    recent: tuple[Recent, ...] = ()  # oldest first
    taps: dict[str, float] = field(default_factory=dict)  # when Done was tapped, by series
    previews: dict[str, bytes] = field(default_factory=dict)  # of recent photos, by key
    erasures: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)
    stages: dict[str, Histogram] = field(default_factory=dict)
    sent_bytes: int = 0
    retries: int = 0

    @property
    def views(self) -> list[PhotoView]:
        """The recent photos, newest first."""
        return [each.view for each in reversed(self.recent) if each.view]
