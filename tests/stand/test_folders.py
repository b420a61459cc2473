import os
import re
import signal
import time

import pytest

from tests.support import photos
from tests.support.disks import share
from tests.support.proxy import s3_error
from tests.support.stand import files

ONE, TWO, THREE = (photos.jpeg(seed) for seed in range(3))


def test_each_folder_has_its_own_settings_and_a_missing_one_holds_up_no_other(stand):
    second, third = stand.root / "second", stand.root / "third"
    second.mkdir()
    stand.configure(WATCH2_DIR=second, WATCH2_EXTENSIONS="png", WATCH2_PROCESSED_DIR="done", WATCH2_HOLD_S=0)
    stand.configure(WATCH7_DIR=third, WATCH7_KEEP="true", WATCH7_MODE="poll", WATCH7_POLL_MS=50, WATCH7_STABLE_MS=50)
    stand.start()
    png = photos.encode(photos.picture(), "PNG")
    for folder in (stand.inbox, second):
        stand.drop("a.jpg", ONE, folder)
        stand.drop("a.png", png, folder)
    status = stand.until_status(stored=2, waiting=0, ignored=2, safe_to_pack_up=False)
    assert str(third) in status["verdict"]
    assert (files(stand.processed), files(stand.root / "done")) == ({"a.jpg": ONE}, {"a.png": png})

    stand.drop("b.jpg", TWO, third)
    stand.until_status(stored=3, safe_to_pack_up=True)
    assert os.listdir(third) == ["b.jpg"]


@pytest.mark.needs("root", "bindfs")
def test_a_fuse_mount_is_polled_and_a_writer_behind_it_is_waited_for(stand):
    behind = stand.root / "behind"
    with share(behind, stand.inbox):
        stand.start()
        assert stand.logged("watching")[0]["mode"] == "poll"
        with open(behind / "slow.jpg", "wb", buffering=0) as file:
            file.write(ONE[:9000])
            stand.drop("a.jpg", TWO, behind)
            stand.until_logged("moved to processed")
            file.write(ONE[9000:])
        stand.drop("a.jpg", THREE, behind)
        stand.assert_delivered([ONE, TWO, THREE])
        assert min(line["ready_ms"] for line in stand.logged("photo stored")) >= 2000


@pytest.mark.needs("root", "bindfs")
@pytest.mark.parametrize("when", ["before the start", "later"])
def test_a_hung_share_holds_up_neither_another_folder_nor_status_nor_a_stop(stand, when):
    stand.configure(WATCH2_DIR=stand.root / "share")
    with share(stand.root / "behind", stand.root / "share") as file_system:
        if when == "later":
            stand.start()
            stand.until_logged("watching", 2)
        file_system.send_signal(signal.SIGSTOP)
        if when != "later":
            stand.start()
        stand.drop("a.jpg", ONE)
        stand.assert_delivered([ONE])
        assert "does not answer" in stand.status()["verdict"]
        assert stand.stop(timeout=20) == 0


def test_subfolders_are_cameras_once_they_are_watched(stand):
    for name, data in {"DCIM/100CANON/IMG_0001.JPG": ONE, "DCIM/101CANON/IMG_0001.JPG": TWO}.items():
        stand.drop(name, data)
    result = stand.run("run", "--once")
    assert (result.returncode, stand.objects()) == (1, [])
    assert "WATCH_RECURSIVE" in result.stdout

    stand.configure(WATCH_RECURSIVE="true", WATCH_EXCLUDE="raw, *_thumb.jpg, DCIM/MISC/*", SWEEP_INTERVAL_S=3600)
    stand.start()
    for name in ("raw/a.jpg", "Entrée 2/RAW/deep/a.jpg", "DCIM/a_thumb.jpg", "DCIM/MISC/a.jpg"):
        stand.drop(name, photos.jpeg(9))
    stand.drop("Entrée 2/new/a.jpg", THREE)
    status = stand.until_status(safe_to_pack_up=True, stored=3)
    assert [(each["name"], each["photos"]) for each in status["cameras"]] == [("dcim", 2), ("entree_2", 1)]
    assert all(0 <= time.time() - each["last_photo_at"] < 600 for each in status["cameras"])
    assert sorted(stand.get(name).headers["x-amz-meta-camera"] for name in stand.objects("low/")) == [
        "dcim",
        "dcim",
        "entree_2",
    ]
    assert files(stand.processed) == {
        "DCIM/100CANON/IMG_0001.JPG": ONE,
        "DCIM/101CANON/IMG_0001.JPG": TWO,
        "Entrée 2/new/a.jpg": THREE,
    }


def test_a_subfolder_that_is_moved_in_or_renamed_is_watched(stand):
    stand.configure(WATCH_RECURSIVE="true", SWEEP_INTERVAL_S=3600)
    stand.start()
    stand.drop("card/deep/1.jpg", ONE, stand.root)
    (stand.root / "card").rename(stand.inbox / "card")
    stand.assert_delivered([ONE])
    (stand.inbox / "card").rename(stand.inbox / "left")
    stand.drop("left/deep/2.jpg", TWO)
    stand.assert_delivered([ONE, TWO])


def snapshot(folder):
    return {path: (path.stat().st_ctime_ns, path.stat().st_size) for path in (folder, *folder.rglob("*"))}


