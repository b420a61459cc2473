"""How the service and the commands talk: a status file one way, and a request to rescan the other."""

import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from stand_uploader import disk
from stand_uploader.errors import Cause, Fixer, Problem
from stand_uploader.settings import Folder
from stand_uploader.stand.storage.locks import is_running
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.text import duration

WRONG_CLOCK_S = 120


@dataclass(frozen=True)
class RuntimeStatus:
    running: bool = False
    event: str | None = None  # the EVENT that the service started with
    scope: int | None = None  # `scope_of` the folders that it started with
    link: str = "unknown"
    problems: list[Problem] = field(default_factory=list)
    fix: str | None = None  # for whatever keeps photos waiting
    clock_skew_s: int | None = None
    bytes_per_s: int | None = None

    @property
    def clock_is_wrong(self) -> bool:
        return clock_error(self.clock_skew_s) is not None


def clock_error(skew_s: float | None) -> str | None:
    """Words such as "24 hours slow", or None for a clock that is near enough."""
    if not skew_s or abs(skew_s) <= WRONG_CLOCK_S:
        return None
    return f"{duration(abs(skew_s))} {'slow' if skew_s > 0 else 'fast'}"


def scope_of(folders: Sequence[Folder]) -> int:
    """A checksum of the settings that decide which files are picked up."""
    facts = [(str(f.dir), f.keep, f.recursive, f.exclude, sorted(f.extensions)) for f in folders]
    return zlib.crc32(json.dumps(facts).encode())


def publish(state: StateDir, status: RuntimeStatus) -> bool:
    problems = [(problem.cause.fixer.name, *problem) for problem in status.problems]
    try:
        disk.replace_file(state.live, json.dumps(vars(status) | {"problems": problems}).encode(), durably=False)
    except OSError:
        disk.remove(state.live)  # a missing status is better than a stale one
        return False
    return True


def read(state: StateDir) -> RuntimeStatus:
    if not is_running(state.root):
        return RuntimeStatus()
    with suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads(state.live.read_bytes())
        problems = [
            Problem(Cause.named(cause, Fixer[fixer]), text, fix, tuple(names))
            for fixer, cause, text, fix, names in stored["problems"]
        ]
        return RuntimeStatus(**stored | {"problems": problems})
    return RuntimeStatus(running=True)


def ask_for_rescan(state: StateDir) -> None:
    """Asks a running service to sweep now."""
    state.nudge.touch()


def was_asked_for_rescan(state: StateDir) -> bool:
    try:
        state.nudge.unlink()
    except OSError:
        return False
    return True
