"""`fleet`: a line for each stand, from the heartbeats in the bucket, with its bookings and flags below it."""

import json
import textwrap
from argparse import Namespace

from stand_uploader.cli.options import finish_earlier_work, open_office
from stand_uploader.cli.table import shortened, table
from stand_uploader.office import times
from stand_uploader.office.fleet import Stand, survey
from stand_uploader.office.reconcile import instructions
from stand_uploader.office.schedule import Schedule
from stand_uploader.settings import Source
from stand_uploader.text import count, duration

HEADINGS = ("STAND", "LAST SEEN", "EVENT", "LAST PHOTO", "STORED", "WAITING", "RECEIVED", "PACK UP")
COLUMNS, WIDEST_NAME, WIDEST_NUMBER, WIDEST_NOTE = 100, 16, 7, 300


def main(arguments: Namespace, source: Source) -> int:
    office = open_office(source)
    instructions.read_all(office)
    finish_earlier_work(office)
    stands = [each for each in survey(office) if each.is_in_service]
    if arguments.json:
        print(json.dumps([stand.to_json() for stand in stands], indent=2))
    else:
        print(describe(stands, office.schedule))
    return 0 if stands and all(stand.safe_to_pack_up and not stand.flags for stand in stands) else 1


def describe(stands: list[Stand], schedule: Schedule) -> str:
    if not stands:
        return "No stand has sent a heartbeat to this bucket. A stand sends them when HEARTBEAT_S is set."
    heading, *rows = table(HEADINGS, map(_cells, stands))
    lines = [heading]
    for stand, row in zip(stands, rows, strict=True):
        notes = (shortened(note, WIDEST_NOTE) for note in _notes(stand, schedule))
        lines += [row, *(textwrap.fill(note, COLUMNS, initial_indent="  ", subsequent_indent="    ") for note in notes)]
    safe, flagged = sum(stand.safe_to_pack_up for stand in stands), sum(bool(stand.flags) for stand in stands)
    return "\n".join([*lines, "", f"{count(len(stands), 'stand')}: {safe:,} safe to pack up, {flagged:,} flagged."])


def _cells(stand: Stand) -> list[str]:
    beat = stand.beat
    return [
        shortened(stand.stand_id, WIDEST_NAME),
        _age(stand, stand.last_seen),
        shortened((beat and beat.event) or "-", WIDEST_NAME),
        _age(stand, stand.last_photo_at),
        *([shortened(f"{each:,}", WIDEST_NUMBER) for each in (beat.stored, beat.waiting)] if beat else ["-", "-"]),
        {True: "yes", False: "no", None: "-"}[stand.has_received],
        "safe" if stand.safe_to_pack_up else "not safe" if beat and not beat.safe_to_pack_up else "unknown",
    ]


def _age(stand: Stand, moment: float | None) -> str:
    return "-" if moment is None else duration(max(stand.now - moment, 0))


def _notes(stand: Stand, schedule: Schedule) -> list[str]:
    notes = [f"! {text}" for text in stand.flags.values()]
    if present := stand.booking_at(stand.now):
        notes.append(f"booked now: {present.event}")
    if coming := stand.next_booking:
        notes.append(f"next: {coming.event}, {times.local(coming.starts_at, schedule.events[coming.event].zone)}")
    if stand.has_orders_left:
        notes.append("has yet to apply an erasure or a move")
    if not (beat := stand.beat):
        return notes
    if beat.problem and "twin" not in stand.flags:
        notes.append(beat.problem)
    facts = [
        f"stand {stand.stand_id}" if len(stand.stand_id) > WIDEST_NAME else "",
        f"on {beat.event}" if len(beat.event) > WIDEST_NAME else "",
        f"release {shortened(beat.version, WIDEST_NAME)}",
        "" if beat.disk_free_bytes is None else f"{beat.disk_free_bytes / 1e9:,.1f} GB free",
        f"{beat.failed:,} failed" if beat.failed else "",
        "" if beat.oldest_waiting_s is None else f"the oldest has waited {duration(beat.oldest_waiting_s)}",
        "stopped" if beat.stopped and "stopped" not in stand.flags else "",
    ]
    return [*notes, ", ".join(filter(None, facts))]
