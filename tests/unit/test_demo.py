from contextlib import ExitStack

from scripts.lib.demo import claim_port
from tests.support.waiting import free_port


def test_a_second_demo_gets_its_own_port_before_the_first_has_bound_it():
    usual = free_port()
    with ExitStack() as first, ExitStack() as second:
        assert claim_port(first, usual) == usual
        assert claim_port(second, usual) != usual
