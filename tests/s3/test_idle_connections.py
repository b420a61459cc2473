"""A request on a connection that has been idle, under real TCP."""

import subprocess
import sys

import pytest

from tests.support.sink import Sink
from tests.support.venue import Venue

# For each line of input it stores an object, prints its connection's port, and lets the connection go idle.
# It would wait out any silence, so only the spare connection can show it that the old one is dead.
CLIENT = """
import sys, time
from pathlib import Path
from stand_uploader.s3 import transport
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.upload import Upload
from stand_uploader.settings import Source

transport.Patience.silence_s = lambda *_: 3600
settings = {"MINIO_ENDPOINT": sys.argv[1], "MINIO_ACCESS_KEY": "access", "MINIO_SECRET_KEY": "secret"}
bucket = Bucket(Source(Path("/dev/null"), settings).office().store, connections=1)
for name in sys.stdin:
    bucket.put(Upload.of_bytes("photos", name.strip(), bytes(60_000), "image/jpeg", {}))
    (connection,) = bucket.pool.connection_from_url(sys.argv[1]).pool.queue
    time.sleep(1.2 * transport.IDLE_S)
    print(connection.sock.getsockname()[1], flush=True)
"""


@pytest.mark.needs("root", "ip", "nsenter")
def test_a_spare_connection_replaces_a_forgotten_one_and_not_a_slow_one():
    with Sink() as sink, Venue(sink.port, mbit=10, rtt_s=0.3) as venue:
        argv = [*venue.under, sys.executable, "-c", CLIENT, venue.url]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:

            def port_that_stores(name):
                print(name, file=client.stdin, flush=True)
                return int(client.stdout.readline())

            first = port_that_stores("first")
            assert port_that_stores("slow") == first
            before = venue.connections
            venue.drop("silent", seconds=0)
            assert port_that_stores("forgotten") != first
            assert venue.connections == before + 1, "the spare itself carries the second try"
    assert list(sink.stored) == ["/photos/first", "/photos/slow", "/photos/forgotten"]
