"""From a file's close to its picture on a guest's phone: a real MinIO, and Chromium at phone size."""

import json
import statistics
import subprocess
import time
from datetime import datetime

from scripts.lib.bench.measures import cycle
from tests.support import browser, photos
from tests.support.guests import provision
from tests.support.minio_server import MinioServer
from tests.support.screens import Screens
from tests.support.stand import Stand
from tests.support.venue import Venue

PHOTOS = 9
CONNECTIONS = {
    "100 Mbit/s, round trip 10 ms": {"mbit": 100, "rtt_s": 0.01},
    "2 Mbit/s, round trip 200 ms": {"mbit": 2, "rtt_s": 0.2},
}


def logged_at(stand, event, is_wanted, since):
    def times():
        lines = (line for line in stand.logged(event) if is_wanted(line))
        return [at for line in lines if (at := datetime.fromisoformat(line["timestamp"]).timestamp()) > since]

    return stand.until(times)[0]


def one_guest(screens, venue, chromium, number, picture):
    """The phone has a good connection of its own, and opens the link as soon as there is one."""
    stand, name = screens.stand, f"{number}.jpg"
    with browser.phone(chromium) as tab:
        stand.drop(name, photos.numbered(picture, number))
        closed = time.time()
        asking = [*venue.under, "curl", "--silent", "--noproxy", "*", f"{screens.url}/link.json?name={name}"]
        link = json.loads(subprocess.check_output(asking))["url"]
        tab.goto(link.replace(venue.url, stand.server.url))
        tab.locator("figure img").wait_for()
        tab.locator("figure img").evaluate("image => image.decode()")
        on_phone = time.time()
    stored = logged_at(stand, "upload completed", lambda line: line["object"].startswith("low/"), closed)
    published = logged_at(stand, "guest page published", lambda line: line["photos"], closed)
    stand.until_logged("photo stored", number, timeout=170)
    return stored - closed, published - stored, on_phone - closed


def phone(pictures, scratch, _ours):
    print(
        f"\n{f'median of {PHOTOS} guests, seconds':<34}{'preview stored':>16}{'then published':>16}{'on the phone':>16}"
    )
    with MinioServer(scratch / "phone") as server, browser.launched() as chromium:
        for name, connection in CONNECTIONS.items():
            bucket = server.new_bucket()
            (scratch / bucket).mkdir()
            with Venue(server.port, **connection) as venue, Stand(scratch / bucket, server, bucket) as stand:
                provision(stand)
                screens = Screens(stand, MINIO_ENDPOINT=venue.url, GUEST_SERIES_S=0).start(under=venue.under)
                guests = enumerate(cycle(pictures, PHOTOS), 1)
                runs = [one_guest(screens, venue, chromium, number, picture) for number, picture in guests]
            medians = map(statistics.median, zip(*runs, strict=True))
            print(f"{name:<34}" + "".join(f"{seconds:16.2f}" for seconds in medians), flush=True)


PARTS = [phone]
