"""The office and two stands together, through steps in any order. `scripts/soak model` runs many more."""

import pytest

from tests.support import model
from tests.support.model.faults import FAULTS, run_with

pytestmark = [pytest.mark.needs("faketime"), pytest.mark.timeout(400)]


@pytest.mark.long
def test_no_client_gets_a_wrong_photo_and_every_decision_is_carried_out(minio, tmp_path):
    """In so short a run, the first three kinds might otherwise come when they find nothing to act on."""
    model.run(minio, tmp_path, 1, ["withdraw", "hold", "accept", *model.shuffled(1, 20)])


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_it_catches_the_behaviour_of_release_2(minio, tmp_path, name):
    with pytest.raises(AssertionError, match=FAULTS[name].finding):
        run_with(FAULTS[name], minio, tmp_path, 1, FAULTS[name].steps.split() * 4)
