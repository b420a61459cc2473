import itertools
import os
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.support import photos, soak
from tests.support.disks import Disk, write_flushed
from tests.support.proxy import s3_error
from tests.support.rigged import rigged
from tests.support.stand import Stand, files


def die_at_each_step(stand, shoot, mount_point=None, after_death=lambda: None):
    """Each run takes a new photo and dies one step later than the last, until one gets through."""
    stand.configure(WATCH_HOLD_S=0)
    assert stand.run("run", "--once").returncode == 0
    shots = []
    for step in itertools.count(1):
        shots += shoot(step)
        died = stand.run("run", "--once", under=rigged("die_at_step", step, *filter(None, [mount_point])))
        if died.returncode == 0:
            break
        assert died.returncode == -signal.SIGKILL, died.stderr
        after_death()
        mended = stand.run("run", "--once")
        assert mended.returncode == 0, (step, mended.stdout, mended.stderr)
    assert step > 8
    stand.assert_delivered(shots)


@pytest.mark.needs("root", "mkfs.ext4")
@pytest.mark.long
def test_a_power_cut_at_each_durable_step(stand):
    def shoot(step):
        write_flushed(stand.inbox / f"{step}.jpg", data := photos.jpeg(step))
        return [data]

    with Disk(stand.root / "disk") as disk:
        stand.configure(WATCH_DIR=disk.path / "inbox", STATE_DIR=disk.path / "state")
        stand.inbox.mkdir()
        die_at_each_step(stand, shoot, disk.path, disk.power_on)


@pytest.mark.slow
def test_a_kill_at_each_durable_step_with_processed_on_another_file_system(stand, other_file_system):
    stand.configure(WATCH_PROCESSED_DIR=other_file_system)
    die_at_each_step(stand, lambda step: [stand.drop("same.jpg", photos.jpeg(step)).read_bytes()])


@pytest.mark.slow
@pytest.mark.needs("root", "mkfs.ext4")
def test_a_short_soak(tmp_path, minio):
    result = soak.run(tmp_path, minio, count=100, kills=6, cuts=3)
    assert result.is_clean, result
    assert result.owed > 80
    assert result.joined > 0


@pytest.fixture
def overwritten(stand, proxy):
    """Three photos under one name, taken in an outage and then a crash: two exist only as safety copies."""
    proxy.down()
    stand.configure(EVENT="smith")
    stand.start()
    shots = [photos.jpeg(seed) for seed in range(3)]
    for number, data in enumerate(shots, 1):
        stand.drop("a.jpg", data)
        stand.until(lambda number=number: sum(name.endswith(".copy") for name in stand.copies()) == number)
    stand.kill()
    stand.configure(EVENT="jones")
    proxy.up()
    return shots


def remove_records(records):
    for file in records.parent.glob("records.db*"):
        file.unlink()


def scribble(records):
    remove_records(records)
    records.write_bytes(b"not a database" * 500)


