import os
import re
import signal
import subprocess
import threading
from datetime import UTC
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from minio.versioningconfig import VersioningConfig

from stand_uploader.office.export import names as file_names
from stand_uploader.office.export.album import locked
from stand_uploader.office.photo import Photo, photo_id
from stand_uploader.protocol.photo import short_hash
from stand_uploader.s3.listing import Version
from tests.support import browser, frozen, photos
from tests.support.disks import Disk, cut_power
from tests.support.office import HOUR_MS, NOON_MS, Office, photo_of
from tests.support.proxy import Proxy, page
from tests.support.stand import files
from tests.support.terminal import on_terminal


@pytest.fixture
def office(tmp_path, minio):
    return Office(tmp_path / "office", minio, minio.new_bucket())


@pytest.fixture
def connection(office):
    with Proxy(office.server.port) as proxy:
        office.configure(MINIO_ENDPOINT=proxy.url)
        yield proxy


@pytest.fixture
def album(tmp_path):
    return tmp_path / "client" / "album"


def exported(album):
    """Every file at the top but the contact sheet, without its number and tag."""
    found = sorted(path for path in album.iterdir() if path.is_file() and path.name != "contact-sheet.html")
    return [(re.sub(r"(_no-[0-9a-f]{6})?_[0-9a-f]{8}\.", ".", path.name), path.read_bytes()) for path in found]


def key_in(exchange):
    return exchange.path.partition("?")[0].rpartition("/")[2]


def downloads(connection):
    return [each for each in connection.seen if each.method == "GET" and "/full/" in each.path]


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
        ("2025-06-21_14-00-00_Zoë & Al #1.jpg", data),
        ("2025-06-21_14-00-00_clip.mp4", b"a film"),  # in the folder's zone, not in today's
    ]


def test_downloads_run_side_by_side_and_resume_after_ctrl_c(office, connection, album):
    originals = [photos.numbered(photos.jpeg(), number) for number in range(6)]
    stalled = [office.put_photo(data, "capt0000.jpg").key for data in originals][:3]
    released = threading.Event()
    connection.set(lambda each: released.wait() if key_in(each) in stalled else each.forward())
    with subprocess.Popen(office.argv("export", album), env=office.environment(), stderr=subprocess.PIPE) as process:
        try:
            office.until(lambda: len(list(album.glob("*.jpg"))) == 3 and len(downloads(connection)) == 6)
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(20), process.stderr.read()) == (130, b"")
    connection.up()
    released.set()
    (album / ".export-1-0123456789abcdef.part").write_bytes(b"left by a power cut")
    min(album.glob("*.jpg")).write_bytes(b"retouched")

    connection.seen.clear()
    result = office.run("export", album, env={"TZ": "XYZ-5:45"})
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "4 photos downloaded, 2 already here, 0 failed.")
    assert len(downloads(connection)) == 4
    assert sorted(data for _, data in exported(album)) == sorted(originals)
    assert list(files(album / "changed").values()) == [b"retouched"]
    assert "moved to changed/" in result.stderr
    assert all((album / "thumbnails" / path.name).is_file() for path in album.glob("*.jpg"))


def test_only_bytes_that_match_their_hash_get_a_name(office, connection, album):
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
    connection.set(lambda each: once.pop(key_in(each), type(each).forward)(each))
    result = office.call("export", album)
    assert (result.returncode, once) == (1, {})
    assert {name[20:]: data for name, data in exported(album)} == {
        "overwritten.jpg": b"real",
        "garbled.jpg": b"garbled",
        "cut.jpg": b"cut",
        "logo.png": b"by hand",
    }
    for words in (f"Not exported: {rotten.full_object}: It does not match its hash", "older version", "no hash"):
        assert words in result.stderr


def test_a_lost_connection_ends_the_export_with_its_cause(office, connection, album):
    office.put_photo(b"photo")

    def break_for_good(exchange):
        connection.set(type(exchange).reset)
        exchange.reset()

    connection.set(break_for_good, only="/full/")
    result = office.call("export", album)
    assert (result.returncode, result.stdout, exported(album)) == (1, "", [])
    assert result.stderr.startswith("The connection to the server broke.")


