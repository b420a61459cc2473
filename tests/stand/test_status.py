"""Each clause of "safe to pack up", broken alone."""

import re
import shutil
import sqlite3
import subprocess
import threading
import time
from contextlib import closing

import pytest

from stand_uploader.protocol.bookings import Booking, Instruction
from stand_uploader.stand.core.bookings import Calendar, Choice
from stand_uploader.stand.storage import calendar
from stand_uploader.stand.storage.database import schema
from stand_uploader.stand.storage.database.guests import GuestRecords, Member, Page
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.uptime import uptime_s
from tests.support import photos
from tests.support.proxy import held_until
from tests.support.stand import sha256
from tests.support.terminal import on_terminal


@pytest.fixture
def done(stand):
    """A stand that has stored its one photo, and stopped."""
    stand.drop("first.jpg", photos.jpeg())
    assert stand.run("run", "--once").returncode == 0
    return stand


@pytest.fixture
def idle(stand):
    """A stand with empty records, which is safe to pack up without a run of the service."""
    stand.state.mkdir()
    with closing(sqlite3.connect(stand.state / "records.db")) as records:
        schema.migrate(records)
    return stand


def refusal(stand, under=()):
    result = stand.run("status", under=under)
    assert (result.returncode, result.stdout[:19]) == (1, "Not safe to pack up")
    return result.stdout


def test_safe_says_so_first_and_names_what_was_ignored(done):
    done.drop("booth\x1b[2J.cfg", b"copies = 2")
    done.drop(".DS_Store", b"hidden")
    result = done.run("status")
    assert result.returncode == 0
    assert result.stdout.startswith("Safe to pack up: 1 photo stored, none waiting.\nYou can switch off.\n")
    assert "1 file: booth\\x1b[2J.cfg\n" in result.stdout

    status = done.status()
    assert status["disk_free_bytes"] > 0
    facts = {"stand_id": "s1", "event": "", "running": False, "link": "unknown", "oldest_waiting_s": None}
    counts = {"waiting": 0, "stored": 1, "failed": 0, "ignored": 1, "problems": [], "safe_to_pack_up": True}
    assert status.items() >= (facts | counts).items()

    done.configure(MIN_FREE_MB=10**9, WATCH_MODE="poll")
    status = done.status()
    assert (status["safe_to_pack_up"], status["delayed_folders"]) == (True, {str(done.inbox): 3})
    assert "The disk is nearly full" in status["problems"][0]["text"]


def test_it_needs_readable_records(idle):
    for content in (b"", b"torn by a power cut" * 500):
        (idle.state / "records.db").write_bytes(content)
        assert "The records in" in refusal(idle)
    shutil.rmtree(idle.state)
    assert "The records in" in refusal(idle)
    assert not idle.state.exists()


def test_it_needs_every_folder_and_nothing_waiting_or_failed_in_any(idle):
    idle.configure(WATCH2_DIR=(second := idle.root / "second"))
    assert f"The folder {second} cannot be read" in refusal(idle)
    photo = idle.drop("a.jpg", photos.jpeg(1), second)
    assert refusal(idle).startswith("Not safe to pack up: 1 photo waiting.\nStart the service")
    (second / "failed").mkdir()
    photo.rename(second / "failed/a.jpg")
    assert refusal(idle).startswith("Not safe to pack up: 1 photo failed.")


def test_it_needs_every_subfolder_with_photos_watched_or_excluded(idle):
    idle.drop("DCIM/100CANON/a.jpg", photos.jpeg(1))
    idle.drop("DCIM/100CANON/a.CR3", b"the camera is set right")
    assert "WATCH_RECURSIVE=true" in refusal(idle).splitlines()[1]
    idle.configure(WATCH_RECURSIVE="true")
    assert "1 photo waiting" in refusal(idle)
    idle.configure(WATCH_RECURSIVE=None, WATCH_EXCLUDE="DCIM")
    (idle.inbox / "latest.jpg").symlink_to("DCIM/100CANON/a.jpg")
    assert idle.status()["safe_to_pack_up"]


