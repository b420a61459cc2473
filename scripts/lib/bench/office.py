"""The office's commands on a small bucket and a large one, on a real MinIO."""

import resource
import time

from minio.versioningconfig import VersioningConfig

from stand_uploader.protocol.photo import short_hash
from stand_uploader.protocol.series import MANIFEST, Entry, Manifest, Series
from tests.support import minio_binary, photos
from tests.support.minio_server import MinioServer
from tests.support.office import NOON_MS, Office, logo_file, photo_of

SIZES, EVENTS, EXPORTED = (200, 20_000), 10, 100
BOOKING = "--stands", "s1", "--from", "2025-06-21T11:00Z", "--until", "2025-06-21T23:00Z"


def numbered(number):
    return photo_of(b"%d" % number, event=f"event-{number % EVENTS}", taken_ms=NOON_MS + number * 1000)


def copy_about(office, model, names):
    """Uploading would take longer than all that is timed, so a small object is copied in MinIO's own folder."""
    bucket = office.server.folder / "data" / office.bucket
    stored = (bucket / model / "xl.meta").read_bytes()
    for name in names:
        (bucket / name).mkdir(parents=True)
        (bucket / name / "xl.meta").write_bytes(stored)


def fill(office, count, pictures):
    """The copies' hash fits no key, which costs an erasure one more request for each. Returns a guest's link."""
    office.server.client.set_bucket_versioning(office.bucket, VersioningConfig("Enabled"))
    office.put("model", bytes(1000), photo_of(b"").metadata)
    for photo in map(numbered, range(count)):
        copy_about(office, "model", [photo.full_object, photo.low_object])
    for number in range(EXPORTED):
        office.put_photo(photos.numbered(pictures[number % len(pictures)], number), event="smith")
    office.send_heartbeat("s1", orders_done=0, withdrawn=[short_hash(numbered(6).sha256)], withdrawn_count=1)
    series, stem = Series("s1", "t" * 22), numbered(7).stem
    office.put(series.preview(stem), b"a preview")
    office.put(series.folder + MANIFEST, Manifest(photos=(Entry(stem),)).to_bytes())
    return series.link("https://s3.example.com/photos/guests/index.html", None)


def timed(office, *arguments):
    began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    result = office.run(*arguments, timeout=None)
    assert result.returncode == 0, result.stderr
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{time.monotonic() - began:.1f} ({cpu_s:.1f})"


def on_a_bucket(office, count, pictures):
    link, album = fill(office, count, pictures), office.root / "album"
    commands = {
        "provision --update": ("provision", "--update"),
        "event add, with a logo": ("event", "add", "smith", *BOOKING, "--logo", logo_file(office.root, "red")),
        "event list": ("event", "list"),
        f"export of {EXPORTED} real photos": ("export", album, "--event", "smith"),
        "the same again": ("export", album, "--event", "smith"),
        "erase, by key": ("erase", numbered(8).key, "--yes"),
        "erase, by link": ("erase", link, "--yes"),
        "erase, by number": ("erase", numbered(9).stem[-6:], "--yes"),
        "erase --requested": ("erase", "--requested", "--yes"),
        "event move, of a tenth": ("event", "move", "event-0", "elsewhere"),
        "event erase, of a tenth": ("event", "erase", "event-1", "--yes"),
        "event cancel": ("event", "cancel", "smith"),
    }
    times = {label: timed(office, *arguments) for label, arguments in commands.items()}
    counts = {name: each["photos"] for name, each in office.events().items()}
    assert counts["elsewhere"] == count // EVENTS and not counts.keys() & {"event-0", "event-1"}
    assert sum(counts.values()) == count + EXPORTED - count // EVENTS - 4
    return times


def office(pictures, scratch, _ours):
    with MinioServer(scratch / "office-minio") as server:
        offices = {count: Office(scratch / f"office-{count}", server, server.new_bucket()) for count in SIZES}
        columns = {count: on_a_bucket(each, count, pictures) for count, each in offices.items()}
    heading = f"seconds (the command's own CPU), {'emulated' if minio_binary.is_emulated() else 'native'} MinIO"
    print(f"\n{heading:<54}" + "".join(f"{f'{count:,} photos':>16}" for count in SIZES))
    for label in columns[SIZES[0]]:
        print(f"{label:<54}" + "".join(f"{times[label]:>16}" for times in columns.values()), flush=True)


def fleet(_pictures, scratch, _ours):
    with MinioServer(scratch / "fleet-minio") as server:
        for count in (4, 1000):
            office = Office(scratch / f"fleet-{count}", server, server.new_bucket())
            for number in range(count):
                office.send_heartbeat(f"s{number}")
            print(f"fleet, with {count:,} stands: {timed(office, 'fleet')}", flush=True)


PARTS = [office, fleet]