def zero_pages(records):
    with closing(sqlite3.connect(records)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    data = records.read_bytes()
    records.write_bytes(data[:4096] + bytes(len(data) - 4096))


def from_the_future(records):
    with closing(sqlite3.connect(records)) as connection:
        connection.executescript("PRAGMA user_version = 99; ALTER TABLE shots RENAME TO moments")


@pytest.mark.parametrize("harm", [remove_records, scribble, zero_pages, from_the_future])
def test_safety_copies_alone_know_where_their_photos_go(stand, overwritten, harm):
    harm(stand.state / "records.db")
    assert not stand.status()["safe_to_pack_up"]
    assert stand.run("run", "--once").returncode == 0
    stand.assert_delivered(overwritten, event="smith")
    assert stand.objects("jones/") == []
    assert bool(files(stand.state / "set-aside")) == (harm is not remove_records)


def test_a_torn_copy_is_never_uploaded_and_its_loss_is_not_hidden(stand, overwritten):
    for copy in (stand.state / "copies").iterdir():
        data = copy.read_bytes()
        if not data.startswith(overwritten[1]):
            copy.write_bytes(data[:5000] + bytes(100) + data[5100:])
    assert stand.run("run", "--once").returncode == 1
    stand.assert_in_bucket(overwritten[1:], event="smith")
    assert [reason["kind"] for reason in stand.reasons().values()] == ["lost"]
    assert len(files(stand.failed)) == 2
    assert stand.copies() == []


def test_copies_from_a_folder_that_is_no_longer_watched_still_go(stand, overwritten):
    former = stand.inbox
    stand.configure(WATCH_DIR=stand.root / "new")
    stand.inbox.mkdir()
    assert stand.run("run", "--once").returncode == 0
    stand.assert_delivered(overwritten, event="smith")
    assert list(files(former)) == ["a.jpg"]


def test_the_same_file_gets_the_same_key_with_no_records(stand):
    stand.drop("a.jpg", data := photos.jpeg())
    stand.run("run", "--once")
    shutil.rmtree(stand.state)
    (stand.processed / "a.jpg").rename(stand.inbox / "b.jpg")
    stand.run("run", "--once")
    stand.assert_delivered([data])


@pytest.mark.parametrize("shared", ["STATE_DIR", "WATCH_DIR"])
def test_a_second_instance_is_turned_away(stand, shared):
    stand.start()
    (other := stand.root / "other").mkdir()
    result = Stand(other, stand.server, stand.bucket, **{shared: stand.settings[shared]}).run("run")
    assert result.returncode == 1
    assert "Another stand-uploader" in result.stderr
    stand.drop("a.jpg", data := photos.jpeg())
    stand.assert_delivered([data])


def test_a_picture_that_kills_the_decoder_causes_no_restart_loop(stand):
    os.utime(stand.drop("poison.jpg", poison := photos.jpeg(size=(333, 200))), (0, 0))
    stand.drop("next.jpg", good := photos.jpeg())
    exits = []
    while not exits or (exits[-1] < 0 and len(exits) < 9):
        exits.append(stand.run("run", "--once", under=rigged("crash_decoding", 333)).returncode)
    assert exits == [-signal.SIGKILL] * 4 + [1]
    assert stand.reasons()["poison.jpg.reason.json"]["original_stored"]
    assert {stand.get(name).data for name in stand.objects("full/")} == {poison, good}
    assert list(files(stand.processed)) == ["next.jpg"]


def test_a_thread_that_dies_takes_the_process_down_and_logs_no_secret(stand):
    path = stand.drop("a.jpg", photos.jpeg())
    result = stand.run("run", under=rigged("break_a_thread"))
    assert result.returncode == 1
    assert "ZeroDivisionError" in result.stderr
    assert stand.server.secret_key not in result.stderr
    assert path.exists()


def test_a_copy_that_nothing_describes_is_kept_and_is_a_reason_not_to_pack_up(stand, overwritten):
    remove_records(stand.state / "records.db")
    (copy,) = (path for path in (stand.state / "copies").iterdir() if path.read_bytes().startswith(overwritten[0]))
    os.truncate(copy, len(overwritten[0]) + 9)
    assert "could not be read" in stand.run("run", "--once").stdout.splitlines()[0]
    assert next(iter(files(stand.state / "set-aside").values())).startswith(overwritten[0])


def test_an_edited_reason_file_causes_no_restart_loop(stand, proxy):
    proxy.set(s3_error(403, "AccessDenied"))
    stand.drop("a.jpg", photos.jpeg())
    stand.run("run", "--once")
    reason = stand.failed / "a.jpg.reason.json"
    reason.write_text(reason.read_text().replace('"jpg"', '"heic"'))
    remove_records(stand.state / "records.db")
    assert "no readable reason file" in stand.run("run", "--once").stdout


def test_a_log_that_cannot_be_written_stops_no_photo(stand):
    stand.drop("a.jpg", data := photos.jpeg())
    assert stand.run("run", "--once", under=["sh", "-c", 'exec "$@" 2>/dev/full', "sh"]).returncode == 0
    stand.assert_delivered([data])