@pytest.mark.needs("root", "setpriv")
def test_what_cannot_be_read_may_hide_photos(idle):
    bound_by_permissions = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"]
    for folder in (idle.inbox / "camera", idle.failed):
        folder.mkdir(exist_ok=True)
        folder.chmod(0)
        assert f"{folder} cannot be read" in refusal(idle, bound_by_permissions)
        folder.chmod(0o755)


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
    proxy.set(held_until(is_shown := threading.Event()), only="/full/")
    stand.drop("a.jpg", photos.jpeg())
    stand.start()

    def look_for_bar(shown):
        if re.search(r"Uploading.* 0 of 1, \d\d:\d\d left", shown):
            is_shown.set()

    exit_status, _ = on_terminal(stand.argv("status", "--wait"), stand.environment(), look_for_bar)
    assert (exit_status, is_shown.is_set()) == (0, True)


def test_not_safe_while_the_service_watches_other_folders_than_the_settings_name(idle):
    idle.start()
    (idle.root / "next").mkdir()
    idle.configure(WATCH_DIR=idle.root / "next")
    assert "other folder settings" in refusal(idle)
    idle.stop()
    assert idle.status()["safe_to_pack_up"]


def test_a_raw_file_needs_its_jpeg_or_to_be_given_up(done):
    done.drop("FIRST.CR2", b"beside its JPEG")
    done.drop("IMG_0002.CR3", b"alone")
    done.drop("IMG_0003.HEIC", b"alone")
    verdict, instruction, *_ = refusal(done).splitlines()
    assert verdict.endswith("2 pictures of a kind that is not uploaded: IMG_0002.CR3, IMG_0003.HEIC.")
    assert instruction.startswith("Set the camera to JPEG")
    done.drop("by-hand.jpg", b"broken", done.failed)
    assert "1 photo failed. No JPEG is stored for" in done.status()["verdict"]
    (done.failed / "by-hand.jpg").unlink()

    assert done.run("retry", "--dismiss", "IMG_0002.CR3").returncode == 0
    status = done.status()
    assert (status["given_up"], status["unsent"], status["problems"][0]["names"]) == (1, 1, ["IMG_0003.HEIC"])
    done.run("retry", "--dismiss")
    assert done.status()["verdict"] == "Safe to pack up: 1 photo stored, none waiting, 2 given up."


@pytest.mark.parametrize(
    ("name", "kind", "fix"),
    [
        ("webcam.png", "PNG", "set WATCH_EXTENSIONS=jpeg,jpg,png"),
        ("download.jfif", "JPEG", "rename them to end in .jpg"),
    ],
)
def test_a_picture_that_could_be_uploaded_is_named_once_with_the_way_to_do_so(idle, name, kind, fix):
    idle.drop(name, photos.encode(photos.picture(), kind, compress_level=1))
    shown = refusal(idle)
    verdict, instruction, *_ = shown.splitlines()
    assert verdict.endswith(f"{name}.")
    assert fix in instruction
    assert shown.count(fix) == 1


def test_sound_photos_that_were_given_up_stay_in_the_verdict_until_the_next_event(stand):
    stand.configure(MINIO_SECRET_KEY="not-the-secret")
    stand.drop("a.jpg", photos.jpeg())
    stand.run("run", "--once")
    stand.run("retry", "--dismiss")
    assert stand.status()["verdict"] == "Safe to pack up: 0 photos stored, none waiting, 1 given up."

    stand.configure(EVENT="the next client")
    assert "given up" not in stand.run("run", "--once").stdout
    assert stand.status().items() >= {"given_up": 1, "given_up_this_event": 0}.items()


def test_a_guest_s_page_that_only_an_earlier_state_folder_can_publish_is_not_forgotten(done):
    with closing(Records.open(done.state / "records.db")) as records:
        photo = records.record(sha256(photos.jpeg())).photo
    with closing(GuestRecords.open(StateDir(done.state), write=True)) as guests:
        guests.show(Page(photo.series, photo.stand_id, photo.bucket), Member(photo.sha256, photo.stem, photo.extension))
    earlier = done.state
    done.configure(STATE_DIR=done.root / "new state")
    assert f"The earlier STATE_DIR {earlier} holds 1 guest page" in done.run("run", "--once").stderr


