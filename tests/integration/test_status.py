"""Each clause of "safe to pack up", broken alone."""

import os
import pty
import shutil
import subprocess
import termios
import threading

import pytest

from tests.support import photos
from tests.support.disks import tmpfs
from tests.support.proxy import held_until


@pytest.fixture
def done(stand):
    """A stand that has stored its one photo, and stopped."""
    stand.drop("first.jpg", photos.jpeg())
    assert stand.run("run", "--once").returncode == 0
    return stand


def refusal(stand, under=()):
    result = stand.run("status", under=under)
    assert (result.returncode, result.stdout[:19]) == (1, "Not safe to pack up")
    return result.stdout


def test_safe_says_so_first_and_names_what_was_ignored(done):
    done.drop("raw\x1b[2J.CR2", b"raw")
    done.drop(".DS_Store", b"hidden")
    result = done.run("status")
    assert result.returncode == 0
    assert result.stdout.startswith("Safe to pack up: 1 photo stored, none waiting.\nYou can switch off.\n")
    assert "1 file: raw\\x1b[2J.CR2\n" in result.stdout

    status = done.status()
    assert status["disk_free_bytes"] > 0
    facts = {"stand_id": "s1", "event": "", "running": False, "link": "unknown", "oldest_waiting_s": None}
    counts = {"waiting": 0, "stored": 1, "failed": 0, "ignored": 1, "problems": [], "safe_to_pack_up": True}
    assert status.items() >= (facts | counts).items()

    done.configure(MIN_FREE_MB=10**9)
    status = done.status()
    assert status["safe_to_pack_up"]
    assert "The disk is nearly full" in status["problems"][0]["text"]


def test_it_needs_readable_records(done):
    for leftover in done.state.glob("records.db-*"):
        leftover.unlink()
    for content in (b"", b"torn by a power cut" * 500):
        (done.state / "records.db").write_bytes(content)
        assert "The records in" in refusal(done)
    shutil.rmtree(done.state)
    assert "The records in" in refusal(done)
    assert not done.state.exists()


def test_it_needs_every_folder_and_nothing_waiting_or_failed_in_any(done):
    done.configure(WATCH2_DIR=(second := done.root / "second"))
    assert f"The folder {second} cannot be read" in refusal(done)
    photo = done.drop("a.jpg", photos.jpeg(1), second)
    assert refusal(done).startswith("Not safe to pack up: 1 photo waiting.\nStart the service")
    (second / "failed").mkdir()
    photo.rename(second / "failed/a.jpg")
    assert refusal(done).startswith("Not safe to pack up: 1 photo failed.")


def test_it_needs_every_subfolder_with_photos_watched_or_excluded(done):
    done.drop("DCIM/100CANON/a.jpg", photos.jpeg(1))
    assert "WATCH_RECURSIVE=true" in refusal(done)
    done.configure(WATCH_RECURSIVE="true")
    assert "1 photo waiting" in refusal(done)
    done.configure(WATCH_RECURSIVE=None, WATCH_EXCLUDE="DCIM")
    assert done.status()["safe_to_pack_up"]


@pytest.mark.needs("root", "setpriv")
def test_what_cannot_be_read_may_hide_photos(done):
    bound_by_permissions = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"]
    for folder in (done.inbox / "camera", done.failed):
        folder.mkdir(exist_ok=True)
        folder.chmod(0)
        assert f"{folder} cannot be read" in refusal(done, bound_by_permissions)
        folder.chmod(0o755)


@pytest.mark.needs("root")
def test_the_empty_mount_point_of_a_pulled_disk_is_not_the_folder(stand):
    with tmpfs(stand.inbox):
        assert stand.run("run", "--once").returncode == 0
    assert "not mounted" in refusal(stand)


def test_a_photo_that_only_its_safety_copy_holds_is_waiting(stand, proxy):
    proxy.down()
    stand.start()
    source = stand.drop("a.jpg", photos.jpeg())
    status = stand.until_status(running=True, link="down", waiting=1)
    assert status["instruction"] == status["problems"][0]["fix"]
    stand.stop()
    source.unlink()
    assert stand.run("status", "--wait").stdout.startswith("Not safe to pack up: 1 photo waiting.\nStart the service")


def test_wait_says_why_it_waits_and_ends_when_all_is_stored(stand, proxy):
    proxy.down()
    stand.drop("a.jpg", photos.jpeg())
    stand.start()
    stand.until_status(link="down")
    with subprocess.Popen(
        stand.argv("status", "--wait"), env=stand.environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as waiting:
        assert b"Nothing answers" in waiting.stderr.readline()
        proxy.up()
        assert waiting.communicate()[0].startswith(b"Safe to pack up: 1 photo stored")
    assert waiting.returncode == 0


def test_wait_shows_a_bar_with_time_left(stand, proxy):
    proxy.set(held_until(release := threading.Event()))
    stand.drop("a.jpg", photos.jpeg())
    stand.start()
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (50, 120))
    with subprocess.Popen(stand.argv("status", "--wait"), env=stand.environment(), stderr=theirs) as waiting:
        os.close(theirs)
        shown = b""
        while b"left" not in shown:
            shown += os.read(ours, 4096)
        release.set()
    os.close(ours)
    assert (waiting.returncode, b"Uploading" in shown, b"0 of 1" in shown) == (0, True, True)


def test_not_safe_while_the_service_watches_other_folders_than_the_settings_name(done):
    done.start()
    (done.root / "next").mkdir()
    done.configure(WATCH_DIR=done.root / "next")
    assert "other folder settings" in refusal(done)
    done.stop()
    assert done.status()["safe_to_pack_up"]
