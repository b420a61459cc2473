"""Columns and lists of text for a terminal."""

import sys
from collections.abc import Iterable, Sequence

from stand_uploader.text import MOST_NAMED, printable


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    lines = [headings, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def shortened(text: str, width: int) -> str:
    text = printable(text)
    return text if len(text) <= width else text[: width - 3] + "..."


def remark(label: str, *lines: str) -> None:
    """On standard error. A long list is cut short."""
    for line in lines[:MOST_NAMED]:
        print(f"{label}: {printable(line)}", file=sys.stderr)
    if len(lines) > MOST_NAMED:
        print(f"{label}: {len(lines) - MOST_NAMED:,} more.", file=sys.stderr)
