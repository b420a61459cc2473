"""The one definition of "safe to pack up", for commands, pages, metrics and heartbeats."""

from dataclasses import asdict, dataclass, field
from typing import Any

from stand_uploader.errors import Cause, Fixer, Problem, StatusCause
from stand_uploader.protocol.bookings import Booking
from stand_uploader.stand.status.unsent import Unsent
from stand_uploader.stand.storage.database.accounts import Camera
from stand_uploader.stand.storage.failure_files import Failure
from stand_uploader.text import MOST_NAMED, count, duration, printable

LINK = {"up": "connected", "down": "no connection", "refused": "refuses photos", "unknown": "not tried yet"}
START = "run `sudo systemctl start stand-uploader`"
SERVICE_WORK = (StatusCause.GUEST_PAGES, StatusCause.WITHDRAWALS)  # doubts that a running service ends by itself


@dataclass(kw_only=True)
class Status:
    stand_id: str
    event: str
    running: bool
    link: str
    clock_skew_s: int | None
    bytes_per_s: int | None
    event_chosen: bool = False  # by the attendant
    booked: bool = False  # then EVENT and LOW_WATERMARK do not count
    booking: Booking | None = None
    next_booking: Booking | None = None
    in_memory: bool = False  # switching off loses whatever is not stored
    waiting: int = 0
    waiting_bytes: int = 0
    waiting_files: list[str] = field(default_factory=list)  # the oldest few
    oldest_waiting_s: float | None = None
    stored: int = 0
    stored_this_event: int = 0
    withdrawn: int = 0  # of this event
    given_up: int = 0
    given_up_this_event: int = 0
    failures: list[Failure] = field(default_factory=list)
    unsent: list[Unsent] = field(default_factory=list)  # each is named by a doubt
    ignored_files: list[str] = field(default_factory=list)
    cameras: list[Camera] = field(default_factory=list)
    disk_free_bytes: int | None = None
    delayed_folders: dict[str, float] = field(default_factory=dict)
    holdup: Problem | None = None  # what keeps photos waiting, as the service sees it
    doubts: list[Problem] = field(default_factory=list)  # each means that something is not accounted for
    notices: list[Problem] = field(default_factory=list)

    @property
    def safe_to_pack_up(self) -> bool:
        return not (self.doubts or self.waiting or self.failures)

    @property
    def has_work(self) -> bool:
        """Whether the service has something left to send."""
        return self.waiting > 0 or any(doubt.cause in SERVICE_WORK for doubt in self.doubts)

    @property
    def is_sending(self) -> bool:
        """Whether waiting can change the verdict."""
        return self.running and (self.has_work or any(doubt.cause.fixer is Fixer.NOBODY for doubt in self.doubts))

    @property
    def problems(self) -> list[Problem]:
        return list({problem.text: problem for problem in self.doubts + self.notices}.values())

    @property
    def seconds_left(self) -> int | None:
        if self.waiting and self.bytes_per_s and self.link == "up" and not self.holdup:
            return round(self.waiting_bytes / self.bytes_per_s)
        return None

    @property
    def verdict(self) -> str:
        if self.safe_to_pack_up:
            return f"Safe to pack up: {self.reason}"
        return f"Not safe to pack up{':' if self.waiting or self.failures else '.'} {self.reason}"

    @property
    def reason(self) -> str:
        """The verdict, without its first words."""
        if self.safe_to_pack_up:
            stored = f"{count(self.stored_this_event, 'photo')} stored, none waiting"
            return f"{stored}, {given_up:,} given up." if (given_up := self.given_up_this_event) else f"{stored}."
        counts = {"waiting": self.waiting, "failed": len(self.failures), "given up": self.given_up_this_event}
        counted = ", ".join(f"{count(number, 'photo')} {state}" for state, number in counts.items() if number)
        if self.waiting or self.failures:
            # If the instruction is about a doubt, the verdict names that doubt, or the instruction would make no sense.
            return f"{counted}. {step.text}" if (step := self.next_step) and step in self.doubts else f"{counted}."
        return f"{self._worst_doubt.text} Also {counted}." if counted else self._worst_doubt.text

    @property
    def next_step(self) -> Problem | None:
        """The one thing to deal with first, or None when it is safe."""
        if self.safe_to_pack_up:
            return None
        if self.holdup and (self.has_work or self.failures):
            return self.holdup
        if self.has_work and not self.running:
            how = f"{START}. Do not switch off." if self.in_memory else f"switch the stand off and on, or {START}."
            return Problem(StatusCause.NOT_RUNNING, "The service is not running.", f"Start the service: {how}")
        needs_a_person = any(doubt.cause.fixer is not Fixer.NOBODY for doubt in self.doubts)
        if needs_a_person or not (self.waiting or self.failures):
            return self._worst_doubt
        if self.waiting:
            left = f" about {duration(self.seconds_left)}" if self.seconds_left else ""
            fix = f"Leave the stand on and wait{left}."
            return Problem(StatusCause.UPLOADING, "Photos are being sent.", fix, tuple(self.waiting_files))
        first = self.failures[0].reason
        return Problem(Cause.named(first.cause), printable(first.reason), printable(first.hint), (first.name,))

    @property
    def instruction(self) -> str:
        if step := self.next_step:
            return step.fix
        if self.in_memory:
            return "This stand keeps its files in memory. When the power goes, only the stored photos remain."
        return "You can switch off."

    @property
    def _worst_doubt(self) -> Problem:
        """The first doubt that needs a person, or else the first of all."""
        return min(self.doubts, key=lambda doubt: doubt.cause.fixer is Fixer.NOBODY)

    def to_json(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if not isinstance(value, list)}
        del plain["holdup"]  # it shows as the instruction
        return plain | {
            "safe_to_pack_up": self.safe_to_pack_up,
            "verdict": self.verdict,
            "instruction": self.instruction,
            "booking": self.booking and asdict(self.booking),
            "next_booking": self.next_booking and asdict(self.next_booking),
            "seconds_left": self.seconds_left,
            "waiting_files": _named(self.waiting_files),
            "failed": len(self.failures),
            "failed_files": [
                {"name": printable(each.reason.name), "reason": each.reason.reason, "fix": each.reason.hint}
                for each in self.failures[:MOST_NAMED]
            ],
            "unsent": len(self.unsent),
            "ignored": len(self.ignored_files),
            "ignored_files": _named(self.ignored_files),
            "cameras": [camera._asdict() for camera in self.cameras],
            "problems": [
                {
                    "cause": each.cause,
                    "fixer": each.cause.fixer.name.lower(),
                    "text": each.text,
                    "fix": each.fix,
                    "names": list(map(printable, each.names)),
                }
                for each in self.problems
            ],
        }


def _named(names: list[str]) -> list[str]:
    return [printable(name) for name in names[:MOST_NAMED]]
