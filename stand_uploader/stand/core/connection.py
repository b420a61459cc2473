"""The connection's health. What the server says about one photo or one destination is another matter."""

import math
from typing import Literal

from stand_uploader.errors import FileCause, Problem, ServerCause, StandCause, UploaderError
from stand_uploader.stand.core.effects import ConnectionLost, ConnectionRestored, Effect

# These say nothing about the connection: other photos may get through.
ABOUT_ONE_UPLOAD = (ServerCause.TOO_LARGE, ServerCause.CHECKSUM, ServerCause.NO_PROGRESS, ServerCause.STUCK)
NO_ANSWER = (
    *(ServerCause.NO_ROUTE, ServerCause.DNS, ServerCause.NO_SERVER, ServerCause.STALLED),
    *(ServerCause.BROKEN, ServerCause.TLS, ServerCause.CERTIFICATE),
)


def is_local(error: UploaderError) -> bool:
    """Whether it happened on the stand, before the server was asked."""
    return isinstance(error.cause, FileCause | StandCause)


class Connection:
    def __init__(self) -> None:
        self.state: Literal["up", "down", "unknown"] = "unknown"
        self.problem: Problem | None = None
        self.answered_at = -math.inf
        self._lost_at = -math.inf

    @property
    def is_down(self) -> bool:
        return self.state == "down"

    def answered(self, began: float, now: float) -> list[Effect]:
        was_down = self.is_down
        if was_down and began < self._lost_at:
            return []  # a late answer from before the outage
        self.state, self.problem, self.answered_at = "up", None, now
        return [ConnectionRestored(now - self._lost_at)] if was_down else []

    def is_to_blame(self, error: UploaderError, since: float) -> bool:
        """It is not, if another upload got through since this one began or last failed."""
        return not is_local(error) and error.cause not in ABOUT_ONE_UPLOAD and self.answered_at <= since

    def failed(self, error: UploaderError, now: float) -> list[Effect]:
        self.problem = error.problem
        if self.is_down:
            return []
        self.state, self._lost_at = "down", now
        return [ConnectionLost(error.problem)]
