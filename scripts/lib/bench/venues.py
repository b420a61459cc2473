"""Bad connections under real TCP, to a real MinIO. The cases mostly wait, so several run at once."""

import itertools
import random
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from scripts.lib.bench.contenders import Rival, TunedRclone, chosen, entered
from scripts.lib.bench.measures import cycle
from tests.support import photos
from tests.support.minio_server import S3, MinioServer
from tests.support.office import Office
from tests.support.venue import Venue
from tests.support.waiting import until

AT_ONCE = 4
PHOTOS, PHOTO_BYTES = 6, 6_500_000
MOST_S = 170
# Each is the rate in Mbit/s, the kind of drop, and the seconds from the end of one drop to the next.
CONNECTIONS = {
    "reset every 20 s": (4, "reset", partial(itertools.repeat, 20)),
    "silently dropped every 20 s": (4, "silent", partial(itertools.repeat, 20)),
    "reset every 10 s": (4, "reset", partial(itertools.repeat, 10)),
    "reset at random, 30 s on average": (4, "reset", lambda: random_gaps(30)),
    "clean (3.6 Mbit/s)": (3.6, None, None),
}
NEW_PHOTOS = 5


def random_gaps(mean_s):
    """Four gaps, spread like random ones and shuffled, so that even a short run has the mean."""
    dice = random.Random(1)
    while True:
        yield from dice.sample([mean_s * share for share in (0.15, 0.5, 1.05, 2.3)], 4)


@contextmanager
def at_venue(contender, access, **connection):
    server, bucket, key = S3(*access[0]), *access[1:]
    with (
        Venue(server.port, **connection) as venue,
        entered(contender, server, bucket, **key | {"MINIO_ENDPOINT": venue.url}) as stand,
    ):
        yield venue, stand


def stored_share(contender, access, name):
    """The share of the bandwidth that ends up as stored originals, start-up included."""
    mbit, kind, gaps = CONNECTIONS[name]
    picture = photos.jpeg(size=(3000, 2000))
    picture += random.Random(0).randbytes(PHOTO_BYTES - len(picture))
    with at_venue(contender, access, mbit=mbit) as (venue, stand):
        for _ in range(PHOTOS):
            stand.shoot(picture)
        if kind:
            venue.keep_dropping(kind, gaps())
        began, stored, last_at = time.monotonic(), 0, None
        stand.start(under=venue.under, wait=False)
        while stored < PHOTOS and time.monotonic() < began + MOST_S:
            time.sleep(0.2 if stored == PHOTOS - 1 else 1)
            if (count := len(stand.objects("full/"))) > stored:
                stored, last_at = count, time.monotonic()
        assert all(stand.get(each).data.endswith(picture[2:]) for each in stand.objects("full/"))
        # A run that is cut short is timed to its last photo, so a half-sent one does not count against it.
        return stored and stored * PHOTO_BYTES / (last_at - began) / venue.bytes_per_s


def preview_s(stand, picture):
    before = len(stand.objects("low/"))
    closed = stand.shoot(picture)
    while len(stand.objects("low/")) == before and time.monotonic() < closed + MOST_S:
        time.sleep(0.05)
    return time.monotonic() - closed


def behind_backlog(contender, access, pictures, *, bbr):
    with at_venue(contender, access, mbit=2, rtt_s=0.2, queue_s=3, bbr=bbr) as (venue, stand):
        stand.start(under=venue.under)
        for picture in cycle(pictures, 6):
            stand.shoot(picture)
        until(lambda: len(stand.objects("low/")) == 6, MOST_S)
        times = []
        for picture in cycle(pictures, NEW_PHOTOS):
            time.sleep(5)
            times.append(preview_s(stand, picture))
        return statistics.median(times)


def after_forgetting(contender, access, pictures):
    """The photos are small, so that the connection is soon idle again. Their previews are of the usual size."""
    small = [photos.encode(photos.decode(each).convert("RGB").reduce(4)) for each in cycle(pictures, NEW_PHOTOS)]
    with at_venue(contender, access, mbit=2, rtt_s=0.2) as (venue, stand):

        def stored_s(picture):
            seconds = preview_s(stand, picture)
            until(lambda: len(stand.objects("full/")) == len(stand.objects("low/")), MOST_S)
            time.sleep(1)
            return seconds

        stand.start(under=venue.under)
        times = []
        for picture in small:
            stored_s(picture)  # which leaves open connections to forget
            venue.drop("silent", seconds=0)
            times.append(stored_s(picture))
        return statistics.median(times)


def table(heading, cases, contenders, scratch, form):
    """Each case runs for each contender in a process of its own, with its own bucket and access key."""
    if not (cases := chosen(cases)):
        return
    with MinioServer(Path(tempfile.mkdtemp(dir=scratch))) as server, ProcessPoolExecutor(AT_ONCE) as pool:

        def access(contender):
            bucket = server.new_bucket()
            # A rival's names are not a stand's, so it uses the server's own key.
            key = {} if issubclass(contender, Rival) else Office(scratch / bucket, server, bucket).provision(bucket)
            return (server.port, server.access_key, server.secret_key), bucket, key

        accesses = {(name, each): access(each) for name in cases for each in contenders}
        runs = {(name, each): pool.submit(cases[name], each, given) for (name, each), given in accesses.items()}
        print(f"\n{heading:<54}" + "".join(f"{each.label:>16}" for each in contenders))
        for name in cases:
            results = (form.format(runs[name, each].result()) for each in contenders)
            print(f"{name:<54}" + "".join(f"{result:>16}" for result in results), flush=True)


def originals(_pictures, scratch, ours):
    cases = {name: partial(stored_share, name=name) for name in CONNECTIONS}
    table("share of 4 Mbit/s that is stored, round trip 100 ms", cases, [*ours, TunedRclone], scratch, "{:.0%}")


def previews(pictures, scratch, ours):
    cases = {
        "behind a backlog, with 3 s of queue in the router": partial(behind_backlog, pictures=pictures, bbr=True),
        "the same, on a kernel without BBR": partial(behind_backlog, pictures=pictures, bbr=False),
    }
    table("a new preview at 2 Mbit/s, round trip 200 ms", cases, [*ours, Rival], scratch, "{:.1f} s")


def forgotten(pictures, scratch, ours):
    cases = {"just after the router forgot the idle connection": partial(after_forgetting, pictures=pictures)}
    table("a new preview at 2 Mbit/s, round trip 200 ms", cases, [*ours, Rival], scratch, "{:.2f} s")


PARTS = [originals, previews, forgotten]
