import os
import re
import signal
import subprocess
import threading
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from minio.versioningconfig import VersioningConfig

from stand_uploader.office.names import Exported, Original
from tests.support import browser, photos
from tests.support.office import NOON_MS, Office, photo_of
from tests.support.proxy import Proxy
from tests.support.stand import files
from tests.support.terminal import on_terminal


@pytest.fixture
def office(tmp_path, minio):
    return Office(tmp_path / "office", minio, minio.new_bucket())


@pytest.fixture
def line(office):
    with Proxy(office.server.port) as proxy:
        office.configure(MINIO_ENDPOINT=proxy.url)
        yield proxy


@pytest.fixture
def album(tmp_path):
    return tmp_path / "client" / "album"


def exported(album):
    """Every file at the top but the contact sheet, without its tag."""
    found = sorted(path for path in album.iterdir() if path.is_file() and path.name != "contact-sheet.html")
    return [(re.sub(r"_[0-9a-f]{8}\.", ".", path.name), path.read_bytes()) for path in found]


def downloads(line):
    return [each for each in line.seen if each.method == "GET" and "/full/" in each.path]


def test_what_a_stand_stored_arrives_named_and_dated(stand, album):
    office = Office(stand.root / "office", stand.server, stand.bucket)
    data = photos.jpeg()
    os.utime(stand.drop("Zoë & Al #1.JPG", data), (0, NOON_MS / 1000 + 0.25))
    stand.configure(EVENT="2025/smith")
    assert stand.run("run", "--once").returncode == 0
    office.put_photo(b"a film", "clip.MP4", event="2025/smith", stand_id="s1-a", extension="mp4")
    for event in ("", "2025", "2025/smith-2", "2025/smith/full"):
        office.put_photo(b"another event's", event=event)

    env = {"TZ": "XXX-2", "EVENT": "2025/smith"}
    result = office.run("export", album, "--stand", "s1", env=env)
    assert (result.returncode, result.stderr) == (0, "")
    assert exported(album) == [("2025-06-21_14-00-00_Zoë & Al #1.jpg", data)]
    assert next(album.glob("*.jpg")).stat().st_mtime == NOON_MS / 1000 + 0.25

    exit_status, screen = on_terminal(
        office.argv("export", album, "--event", "2025/smith"), office.environment({"TZ": "UTC"})
    )
    assert (exit_status, "Exporting" in screen, "1 photo downloaded, 1 already here" in screen) == (0, True, True)
    assert exported(album) == [
        ("2025-06-21_12-00-00_clip.mp4", b"a film"),
        ("2025-06-21_14-00-00_Zoë & Al #1.jpg", data),
    ]


def test_downloads_run_side_by_side_and_resume_after_ctrl_c(office, line, album):
    shots = [photos.numbered(photos.jpeg(), number) for number in range(6)]
    stalled = [office.put_photo(data, "capt0000.jpg").key for data in shots][:3]
    released = threading.Event()
    line.set(lambda each: released.wait() if each.path.endswith(tuple(stalled)) else each.forward())
    with subprocess.Popen(office.argv("export", album), env=office.environment(), stderr=subprocess.PIPE) as process:
        try:
            office.until(lambda: len(list(album.glob("*.jpg"))) == 3 and len(downloads(line)) == 6)
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(20), process.stderr.read()) == (130, b"")
    line.up()
    released.set()
    (album / ".export-1-0123456789abcdef.part").write_bytes(b"left by a power cut")
    min(album.glob("*.jpg")).write_bytes(b"retouched")

    line.seen.clear()
    result = office.run("export", album, env={"TZ": "XYZ-5:45"})  # resumed on a journey, where names differ
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "4 photos downloaded, 2 already here, 0 failed.")
    assert len(downloads(line)) == 4
    assert sorted(data for _, data in exported(album)) == sorted(shots)
    assert list(files(album / "changed").values()) == [b"retouched"]
    assert "moved to changed/" in result.stderr
    assert all((album / "thumbnails" / path.name).is_file() for path in album.glob("*.jpg"))


