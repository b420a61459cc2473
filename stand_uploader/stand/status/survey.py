"""Gathers the facts for the verdict, in the order in which a photo moves: folders, records, failed/.

Each file must be found to be stored, excluded, given up or no photo. Any other counts as waiting or failed, or
becomes a doubt: a problem that keeps the stand from being safe to pack up. A notice is a problem that does not.
"""

import heapq
import os
import shutil
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial

from stand_uploader.errors import MEND_RECORDS, Problem, StandCause
from stand_uploader.settings import Settings
from stand_uploader.stand import state_change
from stand_uploader.stand.guests.evening import tonight
from stand_uploader.stand.status import notices, pairing, unfinished, unsent, watched
from stand_uploader.stand.status.events import events_of
from stand_uploader.stand.status.verdict import Status
from stand_uploader.stand.status.watched import LISTING_S, SEE_MORE, Contents, Waiting
from stand_uploader.stand.storage import addresses, calendar, copies, failure_files, runtime_status
from stand_uploader.stand.storage.database import accounts, gallery
from stand_uploader.stand.storage.database.lookup import Evening
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.failure_files import Failure
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.text import MOST_NAMED, printable
from stand_uploader.threads import within

OLD_SETTINGS = Problem(
    StandCause.OLD_SETTINGS,
    "The service is still running with other folder settings.",
    "Restart it; on an installed stand, run `sudo scripts/install` again.",
)


def assess(settings: Settings) -> Status:
    state = StateDir(settings.state_dir)
    status = _from_the_service(settings)
    found = [watched.survey(folder, settings) for folder in settings.folders]
    for contents in found:
        status.ignored_files += contents.ignored
        status.doubts += contents.doubts
        status.failures += [failure for failure in contents.failures if failure.counts]
    waiting = {path: file for contents in found for path, file in contents.waiting.items()}
    try:
        with closing(Records.open(state.records)) as records:
            _add_totals(status, records, tonight(settings))
            _add_waiting(status, _with_picked_up(waiting, state, records))
            _add_unaccounted(status, settings, found, records)
            status.doubts += unfinished.withdrawals(state, records, status.notices)
    except (sqlite3.Error, OSError, UnicodeError) as error:
        why = error if os.path.exists(state.records) else "there are none, or this user may not see them"
        text = f"The records in {printable(state.root)} cannot be read: {why}."
        _add_waiting(status, list(waiting.items()))
        _add_unaccounted(status, settings, found, None)
        status.doubts.append(Problem(StandCause.RECORDS, text, MEND_RECORDS))
    status.doubts += unfinished.guest_pages(state)
    if status.safe_to_pack_up:
        # A photo may have moved to failed/ after that was listed, and before its folder was.
        for folder in settings.folders:
            status.failures += [each for each in watched.failures(folder, settings, status.doubts) if each.counts]
    _add_notices(status, settings, found)
    return status


def _from_the_service(settings: Settings) -> Status:
    now = runtime_status.read(StateDir(settings.state_dir))
    reported = [each._replace(text=printable(each.text), fix=printable(each.fix)) for each in now.problems]
    events = events_of(settings, now.event)
    status = Status(
        stand_id=settings.stand_id,
        event=events.event,
        event_chosen=events.is_chosen,
        booked=events.booked,
        booking=events.present,
        next_booking=events.upcoming,
        running=now.running,
        link=now.link,
        clock_skew_s=now.clock_skew_s,
        bytes_per_s=now.bytes_per_s,
        holdup=next((each for each in reported if now.fix and each.fix == printable(now.fix)), None),
        notices=reported,
    )
    if now.scope not in (None, runtime_status.scope_of(settings.folders)):
        status.doubts.append(OLD_SETTINGS)
    return status


def _add_totals(status: Status, records: Records, evening: Evening) -> None:
    status.stored_this_event = accounts.count_stored(records, status.event)
    status.stored = status.stored_this_event + accounts.count_stored_elsewhere(records, status.event)
    if status.booked and not (evening.is_whole and evening.event == status.event):
        status.stored_this_event = gallery.count_stored(records, evening)  # the attendant packs up after the end
    status.withdrawn = accounts.count_withdrawn(records, status.event)
    status.cameras = accounts.cameras(records, status.event)
    status.notices += notices.repeats(records, status.event)


