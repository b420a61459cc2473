"""Runs of photos with no long gap, each of which is likely one client's."""

from collections.abc import Iterable

from stand_uploader.office import times
from stand_uploader.office.catalog import Item, grouped

GAP_S = 8 * 3600


def stretches(originals: Iterable[Item]) -> list[list[Item]]:
    """A picture that was put in the bucket by hand has no date to go by, and is left out."""
    found: list[list[Item]] = []
    for each in sorted((each for each in originals if each.photo), key=lambda each: each.time):
        if not found or each.time - found[-1][-1].time > GAP_S:
            found.append([])
        found[-1].append(each)
    return found


def stretches_by_stand(originals: Iterable[Item]) -> list[list[Item]]:
    by_stand = grouped(originals, lambda each: each.stand_id)
    return [stretch for stand_id in sorted(by_stand) for stretch in stretches(by_stand[stand_id])]


def as_options(stretch: list[Item]) -> str:
    return f"--from {times.as_option(stretch[0].time)} --until {times.as_option(stretch[-1].time + 60)}"
