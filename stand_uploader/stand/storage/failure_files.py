"""Failed files. Each lies in failed/ beside a JSON file with the reason, so a failure outlives the records."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

import msgspec

from stand_uploader import disk
from stand_uploader.errors import BadFileError, FileCause, LostError, RefusedError, UploaderError, WithdrawnError
from stand_uploader.protocol.photo import Photo
from stand_uploader.settings import Folder, Settings
from stand_uploader.stand.storage.database.ledger import Entry, Ledger
from stand_uploader.stand.storage.state_dir import StateDir

VERSION = 3  # version 2 has no origin; version 1 has no series or style either, and fewer kinds and states
ENDING = ".reason.json"
WITH_REFUSALS = Entry("failed folders", frozenset[str], frozenset[str]())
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
    is_note: bool = False  # the reason file stands alone, since the photo was left in place or is gone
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
        """Whether it keeps the stand from being safe to pack up."""
        return self.reason.state in ("failed", "retry") and (self.file is not None or self.reason.kind == "lost")

    def set_state(self, state: State) -> None:
        write(self.place, replace(self.reason, state=state))


def beside(place: str | Path) -> Path:
    """The path of the reason file for a place in failed/."""
    return Path(f"{place}{ENDING}")


def write(place: Path, reason: Reason) -> None:
    stored = {"version": VERSION, **vars(reason), "photo": reason.photo and reason.photo.to_json()}
    disk.replace_file(beside(place), json.dumps(stored, indent=2).encode() + b"\n")


def read(place: Path) -> Reason | None:
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        stored = json.loads(beside(place).read_bytes())
        reason = msgspec.convert(stored | {"photo": None}, Reason)
        # The name becomes a path, and others can write in failed/.
        if stored["version"] in range(1, VERSION + 1) and not {"", ".", ".."} & set(reason.name.split("/")):
            return replace(reason, photo=Photo.from_json(stored["photo"])) if stored["photo"] else reason
    return None


def note_refusal(state: StateDir, failed: Path) -> None:
    """Refused photos must still be found when the settings name another failed folder, or its disk is gone."""
    with suppress(OSError):
        Ledger(state).change(WITH_REFUSALS, lambda folders: folders | {str(failed)})


def forget_refusals(state: StateDir, failed: Path) -> None:
    Ledger(state).change(WITH_REFUSALS, lambda folders: folders - {str(failed)})


def with_refusals(state: StateDir) -> set[Path]:
    """The failed folders that are noted as holding refused photos."""
    return set(map(Path, Ledger(state).get(WITH_REFUSALS)))


def every_failure(settings: Settings) -> list[Failure]:
    state = StateDir(settings.state_dir)
    return [failure for folder in settings.folders for failure in failures(state, folder, settings.folders)]


def failures(state: StateDir, folder: Folder, among: Sequence[Folder] = ()) -> list[Failure]:
    """One watched folder's failures. Raises OSError if they cannot be listed.

    `among` is all the watched folders. Failed folders that the settings no longer name are listed with the first.
    """
    former = with_refusals(state) - set(map(state.failed, among)) if folder in among[:1] else ()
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