@pytest.mark.needs("strace")
def test_a_kept_folder_is_never_written_and_unchanged_files_are_not_read_again(stand):
    stand.configure(WATCH_KEEP="true", READY_TIMEOUT_S=0.1, SWEEP_INTERVAL_S=0.05)
    stand.drop("good.jpg", ONE)
    stand.drop("cut.jpg", TWO[:9000])
    before = snapshot(stand.inbox)
    assert stand.run("run", "--once").returncode == 1
    assert snapshot(stand.inbox) == before
    assert [each["name"] for each in stand.status()["failed_files"]] == ["cut.jpg"]

    trace = stand.root / "trace"
    stand.start(under=["strace", "-f", "--seccomp-bpf", "-e", "trace=openat", "-o", trace])
    stand.until(lambda: trace.read_text().count(f'"{stand.inbox}/"') > 3)
    assert not re.findall(r"inbox/\w+\.jpg", trace.read_text())

    stand.drop("cut.jpg", TWO)
    stand.until_status(safe_to_pack_up=True, stored=2)
    assert "inbox/cut.jpg" in trace.read_text()


def test_a_kept_folder_loses_nothing_to_a_refusal_or_to_being_emptied(stand):
    secret = stand.settings["MINIO_SECRET_KEY"]
    stand.configure(WATCH_KEEP="true", MINIO_SECRET_KEY="not-the-secret")
    for data in (ONE, TWO):
        path = stand.drop("a.jpg", data)
        assert stand.run("run", "--once").returncode == 1
    path.unlink()
    assert stand.status()["failed"] == 2
    stand.configure(MINIO_SECRET_KEY=secret)
    assert stand.run("run", "--once").returncode == 0
    stand.assert_in_bucket([ONE, TWO])
    assert not [name for name in files(stand.state) if ".jpg" in name]


@pytest.mark.parametrize("keep", ["false", "true"])
def test_a_new_event_gets_none_of_the_last_event_s_photos(stand, proxy, keep):
    stand.configure(EVENT="smith", WATCH_KEEP=keep)
    stand.start()
    stand.drop("stored.jpg", ONE)
    stand.until_status(stored=1, waiting=0)
    proxy.down()
    stand.drop("waiting.jpg", TWO)
    stand.until_logged("photo detected", 2)
    stand.stop()

    stand.configure(EVENT="jones")
    proxy.up()
    stand.drop("new.jpg", THREE)
    stand.drop("copy of stored.jpg", ONE)
    (stand.inbox / "waiting.jpg").touch()
    assert stand.run("run", "--once").returncode == 0
    stand.assert_in_bucket([ONE, TWO], event="smith")
    stand.assert_in_bucket([THREE], event="jones")
    assert len(proxy.puts()) == 6


def test_a_kept_folder_s_old_photos_stay_with_their_event_even_if_the_records_are_lost(stand):
    stand.configure(EVENT="smith", WATCH_KEEP="true")
    stand.drop("old.jpg", ONE)
    stand.run("run", "--once")
    for file in stand.state.glob("records.db*"):
        file.write_bytes(b"damaged")
    stand.configure(EVENT="jones")
    (stand.inbox / "old.jpg").chmod(0o600)
    stand.drop("new.jpg", TWO)
    assert stand.run("run", "--once").returncode == 0
    stand.assert_in_bucket([TWO], event="jones")


def test_only_a_bucket_that_never_accepted_a_write_is_replaced(stand, proxy):
    stand.configure(MINIO_BUCKET="phtoos")
    stand.start()
    stand.drop("1.jpg", ONE)
    stand.until_problem("NoSuchBucket")
    stand.stop()
    stand.configure(MINIO_BUCKET=stand.bucket)
    stand.start()
    stand.assert_delivered([ONE])

    proxy.down()
    stand.drop("2.jpg", TWO)
    stand.until_logged("photo detected", 2)
    stand.stop()
    stand.configure(MINIO_BUCKET=(next_client := stand.server.new_bucket()))
    proxy.up()
    stand.start()
    stand.assert_delivered([ONE, TWO])
    assert stand.server.names(next_client) == []


@pytest.mark.parametrize("change", [{"WATCH_KEEP": "true"}, {"WATCH_FAILED_DIR": "elsewhere"}, {"WATCH_DIR": "next"}])
def test_refused_photos_are_not_forgotten_when_the_folders_change(stand, proxy, change):
    proxy.set(s3_error(403, "AccessDenied"))
    stand.configure(EVENT="smith")
    stand.drop("a.jpg", ONE)
    assert stand.run("run", "--once").returncode == 1
    (stand.root / "next").mkdir()
    stand.configure(**change, EVENT="jones")
    assert stand.status()["failed"] == 1
    proxy.up()
    assert stand.run("run", "--once").returncode == 0
    stand.assert_in_bucket([ONE], event="smith")
    assert ONE in files(stand.root).values()


def test_refused_photos_on_a_disk_that_is_gone_are_a_reason_not_to_pack_up(stand, proxy):
    proxy.set(s3_error(403, "AccessDenied"))
    stand.configure(WATCH_FAILED_DIR=stand.root / "usb/failed")
    stand.drop("a.jpg", ONE)
    stand.run("run", "--once")
    (stand.root / "usb").rename(stand.root / "unplugged")
    assert "is missing" in stand.run("run", "--once").stdout.splitlines()[0]


@pytest.mark.parametrize("fate", ["overwritten", "deleted"])
def test_a_kept_photo_that_was_refused_and_had_no_copy_is_not_forgotten(stand, proxy, fate):
    proxy.set(s3_error(403, "AccessDenied"))
    stand.configure(WATCH_KEEP="true", MIN_FREE_MB=10**9)
    path = stand.drop("a.jpg", ONE)
    stand.run("run", "--once")
    path.write_bytes(TWO) if fate == "overwritten" else path.unlink()
    proxy.up()
    stand.run("run", "--once")
    assert stand.status()["failed"] == 1
