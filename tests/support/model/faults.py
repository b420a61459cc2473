"""Behaviour of release 0.2, put back into today's code, to show that the model run catches it."""

from contextlib import ExitStack
from typing import NamedTuple
from unittest.mock import patch

from tests.support import model
from tests.support.rigged import rigged

OFFICE = "stand_uploader.office"


class Fault(NamedTuple):
    finding: str  # how the model's complaint begins
    steps: str  # kinds of step that bring it out soon
    in_the_office: tuple = ()  # pairs of a name and what replaces it
    on_the_stands: str | None = None  # one of the rigs in rigged.py


FAULTS = {
    "the-folder-decides": Fault(
        "a client gets a wrong photo", "shoot edit edit edit", ((f"{OFFICE}.rule._doubt", lambda *_: None),)
    ),
    "a-decision-is-carried-out-once": Fault(
        "a photo is not where it belongs|an erased photo remains",
        "delay_originals shoot shoot shoot move move erase",
        ((f"{OFFICE}.index.photos.PhotoIndex.leftovers", lambda _: set()), (f"{OFFICE}.index.decided.WATCH_S", -60)),
    ),
    "a-withdrawal-waits-for-a-heartbeat": Fault(
        "a stand is green too soon", "shoot withdraw", on_the_stands="without_sending_withdrawals"
    ),
    "a-stand-s-clock-is-believed": Fault(
        "a photo has a wrong time", "kill_a_stand kill_a_stand shoot shoot", on_the_stands="believing_file_dates"
    ),
}


def run_with(fault, server, folder, seed, kinds):
    with ExitStack() as stack:
        for name, replacement in (*fault.in_the_office, ("tests.support.model.checks.SETTLE_S", 30)):
            stack.enter_context(patch(name, replacement))
        model.run(server, folder, seed, kinds, rigged(fault.on_the_stands) if fault.on_the_stands else ())
