"""Ways in which a photo could be stranded, lost or sent to the wrong place."""

import os
import sqlite3
import threading
from contextlib import closing

import pytest

from tests.support import photos
from tests.support.disks import fill, tmpfs
from tests.support.proxy import held_until, s3_error
from tests.support.rigged import rigged
from tests.support.stand import files

ONE, TWO = (photos.jpeg(seed, size=(160, 120)) for seed in range(2))


def test_photos_refused_for_a_wrong_stand_id_take_the_corrected_one(stand, proxy):
    proxy.set(s3_error(403, "AccessDenied"), only="/s1-")
    stand.drop("a.jpg", ONE)
    assert "1 photo failed" in stand.run("run", "--once").stdout
    stand.configure(STAND_ID="s2")
    assert stand.run("run", "--once").returncode == 0
    stand.assert_delivered([ONE])
    assert [name.split("/")[1][:3] for name in stand.objects()] == ["s2-", "s2-"]


def shoot_offline_and_set_the_next_bucket(stand, proxy):
    proxy.down()
    stand.start()
    stand.drop("a.jpg", ONE)
    stand.until_logged("photo detected")
    stand.until_logged("MinIO connection lost")
    assert stand.stop() == 0
    stand.configure(MINIO_BUCKET=(next_client := stand.server.new_bucket()))
    proxy.up()
    return next_client


def test_photos_shot_offline_go_to_their_own_bucket_though_it_never_accepted_a_write(stand, proxy):
    next_client = shoot_offline_and_set_the_next_bucket(stand, proxy)
    assert stand.run("run", "--once").returncode == 0
    stand.assert_delivered([ONE])
    assert stand.server.names(next_client) == []


def test_photos_for_a_bucket_that_is_gone_are_stuck_until_they_are_readdressed(stand, proxy):
    next_client = shoot_offline_and_set_the_next_bucket(stand, proxy)
    stand.server.client.remove_bucket(stand.bucket)
    stand.start()
    assert "--readdress" in stand.until_problem("stuck")["instruction"]
    assert stand.server.names(next_client) == []
    assert stand.run("retry", "--readdress").returncode == 0
    stand.bucket = next_client
    stand.assert_delivered([ONE])


def test_one_refused_photo_changes_nothing_for_the_others(stand, proxy):
    def refuse_the_old_one(exchange):
        is_old = exchange.headers["x-amz-meta-original-name"] == "old.jpg"
        s3_error(403, "AccessDenied")(exchange) if is_old else exchange.forward()

    def rows():
        with closing(sqlite3.connect(stand.state / "records.db")) as records:
            return records.execute("SELECT count(*) FROM shots").fetchone()[0]

    proxy.set(refuse_the_old_one)
    stand.configure(SWEEP_INTERVAL_S=0.2)
    stand.start()
    stand.drop("old.jpg", ONE)
    stand.until_logged("moved to failed")
    stand.drop("new.jpg", TWO)
    stand.until_logged("moved to processed")
    proxy.seen.clear()
    stand.until(lambda: len(proxy.puts("/full/")) >= 5)
    assert (stand.status()["link"], rows()) == ("up", 2)


def test_a_name_that_is_reused_during_the_drain_loses_nothing(stand, proxy):
    proxy.set(held_until(release := threading.Event()), only="/full/")
    shots = [photos.numbered(ONE, number) for number in range(7)]
    stand.start()
    stand.drop("capt.jpg", shots[0])
    stand.until(lambda: proxy.puts("/full/"))
    stand.process.terminate()
    stand.until_logged("stopping")
    for number, data in enumerate(shots[1:], 1):
        stand.drop("capt.jpg", data)
        stand.until_logged("photo kept for the next start", number)
    release.set()
    assert stand.process.wait(60) == 0
    assert stand.status()["waiting"] == 6
    assert stand.run("run", "--once").returncode == 0
    stand.assert_delivered(shots)


def test_deleted_photos_use_up_none_of_an_outage_s_tries(stand, proxy):
    """There is one try after each delay. If a deleted photo took one, the tries would outlast the test."""
    stand.configure(MIN_FREE_MB=10**9, RETRY_INITIAL_DELAY_MS=4000, RETRY_MAX_DELAY_MS=600_000, LOG_LEVEL="debug")
    stand.start()
    stand.drop("first.jpg", photos.numbered(TWO, 1))  # so that the stand knows the time, and tries by uploading
    stand.until_logged("moved to processed")
    proxy.down()
    for number in range(14):
        stand.drop(f"{number}.jpg", photos.numbered(ONE, number))
    stand.drop("sound.jpg", TWO)
    stand.until_logged("retry", 15)  # each new preview has had its own try
    for number in range(14):
        os.unlink(stand.inbox / f"{number}.jpg")
    proxy.up()
    status = stand.until_status(stored=2, failed=14, waiting=0, link="up")
    assert "Wi-Fi" not in status["instruction"]


