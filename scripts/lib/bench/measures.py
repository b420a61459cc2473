"""The measurements. Each takes a contender and a list of pictures."""

import io
import itertools
import os
import statistics
import time

from PIL import Image

from scripts.lib.bench.contenders import entered
from tests.support.proxy import Proxy, slow
from tests.support.sink import Sink
from tests.support.usage import peak_bytes

PAUSE_S = 0.2  # less than the hold, so earlier photos are being moved meanwhile


def cycle(pictures, count):
    return itertools.islice(itertools.cycle(pictures), count)


def arrival(sink, count, part="/"):
    """When the `count`th object with `part` in its name was stored."""
    sink.until(lambda: sum(part in name for name in sink.stored) >= count)
    return sorted(each.at for name, each in sink.stored.copy().items() if part in name)[count - 1]


def latencies_ms(contender, pictures, count, *, tls=None, under=(), meanwhile=lambda stand: None, **settings):
    """From a file's close to both objects stored, sorted."""
    with Sink(tls) as sink, entered(contender, sink, **settings) as stand:
        stand.start(under=under)
        meanwhile(stand)
        times = []
        for number, picture in enumerate(cycle(pictures, count), 1):
            time.sleep(PAUSE_S)
            closed = stand.shoot(picture)
            times.append((arrival(sink, 2 * number) - closed) * 1000)
    return sorted(times)


def preview_behind_backlog_ms(contender, pictures):
    """The median of nine new photos, at 10 Mbit/s with 20 originals ahead."""
    with Sink() as sink, Proxy(sink.port) as proxy, entered(contender, sink, MINIO_ENDPOINT=proxy.url) as stand:
        proxy.set(slow(10e6 / 8))
        stand.start()
        for picture in cycle(pictures, 20):
            stand.shoot(picture)
        arrival(sink, 20, "/low/")
        times = []
        for number, picture in enumerate(cycle(pictures, 9), 21):
            time.sleep(1)
            closed = stand.shoot(picture)
            times.append((arrival(sink, number, "/low/") - closed) * 1000)
    return statistics.median(times)


def backlog(contender, pictures, count, server=None):
    """Photos a second, and CPU milliseconds a photo."""
    with Sink() as sink, entered(contender, server or sink, server.new_bucket() if server else "photos") as stand:
        for picture in cycle(pictures, count):
            stand.shoot(picture)
        wall_s, cpu_s = stand.once()
        assert len(stand.objects() if server else sink.stored) == 2 * count
    return count / wall_s, cpu_s * 1000 / count


def backlogs(contenders, pictures, count, server=None):
    """Each contender's rate, and each one's CPU: the medians of three rounds, in which they take turns."""
    rounds = [[backlog(each, pictures, count, server) for each in contenders] for _ in range(3)]
    return ([statistics.median(run[part] for run in runs) for runs in zip(*rounds, strict=True)] for part in (0, 1))


def memory_mb(contender, pictures, count):
    """Idle, and at the peak of a burst that is moved in all at once."""
    with Sink() as sink, entered(contender, sink) as stand:
        stand.start()
        idle = peak_bytes(stand.process.pid)
        (card := stand.root / "card").mkdir()
        for picture in cycle(pictures, count):
            stand.shoot(picture, card)
        for name in os.listdir(card):
            (card / name).rename(stand.inbox / name)
        stand.until_logged("moved to processed", count, timeout=600)
        return idle / 1e6, peak_bytes(stand.process.pid) / 1e6


def floor_ms(picture):
    """The entropy decode alone: luma only, at the smallest scale. The best of five."""

    def once():
        began = time.perf_counter()
        image = Image.open(io.BytesIO(picture))
        image.decodermaxblock = len(picture)
        image.draft("L", (1, 1))
        image.load()
        return (time.perf_counter() - began) * 1000

    return min(once() for _ in range(5))