def _with_picked_up(in_folders: dict[str, Waiting], state: StateDir, records: Records) -> list[tuple[str, Waiting]]:
    """Every waiting photo once, with its path: those that the service has picked up, and those that it has not."""
    picked_up = {id_: (path, Waiting(size, seen_at)) for id_, path, size, seen_at in records.waiting_files()}
    paths = {path for path, _ in picked_up.values()}
    unread = [(path, file) for path, file in in_folders.items() if path not in paths]
    # A safety copy that is not on record yet is most likely of a file that was just counted.
    unrecorded = [path for id_, path in copies.listed(state.copies) if id_ not in picked_up]
    only_copied = [(copies.source_name(path), Waiting(0, time.time())) for path in unrecorded[len(unread) :]]
    return [*picked_up.values(), *unread, *only_copied]


def _add_waiting(status: Status, waiting: list[tuple[str, Waiting]]) -> None:
    if oldest := heapq.nsmallest(MOST_NAMED, waiting, key=lambda each: each[1].since):
        status.waiting = len(waiting)
        status.waiting_bytes = sum(file.size for _, file in waiting)
        status.waiting_files = [os.path.basename(path) for path, _ in oldest]
        status.oldest_waiting_s = round(max(time.time() - oldest[0][1].since, 0), 1)


def _add_unaccounted(status: Status, settings: Settings, found: Sequence[Contents], records: Records | None) -> None:
    """Adds the pictures that the service will not send, and the photos that lie outside the watched folders."""

    def is_settled(sha256: str) -> bool:
        return records is not None and accounts.is_settled(records, sha256)

    def is_given_up(failure: Failure) -> bool:
        reason = failure.reason
        if reason.state != "dismissed" or reason.kind == "withdrawn" or reason.original_stored:
            return False
        return bool(failure.file or reason.kind == "lost") and not (reason.photo and is_settled(reason.photo.sha256))

    def look() -> None:
        alone = pairing.without_a_photo(found, records)
        status.unsent = unsent.not_given_up(StateDir(settings.state_dir), alone)
        times = [file.stat.changed_ns / 1e9 for file in set(alone) - set(status.unsent)]
        times += [_given_up_at(each) for contents in found for each in contents.failures if is_given_up(each)]
        since = calendar.start_of(StateDir(settings.state_dir), status.event)
        status.given_up, status.given_up_this_event = len(times), sum(at >= since for at in times)
        status.doubts += unsent.problems(status.unsent, running=status.running)
        status.doubts += unfinished.photos_out_of_reach(settings)
        if earlier := list(state_change.doubts(settings)):
            status.doubts[:0] = earlier
            status.holdup = status.holdup if status.running else earlier[0]  # starting the service would not help
        if records:
            status.notices += notices.erased_but_kept(records, found)

    try:
        within(LISTING_S, look, about=settings.state_dir)  # these folders may lie on a dead share too
    except OSError as error:
        text = f"Not every place that may hold photos can be seen: {printable(error)}."
        status.doubts.append(Problem(StandCause.FOLDER_ACCESS, text, SEE_MORE))


def _given_up_at(failure: Failure) -> float:
    with suppress(FileNotFoundError):
        return failure_files.beside(failure.place).stat().st_mtime
    return 0


def _add_notices(status: Status, settings: Settings, found: Sequence[Contents]) -> None:
    free_bytes = [contents.free_bytes for contents in found if contents.free_bytes is not None]
    with suppress(OSError):
        free_bytes.append(shutil.disk_usage(settings.state_dir).free)
    status.disk_free_bytes = min(free_bytes, default=None)
    status.notices += notices.low_disk(status.disk_free_bytes, settings.min_free_mb)
    status.notices += notices.wrong_clock(status.clock_skew_s)
    if status.waiting or status.failures:
        with suppress(OSError):  # a folder that cannot be read is a doubt already
            stuck = within(LISTING_S, partial(addresses.stuck_problems, settings), about=settings.state_dir)
            status.notices += stuck
            if stuck and not status.holdup:
                status.holdup = stuck[0]
    status.delayed_folders = notices.delayed_folders(settings)
    if in_memory := notices.in_memory(settings):
        status.in_memory = True
        if not status.safe_to_pack_up:
            status.notices.append(in_memory)
