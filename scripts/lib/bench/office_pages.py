"""The office's pages: their own time on a large index, and a running office's delay, memory and requests."""

import hashlib
import os
import re
import statistics
import time
from dataclasses import replace
from unittest.mock import patch

import psutil

from stand_uploader.office import passwords
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.decisions import Booked, Decision, PasswordSet, Recorded
from stand_uploader.office.freshness import SharedRefresh
from stand_uploader.office.index.stands import LastBeat
from stand_uploader.office.pages.app import create_app
from stand_uploader.office.pages.site import Site
from stand_uploader.office.reconcile.instructions import needed
from stand_uploader.protocol.bookings import DAY_S, Booking, Instruction
from stand_uploader.protocol.origin import Origin
from stand_uploader.s3.listing import Version
from stand_uploader.settings import Source
from tests.support.minio_server import MinioServer
from tests.support.office import BEAT, Office, photo_of
from tests.support.proxy import Proxy
from tests.support.web_office import PASSWORD, USER, WebOffice, shoot

SIZES, EVENTS, STANDS, AHEAD = (20_000, 200_000), 300, 20, 20
LOOKS, NEW_PHOTOS, IDLE_S = 9, 10, 60
RUNNING = f"event-{EVENTS - AHEAD - 1}"
NO_SERVER = {"MINIO_ENDPOINT": "http://127.0.0.1:1", "MINIO_ACCESS_KEY": "unused", "MINIO_SECRET_KEY": "unused"}


def bookings(now):
    """One a day: one is running, and some are ahead."""
    for number in range(EVENTS):
        start = now - 5 * 3600 + (number + 1 + AHEAD - EVENTS) * DAY_S
        booking = Booking(event=f"event-{number}", starts_at=start, ends_at=start + 8 * 3600, title=f"Party {number}")
        yield Booked(booking, (f"s{number % STANDS}",), "Europe/Berlin", 365)


def fill(office, count):
    """Straight into the index, as listings would. Each event that has begun gets as many, and a few are held."""
    now, index, events = time.time(), office.index, list(bookings(time.time()))
    decided = [PasswordSet(USER, passwords.hashed(PASSWORD), True), *events]
    index.learn([Recorded(f"{n:010}-0", Decision(at=now, by=USER, what=each)) for n, each in enumerate(decided, 1)])
    for stand_id in office.schedule.stands:
        instruction = Instruction(log_id="1", bookings=needed(office.schedule.bookings_of(stand_id), now))
        beat = replace(BEAT, stand_id=stand_id, bookings_revision=instruction.revision)
        index.stands.set_instruction(stand_id, instruction.encode())
        index.stands.set_heartbeats({stand_id: LastBeat("1", now, beat.encode())}, ())
    begun = events[:-AHEAD]
    for position, event in enumerate(begun):
        listed, numbers = [], range(position, count, len(begun))
        for turn, number in enumerate(numbers):
            is_held = position % 30 == 0 and turn < 5
            at = event.booking.starts_at + turn * 5 * 3600 / len(numbers) - is_held * 7200
            where = {"event": event.booking.event, "stand_id": event.stands[0], "taken_ms": int(at * 1000)}
            photo = photo_of(b"%d" % number, f"IMG_{turn:04}.JPG", **where)
            metadata, etag = photo.metadata | Origin(at).to_metadata(), hashlib.md5(b"%d" % number).hexdigest()
            for name in (photo.full_object, photo.low_object):
                listed.append(Version(name, 5 * 10**6, etag, at)._replace(metadata=metadata))
        index.photos.update(listed, ())
    assert sum(each.photos for each in index.photos.counts()) == count
    return index.photos.of_event(RUNNING)[-1].photo


