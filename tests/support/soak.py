"""A camera shoots on while the service is killed, the power is cut and the network misbehaves."""

import os
import random
import signal
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support import photos, proxy
from tests.support.disks import Disk, cut_power, write_flushed
from tests.support.guests import provision
from tests.support.stand import Stand, files, sha256

FAULTS = [
    proxy.reset_mid_body,
    proxy.answer_lost,
    proxy.garbled,
    proxy.slow(200_000),
    proxy.page(200),
    proxy.page(302, Location="/login"),
    proxy.page(502),
    proxy.s3_error(503, "SlowDown"),
]
FAULT_SHARE, OUTAGE_SHARE = 0.1, 0.25
LARGEST_BODY = 60_000  # the proxy refuses more, so that larger originals go in pieces and are resumed
REUSED = "capt0000.jpg"


@dataclass
class Result:
    shot: int
    owed: int  # photos that were safely on disk
    joined: int  # originals that went in pieces
    lost: int
    doubled: int
    damaged: int
    left_behind: int  # safety copies and hidden files

    @property
    def is_clean(self):
        return not (self.lost or self.doubled or self.damaged or self.left_behind)


class Camera:
    """Flushes half of its files, and uses one name again and again."""

    def __init__(self, stand, rng):
        self.stand, self.rng = stand, rng
        self.pictures = [photos.jpeg(seed, size=(320, 240)) for seed in range(8)] + [photos.heavy(megabytes=0.05)]
        self.shot, self.flushed, self.under_reused_name = set(), set(), None

    def shoot(self):
        data = photos.numbered(self.rng.choice(self.pictures), len(self.shot))
        name = f"IMG_{len(self.shot):05}.JPG"
        # A file that is overwritten while no service runs is beyond any promise.
        if self.rng.random() < 0.3 and self.under_reused_name in {None, *self.on_record(self.under_reused_name)}:
            name, self.under_reused_name = REUSED, sha256(data)
        path = self.stand.inbox / (f".{name}" if self.rng.random() < 0.3 else name)
        if self.rng.random() < 0.5:
            path.write_bytes(data)
            path.rename(path.with_name(name)) if path.name != name else None
        else:
            write_flushed(path, data)
            if path.name == name:
                self.flushed.add(sha256(data))
            else:
                path.rename(path.with_name(name))
        self.shot.add(sha256(data))

    def on_record(self, only=None):
        """The service writes a photo's record only after its safety copy is flushed."""
        uri = f"{(self.stand.state / 'records.db').as_uri()}?mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as records:
            return {row[0] for row in records.execute("SELECT sha256 FROM photos WHERE sha256 LIKE ?", (only or "%",))}
        return set()


def run(root, server, *, count, kills, cuts, seed=1, under=(), report=lambda text: None):
    rng = random.Random(seed)
    endings = ["kill"] * kills + ["cut"] * cuts
    rng.shuffle(endings)
    with (
        Disk(root / "disk", megabytes=64 + count // 2) as disk,
        proxy.Proxy(server.port) as venue,
        Stand(root, server, server.new_bucket(), WATCH_DIR=disk.path / "inbox", STATE_DIR=disk.path / "state") as stand,
    ):
        provision(stand)
        stand.configure(MINIO_ENDPOINT=venue.url, READY_TIMEOUT_S=2, LOG_LEVEL="info", LOW_MAX_WIDTH=320)
        os.sync()
        camera, owed, network = Camera(stand, rng), set(), random.Random(seed)

        def misbehave(exchange):
            (network.choice(FAULTS) if network.random() < FAULT_SHARE else proxy.refuses_over(LARGEST_BODY))(exchange)

        for turn, ending in enumerate(endings, 1):
            venue.down() if rng.random() < OUTAGE_SHARE else venue.up(misbehave)
            stand.log_file.write_text("")
            stand.start(under=under, wait=rng.random() < 0.9)  # the rest may die during start-up
            while len(camera.shot) < count * turn // len(endings):
                camera.shoot()
                time.sleep(rng.uniform(0, 0.1))
            time.sleep(rng.uniform(0, 0.4))
            owed |= camera.flushed | camera.on_record()
            assert stand.process.poll() is None, stand.log()
            if ending == "cut":
                os.killpg(stand.process.pid, signal.SIGSTOP)  # a machine with no power does nothing more
                cut_power(disk.path)
            stand.kill()
            if ending == "cut":
                disk.power_on()
                if camera.under_reused_name not in owed:
                    camera.under_reused_name = None
            report(f"{turn} of {len(endings)}: {len(camera.shot)} photos")
        venue.up(misbehave)
        stand.run("run", "--once", under=under, timeout=120 + count)
        return audit(stand, camera.shot, owed)


def audit(stand, shot, owed):
    def read(name):
        stored = stand.get(name)
        if name.startswith("full/"):
            return stored.headers["x-amz-meta-sha256"], sha256(stored.data) == stored.headers["x-amz-meta-sha256"]
        return stored.headers["x-amz-meta-sha256"], stored.data.endswith(b"\xff\xd9") and bool(
            photos.decode(stored.data)
        )

    with ThreadPoolExecutor(4) as pool:
        originals, previews = (list(pool.map(read, stand.objects(prefix))) for prefix in ("full/", "low/"))
    processed = [(digest := sha256(data), digest in shot) for data in files(stand.processed).values()]
    places = [Counter(digest for digest, _ in place) for place in (originals, previews, processed)]
    hidden = [name for name in files(stand.inbox) if Path(name).name.startswith(".stand-uploader")]
    return Result(
        shot=len(shot),
        owed=len(owed),
        joined=sum("-" in each.etag for each in stand.server.client.list_objects(stand.bucket, "full/")),
        lost=sum(any(digest not in place for place in places) for digest in owed),
        doubled=len({digest for place in places for digest, times in place.items() if times > 1}),
        damaged=sum(not (whole and digest in shot) for digest, whole in originals + previews + processed),
        left_behind=len(stand.copies()) + len(hidden),
    )
