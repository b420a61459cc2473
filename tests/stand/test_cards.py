"""Removable disks, as cameras and other systems leave them."""

import os

import pytest

from stand_uploader.stand.ingest import file_systems
from stand_uploader.stand.ingest.file_systems import Mount
from tests.support import photos
from tests.support.disks import Disk, exfat, overlay_in_memory, tmpfs, unmount
from tests.support.stand import files

pytestmark = pytest.mark.needs("root")


@pytest.mark.needs("mkfs.ext4")
def test_a_pulled_disk_is_missed_whatever_lands_in_its_mount_point(stand):
    unread, later = photos.jpeg(1), photos.jpeg(2)
    with Disk(stand.inbox, megabytes=16) as disk:
        stand.run("run", "--once")
        stand.drop("unread.jpg", unread)
        unmount(stand.inbox)
        assert "not mounted" in stand.status()["verdict"]

        stand.drop("README", b"Mount the disk here.")
        stand.drop("later.jpg", later)
        stand.start()
        status = stand.until_status(stored=1, waiting=0)
        assert (status["safe_to_pack_up"], status["problems"][0]["cause"]) == (False, "disk-out")

        disk.mount()
        stand.until_status(stored=2, safe_to_pack_up=True)
        stand.assert_in_bucket([unread, later])


@pytest.mark.parametrize(("mounted", "watched"), [("card", "card/DCIM"), ("cards/left one", "cards")])
def test_a_disk_above_or_inside_the_folder_is_missed_until_it_is_given_up(stand, mounted, watched):
    stand.configure(WATCH_DIR=stand.root / watched, WATCH_RECURSIVE="true")
    with tmpfs(stand.root / mounted):
        stand.inbox.mkdir(exist_ok=True)
        assert stand.run("run", "--once").returncode == 0
    stand.drop("README", b"A camera program has made its folder again.")
    assert stand.status()["problems"][0]["names"] == [str(stand.root / mounted)]
    assert stand.run("retry", "--dismiss", stand.root / mounted).returncode == 0
    assert stand.status()["safe_to_pack_up"]


def test_the_state_folder_s_disk_is_missed_too_even_with_another_state_folder(stand):
    stand.configure(STATE_DIR=stand.root / "disk/state")
    with tmpfs(stand.root / "disk"):
        stand.run("run", "--once")
    assert f"at {stand.root / 'disk'} is not mounted" in stand.run("run", "--once").stdout
    stand.configure(STATE_DIR=stand.root / "new state")
    assert f"at {stand.root / 'disk'} is not mounted" in stand.run("run", "--once").stderr
    assert "no longer expected back" in stand.run("retry", "--dismiss", stand.root / "disk").stdout
    assert stand.run("run", "--once").returncode == 0


@pytest.mark.needs("mkfs.exfat", "mount.exfat-fuse")
def test_exfat_through_fuse_gets_events_and_its_own_folders_in_any_letter_case(stand):
    stand.configure(WATCH_RECURSIVE="true", SWEEP_INTERVAL_S=0.1)
    sent = [photos.jpeg(seed, size=(160, 120)) for seed in range(8)]
    with exfat(stand.inbox):
        (stand.inbox / "Processed").mkdir()
        (stand.inbox / "FAILED").mkdir()
        stand.drop("$RECYCLE.BIN/S-1-5-21/$R0AB12C.jpg", photos.jpeg(9))
        stand.start()
        assert stand.logged("watching")[0]["mode"] == "notify"
        for number, data in enumerate(sent, 1):
            stand.drop("capt.jpg", data)
            stand.until_logged("photo detected", number)
        stand.until_status(safe_to_pack_up=True, stored=8)
        stand.assert_in_bucket(sent)
        assert sorted(files(stand.inbox / "Processed").values()) == sorted(sent)
        assert not any(entry.is_dir() for entry in os.scandir(stand.processed))
        stand.stop()


def test_nothing_advises_switching_off_a_stand_that_keeps_photos_in_memory(stand):
    with overlay_in_memory(stand.inbox, hidden=True):
        shown = stand.run("run", "--once").stdout
        assert "switch off" not in shown
        assert "only the stored photos remain" in shown
        stand.drop("a.jpg", photos.jpeg())
        status = stand.status()
    assert status["instruction"].endswith("Do not switch off.")
    assert (status["in_memory"], status["problems"][0]["cause"]) == (True, "in-memory")


def test_only_file_systems_that_others_write_behind_are_shared(tmp_path):
    (image := tmp_path / "ntfs.img").touch()
    local = [("/dev/sda1", "fuseblk"), (str(image), "fuse"), ("/dev/sda1", "exfat")]
    shared = [("me@host:/", "fuse.sshfs"), (str(tmp_path), "fuse"), ("/dev/fuse", "fuse"), ("//host/a", "cifs")]
    assert [each for each in local + shared if Mount(each[0], "/mnt", each[1], "").is_shared] == shared
    with tmpfs(tmp_path / "a b"):
        assert file_systems.mount_of(tmp_path / "a b/c").kind == "tmpfs"
        assert file_systems.mount_of(tmp_path / "a bc") == file_systems.mount_of(tmp_path)
