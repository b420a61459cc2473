"""Reason files. `failed/` itself is the truth about failures, so they outlive the records."""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from stand_uploader import disk
from stand_uploader.errors import BadFileError, FileCause, LostError, RefusedError, UploaderError, WithdrawnError
from stand_uploader.protocol.photo import Photo
from stand_uploader.settings import Folder, Settings
from stand_uploader.stand.storage.state_dir import StateDir

VERSION = 3  # version 2 has no origin; version 1 has no series or style either, and fewer kinds and states
ENDING = ".reason.json"
State = Literal["failed", "retry", "dismissed", "replaced"]  # replaced: by a good copy
KINDS: dict[type, str] = {
    BadFileError: "bad-file",
    RefusedError: "refused",
    LostError: "lost",
    WithdrawnError: "withdrawn",
}


@dataclass(frozen=True, kw_only=True)
class Reason:
    name: str  # inside the watched folder
    kind: str = "unknown"
    cause: str = "unknown"
    reason: str = "It lies in the failed folder with no readable reason file."
    hint: str = "Send it again with `stand-uploader retry`."
    at: str = ""
    original_stored: bool = False
    is_note: bool = False  # no file was put beside it
    state: State = "failed"
    photo: Photo | None = None  # its destination, for a file that got that far

    @classmethod
    def of(cls, error: UploaderError, name: str, photo: Photo | None = None) -> Self:
        return cls(
            name=name,
            kind=KINDS[type(error)],
            cause=error.cause,
            reason=str(error),
            hint=error.hint,
            at=datetime.now(UTC).isoformat(timespec="seconds"),
            original_stored=error.cause == FileCause.NO_PREVIEW,
            state="dismissed" if isinstance(error, WithdrawnError) else "failed",
            photo=photo,
        )


@dataclass(frozen=True)
class Failure:
    folder: Folder
    place: Path  # in failed/; the reason file lies beside it
    file: Path | None  # `place`, or the source in a kept folder, or None when the bytes are gone
    reason: Reason

    @property
    def counts(self) -> bool:
        return self.reason.state in ("failed", "retry") and (self.file is not None or self.reason.kind == "lost")

    def set_state(self, state: State) -> None:
        write(self.place, replace(self.reason, state=state))


def beside(place: str | Path) -> Path:
    return Path(f"{place}{ENDING}")


def write(place: Path, reason: Reason) -> None:
    stored = {"version": VERSION, **vars(reason), "photo": reason.photo and reason.photo.to_json()}
    disk.replace_file(beside(place), json.dumps(stored, indent=2).encode() + b"\n")


def read(place: Path) -> Reason | None:
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        stored: dict[str, Any] = json.loads(beside(place).read_bytes())
        # The name becomes a path, and others can write in failed/.
        if stored.pop("version") in (1, 2, VERSION) and not {"", ".", ".."} & set(stored["name"].split("/")):
            photo = stored.pop("photo")
            if not all(isinstance(stored[text], str) for text in ("kind", "cause", "reason", "hint", "state")):
                return None
            return Reason(**stored, photo=Photo.from_json(photo) if photo else None)
    return None


def note_refusal(state: StateDir, failed: Path) -> None:
    """Refused photos must still be found when the settings name another failed folder, or its disk is gone."""
    link = state.refusals / f"{zlib.crc32(bytes(failed)):08x}"
    if not link.is_symlink():
        with suppress(OSError):
            disk.make_folder(state.refusals)
            link.symlink_to(failed)
            disk.flush(state.refusals)


def with_refusals(state: StateDir) -> dict[Path, Path]:
    """Each failed folder that was noted, and its note."""
    with suppress(FileNotFoundError):
        return {link.readlink(): link for link in state.refusals.iterdir()}
    return {}


def every_failure(settings: Settings) -> list[Failure]:
    state = StateDir(settings.state_dir)
    return [failure for folder in settings.folders for failure in failures(state, folder, settings.folders)]


def failures(state: StateDir, folder: Folder, among: Sequence[Folder] = ()) -> list[Failure]:
    """The first folder also answers for former failed folders. Raises OSError if one cannot be read."""
    former = with_refusals(state).keys() - map(state.failed, among) if folder in among[:1] else ()
    return [failure for root in (state.failed(folder), *former) for failure in _failures_in(root, folder)]


def _failures_in(root: Path, folder: Folder) -> Iterator[Failure]:
    def raise_unless_absent(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for parent, _, names in os.walk(root, onerror=raise_unless_absent):
        for name in sorted({name.removesuffix(ENDING) for name in names if not name.startswith(".")}):
            place = Path(parent, name)
            reason = read(place) or Reason(name=str(place.relative_to(root)))
            homes = (place, folder.dir / reason.name) if folder.keep else (place,)
            file = next((home for home in homes if os.path.isfile(home) and not home.is_symlink()), None)
            if file is None and reason.kind == "refused" and reason.is_note:
                reason = replace(reason, kind="lost", reason=f"{reason.reason} The file has since been deleted.")
            yield Failure(folder, place, file, reason)
