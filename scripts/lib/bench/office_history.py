"""The office's commands on a bucket with years of events and erasures, and the time that a cold index takes.

The history is written as release 0.2 wrote it, so that --beside can run that release on a bucket just like it.
Set STAND_BENCH_BUCKETS to a folder to keep the filled buckets there for the next run.
"""

import json
import os
import random
import shutil
import statistics
import time
from pathlib import Path
from unittest.mock import patch

from minio.versioningconfig import VersioningConfig

from scripts.lib.bench.contenders import BESIDE
from scripts.lib.bench.office import copy_about
from stand_uploader.office.index import cache_folder
from stand_uploader.protocol.photo import short_hash
from stand_uploader.settings import Source
from tests.support import minio_binary, photos
from tests.support.minio_server import MinioServer
from tests.support.office import HOUR_MS, NOON_MS, Office, photo_of
from tests.support.proxy import Proxy

SIZES = {5000: 75, 20_000: 300}  # photos, and both events and past erasures
STANDS, EXPORTED, RUNS = 4, 20, 3


class OfficeBeside(Office):
    def argv(self, *arguments):
        return [os.environ[BESIDE], *super().argv(*arguments)[1:]]


def where(event, number=0):
    """One event a day, the last of them first."""
    taken_ms = NOON_MS - event * 24 * HOUR_MS + number * 1000
    return {"event": f"client-{event}", "stand_id": f"s{event % STANDS}", "taken_ms": taken_ms}


def put_record(office, name, **facts):
    office.put(f"office/v1/{name}.json", json.dumps({"format": 1} | facts).encode())


def fill(office, count, events):
    """Event 0 has real photos. Those of the others are copies of one small object, whose hash fits no key."""
    office.server.client.set_bucket_versioning(office.bucket, VersioningConfig("Enabled"))
    office.put("model", bytes(1000), photo_of(b"").metadata)
    for number in range(count - EXPORTED):
        photo = photo_of(b"%d" % number, **where(1 + number % (events - 1), number // events))
        copy_about(office, "model", [photo.full_object, photo.low_object])
    for number in range(EXPORTED):
        office.put_with_preview(photos.jpeg(number), **where(0, number))

    bookings, orders = [], dict.fromkeys((f"s{number}" for number in range(STANDS)), 0)
    for event in range(events):
        erased = photo_of(b"erased %d" % event, **where(event))
        stand_id, starts_at = erased.stand_id, erased.taken_ms / 1000 - 3600
        look = {"title": "", "language": "", "logo": "", "guests_get": "previews", "stands": [stand_id]}
        bookings.append({"event": erased.event, "starts_at": starts_at, "ends_at": starts_at + 8 * 3600} | look)
        named = {"photos": [f"{stand_id}/{short_hash(erased.sha256)}"], "keys": [erased.key], "folders": []}
        put_record(office, f"erased/{erased.sha256[:16]}", **named)
        orders[stand_id] += 1
        order = {"kind": "erase", "photos": {erased.sha256: erased.size}, "is_own": True}
        put_record(office, f"stands/{stand_id}/orders/{orders[stand_id]}", **order)
    for stand_id, last in orders.items():
        put_record(office, f"stands/{stand_id}/instruction", log_id="log", last_order=last, bookings=[])
        office.send_heartbeat(stand_id, log_id="log", orders_done=last, stopped=True)
    put_record(office, "bookings", events=bookings)


def fill_if_new(office, count, events):
    if is_new := not office.server.client.bucket_exists(office.bucket):
        office.server.new_bucket(office.bucket)
        fill(office, count, events)
    return is_new


def timed(office, *arguments):
    began = time.monotonic()
    result = office.run(*arguments, timeout=None)
    assert result.returncode == 0, result.stdout + result.stderr
    return time.monotonic() - began


def reach_by(office, endpoint):
    """An index is kept for each address of a bucket, so the warm one is renamed to go with it."""
    office.configure(MINIO_ENDPOINT=endpoint)
    with patch.dict("os.environ", office.environment(), clear=True):
        wanted = cache_folder(Source(office.env_file).office())
    for index in list(wanted.parent.glob("*")):
        index.rename(wanted)


def counted(office, *arguments):
    """In a run of its own, since the proxy that counts would add to the time."""
    with Proxy(office.server.port) as proxy:
        reach_by(office, proxy.url)
        timed(office, *arguments)
        reach_by(office, office.server.url)
        return len(proxy.seen)


def commands_of(office, events):
    """Functions that give a command's arguments, since each erasure needs a photo of its own."""

    def any_key():
        return random.choice(office.objects(f"client-{random.randrange(1, events)}/full/")).rpartition("/")[2]

    def export(folder):
        return "export", office.root / folder, "--event", "client-0"

    timed(office, *export("complete"))
    return {
        "event list": lambda: ("event", "list"),
        "erase, by number": lambda: ("erase", any_key()[-10:-4], "--yes"),
        "erase, by key": lambda: ("erase", any_key(), "--yes"),
        "an export's start (nothing is new)": lambda: export("complete"),
        f"export of {EXPORTED} photos": lambda: export(os.urandom(4).hex()),
    }


def warm(office, events):
    timed(office, "event", "list")
    return {
        label: (counted(office, *command()), statistics.median(timed(office, *command()) for _ in range(RUNS)))
        for label, command in commands_of(office, events).items()
    }


def cold(office):
    shutil.rmtree(office.environment()["XDG_CACHE_HOME"], ignore_errors=True)
    return timed(office, "event", "list")


def office_history(_pictures, scratch, ours):
    folder = Path(os.environ.get("STAND_BENCH_BUCKETS") or scratch / "history-minio")
    print(f"\nthe office with a long history, on {'emulated' if minio_binary.is_emulated() else 'native'} MinIO")
    with MinioServer(folder, env={"_MINIO_SCANNER": "off"}) as server:
        for count, events in SIZES.items():
            office = Office(scratch / f"history-{count}", server, f"history-{count}")
            if fill_if_new(office, count, events):
                print(f"the first command after the upgrade, {count:,} photos: {cold(office):.1f} s", flush=True)
            seconds = cold(office)
            print(f"a cold index, {count:,} photos: {seconds:.1f} s, {seconds / count * 1000:.2f} ms each", flush=True)
        columns = {"stand-uploader": warm(office, events)}
        if len(ours) > 1:
            beside = OfficeBeside(scratch / "history-beside", server, f"beside-{count}")
            fill_if_new(beside, count, events)
            columns["beside"] = warm(beside, events)
    heading = f"{count:,} photos, {events} events and erasures, warm index"
    print(f"{heading:<54}" + "".join(f"{name:>26}" for name in columns))
    for label in columns["stand-uploader"]:
        cells = (f"{each[label][0]:,} requests, {each[label][1]:.2f} s" for each in columns.values())
        print(f"{label:<54}" + "".join(f"{cell:>26}" for cell in cells), flush=True)


PARTS = [office_history]
