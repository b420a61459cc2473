"""Times the office's commands on a large bucket, on a real MinIO: python -m scripts.lib.bench_office [PHOTOS]"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from minio.versioningconfig import VersioningConfig

from tests.support import minio_binary
from tests.support.minio_server import MinioServer
from tests.support.office import NOON_MS, Office, photo_of

EVENTS = 10


def fill(office, photos):
    """Uploading would take longer than all that is timed, so one small object is copied about in MinIO's folder.

    Its hash then fits no key, which costs an erasure one more request for each photo.
    """
    office.put("model", bytes(1000), photo_of(b"").metadata)
    bucket = office.server.folder / "data" / office.bucket
    for number in range(photos):
        photo = photo_of(b"%d" % number, event=f"event-{number % EVENTS}", taken_ms=NOON_MS + number * 1000)
        for name in (photo.full_object, photo.low_object):
            (bucket / name).mkdir(parents=True)
            (bucket / name / "xl.meta").write_bytes((bucket / "model/xl.meta").read_bytes())


def timed(office, *arguments):
    began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    result = office.run(*arguments, timeout=None)
    assert result.returncode == 0, result.stderr
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    took = f"{time.monotonic() - began:.1f} s, of which the command's own CPU {cpu_s:.1f} s"
    print(f"{' '.join(arguments)}: {took}; load {os.getloadavg()[0]:.0f}", flush=True)


def main(photos=20_000):
    with tempfile.TemporaryDirectory(prefix="stand-bench-") as scratch, MinioServer(Path(scratch)) as minio:
        office = Office(Path(scratch, "office"), minio, minio.new_bucket())
        minio.client.set_bucket_versioning(office.bucket, VersioningConfig("Enabled"))
        fill(office, photos)
        print(
            f"{photos:,} photos in {EVENTS} events; MinIO is {'emulated' if minio_binary.is_emulated() else 'native'}"
        )
        timed(office, "event", "list")
        timed(office, "erase", photo_of(b"9").stem[-6:], "--yes")
        timed(office, "erase", photo_of(b"8", taken_ms=NOON_MS + 8000).key, "--yes")
        timed(office, "event", "move", "event-0", "elsewhere")
        timed(office, "event", "erase", "event-1", "--yes")
        counts = {name: each["photos"] for name, each in office.events().items()}
        assert counts["elsewhere"] == photos // EVENTS and not counts.keys() & {"event-0", "event-1"}
        assert sum(counts.values()) == photos - photos // EVENTS - 2


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
