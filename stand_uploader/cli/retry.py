"""`retry`: has the service send failed photos again and says how each ended, or gives them up."""

import io
import os
import sys
import time
from argparse import Namespace
from contextlib import redirect_stdout, suppress
from typing import NamedTuple, NoReturn

from stand_uploader import logs
from stand_uploader.cli.progress_bar import ProgressBar
from stand_uploader.cli.run import GIVE_UP_S, leave, run_once
from stand_uploader.cli.status import describe_failures
from stand_uploader.errors import UploaderError
from stand_uploader.hashing import digest
from stand_uploader.settings import Settings, Source
from stand_uploader.stand.core.addresses import Address
from stand_uploader.stand.core.model import FileStat
from stand_uploader.stand.status import assess, giving_up
from stand_uploader.stand.storage import addresses, failure_files, moves, runtime_status, stored_files
from stand_uploader.stand.storage.failure_files import Failure
from stand_uploader.stand.storage.state_dir import StateDir, become_owner
from stand_uploader.text import MOST_NAMED, count, listed, printable
from stand_uploader.threads import pause

POLL_S = 0.25
DISMISS = "If a broken file cannot be saved, `stand-uploader retry --dismiss NAME` stops counting it."


class Ending(NamedTuple):
    stored: int
    failed: list[Failure]
    waiting: int


def main(arguments: Namespace, source: Source) -> NoReturn:
    if arguments.readdress and (arguments.names or arguments.dismiss):
        print("--readdress is for all stuck photos, so it takes no NAME and no --dismiss.", file=sys.stderr)
        leave(2)
    settings = source.stand()
    become_owner(settings.state_dir)
    ending, lines = Ending(0, [], 0), []
    if arguments.dismiss:
        lines = _describe_dismissed(giving_up.dismiss(settings, arguments.names))
    elif arguments.readdress:
        ending, lines = _readdress(settings)
    elif chosen := giving_up.choose_failures(settings, arguments.names):
        ending = _send_again(settings, chosen)
        lines = _describe(ending)
    status, did_nothing = assess(settings), not lines
    lines = [*(lines or ["There are no failed photos."]), "", status.verdict]
    if arguments.readdress or not ending.failed:
        lines.append(status.instruction)
    print("\n".join(map(printable, lines)))
    # A folder that cannot be read may hold failed photos, so finding none is no success.
    leave(1 if ending.failed or ending.waiting or (status.doubts and did_nothing) else 0)


def _describe_dismissed(dismissed: giving_up.Dismissed) -> list[str]:
    failures, lines = dismissed.failures, []
    if failures:
        photos = count(len(failures), "photo")
        lines.append(f"Dismissed {photos}: nothing is deleted, and `retry NAME` still sends one.")
    if refused := sum(failure.reason.kind == "refused" for failure in failures):
        lines.append(f"That includes {count(refused, 'sound photo')} that the server refused, now no longer sent.")
    if names := [file.name for file in dismissed.unsent]:
        lines.append(f"Gave up {count(len(names), 'file')} that the stand does not upload: {listed(names)}.")
    lines += [f"The withdrawal of {photo.key} is no longer sent." for photo in dismissed.withdrawals]
    return lines + [f"The disk at {point} is no longer expected back." for point in dismissed.disks]


def _readdress(settings: Settings) -> tuple[Ending, list[str]]:
    """Has the service send stuck photos to the present bucket and stand id. If none runs, one is run here."""
    if not (old := addresses.give_up(settings)):
        return Ending(0, [], 0), ["No photo is stuck on an earlier bucket or stand id."]
    failures = giving_up.choose_failures(settings, [])
    refused = [each for each in failures if each.reason.photo and Address.of(each.reason.photo) in old]
    ending = _send_again(settings, refused)
    status, moved_at = assess(settings), time.monotonic()
    while status.running and status.waiting and status.link != "down" and time.monotonic() - moved_at < GIVE_UP_S:
        pause(POLL_S)
        before, status = status, assess(settings)
        if status.waiting_bytes != before.waiting_bytes:
            moved_at = time.monotonic()
    new = f"{settings.store.bucket} as stand {settings.stand_id}"
    lines = [f"Photos for {each.bucket} as stand {each.stand_id} now go to {new}." for each in old]
    return Ending(ending.stored, status.failures, status.waiting), lines


def _send_again(settings: Settings, chosen: list[Failure]) -> Ending:
    state, tracker = StateDir(settings.state_dir), Tracker(settings, chosen)
    for failure in chosen:
        failure.set_state("retry" if failure.file else "failed")
    if not runtime_status.read(state).running:
        logs.configure("error", settings.log_format)
        with redirect_stdout(io.StringIO()):  # it would print a verdict of its own
            run_once(settings)
        return tracker.look()
    runtime_status.ask_for_rescan(state)
    # A file that is cut short gets READY_TIMEOUT_S to be completed before it fails again.
    patience_s, moved_at, ending = settings.ready_timeout_s + GIVE_UP_S, time.monotonic(), tracker.look()
    with ProgressBar("Sending again", len(chosen)) as progress:
        while ending.waiting and time.monotonic() - moved_at < patience_s:
            pause(POLL_S)
            before, ending, now = ending, tracker.look(), runtime_status.read(state)
            progress.show(len(chosen) - ending.waiting, len(chosen))
            if ending.waiting != before.waiting or now.bytes_per_s:
                moved_at = time.monotonic()
            if not now.running or now.link == "down":
                break
    return ending


class Tracker:
    """Follows photos by their bytes, because a file may get another name on its way."""

    def __init__(self, settings: Settings, chosen: list[Failure]) -> None:
        self._settings = settings
        self._hashes: dict[FileStat, str] = {}
        self._lost = [failure for failure in chosen if not failure.file]
        self._wanted = [self._hash(failure) for failure in chosen if failure.file]

    def look(self) -> Ending:
        failures = {
            self._hash(each): each for each in failure_files.every_failure(self._settings) if each.counts and each.file
        }
        again = [failures[each] for each in self._wanted if each in failures and failures[each].reason.state != "retry"]
        stored = 0
        with suppress(UploaderError), stored_files.reading(StateDir(self._settings.state_dir)) as records:
            entries = (records.record(each) for each in self._wanted if each not in failures)
            stored = sum(bool(entry and entry.stored) for entry in entries)
        return Ending(stored, self._lost + again, len(self._wanted) - stored - len(again))

    def _hash(self, failure: Failure) -> str:
        with suppress(OSError), moves.open_plain(failure.file or failure.place) as file:
            if (stat := FileStat.of(os.fstat(file.fileno()))) not in self._hashes:
                self._hashes[stat] = digest(file, stat.size)
            return self._hashes[stat]
        return failure.reason.photo.sha256 if failure.reason.photo else str(failure.place)  # it has just moved on


def _describe(ending: Ending) -> list[str]:
    if not (ending.failed or ending.waiting):
        return [f"Stored {count(ending.stored, 'photo')}."]
    lines = [
        f"Not all stored: {ending.stored:,} stored, {len(ending.failed):,} failed again, {ending.waiting:,} waiting."
    ]
    lines += dict.fromkeys(failure.reason.hint for failure in ending.failed[:MOST_NAMED])
    if any(failure.reason.kind != "refused" for failure in ending.failed):
        lines.append(DISMISS)
    if ending.waiting:
        lines.append("Waiting photos go by themselves while the service runs.")
    if ending.failed:
        lines += ["", *describe_failures(ending.failed, MOST_NAMED)]
    return lines
