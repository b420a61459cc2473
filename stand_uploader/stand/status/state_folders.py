"""Accounts for photos that only a state folder still knows of, in this one and in earlier ones."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from stand_uploader.errors import Problem, StandCause
from stand_uploader.settings import Settings
from stand_uploader.stand.guests.plan import unpublished
from stand_uploader.stand.ingest import mounts
from stand_uploader.stand.status.causes import StatusCause
from stand_uploader.stand.storage import copies, failure_files, state_history
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.text import count, listed, printable


def doubts(settings: Settings, is_settled: Callable[[str], bool]) -> Iterator[Problem]:
    """`is_settled` says whether the bytes with this hash need no sending. May raise OSError."""
    state, earlier = StateDir(settings.state_dir), state_history.earlier(settings)
    yield from map(mounts.disk_out, state_history.disks_out(settings))
    for each in earlier:
        yield from _left_behind(each, is_settled)
    surveyed = [state.root, *(folder.dir for folder in settings.folders)]
    for failed, note in failure_files.with_refusals(state).items():
        if not any(map(failed.is_relative_to, surveyed)) and not failed.is_dir():
            text = f"The folder {printable(failed)} held photos that are not stored, and is missing."
            fix = f"Plug in its disk. To give those photos up, delete {printable(note)}."
            yield Problem(StandCause.NO_FOLDER, text, fix, (str(failed),))
    for copy in (copy for each in (state, *earlier) for copy in each.set_aside.glob("*/*.copy")):
        text = f"The safety copy {printable(copy)} could not be read, and may be a photo's last."
        fix = "Open it as a picture. If it is worth keeping, move it to the watched folder as a .jpg; else delete it."
        yield Problem(StatusCause.SET_ASIDE, text, fix, (str(copy),))


def source_name(copy: str) -> str:
    """The name of the file that a safety copy was made from, or else the copy's own."""
    with suppress(OSError, ValueError, KeyError):
        return str(copies.describe(copy)["name"])
    return os.path.basename(copy)


def _left_behind(state: StateDir, is_settled: Callable[[str], bool]) -> Iterator[Problem]:
    if names := sorted(_unsettled_copies(state, is_settled)):
        what = f"{count(len(names), 'photo')} not yet stored: {listed(names)}"
    elif pages := unpublished(state):
        what = f"{count(pages, 'guest page')} that the server does not have in full"
    else:
        return
    root = printable(state.root)
    fix = f"Set STATE_DIR back to {root} and restart the service. Change it once `status` says that it is safe."
    yield Problem(StatusCause.EARLIER_STATE, f"The earlier STATE_DIR {root} holds {what}.", fix, tuple(names))


def _unsettled_copies(state: StateDir, is_settled: Callable[[str], bool]) -> Iterator[str]:
    for _, copy in copies.listed(state.copies):
        try:
            counts = not is_settled(copies.describe(copy)["photo"]["sha256"])
        except (ValueError, KeyError, TypeError):
            counts = copy.endswith(copies.WHOLE)  # a torn partial copy was never a safety copy
        if counts:
            yield source_name(copy)
