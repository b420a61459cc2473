"""`verify`: is every photo that the records call stored still in the bucket, unchanged?"""

import shlex
from argparse import Namespace
from collections import Counter
from functools import partial
from urllib.parse import unquote

from stand_uploader.cli.options import event_option
from stand_uploader.cli.progress_bar import ProgressBar
from stand_uploader.settings import Settings, Source
from stand_uploader.stand.status import assess
from stand_uploader.stand.status.watched import LISTING_S
from stand_uploader.stand.storage import stored_files
from stand_uploader.stand.storage.database import accounts
from stand_uploader.stand.storage.database.ledger import Ledger
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.state_dir import StateDir, become_owner
from stand_uploader.stand.verifier import FORGOTTEN, Result, Verifier
from stand_uploader.text import MOST_NAMED, count, printable
from stand_uploader.threads import within

REPAIRABLE = "Run `stand-uploader verify --repair` to upload them again from the stand's files."


def main(arguments: Namespace, source: Source) -> int:
    settings = source.stand()
    state = StateDir(settings.state_dir)
    forget = None if arguments.forget is None else event_option("--forget", arguments.forget)
    outcomes, deleted = Counter[str](), []
    listed: dict[str, list[Result]] = {"wrong": [], "repaired": [], "unchecked": []}
    with stored_files.reading(state) as records, ProgressBar("Verifying", accounts.count_stored(records)) as progress:
        for result in Verifier(settings, records, repair=arguments.repair, forget=forget).results():
            progress.tick()
            if result.outcome == "forgotten":
                deleted.append(result.photo.sha256)
                continue
            outcomes[result.outcome] += 1
            if result.outcome in listed and outcomes[result.outcome] <= MOST_NAMED:
                listed[result.outcome].append(result)
        unrecorded = _count_unrecorded(records, settings)

    status = assess(settings)
    lines = [_verdict(outcomes), *_advice(listed["wrong"], listed["unchecked"], status.event)]
    if unrecorded:
        lines += [f"Not checked: {count(unrecorded, 'file')} in processed/ with no record. Keep a copy of that folder."]
    if not status.safe_to_pack_up:
        lines += [f"{status.verdict} See `stand-uploader status`."]
    if deleted:
        become_owner(settings.state_dir)
        Ledger(state).change(FORGOTTEN, frozenset(deleted).union)
    if forget is not None:
        lines += [
            f"From now on, {count(len(deleted), 'missing photo')} of that event will count as deleted on purpose."
        ]
    for outcome in ("wrong", "repaired"):
        if listed[outcome]:
            lines += ["", *map(_line, listed[outcome])]
        if outcomes[outcome] > MOST_NAMED:
            lines += [f"And {outcomes[outcome] - MOST_NAMED:,} more."]
    print("\n".join(map(printable, lines)))
    return 0 if status.safe_to_pack_up and not (outcomes["wrong"] or outcomes["unchecked"]) else 1


def _count_unrecorded(records: Records, settings: Settings) -> int:
    try:
        return within(LISTING_S, partial(stored_files.count_unrecorded, records, settings.folders), about=records)
    except TimeoutError:
        return 0  # a dead share, which the stand's verdict names


def _verdict(outcomes: Counter[str]) -> str:
    total = count(outcomes.total(), "stored photo")
    faults = {"missing or different": outcomes["wrong"], "could not be checked": outcomes["unchecked"]}
    repaired = f", {outcomes['repaired']:,} repaired" if outcomes["repaired"] else ""
    if why := ", ".join(f"{number:,} {fault}" for fault, number in faults.items() if number):
        return f"Not verified: of {total}, {why}{repaired}."
    return f"Verified: the bucket matches the records of {total}{repaired}."


def _advice(wrong: list[Result], unchecked: list[Result], present_event: str) -> list[str]:
    lines = [f"{each.obstacle.text} {each.obstacle.fix}" for each in unchecked if each.obstacle]
    missing = [each.photo for each in wrong if each.is_missing]
    if missing:
        lines += [
            "If someone deleted a photo on purpose, do not repair it: the office removes every copy with"
            " `stand-uploader erase KEY`."
        ]
    lines += [each.obstacle.fix if each.obstacle else REPAIRABLE for each in wrong]
    if old := next((each for each in missing if each.event != present_event), None):
        lines += [f"If an old event was cleared away, run `stand-uploader verify --forget {shlex.quote(old.event)}`."]
    return list(dict.fromkeys(lines))


def _line(result: Result) -> str:
    about = f"{unquote(result.photo.original_name)} ({result.photo.full_object}): {result.faults}."
    if result.outcome == "repaired":
        return f"Repaired {about}"
    return f"{about} {result.obstacle.text}" if result.obstacle else about
