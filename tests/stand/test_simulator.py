from collections import Counter
from typing import get_args

import pytest

from stand_uploader.stand.core import connection, lifecycle
from stand_uploader.stand.core.engine import Engine
from stand_uploader.stand.core.messages import Message
from tests.support.mutants import MUTANTS
from tests.support.simulator.simulation import Simulation
from tests.support.simulator.world import BOOKINGS

SEEDS = range(60)


def spy(monkeypatch, owner, name, describe):
    """The set that gets a description of each call."""
    seen, original = set(), getattr(owner, name)

    def spying(first, second, *others):
        seen.add(describe(first, second))
        return original(first, second, *others)

    monkeypatch.setattr(owner, name, spying)
    return seen


def test_the_promises_hold(tmp_path, monkeypatch):
    """It also checks that these seeds reach all that there is to reach."""
    to_engine = spy(monkeypatch, Engine, "handle", lambda _, message: type(message))
    to_photo = spy(monkeypatch, lifecycle, "step", lambda _, message: type(message))
    ways = spy(monkeypatch, connection.Connection, "_enter", lambda machine, state: (machine.state, state))
    events, verdicts = set(), Counter()
    for seed in SEEDS:
        run = Simulation(seed, tmp_path).run()
        events |= {event for places in run.world.originals.values() for _, event in places}
        verdicts += run.verdicts
    assert to_engine | to_photo == set(get_args(Message))
    assert ways == connection.TRANSITIONS.keys()
    assert events >= {"unsorted", *(booking.event for booking in BOOKINGS)}
    assert verdicts[True] and verdicts[False]


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ("a file is moved before its proof is saved", "moved before its proof is saved"),
        ("the result of a stale job counts", "an object is missing|its old name|another event's logo"),
        ("the drain never waits", "the drain does not wait"),
        ("a repeat trusts an object that is missing", "an object is missing"),
        ("no contact is made after an outage", "before the office is heard"),
        ("waiting photos count as safe", '"safe" is wrong'),
    ],
)
def test_it_catches_a_planted_fault(tmp_path, monkeypatch, fault, finding):
    MUTANTS[fault].plant(monkeypatch.setattr)
    with pytest.raises(AssertionError, match=finding):
        for seed in SEEDS:
            Simulation(seed, tmp_path).run()
