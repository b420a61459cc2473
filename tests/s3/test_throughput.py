import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stand_uploader.protocol.photo import Transfer
from stand_uploader.s3.progress import Progress, Span
from stand_uploader.s3.throughput import Throughput, Waste

MB = 10**6


def measured(bytes_per_s, seconds=1):
    throughput = Throughput()
    for _ in range(seconds):
        throughput.carried(bytes_per_s, sending_s=1, total_s=1.2, at_once=1)
    return throughput


def test_a_good_or_unmeasured_connection_takes_whole_photos_side_by_side():
    for throughput in Throughput(), measured(5 * MB):
        assert (throughput.fits(10 * MB), throughput.lanes) == (True, math.inf)


def test_pieces_take_a_second_grow_while_nothing_drops_and_shrink_when_something_does():
    assert measured(MB // 2).piece_size(5 * MB) == MB // 2
    assert not measured(MB // 2).fits(5 * MB)
    calm = measured(MB // 2, seconds=60)
    assert calm.fits(5 * MB)
    calm.cut(5 * MB, began=0, now=1, for_its_size=False)
    assert (calm.fits(MB), calm.piece_size(5 * MB)) == (False, MB // 2)


def test_one_drop_sets_no_limit_on_size_but_cuts_in_a_row_do():
    throughput = measured(5 * MB)
    for began in 0, 0.5, 0.9:
        throughput.cut(4 * MB, began=began, now=1, for_its_size=False)
    assert throughput.fits(4 * MB)
    throughput.cut(4 * MB, began=2, now=3, for_its_size=False)
    assert (throughput.fits(4 * MB), throughput.piece_size(4 * MB)) == (False, 2 * MB)


def test_a_proxy_that_swallows_the_body_does_not_pass_for_a_fast_connection():
    throughput = Throughput()
    throughput.carried(MB, sending_s=0.01, total_s=30, at_once=1)
    assert not throughput.fits(MB)


@pytest.mark.parametrize(("most_bytes_per_s", "lanes"), [(100_000, 1), (200_000, 2), (10 * MB, 3)])
def test_more_requests_send_at_once_only_if_that_raises_the_total(most_bytes_per_s, lanes):
    throughput = measured(100_000)
    for _ in range(300):
        total = min(100_000 * throughput.lanes, most_bytes_per_s)
        throughput.moved(total // 10, after_s=0.1, at_once=throughput.lanes)
    assert throughput.lanes == lanes


def test_one_drop_that_cuts_several_requests_earns_no_rest():
    waste = Waste()
    for now in 10.0, 10.1, 10.2, 10.3:
        waste.cut(5 * MB, MB, 2, now)
    assert waste.rest_s(5 * MB, 10.4) == 0
    assert waste.rest_s(5 * MB, 9.9) == 0  # another thread read the clock just before the cut


def test_an_hour_of_drops_costs_few_tries_and_one_success_ends_the_rests():
    waste, now, tries = Waste(), 0, 0
    while now < 3600:
        now += waste.rest_s(20 * MB, now) + 20
        waste.cut(20 * MB, 10 * MB, 20, now)
        tries += 1
    assert tries <= 10
    assert waste.rest_s(20 * MB, now) > 0 == waste.rest_s(MB, now)
    waste.carried(15 * MB)
    assert waste.rest_s(20 * MB, now) == 0


def test_one_slow_try_after_many_quick_ones_earns_no_long_rest():
    waste, now = Waste(), 0
    for seconds in [0.01] * 9 + [1]:
        now += waste.rest_s(MB, now) + 1 + seconds
        waste.cut(MB, MB, seconds, now)
    assert 2 < waste.rest_s(MB, now) < 10


@given(st.lists(st.sampled_from(["kept", "on its way", "unsent"]), min_size=1, max_size=8))
def test_the_first_gap_is_the_first_unsent_stretch(states):
    def spans(state):
        return [Span(at, at + 1, "id") for at, each in enumerate(states) if each == state]

    progress = Progress("bucket", "name", "piece", spans=spans("kept"))
    gap = Progress.of(progress.transfer).first_gap(len(states), spans("on its way"))
    if "unsent" not in states:
        assert gap is None
    else:
        assert gap.start == states.index("unsent")
        assert set(states[gap.start : gap.end]) == {"unsent"}
        assert states[gap.end : gap.end + 1] != ["unsent"]


@pytest.mark.parametrize("text", ["", "{", "[]", "7", '{"version": 2}', '{"version": 1}'])
def test_progress_that_cannot_be_read_means_starting_again(text):
    assert Progress.of(Transfer(5, text)) is None


def test_pieces_grow_for_a_server_that_joins_slowly_but_not_for_one_late_answer():
    throughput = measured(MB // 2)
    throughput.appended(30)
    assert throughput.piece_size(5 * MB) == MB // 2
    throughput.appended(2)
    throughput.appended(2)
    assert throughput.piece_size(5 * MB) > MB