def test_a_wrong_event_is_told_the_right_ones_and_makes_no_folder(office, album):
    office.put_photo(b"photo", event="smith")
    office.put(photo_of(b"photo").low_object, b"a preview with no event")
    result = office.call("export", album, "--event", "smyth")
    assert (result.returncode, "Folders for --event: smith." in result.stderr) == (1, True)
    assert office.call("export", album, "--event", "../smith").returncode == 2
    assert not album.exists()


def test_a_folder_holds_one_event_and_a_long_gap_needs_a_choice(office, album, tmp_path):
    friday = office.put_photo(b"friday", event="stale")
    office.put_photo(b"saturday", event="stale", taken_ms=NOON_MS + 24 * HOUR_MS)
    office.put_photo(b"another client's", event="jones")
    near = office.put_photo(b"near", event="unsorted", taken_ms=NOON_MS + HOUR_MS)
    far = office.put_photo(b"far", event="unsorted", taken_ms=NOON_MS - 99 * HOUR_MS)

    office.put_photo(b"next door", event="unsorted", taken_ms=NOON_MS + HOUR_MS, stand_id="s2")
    refusal = office.call("export", album, "--event", "stale")
    assert (refusal.returncode, "--all-days" in refusal.stderr, album.exists()) == (1, True, False)
    first, second = (found.split() for found in re.findall("1 photo: (.*)", refusal.stderr))
    result = office.call("export", album, "--event", "stale", *first)
    assert (result.returncode, near.stem[-6:] in result.stderr, far.stem[-6:] in result.stderr) == (0, True, False)
    assert ("of stand s2 near" in result.stderr, re.findall(r"--stand (\w+)", result.stderr)) == (True, ["s1"])
    assert office.call("export", album, "--event", "stale").returncode == 0  # the folder remembers its stretch
    assert "another day" in office.call("export", album, "--event", "stale", *second).stderr
    assert "holds the photos of stale" in office.call("export", album, "--event", "jones").stderr
    assert [data for _, data in exported(album)] == [b"friday"]
    assert friday.stem[-6:] in next(album.glob("*.jpg")).name
    assert f"<code>{friday.stem[-6:]}</code>" in (album / "contact-sheet.html").read_text()

    assert office.call("export", tmp_path / "all", "--event", "stale", "--all-days").returncode == 0
    assert len(exported(tmp_path / "all")) == 2
    released = frozen.restore_export(tmp_path / "released")
    before = files(released)
    assert (office.call("export", released, "--event", "jones").returncode, files(released)) == (1, before)
    with locked(album):
        assert "Another export" in office.call("export", album, "--event", "stale").stderr


def test_a_booked_event_holds_what_its_booking_does_not_cover_until_the_office_decides(office, album):
    def put(label, hours, **where):
        return office.put_photo(label.encode(), **{"event": "acme", "taken_ms": NOON_MS + hours * HOUR_MS} | where)

    def export(*options):
        result = office.call("export", album, "--event", "acme", *options)
        return result.returncode, {data.decode() for _, data in exported(album)}, result.stderr

    within = put("within", 1)
    put("ran late", 5, metadata={"chosen": "true"})
    put("a slow clock", -99, metadata={"arrived-at": "2025-06-21T13:00:00Z"})
    put("moved here", 30, event="unsorted", stand_id="s3")
    test_shot = put("a test shot", -1, metadata={"booked": "true"})
    put("the same evening", 6)
    put("another stand's", 1, stand_id="s2")
    dates = "--from", "2025-06-21T12:00Z", "--until", "2025-06-21T16:00Z"
    office.succeed("event", "add", "acme", "--stands", "s1", *dates)
    office.succeed("event", "move", "unsorted", "acme")
    theirs = {"within", "ran late", "a slow clock", "moved here"}

    exit_status, there, said = export()
    assert (exit_status, there, said.count("Not exported"), office.events()["acme"]["held"]) == (1, theirs, 2, 3)
    assert export("--stand", "s2", "--all-days")[:2] == (1, theirs)
    assert "1 photo moved" in office.succeed(
        "event", "move", "acme", "jones", "--from", "2025-06-21T17:30Z", "--stand", "s1"
    )
    assert "1 photo accepted" in office.succeed("event", "accept", "acme", f"Party-{test_shot.stem[-6:]} (1).jpg")
    assert export()[:2] == (1, theirs := theirs | {"a test shot"})
    assert "1 photo accepted" in office.succeed("event", "accept", "acme", "--stand", "s2")
    assert export()[:2] == (0, theirs := theirs | {"another stand's"})

    office.succeed("event", "hold", "acme", next(album.glob(f"*{within.stem[-6:]}*")).name)
    exit_status, there, said = export()
    assert (exit_status, there, "the office holds it back" in said) == (0, theirs - {"within"}, True)
    office.succeed("event", "accept", "acme")
    put("the next client", 7)
    assert export()[:2] == (1, theirs)


