"""Runs of photos with no long gap, each of which is likely one client's."""

from collections.abc import Iterable

from stand_uploader.office import times
from stand_uploader.office.photo import Photo
from stand_uploader.office.work import grouped

GAP_S = 8 * 3600


def stretches(originals: Iterable[Photo]) -> list[list[Photo]]:
    """A picture that was put in the bucket by hand has no date to go by, and is left out."""
    found: list[list[Photo]] = []
    for each in sorted((each for each in originals if each.id.stand_id), key=lambda each: each.own_date):
        if not found or each.own_date - found[-1][-1].own_date > GAP_S:
            found.append([])
        found[-1].append(each)
    return found


def stretches_by_stand(originals: Iterable[Photo]) -> list[list[Photo]]:
    by_stand = grouped(originals, lambda each: each.id.stand_id)
    return [stretch for stand_id in sorted(by_stand) for stretch in stretches(by_stand[stand_id])]


def as_options(stretch: list[Photo]) -> str:
    return f"--from {times.as_option(stretch[0].own_date)} --until {times.as_option(stretch[-1].own_date + 60)}"
