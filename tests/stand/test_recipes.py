"""Each recipe in the docs, with the docs' own settings, against its writer or a replay of its writes."""

import ftplib
import io
import json
import os
import subprocess
import sys
from urllib.parse import unquote

import pytest
import redis

from tests.support import photos
from tests.support.minio_server import MinioServer
from tests.support.recipes import block, settings
from tests.support.stand import Stand, files, sha256
from tests.support.waiting import free_port, until

DATA, OTHER = photos.jpeg(1, size=(1200, 800)), photos.jpeg(2)


def follow(stand, heading):
    recipe = settings(heading)
    stand.configure(**recipe | {"WATCH_DIR": stand.root / recipe["WATCH_DIR"].lstrip("/"), "WATCH_HOLD_S": None})
    stand.inbox.mkdir(parents=True)
    stand.start()


@pytest.fixture
def background():
    """Starts a server for the length of the test."""
    started = []
    yield lambda *argv: started.append(subprocess.Popen(list(map(str, argv)), stdout=subprocess.DEVNULL))
    for process in started:
        process.kill()
        process.wait()


def once_up(connect, error):
    def attempt():
        try:
            return connect()
        except error:
            return None

    return until(attempt)


def test_gphoto2(stand):
    follow(stand, "gphoto2")
    for number, data in enumerate((DATA, OTHER), 1):
        (private := stand.inbox / "tmpfileA1b2C3").touch(0o600)
        private.write_bytes(data)
        path = private.rename(stand.inbox / "capt0000.jpg")
        path.chmod(0o644)
        os.utime(path, (0, path.stat().st_mtime + 5 * 3600))
        stand.until_logged("photo detected", number)
    stand.assert_delivered([DATA, OTHER])


@pytest.mark.parametrize("resume", [False, True])
def test_ftp_with_an_interrupted_transfer(stand, background, resume):
    follow(stand, "A camera's FTP upload")
    port, cut = free_port(), len(DATA) * 3 // 4
    background(
        sys.executable, "-m", "pyftpdlib", "-i", "127.0.0.1", "-p", port, "-d", stand.inbox, "-w", "-u", "c", "-P", "p"
    )
    with ftplib.FTP() as camera:
        once_up(lambda: camera.connect("127.0.0.1", port), OSError)
        camera.login("c", "p")
        camera.cwd(camera.mkd("Front Door"))
        camera.storbinary("STOR IMG_0001.JPG", io.BytesIO(DATA[:cut]))
        camera.storbinary("STOR IMG_0002.JPG", io.BytesIO(OTHER))
        stand.assert_in_bucket([OTHER])
        camera.storbinary("STOR IMG_0001.JPG", io.BytesIO(DATA[cut * resume :]), rest=cut if resume else None)
    stand.assert_delivered([DATA, OTHER])
    assert [(each["name"], each["photos"]) for each in stand.status()["cameras"]] == [("front_door", 2)]


def test_samba_with_a_program_that_adds_tags(stand):
    follow(stand, "A booth program on Windows")
    with open(stand.inbox / "DSC_0001.jpg", "wb", buffering=0) as file:
        file.truncate(len(DATA))
        file.write(DATA[: len(DATA) // 2])
        stand.drop("DSC_0002.jpg", OTHER)
        stand.assert_in_bucket([OTHER])
        file.write(DATA[len(DATA) // 2 :])
    tagged = stand.drop("DSC_0001.jpg", photos.numbered(DATA, 1)).read_bytes()
    stand.assert_delivered([tagged, OTHER])


@pytest.mark.long
def test_pibooth_publishes_neither_forgotten_nor_raw_pictures(stand):
    follow(stand, "pibooth")
    stand.drop("raw/2027-01-02-10-00-00/pibooth000.jpg", photos.jpeg(3))
    forgotten = stand.drop("2027-01-02-10-00-00_pibooth.jpg", OTHER)
    printed = stand.drop("2027-01-02-10-01-00_pibooth.jpg", DATA)
    assert stand.status()["waiting"] == 2
    (stand.inbox / "forget").mkdir()
    forgotten.rename(stand.inbox / "forget" / forgotten.name)
    before = files(stand.inbox)
    stand.until_logged("photo stored")
    assert stand.logged("photo stored")[0]["ready_ms"] >= 10_000
    stand.until_status(safe_to_pack_up=True)
    stand.assert_in_bucket([DATA])
    assert printed.read_bytes() == DATA
    assert files(stand.inbox) == before


def test_photobooth(stand):
    follow(stand, "Photobooth")
    for folder, data in (("tmp", OTHER), ("thumbs", photos.jpeg(3)), ("images", DATA)):
        stand.drop(f"{folder}/20270102_100000.jpg", data, stand.inbox.parent)
    before = files(stand.inbox.parent)
    stand.until_status(safe_to_pack_up=True, stored=1)
    stand.assert_in_bucket([DATA])
    assert files(stand.inbox.parent) == before


@pytest.mark.slow
@pytest.mark.needs("redis-server")
def test_bucket_notifications_hand_each_photo_on(tmp_path, background):
    port = free_port()
    background("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", tmp_path)
    queue = redis.Redis("127.0.0.1", port)
    once_up(queue.ping, redis.ConnectionError)
    env = settings("Handing photos on") | {
        "MINIO_NOTIFY_REDIS_ADDRESS_PHOTOS": f"127.0.0.1:{port}",
        "MINIO_NOTIFY_REDIS_QUEUE_DIR_PHOTOS": str(tmp_path / "events"),
    }
    with (
        MinioServer(tmp_path / "minio", env=env) as server,
        Stand(tmp_path, server, server.new_bucket(), WATCH_RECURSIVE="true") as stand,
    ):
        exec(block("Handing photos on", "python"), {"client": server.client, "bucket": stand.bucket})
        os.utime(stand.drop("Front Door/a b.jpg", DATA), (0, 86400))
        assert stand.run("run", "--once").returncode == 0
        until(lambda: queue.llen("photos") >= 2)
        events = [json.loads(entry)[0]["Event"][0]["s3"]["object"] for entry in queue.lrange("photos", 0, -1)]
        assert sorted({unquote(event["key"]) for event in events}) == stand.objects()
    wanted = {
        "X-Amz-Meta-Stand-Id": "s1",
        "X-Amz-Meta-Camera": "front_door",
        "X-Amz-Meta-Original-Name": "a%20b.jpg",
        "X-Amz-Meta-Taken-At": "1970-01-02T00:00:00.000Z",
        "X-Amz-Meta-Media-Type": "image",
        "X-Amz-Meta-Sha256": sha256(DATA),
    }
    assert all(event["userMetadata"].items() >= wanted.items() for event in events)