def own_times(scratch, count):
    """In this process, with the refresh from the bucket left out, since that is the server's time."""
    with patch.dict(os.environ, CACHE_DIRECTORY=str(scratch / f"index-{count}")):
        office = BackOffice(Source(scratch / "empty.env", NO_SERVER).office(), USER)
    photo = fill(office, count)
    pages = {
        "Today": "/",
        "Events": "/events",
        "Events, searched": "/events?q=party+12",
        "The booking form": f"/event/edit?name={RUNNING}",
        "An event": f"/event?name={RUNNING}",
        "Moving all of an event's photos": f"/photos/review?name={RUNNING}&action=move&all=",
        "A photo": f"/photo?name={RUNNING}&photo={'.'.join(photo.id)}",
        "Search, by number": f"/search?q={photo.id.number}",
        "Search, by a name that every event has": "/search?q=IMG_0007.JPG",
        "Search, in vain": "/search?q=nothing",
        "Stands": "/stands",
        "A stand": "/stands/s1",
        "People and activity": "/people",
    }
    with patch.object(SharedRefresh, "require"), patch.object(SharedRefresh, "renew_after"):
        client = create_app(Site(office)).test_client()
        token = re.search(r'name="csrf_token" value="([^"]+)"', client.get("/login").text)[1]
        client.post("/login", data={"csrf_token": token, "name": USER, "password": PASSWORD})
        return {label: timed(client, path) for label, path in pages.items()}


def timed(client, path):
    looks = []
    for _ in range(LOOKS + 1):
        began, cpu_before = time.perf_counter(), time.process_time()
        assert client.get(path).status_code == 200, path
        looks.append((time.perf_counter() - began, time.process_time() - cpu_before))
    wall_s, cpu_s = map(statistics.median, zip(*looks[1:], strict=True))  # the first compiles the template
    return f"{wall_s * 1000:.0f} ({cpu_s * 1000:.0f})"


def office_pages(_pictures, scratch, _ours):
    (scratch / "empty.env").touch()
    columns = {count: own_times(scratch, count) for count in SIZES}
    heading = f"median ms (CPU), {EVENTS} events, {STANDS} stands"
    print(f"\n{heading:<44}" + "".join(f"{f'{count:,} photos':>16}" for count in SIZES))
    for label in columns[SIZES[0]]:
        print(f"{label:<44}" + "".join(f"{times[label]:>16}" for times in columns.values()), flush=True)


def running_office(_pictures, scratch, _ours):
    with MinioServer(scratch / "pages-minio") as server, Proxy(server.port) as line:
        office = Office(scratch / "pages-office", server, server.new_bucket())
        stands = [f"s{number}" for number in range(STANDS)]
        office.book("smith", ",".join(stands), -1, 5)
        for stand_id in stands:
            office.send_heartbeat(stand_id)
        with WebOffice(office, env={"MINIO_ENDPOINT": line.url}) as web:
            web.add_user()
            owner, delays = web.visitor().log_in(), []
            for seed in range(NEW_PHOTOS):
                shot, stored_at = shoot(office, "smith", seed), time.monotonic()
                while shot.number not in owner.get("/event?name=smith").text:
                    time.sleep(1.2)  # as the page's script does
                assert owner.get(f"/photo/picture?name=smith&photo={shot.ref}").ok
                delays.append(time.monotonic() - stored_at)
            print(f"\nA new photo shows after {statistics.median(delays):.1f} s, and {max(delays):.1f} s at worst.")
            for _ in range(10):
                assert all(owner.get(each).ok for each in ("/", "/events", "/events/new", "/stands", "/people"))
            time.sleep(5)
            line.seen.clear()
            for second in range(IDLE_S):
                office.send_heartbeat(stands[second % STANDS], disk_free_bytes=second)
                time.sleep(1)
            memory_mb = psutil.Process(web.process.pid).memory_info().rss / 10**6
            print(f"Then idle, with {STANDS} stands: {memory_mb:.0f} MB, {len(line.seen)} requests in {IDLE_S} s.")


PARTS = [office_pages, running_office]
