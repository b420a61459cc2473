import os
import shutil
import signal
import threading
from pathlib import Path

import pytest
from PIL import Image

from tests.support import photos
from tests.support.proxy import held_until
from tests.support.rigged import rigged
from tests.support.stand import files

DATA = photos.jpeg(size=(1200, 800))
HALF = len(DATA) // 2


def let_another_pass(stand):
    """Once a later photo is filed, the service has had every chance to take an earlier file."""
    filed = len(stand.logged("moved to processed"))
    data = photos.jpeg(100 + filed)
    stand.drop(f"later {filed}.jpg", data)
    stand.until_logged("moved to processed", filed + 1)
    return data


def test_a_file_is_not_taken_while_its_writer_has_it_open_even_if_it_looks_whole(stand):
    stand.configure(READY_TIMEOUT_S=0.2)
    stand.start()
    with open(stand.inbox / "a.jpg", "wb", buffering=0) as file:
        file.write(DATA)
        stand.until_problem("still open")
        file.write(b"the video of a motion photo")
    stand.assert_delivered([DATA + b"the video of a motion photo"])
    stand.until_status(problems=[])


WRITES = {
    "appended in two goes": [(0, DATA[:HALF]), (HALF, DATA[HALF:])],
    "an empty placeholder": [(0, b""), (0, DATA)],
    "space reserved first": [(0, DATA[:HALF] + bytes(len(DATA) - HALF)), (HALF, DATA[HALF:])],
    "the end first": [(HALF, DATA[HALF:]), (0, DATA[:HALF])],
    "the middle last": [(0, DATA[:HALF] + bytes(8192) + DATA[HALF + 8192 :]), (HALF, DATA[HALF : HALF + 8192])],
}


def test_a_file_closed_half_written_is_stored_once_with_its_final_bytes(stand):
    def write(step):
        for number, (name, writes) in enumerate(WRITES.items()):
            descriptor = os.open(stand.inbox / f"{name}.jpg", os.O_WRONLY | os.O_CREAT)
            os.pwrite(descriptor, writes[step][1], writes[step][0])
            if step:
                os.pwrite(descriptor, bytes([number]), len(DATA))  # makes each a photo of its own
            os.close(descriptor)

    stand.start()
    write(0)
    later = let_another_pass(stand)
    assert len(stand.logged("photo detected")) == 1
    write(1)
    stand.assert_delivered([later, *(DATA + bytes([number]) for number in range(len(WRITES)))])


def test_a_writer_s_last_touches_make_no_second_upload_and_no_second_file(stand, proxy):
    stand.configure(WATCH_HOLD_S=6)
    stand.start()
    shots = [photos.jpeg(seed) for seed in range(3)]
    reopened, renamed = stand.drop("reopened.jpg", shots[0]), stand.drop("tmpab12.jpg", shots[1])
    partial = stand.drop("c.jpg.filepart", shots[2])
    stand.until_logged("photo detected", 2)
    for _ in range(3):
        reopened.open("r+b").close()
    os.utime(reopened, (0, 1000))
    renamed.rename(stand.inbox / "b.jpg")
    partial.rename(stand.inbox / "c.jpg")

    stand.assert_delivered(shots)
    assert sorted(files(stand.processed)) == ["b.jpg", "c.jpg", "reopened.jpg"]
    assert len(proxy.puts()) == 6
    assert '"warning"' not in stand.log()


@pytest.mark.parametrize("by_rename", [False, True])
@pytest.mark.parametrize("link", ["up", "down", "hanging"])
def test_twenty_shots_under_one_name(stand, proxy, link, by_rename):
    release = threading.Event()
    {"up": proxy.up, "down": proxy.down, "hanging": lambda: proxy.set(held_until(release))}[link]()
    stand.start()
    shots = [photos.numbered(photos.jpeg(size=(160, 120)), number) for number in range(20)]
    for number, data in enumerate(shots, 1):
        path = stand.drop(".new" if by_rename else "capt0000.jpg", data)
        os.utime(path, (0, 1000))  # the same name, size and date
        path.rename(stand.inbox / "capt0000.jpg") if by_rename else None
        stand.until_logged("photo detected", number)
    proxy.up()
    release.set()
    stand.assert_delivered(shots)


