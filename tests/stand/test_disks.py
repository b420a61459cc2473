import shutil
import signal
import subprocess

import pytest

from tests.support import photos
from tests.support.disks import Disk, fill, tmpfs, unmount
from tests.support.stand import files

pytestmark = pytest.mark.needs("root")


@pytest.mark.parametrize("when", ["from the first start", "across a restart", "while it runs"])
def test_a_full_disk_under_the_state_folder(stand, when):
    first, second, third = (photos.jpeg(seed) for seed in range(3))
    with tmpfs(stand.state):
        if when == "from the first start":
            fill(stand.state)
        stand.start()
        stand.drop("1.jpg", first)
        stand.assert_delivered([first])
        if when == "across a restart":
            stand.stop()
            (stand.state / "live.json").unlink()
            subprocess.run(["python3", "-c", VACATE, stand.state / "records.db"], check=True)
        filler = fill(stand.state)
        if when == "across a restart":
            stand.start()
        stand.drop("2.jpg", second)
        stand.drop("1 again.jpg", first)
        stand.assert_delivered([first, first, second])
        assert "records cannot be saved" in stand.log()

        filler.unlink()
        stand.drop("3.jpg", third)
        stand.until_status(safe_to_pack_up=True, stored=3, problems=[])


# Closing the last connection removes SQLite's side files, which a full disk then cannot make again.
VACATE = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('SELECT 1 FROM shots'); c.close()"


@pytest.mark.needs("mkfs.ext4")
def test_a_full_disk_under_the_inbox(stand, proxy):
    with Disk(stand.inbox, megabytes=16):
        proxy.down()
        stand.start()
        shots = [photos.jpeg(seed) for seed in range(2)]
        for number, data in enumerate(shots, 1):
            stand.drop("a.jpg", data)
            stand.until_logged("photo detected", number)
        filler = fill(stand.inbox)
        proxy.up()
        stand.assert_in_bucket(shots)
        assert not stand.until_problem("No space left")["safe_to_pack_up"]

        filler.unlink()
        stand.assert_delivered(shots)
        stand.until_status(safe_to_pack_up=True, problems=[])


def test_a_read_only_folder_is_uploaded_once_and_filed_when_it_can_be(stand, proxy):
    stand.configure(SWEEP_INTERVAL_S=0.1)
    with tmpfs(stand.inbox):
        stand.drop("a.jpg", data := photos.jpeg())
        subprocess.run(["mount", "-o", "remount,ro", stand.inbox], check=True)
        stand.start()
        status = stand.until_problem("Read-only")
        assert (status["stored"], status["instruction"]) == (1, status["problems"][0]["fix"])
        subprocess.run(["mount", "-o", "remount,rw", stand.inbox], check=True)
        stand.assert_delivered([data])
        assert len(proxy.puts()) == 2


def test_near_the_reserve_only_copies_that_their_source_can_stand_in_for_are_dropped(stand, proxy):
    with tmpfs(stand.state, megabytes=16):
        stand.configure(MIN_FREE_MB=9)
        proxy.down()
        stand.start()
        shots = [photos.heavy(seed, 2) for seed in range(7)]
        for number, (name, data) in enumerate(zip("aabcdee", shots, strict=True), 1):
            stand.drop(f"{name}.jpg", data)
            stand.until_logged("photo detected", number)
        stand.until_status(waiting=7)
        assert len(stand.copies()) == 3
        assert shutil.disk_usage(stand.state).free >= 8.5e6
        proxy.up()
        stand.assert_delivered(shots)


def test_a_photo_overwritten_with_no_room_for_a_copy_is_reported(stand, proxy):
    stand.configure(MIN_FREE_MB=10**9)
    proxy.down()
    stand.start()
    for number in (1, 2):
        stand.drop("a.jpg", data := photos.jpeg(number))
        stand.until_logged("photo detected", number)
    stand.until_problem("no safety copy")
    proxy.up()
    status = stand.until_status(waiting=0, failed=1, stored=1)
    assert "changed or deleted" in status["failed_files"][0]["reason"]
    assert list(files(stand.processed).values()) == [data]


@pytest.mark.needs("mkfs.ext4")
def test_an_unmounted_folder_is_reported_and_watched_again(stand):
    stand.run("run", "--once")  # leaves processed/ and failed/ in the bare mount point
    with Disk(stand.inbox, megabytes=16) as disk:
        stand.start()
        unmount(stand.inbox)
        assert not stand.until_problem("not mounted")["safe_to_pack_up"]
        stand.until_logged("problem")
        disk.mount()
        stand.until_logged("watching", 2)
        stand.drop("a.jpg", data := photos.jpeg())
        stand.assert_delivered([data])


@pytest.mark.needs("mkfs.ext4")
def test_a_disk_that_is_mounted_again_unnoticed_is_watched_again(stand):
    stand.configure(SWEEP_INTERVAL_S=3600)
    with Disk(stand.inbox, megabytes=16) as disk:
        stand.start()

        def unmount_while_frozen():
            """It is thawed between tries, in case it froze with a folder open."""
            stand.process.send_signal(signal.SIGSTOP)
            if is_busy := subprocess.run(["umount", stand.inbox], capture_output=True).returncode:
                stand.process.send_signal(signal.SIGCONT)
            return not is_busy

        stand.until(unmount_while_frozen)
        disk.mount()
        stand.process.send_signal(signal.SIGCONT)
        stand.drop("a.jpg", data := photos.jpeg())
        stand.assert_delivered([data])
