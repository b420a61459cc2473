"""What a cheap stand meets: a webcam's tiny frames, an SD card's slow flushes, and a SIM that is paid by the byte."""

import subprocess
import time

import trustme

from scripts.lib.bench import measures
from scripts.lib.bench.contenders import HERE, entered
from scripts.lib.bench.headline import heading, row
from tests.support import photos
from tests.support.minio_server import MinioServer
from tests.support.office import Office
from tests.support.sink import Sink
from tests.support.venue import SERVER, Venue
from tests.support.waiting import free_port

SPEED = 30  # of the idle stand's timers
SETTLING_S, MEASURED_S = 900, 1800  # as that stand counts
MINIO_IDLE_TIMEOUT_S = 30  # MinIO's default, after which it closes a connection


def frames(_pictures, _scratch, ours):
    heading(ours)
    rates, cpu = measures.backlogs(ours, [photos.jpeg(size=(320, 240))], 2000)
    row("backlog of 2,000 tiny frames, median of 3", rates, "a second", higher_is_better=True)
    row("CPU in that run", cpu, "ms a frame")


def with_slow_flushes(scratch):
    """The command to run a stand under. strace could delay flushes too, but it would add half to the stand's CPU."""
    subprocess.run(["cc", "-shared", "-fPIC", "-o", scratch / "slow_disk.so", HERE / "slow_disk.c"], check=True)
    return ["env", f"LD_PRELOAD={scratch / 'slow_disk.so'}"]


def slow_disk(pictures, scratch, ours):
    under = with_slow_flushes(scratch)

    def rates(contender):
        with Sink() as sink, entered(contender, sink) as stand:
            for stored in (100, 200):
                for picture in measures.cycle(pictures, 100):
                    stand.shoot(picture)
                wall_s, _ = stand.once(under)
                assert len(sink.stored) == 2 * stored
                yield 100 / wall_s

    def after_an_outage(contender):
        """A stand with an office records each photo's event as final before it sends the photo."""
        nowhere = f"http://127.0.0.1:{free_port()}"
        with Sink() as sink, entered(contender, sink, HEARTBEAT_S=600, MINIO_ENDPOINT=nowhere) as stand:
            for picture in measures.cycle(pictures, 200):
                stand.shoot(picture)
            stand.start()
            stand.until_logged("photo detected", 200, timeout=300)
            stand.stop()
            stand.configure(MINIO_ENDPOINT=sink.url)
            wall_s, _ = stand.once(under)
            assert len(sink.stored) == 400
            return 200 / wall_s

    heading(ours)
    first, later = zip(*(list(rates(each)) for each in ours), strict=True)
    row("backlog of 100, 200 ms a flush, first start", first, "a second", higher_is_better=True)
    row("the same, at a later start", later, "a second", higher_is_better=True)
    row("200 saved in an outage, with heartbeats", list(map(after_an_outage, ours)), "a second", higher_is_better=True)


class VenueAuthority(trustme.CA):
    def issue_cert(self, *names):
        return super().issue_cert(*names, SERVER)


def idle_traffic(_pictures, scratch, ours):
    """Whole packets in both directions, over https, for a provisioned stand that has no booking and no photo."""
    env = {"MINIO_IDLE_TIMEOUT": f"{MINIO_IDLE_TIMEOUT_S / SPEED}s"}

    def traffic(contender, server):
        key = Office(scratch / (bucket := server.new_bucket()), server, bucket).provision(bucket)
        with (
            Venue(server.port, mbit=100, rtt_s=0) as venue,
            entered(contender, server, bucket, **key | {"MINIO_ENDPOINT": venue.url.replace("http", "https")}) as stand,
        ):
            stand.start(under=venue.under, env={"PYTHONPATH": str(HERE / "fast_clock"), "SPEED": str(SPEED)})
            time.sleep(SETTLING_S / SPEED)
            venue.carried = venue.received = venue.connections = 0
            time.sleep(MEASURED_S / SPEED)
            assert venue.connections and stand.objects("status/"), stand.log()
            return (venue.carried + venue.received) / 1e6 * 86400 / MEASURED_S, venue.connections * 3600 / MEASURED_S

    with MinioServer(scratch / "idle-minio", authority=VenueAuthority(), env=env) as server:
        megabytes, handshakes = zip(*(traffic(each, server) for each in ours), strict=True)
    heading(ours)
    row("an idle stand with heartbeats", megabytes, "MB a day")
    row("the same", handshakes, "handshakes an hour")


PARTS = [frames, slow_disk, idle_traffic]
