from dataclasses import replace

import pytest

from stand_uploader.stand.core import lifecycle
from stand_uploader.stand.core.addresses import AddressBook
from stand_uploader.stand.core.photo_table import PhotoTable
from tests.support.simulator.simulation import Simulation


def simulate(seeds):
    for seed in seeds:
        Simulation(seed).run(800)


def test_the_promises_hold():
    simulate(range(25))


def store_after_the_first_object(change, server_time):
    if change.state.record.preview_stored:
        change._store(server_time)


def next_client_is_a_correction(book, photo):
    return replace(photo, bucket=book.present.bucket)


def rest_for_ever(change, job, _seconds):
    change.state = change.state._replace(resting=change.state.resting | {job})


FAULTS = {
    "a file is moved unproven": (lifecycle._Change, "_end_if_done", store_after_the_first_object),
    "a photo is doubled|another client's bucket": (AddressBook, "corrected", next_client_is_a_correction),
    "memory grows with the backlog": (PhotoTable, "_let_go", lambda table, state: None),
    "it never finishes": (lifecycle._Change, "_rest", rest_for_ever),
    "an unwanted photo is sent": (lifecycle._Change, "_stop_if_unwanted", lambda change: None),
}


@pytest.mark.parametrize("finding", FAULTS)
def test_it_catches_a_planted_fault(monkeypatch, finding):
    monkeypatch.setattr(*FAULTS[finding])
    with pytest.raises(AssertionError, match=finding):
        simulate(range(25))
