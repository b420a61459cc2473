"""One photo's delivery, and the uploads that make it up."""

from dataclasses import dataclass, field
from typing import Literal

from stand_uploader.core.model import SourceFile
from stand_uploader.errors import BadFileError
from stand_uploader.s3.transport import STALL_S

Part = Literal["original", "preview", "check"]  # a check asks the bucket whether a repeat is there


@dataclass(slots=True, eq=False)
class Job:
    shots: list[SourceFile]  # twins share one delivery
    rank: tuple[int, int]  # of its preview: new photos newest first, then the backlog oldest first
    left: set[Part] = field(default_factory=set)
    preview: bytes | None = None
    no_preview: BadFileError | None = None
    begun: bool = False  # its original has set off, so a drain finishes it
    sent_bytes: int = 0  # of its original
    over: bool = False

    @property
    def shot(self) -> SourceFile:
        return self.shots[0]


@dataclass(slots=True, eq=False)
class Task:
    job: Job
    part: Part
    failures: int = 0
    failed_at: float = 0.0
    stalls: int = 0
    losses: int = 0
    furthest: int = 0  # bytes, in its best attempt

    @property
    def stall_s(self) -> float:
        """A proxy that has buffered a whole original looks silent while it forwards, so that buys more time."""
        was_swallowed = self.part == "original" and self.furthest == self.job.shot.photo.size
        return STALL_S * (1 << min(self.stalls, 4 if was_swallowed else 1))
