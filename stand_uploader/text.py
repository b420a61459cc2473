"""Text for people."""

from collections.abc import Sequence

MOST_LISTED = 5  # in a sentence
MOST_NAMED = 20  # on lines of their own, or in JSON


def printable(name: object) -> str:
    """A file name that is safe to show: control characters and stray bytes are spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(name))


def listed(names: Sequence[str], total: int | None = None, most: int = MOST_LISTED) -> str:
    """The first few, safe to show. `total` is for names that are only the start of a longer list."""
    shown, more = ", ".join(map(printable, names[:most])), (total or len(names)) - most
    return f"{shown} and {more:,} more" if more > 0 else shown


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def duration(seconds: float) -> str:
    for size, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= 2 * size:
            return count(round(seconds / size), unit)
    return count(round(seconds), "second")