def test_a_move_that_hangs_is_reported_and_holds_up_no_photo(stand):
    stand.configure(WATCH_MODE="poll", WATCH_POLL_MS=10**6, WATCH_STABLE_MS=0, SWEEP_INTERVAL_S=0.1)
    stand.start(under=rigged("hang_in_processed", hanging := stand.root / "hanging"))
    stand.drop("1.jpg", ONE)
    stand.until(hanging.exists)
    stand.drop("2.jpg", TWO)
    stand.assert_in_bucket([ONE, TWO])
    assert not stand.until_problem(f"{stand.processed} does not answer")["safe_to_pack_up"]
    assert stand.stop(timeout=20) == 0


def test_a_read_error_while_decoding_is_tried_again(stand):
    stand.drop("a.jpg", ONE)
    result = stand.run("run", "--once", under=rigged("fail_first_decode"), env={"LOG_LEVEL": "debug"})
    assert (result.returncode, "Input/output error" in result.stderr) == (0, True)
    stand.assert_delivered([ONE])


def test_a_stop_does_not_wait_for_a_retry_that_is_silent(stand, proxy):
    def break_once_and_then_go_silent(exchange):
        stand.until_logged("upload completed")  # the preview, so that the connection counts as up
        exchange.reset() if not stand.logged("retry") else held_until(threading.Event())(exchange)

    stand.configure(LOG_LEVEL="debug", SHUTDOWN_TIMEOUT_S=1000)
    proxy.set(break_once_and_then_go_silent, only="/full/")
    stand.start()
    path = stand.drop("a.jpg", photos.heavy(megabytes=0.1))
    stand.until_logged("retry")
    stand.until(lambda: any("/full/" in each.path for each in proxy.in_flight.copy()))
    assert stand.stop(timeout=20) == 0
    assert path.exists()


@pytest.mark.needs("root")
def test_photos_that_are_stored_with_no_byte_free_are_counted_as_stored(stand, proxy):
    shots = [photos.numbered(ONE, number) for number in range(8)]
    stand.configure(MIN_FREE_MB=10**9)  # so that no deleted safety copy makes room
    with tmpfs(stand.state):
        proxy.down()
        stand.start()
        for number, data in enumerate(shots):
            stand.drop(f"{number}.jpg", data)
        stand.until_logged("photo detected", 8)
        fill(stand.state)
        proxy.up()
        stand.assert_delivered(shots)
        stand.until_status(stored=8, waiting=0)
        stand.stop()
        assert stand.status().items() >= {"stored": 8, "waiting": 0}.items()


def test_a_video_that_is_appended_after_the_close_makes_no_second_photo(stand):
    xmp = b'http://ns.adobe.com/xap/1.0/\0<x GCamera:MicroVideoOffset="2000"/>'
    still = ONE[:2] + b"\xff\xe1" + (len(xmp) + 2).to_bytes(2) + xmp + ONE[2:]
    stand.start(under=rigged("with_seconds", "ingest.readiness.TRAILER_S", 30))
    path = stand.drop("motion.jpg", still)
    stand.drop("later.jpg", TWO)
    stand.until_logged("moved to processed")
    with path.open("ab") as file:
        file.write(video := b"video" * 400)
    stand.assert_delivered([still + video, TWO])


@pytest.mark.parametrize("first_name", ["tmpab12.jpg", "draft.jpg"])
def test_a_renamed_photo_has_its_final_name_in_the_bucket(stand, first_name):
    stand.configure(WATCH_HOLD_S=8)
    stand.start()
    path = stand.drop(first_name, ONE)
    stand.until_logged("upload completed", 1 if first_name.startswith("tmp") else 2)
    path.rename(stand.inbox / "IMG_1.jpg")
    stand.assert_delivered([ONE])
    assert stand.get(stand.objects("full/")[0]).headers["x-amz-meta-original-name"] == "IMG_1.jpg"
    assert list(files(stand.processed)) == ["IMG_1.jpg"]


def test_a_good_copy_clears_its_broken_file_and_another_photo_of_that_name_does_not(stand):
    stand.configure(READY_TIMEOUT_S=0.1)
    stand.start()
    stand.drop("a.jpg", ONE[: len(ONE) // 2])
    stand.until_logged("moved to failed")
    stand.drop("a.jpg", TWO)
    stand.until_status(stored=1, waiting=0, failed=1)
    stand.drop("a.jpg", ONE)
    assert "given up" not in stand.until_status(stored=2, safe_to_pack_up=True)["verdict"]


def test_a_waiting_photo_keeps_the_preview_size_of_its_time(stand, proxy):
    stand.configure(LOW_MAX_WIDTH=80)
    shoot_offline_and_set_the_next_bucket(stand, proxy)
    stand.configure(LOW_MAX_WIDTH=40, MINIO_BUCKET=stand.bucket)
    assert stand.run("run", "--once").returncode == 0
    assert photos.decode(stand.get(stand.objects("low/")[0]).data).size == (80, 60)


def test_the_problem_of_a_bad_file_that_cannot_be_moved_ends_when_the_file_is_deleted(stand):
    stand.configure(READY_TIMEOUT_S=0.1)
    stand.start()
    stand.failed.rmdir()
    stand.failed.symlink_to(stand.root / "missing/failed")
    stand.drop("a.jpg", ONE[:500])
    stand.until_problem("cannot be moved")
    (stand.inbox / "a.jpg").unlink()
    stand.until(lambda: "cannot be moved" not in str(stand.status()["problems"]))
