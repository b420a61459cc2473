"""Two offices that book the same stand lose no booking, whatever the server or a proxy in front of it does."""

import threading
from contextlib import ExitStack, suppress

import pytest

from stand_uploader.protocol.bookings import Instruction, instruction_object
from tests.support import servers
from tests.support.booth import started
from tests.support.office import Office
from tests.support.proxy import Proxy

pytestmark = pytest.mark.slow


def booking(name, day):
    return "event", "add", name, "--stands", "s1", "--from", f"2031-06-{day}T17:00Z", "--until", f"2031-06-{day}T23:00Z"


def offices_at(endpoint, server, folder):
    """Two that share a bucket and nothing else, and a third that reaches the server directly."""
    bucket = server.new_bucket()
    offices = [Office(folder / f"{bucket}-{number}", server, bucket) for number in range(3)]
    for office in offices[:2]:
        office.configure(MINIO_ENDPOINT=endpoint)
    return offices


def assert_booked(office, names):
    """The instruction comes first, since any command would bring it up to date."""
    told = Instruction.decode(office.get(instruction_object("s1")).data).bookings
    assert {each.event for each in told} == names
    assert {name for name, each in office.events().items() if each["booked"]} == names


@pytest.mark.parametrize("kind", ["minio", "garage"])
def test_of_two_bookings_at_once_both_hold_unless_they_overlap(kind, minio, tmp_path):
    def write_side_by_side(exchange):
        """The first few writes of the two reach the server in pairs."""
        if exchange.method == "PUT" and len(proxy.puts()) <= 6:
            with suppress(threading.BrokenBarrierError):
                both.wait()
        exchange.forward()

    with ExitStack() as stack:
        server = stack.enter_context(servers.garage(tmp_path)) if kind == "garage" else minio
        proxy = stack.enter_context(Proxy(server.port))
        proxy.set(write_side_by_side)
        for days, how_many_hold in ((20, 21), 2), ((20, 20), 1):
            both = threading.Barrier(2, timeout=5)
            proxy.seen.clear()
            *offices, onlooker = offices_at(proxy.url, server, tmp_path)
            names = "smith", "jones"
            commands = [started(office, *booking(*what)) for office, *what in zip(offices, names, days, strict=True)]
            said = [each.communicate()[0] for each in commands]
            booked = {name for name, each in zip(names, commands, strict=True) if each.returncode == 0}
            assert len(booked) == how_many_hold, said
            assert_booked(onlooker, booked)


@pytest.mark.needs("nginx")
@pytest.mark.parametrize("cached", ["404", "any"])
def test_bookings_hold_behind_a_proxy_that_caches_answers(cached, minio, tmp_path):
    caching = f"proxy_cache_valid {cached} 10m; proxy_ignore_headers Cache-Control;"
    with servers.caching_nginx(tmp_path / "nginx", minio, caching) as endpoint:
        first, second, onlooker = offices_at(endpoint, minio, tmp_path)
        first.succeed(*booking("smith", 20))
        second.succeed(*booking("jones", 21))
        assert first.call(*booking("miller", 21)).returncode == 1
        assert_booked(onlooker, {"smith", "jones"})