def test_a_later_booking_takes_out_of_the_folder_what_it_does_not_cover(office, album):
    for stand_id in ("s1", "s2"):
        office.put_photo(stand_id.encode(), event="acme", stand_id=stand_id, taken_ms=NOON_MS + HOUR_MS)
    office.succeed("export", album, "--event", "acme")
    dates = "--from", "2025-06-21T12:00Z", "--until", "2025-06-21T16:00Z"
    assert "puts 1 photo on hold" in office.succeed("event", "add", "acme", "--stands", "s1", *dates)
    result = office.call("export", album, "--event", "acme")
    assert (result.returncode, "1 photo of stand s2 held" in result.stderr) == (1, True)
    assert [data for _, data in exported(album)] == [b"s1"]


def test_files_and_the_sheet_go_by_the_venue_s_zone_and_language(office, album):
    office.put_photo(photos.jpeg(), event="acme")
    dates = "--from", "2025-06-21T07:00", "--until", "2025-06-21T09:00", "--zone", "America/New_York"
    office.succeed("event", "add", "acme", "--stands", "s1", *dates, "--language", "de")
    result = office.run("export", album, "--event", "acme", "--until", "2025-06-21T08:01", env={"TZ": "Europe/Berlin"})
    assert (result.returncode, [name for name, _ in exported(album)]) == (0, ["2025-06-21_08-00-00_a.jpg"])
    sheet = (album / "contact-sheet.html").read_text()
    assert ('lang="de"' in sheet, "Die Zeiten gelten für UTC-04:00" in sheet) == (True, True)
    refusal = office.call("export", album, "--event", "acme", "--until", "2025-06-21")
    assert (refusal.returncode, "2025-06-22T00:00 to include that day" in refusal.stderr) == (2, True)


@pytest.mark.needs("root", "mkfs.ext4")
def test_a_stick_that_is_too_small_is_refused_and_one_that_is_pulled_has_everything(office, tmp_path):
    office.put_photo(photos.jpeg(), event="small")
    office.put_photo(bytes(8 * 10**6), event="large")
    with Disk(tmp_path / "stick", megabytes=8) as stick:
        refusal = office.call("export", stick.path / "large", "--event", "large")
        assert (refusal.returncode, "needs 8.1 MB" in refusal.stderr, files(stick.path)) == (1, True, {})
        office.succeed("export", stick.path / "small", "--event", "small")
        before = {name: data for name, data in files(stick.path).items() if not name.endswith("lock")}
        cut_power(stick.path)
        stick.power_on()
        assert (len(before), files(stick.path).items() >= before.items()) == (4, True)


