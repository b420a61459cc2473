"""Gathers the facts for the verdict: from the folders, the spool and the running service."""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from stand_uploader.errors import MAKE_ROOM, MEND_RECORDS, Problem, ServerCause, StandCause
from stand_uploader.ingest import mounts
from stand_uploader.ingest.scanner import Kind, Scanner
from stand_uploader.settings import Folder, Settings
from stand_uploader.status.verdict import Camera, Status
from stand_uploader.storage import copies, failure_files, runtime_status, seen_files
from stand_uploader.storage.database.records import Records
from stand_uploader.storage.state_dir import StateDir
from stand_uploader.text import count, printable
from stand_uploader.threads import within

ANSWER_S, LISTING_S = 3, 60
OLD_SETTINGS = Problem(
    StandCause.OLD_SETTINGS,
    "The service is still running with other folder settings.",
    "Restart it; on an installed stand, run `sudo scripts/install` again.",
)
SEE_MORE = "Check its disk, or try again with sudo."


class Waiting(NamedTuple):
    size: int
    since: float


@dataclass
class Contents:
    """What one watched folder holds."""

    waiting: dict[str, Waiting] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    doubts: list[Problem] = field(default_factory=list)
    failures: list[failure_files.Failure] = field(default_factory=list)
    free_bytes: int | None = None


def assess(settings: Settings) -> Status:
    state = StateDir(settings.state_dir)
    now = runtime_status.read(state)
    status = Status(
        stand_id=settings.stand_id,
        event=settings.layout.event if now.event is None else now.event,
        running=now.running,
        link=now.link,
        clock_skew_s=now.clock_skew_s,
        bytes_per_s=now.bytes_per_s,
        holdup_fix=now.fix and printable(now.fix),
        notices=[Problem(each.cause, printable(each.text), printable(each.fix), each.names) for each in now.problems],
    )
    if now.scope not in (None, runtime_status.scope_of(settings.folders)):
        status.doubts.append(OLD_SETTINGS)
    found = [_survey(folder, settings) for folder in settings.folders]
    waiting = _add_spool(status, state, {path: file for each in found for path, file in each.waiting.items()})
    for contents in found:
        status.ignored_files += contents.ignored
        status.doubts += contents.doubts
        status.failures += contents.failures
    try:
        status.doubts += within(ANSWER_S, lambda: list(_out_of_sight(state, settings)), about=state.root)
    except OSError as error:
        status.doubts.append(
            Problem(StandCause.FOLDER_ACCESS, f"Not all failed photos can be seen: {printable(error)}.", SEE_MORE)
        )
    if waiting:
        status.waiting = len(waiting)
        status.waiting_bytes = max(sum(each.size for each in waiting) - now.partly_sent_bytes, 0)
        status.oldest_waiting_s = round(max(time.time() - min(each.since for each in waiting), 0), 1)
    if status.safe_to_pack_up:
        # Photos move on while we look. The last place that they can reach gets a second look.
        for folder in settings.folders:
            status.failures += _failures(folder, settings, status.doubts)
    _add_notices(status, settings, [contents.free_bytes for contents in found])
    return status


def _survey(folder: Folder, settings: Settings) -> Contents:
    def knock() -> None:
        mounts.look_for(folder, StateDir(settings.state_dir))
        with os.scandir(folder.dir) as entries:
            next(entries, None)

    try:
        within(ANSWER_S, knock, about=folder)
        return within(LISTING_S, partial(_list, folder, settings), about=folder)
    except OSError as error:
        return Contents(doubts=[mounts.missing(folder, error)])


def _list(folder: Folder, settings: Settings) -> Contents:
    contents = Contents(free_bytes=shutil.disk_usage(folder.dir).free)
    contents.failures = _failures(folder, settings, contents.doubts)
    done_with = seen_files.read(StateDir(settings.state_dir).ledger(folder)) if folder.keep else set()
    unwatched: list[str] = []
    for kind, name, stamp in Scanner(folder).scan(everywhere=True):
        if stamp:
            if not done_with or stamp.fingerprint(name) not in done_with:
                contents.waiting[f"{folder.dir}/{name}"] = Waiting(stamp.size, stamp.changed_ns / 1e9)
        elif kind is Kind.CLAIMED:
            parent, hidden = os.path.split(f"{folder.dir}/{name}")
            contents.waiting[f"{parent}/{hidden.split('.', 2)[2]}"] = Waiting(0, time.time())
        elif kind is Kind.UNWATCHED:
            unwatched.append(name)
        elif kind is Kind.IGNORED:
            contents.ignored.append(name)
        else:
            fix = f"Let the service's user read it, or name it in {folder.prefix}EXCLUDE."
            contents.doubts.append(
                Problem(StandCause.FOLDER_ACCESS, f"The subfolder {printable(folder.dir / name)} cannot be read.", fix)
            )
    if unwatched:
        where = printable(folder.dir / os.path.dirname(min(unwatched)))
        text = f"Subfolders that are not watched, such as {where}, hold {count(len(unwatched), 'photo')}."
        fix = f"Set {folder.prefix}RECURSIVE=true to upload them, or name the subfolder in {folder.prefix}EXCLUDE."
        contents.doubts.append(Problem(StandCause.UNKNOWN, text, fix))
    return contents


