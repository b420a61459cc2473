import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

import pytest
import trustme

from stand_uploader.protocol.origin import read_time
from tests.support import photos
from tests.support.minio_server import MinioServer
from tests.support.proxy import held_until
from tests.support.stand import Stand, files, sha256
from tests.support.terminal import on_terminal


def test_a_photo_is_named_stored_previewed_and_filed(stand):
    data = photos.jpeg(size=(1800, 1200))
    outside = stand.drop("IMG é 1.JPG", data, stand.root)
    os.utime(outside, (0, 1_700_000_000.25))
    began = time.time()
    stand.start()
    outside.rename(stand.inbox / outside.name)

    stand.assert_delivered([data])
    full, low = stand.objects()
    key = re.fullmatch(r"full/(s1-(.{36})\.jpg)", full)
    assert low == f"low/{key[1]}"
    assert (uuid.UUID(key[2]).version, uuid.UUID(key[2]).int >> 80) == (7, 1_700_000_000_250)
    assert photos.decode(stand.get(low).data).size == (800, 533)
    for name in (full, low):
        headers = stand.get(name).headers
        assert headers["Content-Type"] == "image/jpeg"
        metadata = {name[11:].lower(): value for name, value in headers.items() if "-meta-" in name.lower()}
        assert began - 5 < read_time(metadata.pop("arrived-at")) <= time.time()
        assert metadata.pop("machine")
        assert metadata == {
            "stand-id": "s1",
            "original-name": "IMG%20%C3%A9%201.JPG",
            "sha256": sha256(data),
            "taken-at": "2023-11-14T22:13:20.250Z",
            "media-type": "image",
        }
    assert list(files(stand.processed)) == ["IMG é 1.JPG"]


def test_the_log_tells_a_photo_s_way(stand):
    stand.start()
    path = stand.drop("a.jpg", photos.jpeg())
    stand.until_logged("moved to processed")
    assert stand.stop() == 0

    lines = [json.loads(line) for line in stand.log().splitlines()]
    assert [line["event"] for line in lines if line["event"] != "watching"] == [
        "started",
        "photo detected",
        "upload completed",
        "upload completed",
        "photo stored",
        "moved to processed",
        "stopping",
        "stopped",
    ]
    assert stand.logged("photo detected")[0]["path"] == str(path)
    assert sorted(line["object"] for line in stand.logged("upload completed")) == stand.objects()
    stages = {"ready_ms", "take_ms", "resize_ms", "upload_preview_ms", "upload_original_ms", "total_ms"}
    assert stages <= stand.logged("photo stored")[0].keys()


def test_once_uploads_what_is_there_and_never_scans_processed_or_failed(stand):
    shots = [photos.jpeg(seed) for seed in range(5)]
    for number, data in enumerate(shots):
        stand.drop(f"{number}.jpg", data)
    stand.drop("processed/old.jpg", photos.jpeg(8))
    stand.configure(WATCH_RECURSIVE="true")
    result = stand.run("run", "--once")
    assert (result.returncode, result.stdout.split(":")[0]) == (0, "Safe to pack up")
    stand.assert_in_bucket(shots)

    stand.drop("failed/old.jpg", photos.jpeg(9))
    assert stand.run("run", "--once").returncode == 1
    stand.assert_in_bucket(shots)


def test_once_shows_a_bar_on_a_terminal(stand):
    stand.drop("a.jpg", photos.jpeg())
    exit_status, screen = on_terminal(stand.argv("run", "--once"), stand.environment())
    assert exit_status == 0
    assert "Uploading" in screen
    assert "photo detected" not in screen


@pytest.mark.long
def test_once_gives_up_after_a_minute_with_no_progress(stand, proxy):
    proxy.down()
    stand.configure(RETRY_MAX_DELAY_MS=None)
    path = stand.drop("a.jpg", photos.jpeg())
    result = stand.run("run", "--once")
    assert result.returncode == 1
    assert "1 photo waiting" in result.stdout
    assert path.exists()


def test_the_sweep_alone_finds_a_photo(stand):
    stand.configure(SWEEP_INTERVAL_S=0.2, WATCH_MODE="poll", WATCH_POLL_MS=10**6, WATCH_STABLE_MS=0)
    stand.start()
    stand.drop("a.jpg", photos.jpeg())
    stand.assert_delivered([photos.jpeg()])


def test_events_and_sweeps_together_handle_each_photo_once(stand, proxy):
    stand.configure(SWEEP_INTERVAL_S=0.05)
    stand.start()
    shots = [photos.jpeg(seed) for seed in range(20)]
    for number, data in enumerate(shots):
        stand.drop(f"{number}.jpg", data)
    stand.assert_delivered(shots)
    assert (len(proxy.puts()), len(stand.logged("photo detected"))) == (40, 20)


def test_a_repeat_keeps_its_key_across_a_restart_and_is_not_sent_again(stand, proxy):
    data = photos.jpeg()
    stand.drop("a.jpg", data)
    assert stand.run("run", "--once").returncode == 0
    stand.start()
    stand.drop("a.jpg", data)
    stand.drop("copy of a.jpg", data)
    stand.assert_delivered([data] * 3)
    assert len(proxy.puts()) == 2


def test_a_repeat_that_the_bucket_has_lost_goes_again_under_the_same_key(stand):
    data = photos.jpeg()
    stand.start()
    stand.drop("a.jpg", data)
    stand.assert_delivered([data])
    names = stand.objects()
    stand.server.client.remove_object(stand.bucket, names[0])
    stand.drop("b.jpg", data)
    stand.assert_delivered([data] * 2)
    assert stand.objects() == names