def test_a_file_swapped_just_before_filing_is_a_new_photo(stand):
    newcomer = stand.drop("newcomer", second := photos.jpeg(2), stand.root)
    stand.start(under=rigged("swap_before_filing", newcomer))
    stand.drop("a.jpg", DATA)
    stand.assert_delivered([DATA, second])
    assert not newcomer.exists()


def test_nothing_in_processed_or_failed_is_overwritten(stand):
    stand.configure(READY_TIMEOUT_S=0.1)
    stand.drop("processed/a.jpg", b"earlier")
    stand.drop("a.jpg", DATA)
    for junk in (b"first junk", b"second junk"):
        stand.drop("b.jpg", junk)
        stand.run("run", "--once")
    assert sorted(files(stand.processed).values()) == [b"earlier", DATA]
    assert files(stand.processed)["a.jpg"] == b"earlier"
    assert {b"first junk", b"second junk"} < set(files(stand.failed).values())
    assert len(stand.reasons()) == 2


def test_other_things_are_left_alone_and_visible_ones_are_counted(stand):
    stand.start()
    for name in ("._a.jpg", ".DS_Store", "a.CR2", "a.png", ".thumbnails/a.jpg"):
        stand.drop(name, DATA)
    os.mkfifo(stand.inbox / "b.jpg")
    (stand.inbox / "link.jpg").symlink_to(stand.inbox / "a.CR2")
    (stand.inbox / "folder.jpg").mkdir()
    before = files(stand.inbox)
    later = let_another_pass(stand)
    status = stand.until_status(waiting=0, stored=1)
    assert [problem["names"] for problem in status["problems"]] == [["a.CR2"]]
    assert sorted(status["ignored_files"]) == ["a.CR2", "a.png", "b.jpg", "link.jpg"]
    assert files(stand.inbox) == before | {"processed/later 0.jpg": later}


def test_odd_names_and_impossible_dates(stand):
    stand.configure(READY_TIMEOUT_S=0.1)
    names = [
        "a.JPG",
        "b.Jpeg",
        "été #1+2%20.jpg",
        "é" * 125 + "x.jpg",
        os.fsdecode(b"caf\xe9.jpg"),
        "-\n\x1b[2J'\".jpg",
    ]
    shots = [photos.jpeg(seed) for seed in range(len(names))]
    for name, data, date in zip(names, shots, [0, -(10**9), 2**33, 2**34, 1, 1], strict=True):
        os.utime(stand.drop(name, data), (0, date))
    stand.start()
    stand.assert_delivered(shots)
    assert sorted(files(stand.processed)) == sorted(names)
    assert "caf%E9.jpg" in [stand.get(name).headers["x-amz-meta-original-name"] for name in stand.objects("low/")]

    for name in names:
        stand.drop(name, b"not a picture")
    stand.until_status(failed=len(names), waiting=0)
    assert sorted(reason["name"] for reason in stand.reasons().values()) == sorted(names)
    assert "\x1b" not in stand.run("status").stdout


def test_files_that_never_become_pictures_fail_with_a_reason_and_are_not_stored(stand):
    stand.configure(READY_TIMEOUT_S=0.3)
    bad = {"cut.jpg": DATA[:HALF], "zeros.jpg": DATA[:HALF] + bytes(HALF), "empty.jpg": b"", "text.jpg": b"hello world"}
    for name, data in (bad | {"no end marker.jpg": DATA[:-2]}).items():
        stand.drop(name, data)
    assert stand.run("run", "--once").returncode == 1
    assert {name: reason["cause"] for name, reason in stand.reasons().items()} == {
        "cut.jpg.reason.json": "incomplete",
        "zeros.jpg.reason.json": "incomplete",
        "empty.jpg.reason.json": "incomplete",
        "text.jpg.reason.json": "not-a-picture",
    }
    assert bad.items() < files(stand.failed).items()
    stand.assert_in_bucket([DATA[:-2]])


@pytest.mark.parametrize("how", ["renamed", "deleted"])
def test_a_replaced_folder_is_watched_again(stand, how):
    stand.configure(SWEEP_INTERVAL_S=3600)
    stand.start()
    if how == "renamed":
        stand.inbox.rename(stand.root / "yesterday")
        assert not stand.until_problem("cannot be read")["safe_to_pack_up"]
    else:
        shutil.rmtree(stand.inbox)
    stand.inbox.mkdir()
    stand.until_logged("watching", 2)
    stand.drop("a.jpg", DATA)
    stand.assert_delivered([DATA])


