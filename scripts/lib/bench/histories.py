"""A stand's commands and pages, with a short history and a long one."""

import random
import statistics
import time
from contextlib import closing
from dataclasses import replace
from sqlite3 import connect

from scripts.lib.bench.contenders import Ours, entered
from stand_uploader.stand.storage.database.schema import PHOTO_COLUMNS, photo_from
from tests.support.guests import provision
from tests.support.minio_server import MinioServer
from tests.support.screens import Screens
from tests.support.sink import Arrival, Sink
from tests.support.usage import peak_bytes

SIZES = 1000, 100_000
PATHS = (
    *("/", "/guest", "/event", "/photos", "/photos?number=NUMBER", "/photo/KEY", "/thumbnail/KEY"),
    *("/link.json", "/link.json?name=NUMBER", "/status.json", "/metrics"),
)


def make_history(stand, picture, count):
    """Stores one photo, and repeats its rows under other hashes. Returns them all, the real one first."""
    stand.shoot(picture)
    stand.once()
    with closing(connect(stand.state / "records.db")) as records, records:
        photo, source = (records.execute(f"SELECT * FROM {table}").fetchone() for table in ("photos", "shots"))
        first = photo_from(records.execute(f"SELECT {PHOTO_COLUMNS} FROM photos").fetchone())
        others = [replace(first, sha256=random.randbytes(32).hex()) for _ in range(count - 1)]
        for other in others:
            sha256 = other.sha256
            records.execute(f"INSERT INTO photos VALUES (?{',?' * len(photo[1:])})", (sha256, *photo[1:]))
            records.execute("UPDATE photos SET key = ?, series = ? WHERE sha256 = ?", (other.key, sha256[:22], sha256))
            records.execute(f"INSERT INTO shots VALUES (?{',?' * len(source[1:])})", (sha256[:16], sha256, *source[2:]))
    return [first, *others]


def commands(pictures, _scratch, _ours):
    for count in SIZES:
        with Sink() as sink, entered(Ours, sink) as stand:
            for photo in make_history(stand, pictures[0], count)[1:]:
                for name in (photo.full_object, photo.low_object):
                    sink.stored[f"/{stand.bucket}/{name}"] = Arrival(0, photo.size, photo.sha256)
            times = []
            for command in ("status", "doctor", "link", "retry", "run --once", "verify"):
                began = time.monotonic()
                result = stand.run(*command.split(), timeout=3600)
                # The endpoint is too small for doctor's trial write.
                assert result.returncode == (1 if command == "doctor" else 0), result
                times.append(f"{command} {time.monotonic() - began:.2f} s")
        print(f"{count:,} records: {', '.join(times)}", flush=True)


def answer_ms(screens, path):
    began = time.monotonic()
    answer = screens.get(path)
    assert answer.status == 200, (path, answer.data)
    return (time.monotonic() - began) * 1000


def pages(pictures, scratch, _ours):
    """All photos are of one event, and the one that is asked for by key or number is the oldest."""
    with MinioServer(scratch / "pages-minio") as server:
        for count in SIZES:
            with entered(Ours, server, server.new_bucket()) as stand:
                provision(stand)
                oldest = make_history(stand, pictures[0], count)[0]
                screens = Screens(stand).start()
                stand.shoot(pictures[-1])
                stand.until_logged("moved to processed", 2)
                print(f"{count:,} records: the first answer, then the median of nine")
                for path in PATHS:
                    asked = path.replace("KEY", oldest.key).replace("NUMBER", oldest.stem[-6:])
                    first, *later = (answer_ms(screens, asked) for _ in range(10))
                    print(f"  {path:<30}{first:6.0f} ms{statistics.median(later):6.0f} ms")
                print(f"  their process at its peak: {peak_bytes(screens.server.pid) / 1e6:.0f} MB", flush=True)


PARTS = [commands, pages]
