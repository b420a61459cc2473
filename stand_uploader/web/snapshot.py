"""What the service tells the server. Each piece of news is whole, so one that is skipped loses nothing."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from stand_uploader.storage.database.lookup import PhotoView

MOST_RECENT = 8
STAGE_BOUNDS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, math.inf)


class Recent(NamedTuple):
    view: PhotoView
    for_guest: bool  # new, and not from a backlog
    noticed: float  # these two are monotonic times, which both processes share
    taken: float


class Stage(NamedTuple):
    counts: tuple[int, ...] = (0,) * len(STAGE_BOUNDS_S)  # of the photos that took no longer than each bound
    total_s: float = 0

    def plus(self, seconds: float) -> "Stage":
        counts = (count + (seconds <= bound) for count, bound in zip(self.counts, STAGE_BOUNDS_S, strict=True))
        return Stage(tuple(counts), self.total_s + seconds)


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    healthy_at: float = -math.inf  # the monotonic time of the last tick with no thread stuck
    mark: object = None  # changes whenever a photo moves on, or a problem comes or goes
    waiting: int = 0
    link: str = "unknown"
    clock_skew_s: float | None = None
    links_open: bool = True
    recent: tuple[Recent, ...] = ()  # guests' photos first, newest first
    previews: dict[str, bytes] = field(default_factory=dict)  # by key
    outcomes: dict[str, int] = field(default_factory=dict)
    stages: dict[str, Stage] = field(default_factory=dict)
    sent_bytes: int = 0
    retries: int = 0
