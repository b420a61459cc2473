"""`status`: can I pack up? The verdict first, then what to do."""

import json
import sys
import time
from argparse import Namespace

from stand_uploader.cli.progress_bar import ProgressBar
from stand_uploader.errors import ServerCause
from stand_uploader.settings import Settings, Source
from stand_uploader.stand.status import LINK, Status, assess, events
from stand_uploader.stand.storage.failure_files import Failure
from stand_uploader.text import MOST_LISTED, count, duration, listed, printable
from stand_uploader.threads import pause

NEXT_LINE = "\n" + " " * 9  # under the labels' text


def main(arguments: Namespace, source: Source) -> int:
    settings = source.stand()
    status = wait(settings) if arguments.wait else assess(settings)
    print(json.dumps(status.to_json(), indent=2) if arguments.json else describe(status))
    return 0 if status.safe_to_pack_up else 1


def wait(settings: Settings) -> Status:
    """Returns once nothing waits, or there is no service to wait for."""
    status = assess(settings)
    while status.is_sending:
        for problem in status.problems:  # a bar that stands still should say why
            print(f"{problem.text}\n  {problem.fix}", file=sys.stderr)
        status = _follow(settings, status)
    return status


def _follow(settings: Settings, status: Status) -> Status:
    """Shows the bar until the wait is over, or there is something new to do about it."""
    total, told = status.waiting, {problem.fix for problem in status.problems}
    with ProgressBar("Uploading", total) as progress:
        while status.is_sending and told.issuperset(problem.fix for problem in status.problems):
            pause(0.5)
            before, status = status, assess(settings)
            total += max(status.waiting - before.waiting, 0)
            progress.show(total - status.waiting, total, status.seconds_left)
    return status


def describe(status: Status) -> str:
    lines = [status.verdict, status.instruction, ""]
    lines += [f"{label:<9}{text}" for label, text in _facts(status).items() if text]
    if status.failures:
        lines += ["", *describe_failures(status.failures, MOST_LISTED)]
        are_sound = all(each.reason.kind == "refused" for each in status.failures)
        giving_up = "" if are_sound else "; `retry --dismiss NAME` gives a broken one up"
        lines.append(f"  `stand-uploader retry` sends failed photos again{giving_up}.")
    for problem in status.problems:
        if problem.text not in status.verdict or problem.fix != status.instruction:  # else it is in the first two lines
            lines += ["", problem.text, f"  {problem.fix}"]
    return "\n".join(lines)


def describe_failures(failures: list[Failure], most: int) -> list[str]:
    lines = [printable(f"Failed: {each.reason.name}: {each.reason.reason}") for each in failures[:most]]
    if len(failures) > most:
        lines.append(f"And {len(failures) - most:,} more.")
    return lines


def _server(status: Status) -> str:
    """A server that answers, but has no bucket or no room, is waited for like an outage."""
    answers = status.holdup and status.holdup.cause in (ServerCause.NO_BUCKET, ServerCause.SERVER_FULL)
    return "cannot store photos" if answers else LINK[status.link]


def _facts(status: Status) -> dict[str, str]:
    now, ignored = time.time(), status.ignored_files
    photos = f"{status.stored_this_event:,} stored, {status.waiting:,} waiting"
    if status.oldest_waiting_s:
        photos += f" (the oldest for {duration(status.oldest_waiting_s)})"
    photos += f", {len(status.failures):,} failed"
    if status.withdrawn:
        photos += f", {status.withdrawn:,} withdrawn"
    cameras = (
        f"{each.name}: {count(each.photos, 'photo')}, the last {duration(max(now - each.last_photo_at, 0))} ago"
        for each in status.cameras
    )
    delays = (
        f"In {folder}, a photo is lost unseen if its name is used again within {seconds:g} s."
        for folder, seconds in status.delayed_folders.items()
    )
    bookings = events.describe(status.booking, status.next_booking, status.event_chosen) if status.booked else []
    return {
        "Stand": status.stand_id,
        "Event": printable(status.event),
        "Booking": NEXT_LINE.join(bookings),
        "Service": "running" if status.running else "not running",
        "Server": _server(status) if status.running else "",
        "Photos": photos,
        "Waiting": listed(status.waiting_files, status.waiting),
        "Cameras": NEXT_LINE.join(cameras),
        "Ignored": f"{count(len(ignored), 'file')}: {listed(ignored)}" if ignored else "",
        "Disk": "" if status.disk_free_bytes is None else f"{status.disk_free_bytes / 1e9:,.1f} GB free",
        "Caution": NEXT_LINE.join(delays),
    }