def test_a_later_export_removes_what_was_erased_withdrawn_or_moved_but_not_what_was_lost(office, album):
    fates = ("stays", "erased", "withdrawn", "moved", "lost")
    stored = {
        fate: office.put_photo(photos.jpeg(number), f"{fate}.jpg", event="smith", taken_ms=NOON_MS + number * 60_000)
        for number, fate in enumerate(fates)
    }
    office.call("export", album, "--event", "smith")
    next(album.glob("*erased*")).write_bytes(b"retouched")
    office.call("export", album, "--event", "smith")
    assert len(files(album / "changed")) == 1

    office.call("erase", stored["erased"].key, "--yes")
    office.call("event", "move", "smith", "jones", "--from", "2025-06-21T12:03Z", "--until", "2025-06-21T12:04Z")
    office.server.client.remove_object(office.bucket, stored["lost"].full_object)
    withdrawn = [short_hash(stored["withdrawn"].sha256)]
    office.send_heartbeat("s1", orders_done=0, withdrawn=withdrawn, withdrawn_count=1, unstored={"smith": 2})
    office.send_heartbeat("s2", withdrawn=[short_hash(stored["stays"].sha256)], withdrawn_count=1)  # not its own
    result = office.call("export", album, "--event", "smith")

    assert (result.returncode, "Incomplete: Stand s1 still holds 2 photos" in result.stderr) == (1, True)
    assert re.search("Kept: .*_lost_", result.stderr)
    left = " ".join([*files(album), (album / "contact-sheet.html").read_text()])
    assert [fate for fate in fates if f"_{fate}_" in left] == ["stays", "lost"]
    assert len(files(album / "thumbnails")) == 2


def test_the_night_that_clocks_go_back_stays_in_order(office, album):
    change_ms = 1_761_440_400_000  # 2025-10-26 01:00 UTC
    for minutes in (-20, 10):
        office.put_photo(b"%d" % minutes, taken_ms=change_ms + minutes * 60_000)
    assert office.run("export", album, env={"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}).returncode == 0
    assert exported(album) == [("2025-10-26_01-40-00_a.jpg", b"-20"), ("2025-10-26_02-10-00_a.jpg", b"10")]


def test_a_filter_s_page_is_not_saved_as_a_photo(office, connection, album):
    office.put_photo(b"photo")
    office.put("full/by-hand.jpg", b"by hand")
    connection.set(page(200), only="/full/")
    result = office.call("export", album)
    assert (result.returncode, exported(album), result.stderr.count("probably with a web page")) == (1, [], 2)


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

    with browser.page(1280, 2000) as sheet:
        sheet.goto((album / "contact-sheet.html").as_uri())
        assert sheet.locator("h1").inner_text() == event
        assert [text.rpartition(" ")[0] for text in sheet.locator("figcaption").all_inner_texts()[:4]] == [
            "12:00:00 clip",
            "12:00:00 _tmp_abs",
            "12:00:00 x' onload='alert(1)",
            "12:00:00 _b_&lt;__",
        ]
        assert sheet.locator("script, i, [onload]").count() == 0
        widths = sheet.locator("img").evaluate_all(
            "all => Promise.all(all.map(i => i.decode().then(() => i.naturalWidth)))"
        )
        assert widths == [400] * 6
        sheet.get_by_alt_text("50% #1_").click()
        sheet.wait_for_url("**/*.jpg")
        assert sheet.locator("img").evaluate("i => i.decode().then(() => i.naturalWidth)") == 640


@given(st.text() | st.text("./\\%2Ff0 \0"), st.text() | st.datetimes().map(str), st.booleans())
def test_any_metadata_gives_one_plain_file_name(name, taken_at, is_encoded):
    photo = photo_of(b"photo")
    metadata = {"original-name": quote(name * 20) if is_encoded else name, "taken-at": taken_at}
    original = Version(photo.full_object, modified=NOON_MS / 1000)
    file = file_names.Exported.of(Photo("", photo.stem, photo_id(photo.key), original, None, metadata), UTC)
    assert re.fullmatch(r'\d[^<>:"/\\|?*]+\.jpg', file.name) and len(file.name.encode()) < 200
    assert file_names.Exported.parse(file.name) == file
    assert file.number == photo.stem[-6:]