def test_it_says_which_event_has_photos_that_were_copied_in_again(stand):
    for event in ("friday", "saturday"):
        stand.configure(EVENT=event)
        stand.drop("a b.jpg", photos.jpeg())
        result = stand.run("run", "--once")
    assert result.stdout.startswith("Safe to pack up: 0 photos stored")
    assert "This event did not get 1 photo already on record under the event friday: a b.jpg." in result.stdout
    for event, its_own in {"earlier": 0, "friday": 1, "saturday": 0}.items():
        stand.configure(EVENT=event)
        assert stand.status().items() >= {"stored": 1, "stored_this_event": its_own}.items()


def test_a_booked_stand_shows_its_bookings_in_place_of_its_event(idle):
    now, state = time.time(), StateDir(idle.state)
    tonight = Booking(event="smith", starts_at=now - 3600, ends_at=now + 3600, title="Ann & Bo")
    tomorrow = Booking(event="jones", starts_at=now + 86400, ends_at=now + 90000)
    calendar.save_instruction(state, Instruction(log_id="", bookings=(tonight, tomorrow)))
    calendar.save(state, Calendar(boot_times={calendar.boot_id(): now - uptime_s()}))
    idle.configure(EVENT="stale")
    for command in ("status", "doctor"):
        shown = idle.run(command).stdout
        assert re.search(r"Now: smith \(Ann & Bo\), from .*\s+Next: jones, from ", shown)
        assert "EVENT and LOW_WATERMARK no longer count" in shown
        assert "stale" not in shown

    assert not idle.status()["event_chosen"]
    calendar.save(state, Calendar(choice=Choice("jones", calendar.boot_id(), uptime_s())))
    assert idle.status().items() >= {"event": "jones", "event_chosen": True}.items()
    assert "The attendant chose this event" in idle.run("status").stdout

    calendar.save(state, Calendar())  # as after a boot with no network
    status = idle.status()
    assert (status["booked"], status["event"], status["booking"]) == (True, "unsorted", None)


def test_erased_photos_do_not_count_as_stored_and_files_that_still_hold_them_are_named(stand):
    stand.configure(WATCH_KEEP="true")
    erased = {"a.jpg": photos.jpeg(1), "reused.jpg": photos.jpeg(2)}
    for name, data in (erased | {"a.CR2": b"raw"}).items():
        stand.drop(name, data)
    stand.run("run", "--once")
    stand.drop("reused.jpg", photos.jpeg(3))
    with closing(sqlite3.connect(stand.state / "records.db")) as records, records:
        records.executemany("INSERT INTO erased VALUES (?)", [[sha256(data)] for data in erased.values()])
    assert stand.run("run", "--once").stdout.startswith("Safe to pack up: 1 photo stored")
    assert stand.status()["problems"][0]["names"] == [str(stand.inbox / name) for name in ("a.CR2", "a.jpg")]


@pytest.mark.parametrize("running", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_photo_that_is_stuck_on_an_earlier_bucket_is_reported_and_can_be_readdressed(stand, proxy, running):
    proxy.down()
    stand.configure(MINIO_BUCKET="last-client")
    stand.start()
    stand.drop("a.jpg", data := photos.jpeg())
    stand.until_logged("photo detected")
    stand.stop()
    proxy.up()
    stand.configure(MINIO_BUCKET=stand.bucket)
    stand.start()
    assert "retry --readdress" in stand.until_problem("stuck")["instruction"]
    if not running:
        stand.stop()
        assert [problem["cause"] for problem in stand.status()["problems"]] == ["stuck"]
        assert stand.run("retry", "--readdress", "a.jpg").returncode == 2
    result = stand.run("retry", "--readdress")
    assert (result.returncode, "Safe to pack up: 1 photo stored" in result.stdout) == (0, True)
    stand.assert_delivered([data])