def test_photos_whose_events_overflowed_the_queue_are_found(stand):
    stand.configure(SWEEP_INTERVAL_S=3600)
    stand.start()
    stand.process.send_signal(signal.SIGSTOP)
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1000):
        os.close(os.open(stand.inbox / f".noise{number % 2}", os.O_WRONLY | os.O_CREAT))
    shots = [stand.drop(f"{seed}.jpg", photos.jpeg(seed)).read_bytes() for seed in range(3)]
    for noise in stand.inbox.glob(".noise*"):
        noise.unlink()
    stand.process.send_signal(signal.SIGCONT)
    stand.assert_delivered(shots)


def test_a_writer_that_opens_files_while_they_are_checked_does_not_kill_the_service(stand):
    stand.start()
    stand.process.send_signal(signal.SIGIO)  # what the kernel sends a lease's holder
    stand.drop("a.jpg", DATA)
    stand.assert_delivered([DATA])


def without(*capabilities):
    """Root, but bound by these rules like any other user."""
    return ["setpriv", "--bounding-set", ",".join(f"-{name}" for name in capabilities)]


@pytest.mark.needs("root", "setpriv")
def test_an_unreadable_file_is_reported_and_taken_when_it_opens_up(stand):
    stand.configure(READY_TIMEOUT_S=0.1)
    stand.start(under=without("dac_override", "dac_read_search"))
    private = stand.drop("tmpfileXYZ", DATA)
    private.chmod(0)
    path = private.rename(stand.inbox / "a.jpg")
    stand.until_problem("Permission denied")
    path.chmod(0o644)
    stand.assert_delivered([DATA])
    stand.until_status(safe_to_pack_up=True, problems=[])


@pytest.mark.needs("root", "setpriv")
@pytest.mark.parametrize("may_lease", [True, False])
def test_a_slow_writer_that_is_another_user(stand, may_lease):
    stand.start(under=() if may_lease else without("lease"))
    with open(stand.inbox / "a.jpg", "wb", buffering=0) as file:
        os.fchown(file.fileno(), 4321, 4321)
        # With no lease to ask, only the picture's structure can hold it back.
        written = file.write(DATA if may_lease else DATA[:HALF])
        later = let_another_pass(stand)
        file.write((DATA + b"trailer")[written:])
    stand.assert_delivered([later, DATA + b"trailer"])


def test_shots_that_might_be_unfinished_survive_their_name_being_used_again(stand):
    stand.configure(READY_TIMEOUT_S=3600)
    stand.start()
    on_white = Image.new("RGB", (3000, 2000), "white")
    on_white.paste(photos.picture(), (1200, 1400))
    shots = [photos.encode(on_white, optimize=True), photos.jpeg(1)[:-2], DATA[:HALF], DATA]
    assert bytes(2048) in shots[0]
    others = []
    for data in shots:
        stand.drop("capt0000.jpg", data)
        others += [let_another_pass(stand)]
    stand.assert_delivered([*shots[:2], DATA, *others])


def test_a_transfer_that_breaks_off_after_the_main_picture_is_not_stored(stand):
    pair = photos.encode(photos.picture(1), "MPO", save_all=True, append_images=[photos.picture(2)])
    stand.start()
    stand.drop("a.jpg", pair[: len(pair) * 3 // 4])
    later = let_another_pass(stand)
    stand.drop("a.jpg", pair)
    stand.assert_delivered([later, pair])


def test_failing_a_bad_file_holds_up_no_photo(stand):
    stand.configure(READY_TIMEOUT_S=0.1)
    stand.start(under=rigged("hang_in_failed", hanging := stand.root / "hanging"))
    stand.drop("bad.jpg", b"not a picture")
    stand.until(hanging.exists)
    stand.drop("a.jpg", DATA)
    stand.assert_in_bucket([DATA])


def test_a_stored_file_that_is_opened_again_is_explained_and_holds_up_no_stop(stand, proxy):
    proxy.set(held_until(release := threading.Event()))
    stand.start()
    path = stand.drop("a.jpg", DATA)
    stand.until_logged("photo detected")
    with path.open("r+b"):
        release.set()
        stand.until_problem("another program has it open")
        assert stand.stop(timeout=30) == 0
    assert stand.run("run", "--once").returncode == 0
    stand.assert_delivered([DATA])