def test_both_objects_go_at_once_and_a_new_preview_passes_a_backlog(stand, proxy):
    proxy.set(held_until(release := threading.Event()), only="/full/")
    shots = [photos.jpeg(seed) for seed in range(9)]
    for number, data in enumerate(shots[:8]):
        os.utime(stand.drop(f"{9 - number}.jpg", data), (0, 1000 + number))
    stand.start()
    stand.until(lambda: len(proxy.puts("/full/")) == 3)
    stand.drop("new.jpg", shots[8])
    stand.until(lambda: len(stand.objects("low/")) == 9)

    assert {each.headers["x-amz-meta-original-name"] for each in proxy.puts("/full/")} == {"9.jpg", "8.jpg", "7.jpg"}
    assert not files(stand.processed)
    release.set()
    stand.assert_delivered(shots)
    assert proxy.most_in_flight == 4


def test_one_slot_does_everything(stand, proxy):
    stand.configure(MAX_CONCURRENT_UPLOADS=1)
    shots = [photos.jpeg(seed) for seed in range(4)]
    for number, data in enumerate(shots):
        stand.drop(f"{number}.jpg", data)
    stand.start()
    stand.assert_delivered(shots)
    assert proxy.most_in_flight == 1


@pytest.fixture
def backlog(stand, proxy):
    """Eight photos, three of whose originals hang in mid-air until `release` is set."""
    proxy.set(held_until(release := threading.Event()), only="/full/")
    shots = [photos.jpeg(seed) for seed in range(8)]
    for number, data in enumerate(shots):
        stand.drop(f"{number}.jpg", data)
    stand.start()
    stand.until(lambda: len(proxy.puts("/full/")) == 3 and len(stand.copies()) == 8)
    stand.until_logged("photo detected", 8)
    yield shots, release
    release.set()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_drains_and_a_restart_does_the_rest(stand, backlog, number):
    shots, release = backlog
    stand.process.send_signal(number)
    stand.until_logged("stopping")
    stand.drop("late.jpg", late := photos.jpeg(9))
    release.set()

    assert stand.process.wait(60) == 0
    assert len(files(stand.processed)) == len(stand.objects("full/")) == 3
    assert len(list(stand.inbox.glob("*.jpg"))) == 6
    assert len(stand.logged("photo detected")) == 8
    stand.start()
    stand.assert_delivered([*shots, late])


def test_a_second_signal_ends_the_drain(stand, backlog):
    stand.process.terminate()
    stand.until_logged("stopping")
    assert stand.stop(timeout=15) == 0
    assert len(list(stand.inbox.glob("*.jpg"))) == 8


def test_the_drain_has_a_limit(stand, proxy):
    proxy.set(held_until(threading.Event()))
    stand.configure(SHUTDOWN_TIMEOUT_S=0.5)
    stand.start()
    path = stand.drop("a.jpg", photos.jpeg())
    stand.until(lambda: proxy.puts("/full/"))
    assert stand.stop(timeout=15) == 0
    assert path.exists()


def test_with_the_link_down_a_signal_exits_at_once(stand, proxy):
    proxy.down()
    stand.configure(RETRY_INITIAL_DELAY_MS=60_000, RETRY_MAX_DELAY_MS=60_000)
    stand.start()
    path = stand.drop("a.jpg", photos.jpeg())
    stand.until_logged("MinIO connection lost")
    assert stand.stop(timeout=15) == 0
    assert path.exists()


@pytest.mark.slow
def test_https_with_a_private_authority(tmp_path):
    with (
        MinioServer(tmp_path / "minio", authority=trustme.CA()) as server,
        Stand(tmp_path, server, server.new_bucket(), MINIO_ENDPOINT=f"127.0.0.1:{server.port}") as stand,
    ):
        stand.start()
        stand.drop("a.jpg", data := photos.heavy())
        stand.assert_delivered([data])


def test_camera_files(stand):
    """Those in REAL_PHOTOS, beside a few generated oddities."""
    folder = os.environ.get("REAL_PHOTOS")
    for path in Path(folder).iterdir() if folder else ():
        if path.suffix.lower() in (".jpg", ".jpeg"):
            shutil.copyfile(path, stand.inbox / path.name)
    stand.drop("generated progressive.jpg", photos.jpeg(1, progressive=True))
    stand.drop("generated cmyk.jpg", photos.encode(photos.picture(2).convert("CMYK")))
    stand.drop(
        "generated pair.jpg", photos.encode(photos.picture(3), "MPO", save_all=True, append_images=[photos.picture(4)])
    )
    shots = list(files(stand.inbox).values())

    assert stand.run("run", "--once").returncode == 0
    stand.assert_delivered(shots)
    for name in stand.objects("low/"):
        preview = photos.decode(stand.get(name).data)
        assert (preview.format, preview.mode) == ("JPEG", "RGB")
        assert max(preview.size) <= 800
        assert [segment for segment, _ in preview.applist] == ["APP0"]


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_and_version_need_no_settings(option, tmp_path):
    result = subprocess.run([sys.executable, "-m", "stand_uploader", option], cwd=tmp_path, env={}, capture_output=True)
    assert result.returncode == 0
    assert b"stand-uploader" in result.stdout
