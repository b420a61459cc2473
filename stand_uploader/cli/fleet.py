"""`fleet`: one line a stand, from the heartbeats in the bucket."""

import json
from argparse import Namespace

from stand_uploader.cli.table import shortened, table
from stand_uploader.office import schedule, times
from stand_uploader.office.fleet import Stand, survey
from stand_uploader.s3.objects import Objects
from stand_uploader.settings import Source
from stand_uploader.text import count, duration

HEADINGS = ("STAND", "LAST SEEN", "EVENT", "VERSION", "STORED", "WAITING", "OLDEST", "FAILED", "DISK", "PACK UP")
BOOKING_HEADINGS = ("BOOKED NOW", "NEXT", "RECEIVED")
WIDEST_CELL, WIDEST_NOTE = 32, 120


def main(arguments: Namespace, source: Source) -> int:
    office = source.office()
    objects = Objects(office.store)
    stands = [each for each in survey(objects, office.layout, schedule.read(objects)) if each.is_in_service]
    print(json.dumps([stand.to_json() for stand in stands], indent=2) if arguments.json else describe(stands))
    return 0 if stands and all(stand.safe_to_pack_up and not stand.flags for stand in stands) else 1


def describe(stands: list[Stand]) -> str:
    if not stands:
        return "No stand has sent a heartbeat to this bucket. A stand sends them when HEARTBEAT_S is set."
    has_bookings = any(stand.is_booked for stand in stands)
    headings = [*HEADINGS, *(BOOKING_HEADINGS if has_bookings else ()), "NOTES"]
    rows = [[*_cells(stand), *(_booking_cells(stand) if has_bookings else ()), _notes(stand)] for stand in stands]
    lines = table(headings, rows)
    safe, flagged = sum(stand.safe_to_pack_up for stand in stands), sum(bool(stand.flags) for stand in stands)
    return "\n".join([*lines, "", f"{count(len(stands), 'stand')}: {safe:,} safe to pack up, {flagged:,} flagged."])


def _cells(stand: Stand) -> list[str]:
    cells = [stand.stand_id, "-" if stand.last_seen_s is None else f"{duration(stand.last_seen_s)} ago"]
    if beat := stand.beat:
        cells += [
            shortened(beat.event or "-", WIDEST_CELL),
            shortened(beat.version, WIDEST_CELL),
            f"{beat.stored:,}",
            f"{beat.waiting:,}",
            "-" if beat.oldest_waiting_s is None else duration(beat.oldest_waiting_s),
            f"{beat.failed:,}",
            "-" if beat.disk_free_bytes is None else f"{beat.disk_free_bytes / 1e9:,.1f} GB",
        ]
    verdict = "safe" if stand.safe_to_pack_up else "not safe" if beat and not beat.safe_to_pack_up else "unknown"
    return [*cells, *["-"] * (len(HEADINGS) - len(cells) - 1), verdict]


def _booking_cells(stand: Stand) -> list[str]:
    present, coming = stand.booking_at(stand.now), stand.next_booking
    return [
        shortened(present.event, WIDEST_CELL) if present else "-",
        f"{shortened(coming.event, WIDEST_CELL)}, {times.local(coming.starts_at)}" if coming else "-",
        {True: "yes", False: "no", None: "-"}[stand.has_received],
    ]


def _notes(stand: Stand) -> str:
    notes = [f"! {text}" for text in stand.flags.values()]
    if stand.beat and stand.beat.stopped and "stopped" not in stand.flags:
        notes.append("stopped")
    if stand.has_orders_left:
        notes.append("has yet to apply an erasure or a move")
    if stand.beat and stand.beat.problem and "twin" not in stand.flags:
        notes.append(stand.beat.problem)
    return "  ".join(shortened(note, WIDEST_NOTE) for note in notes)