def _failures(folder: Folder, settings: Settings, doubts: list[Problem]) -> list[failure_files.Failure]:
    state = StateDir(settings.state_dir)
    try:
        found = within(LISTING_S, partial(failure_files.failures, state, folder, settings.folders), about=folder)
    except OSError as error:
        text = (
            f"The folder {printable(error.filename or state.failed(folder))} cannot be read: {error.strerror or error}."
        )
        doubts.append(Problem(StandCause.FOLDER_ACCESS, text, SEE_MORE))
        return []
    return [failure for failure in found if failure.counts]


def _out_of_sight(state: StateDir, settings: Settings) -> Iterator[Problem]:
    in_sight = [state.root, *(folder.dir for folder in settings.folders)]
    for root, note in failure_files.with_refusals(state).items():
        if not any(map(root.is_relative_to, in_sight)) and not root.is_dir():
            fix = f"Plug in its disk. To give those photos up, delete {printable(note)}."
            yield Problem(
                StandCause.NO_FOLDER,
                f"The folder {printable(root)} held photos that are not stored, and is missing.",
                fix,
            )
    for copy in state.set_aside.glob("*/*.copy"):
        fix = "Open it as a picture. If it is worth keeping, move it to the watched folder as a .jpg; else delete it."
        yield Problem(
            StandCause.UNKNOWN, f"The safety copy {printable(copy)} could not be read, and may be a photo's last.", fix
        )


def _add_spool(status: Status, state: StateDir, in_folders: dict[str, Waiting]) -> list[Waiting]:
    """Every waiting photo once: those in the spool, and files that it has not taken yet."""
    in_spool: dict[str, Waiting] = {}
    try:
        with closing(Records.open(state.records)) as records:
            for shot_id, path, size, seen_at in records.waiting_files():
                in_spool[shot_id] = Waiting(size, seen_at)
                in_folders.pop(path, None)
            tallies = records.tallies()
        unrecorded = [shot_id for shot_id, _ in copies.listed(state.copies) if shot_id not in in_spool]
    except (sqlite3.Error, OSError, UnicodeError) as error:
        why = error if os.path.exists(state.records) else "there are none, or this user may not see them"
        status.doubts.append(
            Problem(StandCause.RECORDS, f"The records in {printable(state.root)} cannot be read: {why}.", MEND_RECORDS)
        )
        return list(in_folders.values())
    status.stored = sum(tally.stored for tally in tallies)
    this_event = [tally for tally in tallies if tally.event == status.event]
    status.stored_this_event = sum(tally.stored for tally in this_event)
    status.cameras = [Camera(each.camera, each.photos, each.last_seen_at) for each in this_event if each.camera]
    # A copy that is not on record yet is most likely of a file that was just counted.
    strays = max(len(unrecorded) - len(in_folders), 0)
    return [*in_spool.values(), *in_folders.values(), *[Waiting(0, time.time())] * strays]


def _add_notices(status: Status, settings: Settings, free_bytes: list[int | None]) -> None:
    with suppress(OSError):
        free_bytes.append(shutil.disk_usage(settings.state_dir).free)
    status.disk_free_bytes = min((free for free in free_bytes if free is not None), default=None)
    if status.disk_free_bytes is not None and status.disk_free_bytes < settings.min_free_mb * 10**6:
        text = f"The disk is nearly full: {status.disk_free_bytes / 1e6:,.0f} MB free."
        status.notices.append(Problem(StandCause.LOW_DISK, text, MAKE_ROOM))
    if off := runtime_status.clock_error(status.clock_skew_s):
        text = f"The stand's clock is {off}."
        status.notices.append(
            Problem(ServerCause.CLOCK, text, "Set the clock when you can. Uploads use the server's time meanwhile.")
        )
