"""Reads the options that the office's commands share."""

import math
from argparse import Namespace
from collections.abc import Callable
from typing import TypeVar

from stand_uploader.office import times
from stand_uploader.office.catalog import Filter
from stand_uploader.settings import WrongSettings, values

T = TypeVar("T")


def option(name: str, read: Callable[[str], T], given: str) -> T:
    try:
        return read(given)
    except ValueError as wanted:
        raise WrongSettings([f"{name}: {wanted}"]) from None


def event_option(name: str, given: str) -> str:
    """An empty name stands for the photos that have no event."""
    return option(name, values.prefix, given) if given else ""


def photo_filter(arguments: Namespace) -> Filter:
    only = Filter(
        stand_id="" if arguments.stand is None else option("--stand", values.stand_id, arguments.stand),
        since=-math.inf if arguments.since is None else option("--from", times.parse, arguments.since),
        until=math.inf if arguments.until is None else option("--until", times.parse, arguments.until),
    )
    check_order(only.since, only.until)
    return only


def check_order(since: float, until: float) -> None:
    if since >= until:
        raise WrongSettings(["--until: must be later than --from"])
