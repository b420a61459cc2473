"""The one definition of "safe to pack up", for commands, pages, metrics and heartbeats."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stand_uploader.errors import Problem
from stand_uploader.storage import failure_files
from stand_uploader.text import count, duration, printable

MOST_NAMED = 20
LINK = {"up": "connected", "down": "no connection", "refused": "refuses photos", "unknown": "not tried yet"}


class Camera(NamedTuple):
    name: str
    photos: int
    last_photo_at: float


@dataclass(kw_only=True)
class Status:
    stand_id: str
    event: str
    running: bool
    link: str
    clock_skew_s: int | None
    bytes_per_s: int | None
    holdup_fix: str | None = None
    waiting: int = 0
    waiting_bytes: int = 0
    oldest_waiting_s: float | None = None
    stored: int = 0
    stored_this_event: int = 0
    failures: list[failure_files.Failure] = field(default_factory=list)
    ignored_files: list[str] = field(default_factory=list)
    cameras: list[Camera] = field(default_factory=list)
    disk_free_bytes: int | None = None
    doubts: list[Problem] = field(default_factory=list)  # each means that photos may be out of sight
    notices: list[Problem] = field(default_factory=list)

    @property
    def safe_to_pack_up(self) -> bool:
        return not (self.doubts or self.waiting or self.failures)

    @property
    def problems(self) -> list[Problem]:
        return list(dict.fromkeys(self.doubts + self.notices))

    @property
    def seconds_left(self) -> int | None:
        if self.waiting and self.bytes_per_s and self.link == "up" and not self.holdup_fix:
            return round(self.waiting_bytes / self.bytes_per_s)
        return None

    @property
    def verdict(self) -> str:
        if self.safe_to_pack_up:
            return f"Safe to pack up: {count(self.stored_this_event, 'photo')} stored, none waiting."
        counts = {"waiting": self.waiting, "failed": len(self.failures)}
        why = ", ".join(f"{count(number, 'photo')} {state}" for state, number in counts.items() if number)
        return f"Not safe to pack up: {why}." if why else f"Not safe to pack up. {self.doubts[0].text}"

    @property
    def instruction(self) -> str:
        """The one thing to do next."""
        if self.safe_to_pack_up:
            return "You can switch off."
        if self.holdup_fix and (self.waiting or self.failures):
            return self.holdup_fix
        if self.waiting and not self.running:
            return "Start the service: switch the stand off and on, or run `sudo systemctl start stand-uploader`."
        if self.doubts:
            return self.doubts[0].fix
        if self.waiting:
            left = f" about {duration(self.seconds_left)}" if self.seconds_left else ""
            return f"Leave the stand on and wait{left}."
        return self.failures[0].reason.hint

    def to_json(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if not isinstance(value, list)}
        del plain["holdup_fix"]  # it shows as the instruction
        return plain | {
            "safe_to_pack_up": self.safe_to_pack_up,
            "verdict": self.verdict,
            "instruction": self.instruction,
            "seconds_left": self.seconds_left,
            "failed": len(self.failures),
            "failed_files": [
                {"name": printable(each.reason.name), "reason": each.reason.reason, "fix": each.reason.hint}
                for each in self.failures[:MOST_NAMED]
            ],
            "ignored": len(self.ignored_files),
            "ignored_files": [printable(name) for name in self.ignored_files[:MOST_NAMED]],
            "cameras": [camera._asdict() for camera in self.cameras],
            "problems": [
                {"cause": problem.cause, "text": problem.text, "fix": problem.fix} for problem in self.problems
            ],
        }