def test_only_bytes_that_match_their_hash_get_a_name(office, line, album):
    office.server.client.set_bucket_versioning(office.bucket, VersioningConfig("Enabled"))
    real = office.put_photo(b"real", "overwritten.jpg")
    for forgery in (b"forged", b"forged again"):
        office.put(real.full_object, forgery, photo_of(forgery).metadata)
    rotten = photo_of(b"sound", "rotten.jpg")
    office.put(rotten.full_object, b"rotten", rotten.metadata)
    for name in ("garbled", "cut"):
        office.put_photo(name.encode(), f"{name}.jpg")
    office.put("full/logo.png", b"by hand")

    def garble(exchange):
        exchange.forward(edit_answer=lambda response: exchange.answer(200, b"GARBLED", response.headers))
        exchange.reset()

    def cut(exchange):
        exchange.answer(200, b"c", {"Content-Length": 3})
        exchange.reset()

    once = {photo_of(b"garbled").key: garble, photo_of(b"cut").key: cut}
    line.set(lambda each: once.pop(each.path.rpartition("/")[2], type(each).forward)(each))
    result = office.run("export", album)
    assert (result.returncode, once) == (1, {})
    assert {name[20:]: data for name, data in exported(album)} == {
        "overwritten.jpg": b"real",
        "garbled.jpg": b"garbled",
        "cut.jpg": b"cut",
        "logo.png": b"by hand",
    }
    for words in (f"Not exported: {rotten.full_object}: It does not match its hash", "older version", "no hash"):
        assert words in result.stderr


def test_a_lost_link_ends_the_export_with_its_cause(office, line, album):
    office.put_photo(b"photo")

    def break_for_good(exchange):
        line.set(type(exchange).reset)
        exchange.reset()

    line.set(break_for_good, only="/full/")
    result = office.run("export", album)
    assert (result.returncode, result.stdout, exported(album)) == (1, "", [])
    assert result.stderr.startswith("The connection to the server broke.")


def test_a_wrong_event_is_told_the_right_ones_and_makes_no_folder(office, album):
    office.put_photo(b"photo", event="smith")
    result = office.run("export", album, "--event", "smyth")
    assert (result.returncode, "Folders for --event: smith." in result.stderr) == (1, True)
    assert office.run("export", album, "--event", "../smith").returncode == 2
    assert not album.exists()


@pytest.mark.needs("chromium")
def test_the_sheet_shows_every_photo_and_no_name_becomes_a_path_or_markup(office, album):
    event = "<i>smith"
    names = ["../../up.jpg", "/tmp/abs.jpg", "x' onload='alert(1).jpg", "<b>&lt;\x1b\n.html", "50% #1?.jpg", "é" * 200]
    for number, name in enumerate(names):
        dated = {"taken-at": "../../9999"} if number == 0 else None
        office.put_photo(photos.jpeg(number), quote(name), event=event, taken_ms=NOON_MS + number, metadata=dated)
    office.put_photo(b"a film", "clip.mp4", event=event, extension="mp4")
    office.put(photo_of(b"<script>", event=event, extension="htm").full_object, b"<script>")
    result = office.run("export", album, "--event", event, env={"TZ": "UTC"})
    assert (result.returncode, result.stderr.count("Skipped")) == (0, 1)
    assert os.listdir(album.parent) == ["album"]
    assert len(exported(album)) == 7

    with browser.page(1280, 2000) as page:
        page.goto((album / "contact-sheet.html").as_uri())
        assert page.locator("h1").inner_text() == event
        assert page.locator("figcaption").all_inner_texts()[:4] == [
            "12:00:00 clip",
            "12:00:00 _tmp_abs",
            "12:00:00 x' onload='alert(1)",
            "12:00:00 _b_&lt;__",
        ]
        assert page.locator("script, i, [onload]").count() == 0
        widths = page.locator("img").evaluate_all(
            "all => Promise.all(all.map(i => i.decode().then(() => i.naturalWidth)))"
        )
        assert widths == [400] * 6
        page.get_by_alt_text("50% #1_").click()
        page.wait_for_url("**/*.jpg")
        assert page.locator("img").evaluate("i => i.decode().then(() => i.naturalWidth)") == 640


@given(st.text() | st.text("./\\%2Ff0 \0"), st.text() | st.datetimes().map(str), st.booleans())
def test_any_metadata_gives_one_plain_file_name(name, taken_at, is_encoded):
    original = Original(photo_of(b"photo").full_object)
    headers = {
        "x-amz-meta-original-name": quote(name * 20) if is_encoded else name,
        "x-amz-meta-taken-at": taken_at,
        "last-modified": "Sat, 21 Jun 2025 12:00:00 GMT",
    }
    file_name = original.file_name(headers)
    assert re.fullmatch(r'\d[^<>:"/\\|?*]+\.jpg', file_name) and len(file_name.encode()) < 200
    assert Exported.parse(file_name).tag == original.tag
