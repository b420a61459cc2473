"""What the running service knows and the disk does not: the link, current problems and counts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from stand_uploader.core.model import SourceFile
from stand_uploader.errors import Problem
from stand_uploader.logs import log

Step = Literal["taken", "previewed", "preview stored", "stored", "failed", "filed"]
# Called on the thread that did the step, so it must be quick. "previewed" comes with the preview.
Listener = Callable[[Step, SourceFile, bytes | None], None]


@dataclass
class Activity:
    link: Literal["up", "down", "refused", "unknown"] = "unknown"
    problems: dict[str, Problem] = field(default_factory=dict)
    holdups: dict[str, Problem] = field(default_factory=dict)  # the problems that keep photos waiting
    listeners: list[Listener] = field(default_factory=list)
    steps: int = 0
    sent_bytes: int = 0  # each byte once, however often it had to be sent
    partly_sent_bytes: int = 0  # of originals whose photo is not stored yet
    guest_waits_until: float = 0.0  # monotonic; till then a backlog leaves the line and the cores to a new preview
    retries: int = 0
    rejected: int = 0  # files that never became a photo

    def announce(self, step: Step, shot: SourceFile, preview: bytes | None = None) -> None:
        self.steps += 1
        for listener in self.listeners:
            listener(step, shot, preview)

    def report(self, topic: str, problem: Problem) -> None:
        """Shows in `status` until `clear(topic)`, and is logged once."""
        if topic not in self.problems:
            log.warning("problem", reason=problem.text, fix=problem.fix)
        self.problems[topic] = problem

    def hold_up(self, topic: str, problem: Problem) -> None:
        """A problem that waiting alone will not end, so its fix becomes the thing to do next."""
        self.report(topic, problem)
        self.holdups[topic] = problem

    def clear(self, topic: str) -> None:
        self.problems.pop(topic, None)
        self.holdups.pop(topic, None)
