"""`fleet`: one line a stand, from the heartbeats in the bucket."""

import json
from argparse import Namespace

from stand_uploader.office.fleet import Stand, survey
from stand_uploader.settings import Source
from stand_uploader.text import count, duration, printable

HEADINGS = ("STAND", "LAST SEEN", "EVENT", "VERSION", "STORED", "WAITING", "OLDEST", "FAILED", "DISK", "PACK UP")
WIDEST_CELL, WIDEST_NOTE = 32, 120


def main(arguments: Namespace, source: Source) -> int:
    stands = survey(source.office())
    print(json.dumps([stand.to_json() for stand in stands], indent=2) if arguments.json else describe(stands))
    return 0 if stands and all(stand.safe_to_pack_up and not stand.flags for stand in stands) else 1


def describe(stands: list[Stand]) -> str:
    if not stands:
        return "No stand has sent a heartbeat to this bucket. A stand sends them when HEARTBEAT_S is set."
    rows = [[*HEADINGS, "NOTES"], *([*_cells(stand), _notes(stand)] for stand in stands)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    safe, flagged = sum(stand.safe_to_pack_up for stand in stands), sum(bool(stand.flags) for stand in stands)
    return "\n".join([*lines, "", f"{count(len(stands), 'stand')}: {safe:,} safe to pack up, {flagged:,} flagged."])


def _cells(stand: Stand) -> list[str]:
    cells = [stand.stand_id, "-" if stand.last_seen_s is None else f"{duration(stand.last_seen_s)} ago"]
    if beat := stand.beat:
        cells += [
            _short(beat.event or "-", WIDEST_CELL),
            _short(beat.version, WIDEST_CELL),
            f"{beat.stored:,}",
            f"{beat.waiting:,}",
            "-" if beat.oldest_waiting_s is None else duration(beat.oldest_waiting_s),
            f"{beat.failed:,}",
            "-" if beat.disk_free_bytes is None else f"{beat.disk_free_bytes / 1e9:,.1f} GB",
        ]
    verdict = "safe" if stand.safe_to_pack_up else "not safe" if beat and not beat.safe_to_pack_up else "unknown"
    return [*cells, *["-"] * (len(HEADINGS) - len(cells) - 1), verdict]


def _notes(stand: Stand) -> str:
    notes = [f"! {text}" for text in stand.flags.values()]
    if stand.beat and stand.beat.stopped and "stopped" not in stand.flags:
        notes.append("stopped")
    if stand.beat and stand.beat.problem and "twin" not in stand.flags:
        notes.append(stand.beat.problem)
    return "  ".join(_short(note, WIDEST_NOTE) for note in notes)


def _short(text: str, width: int) -> str:
    text = printable(text)
    return text if len(text) <= width else text[: width - 3] + "..."
