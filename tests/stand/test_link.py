"""`stand-uploader link`, and the publishing behind it."""

import json
import re
import threading
from urllib.parse import parse_qs, urlsplit

import pytest
from PIL import Image

from stand_uploader.errors import CommandCause, UploaderError
from stand_uploader.protocol.series import parse_link
from stand_uploader.settings import Source
from stand_uploader.stand.core.bookings import Calendar
from stand_uploader.stand.guests import finding, namesakes
from stand_uploader.stand.guests.evening import tonight
from stand_uploader.stand.storage import calendar
from stand_uploader.stand.storage.state_dir import StateDir
from tests.support import photos
from tests.support.clocks import wrong_clock
from tests.support.guests import age, beside, manifest, provision
from tests.support.proxy import Proxy, held_until
from tests.support.qr import scan
from tests.support.screens import fetch, preview_of
from tests.support.terminal import on_terminal


def link(stand, *name, **options):
    result = stand.run("link", *name, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.removesuffix("\n")


def assert_no_link(stand, *name, because, **options):
    result = stand.run("link", *name, **options)
    assert (result.returncode, result.stdout) == (1, "")
    assert because in result.stderr


def open_previews(stand, folder):
    previews = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    policy = {
        "Version": "2012-10-17",
        "Statement": [previews | {"Resource": f"arn:aws:s3:::{stand.bucket}/{folder}/*"}],
    }
    stand.server.client.set_bucket_policy(stand.bucket, json.dumps(policy))


def test_it_gives_the_newest_photo_or_the_one_that_is_named(stand):
    stand.configure(WATCH_RECURSIVE="true", EVENT="Zoë & Al")
    assert_no_link(stand, because="No photo has been picked up yet")
    stand.start()
    for number, name in enumerate(["door/a.jpg", "b 100%.jpg", "ba.jpg"], 1):
        stand.drop(name, photos.jpeg(number))
        stand.until_logged("moved to processed", number)
    stand.stop()

    url = link(stand)
    assert fetch(url).data == preview_of(stand, "ba.jpg", "Zoë & Al")
    assert parse_qs(urlsplit(url).query)["X-Amz-Expires"] == ["604800"]
    assert fetch(url.replace("/low/", "/full/")).status == 403
    key = stand.logged("photo detected")[0]["key"]
    (stand.root / "shortcut").symlink_to(stand.inbox)
    for name in ("a.jpg", stand.root / "shortcut/door/a.jpg", stand.processed / "door/a.jpg", key, key[-10:-4].upper()):
        assert urlsplit(link(stand, name)).path.endswith(f"/low/{key}")
    assert_no_link(stand, "%\x1b.jpg", because="No photo called %\\x1b.jpg")
    empty = stand.run("link", "")
    assert (empty.returncode, empty.stdout) == (2, "")

    stand.drop("ba.jpg", photos.jpeg(9))
    assert_no_link(stand, "ba.jpg", because="A newer ba.jpg has not been picked up yet")

    stand.configure(EVENT="the next client")
    assert_no_link(stand, because="No photo has been picked up yet")
    assert_no_link(stand, "a.jpg", because="No photo called a.jpg has been picked up at this event")
    assert urlsplit(link(stand, key[-10:-4])).path.endswith(f"/low/{key}")


def test_a_terminal_gets_a_qr_code_of_a_public_link(stand):
    stand.configure(GUEST_BASE_URL=f"{stand.server.url}/{stand.bucket}", EVENT="a #1 day")
    open_previews(stand, "*/low")
    stand.drop("a.jpg", photos.jpeg())
    stand.run("run", "--once")

    exit_status, shown = on_terminal(stand.argv("link"), stand.environment())
    *rows, _, url = re.sub(r"\x1b\[[\d;]*m", "", shown).splitlines()
    lit = bytes(255 * (char in half) for row in rows for half in ("█▀", "█▄") for char in row)
    picture = Image.frombytes("L", (len(rows[0]), 2 * len(rows)), lit)
    assert (exit_status, scan(picture.resize((picture.width * 6, picture.height * 6), 0))) == (0, url)
    assert "?" not in url
    assert fetch(url).data == preview_of(stand, "a.jpg", "a #1 day")


@pytest.mark.needs("faketime")
def test_a_wrong_clock_does_not_spoil_a_link(stand, proxy):
    stand.drop("a.jpg", photos.jpeg())
    stand.start()
    stand.until(lambda: stand.logged("moved to processed") and calendar.load(StateDir(stand.state)).boot_times)
    stand.stop()
    preview = preview_of(stand, "a.jpg")
    for offset in ("-30d", "+30d"):
        assert fetch(link(stand, under=wrong_clock(offset))).data == preview

    proxy.down()
    offline = stand.run(
        "link", under=wrong_clock("-10y")
    )  # the server has told the time since the stand was switched on
    calendar.save(StateDir(stand.state), Calendar())  # as if it had been off since
    assert_no_link(stand, because="No link is sure to open", under=wrong_clock("-14d"))
    proxy.up()
    assert fetch(offline.stdout.strip()).data == preview


def test_a_photo_that_will_go_has_a_link_and_one_that_will_not_has_none(stand):
    stand.configure(WATCH_EXTENSIONS="jpg,mp4", MINIO_SECRET_KEY="not-the-secret")
    stand.drop("refused.jpg", photos.jpeg())
    stand.drop("bad.jpg", b"not a picture")
    stand.drop("clip.mp4", b"".join(b"\0\0\0\x10%bisom\0\0\0\0" % box for box in (b"ftyp", b"mdat", b"moov")))
    stand.run("run", "--once")

    assert_no_link(stand, because="links do not open")  # it would be signed with the key that is refused
    with Proxy(stand.server.port) as site:
        stand.configure(GUEST_BASE_URL=f"{site.url}/{stand.bucket}")
        site.down()
        assert_no_link(stand, because="that the stand can reach it")
        site.up(held_until(answers := threading.Event()))
        stand.configure(GUEST_BASE_URL=f"{site.url}/hangs")
        assert_no_link(stand, because="that the stand can reach it")
        answers.set()
        stand.configure(GUEST_BASE_URL=f"{site.url}/{stand.bucket}")
        assert_no_link(stand, because="neither to the guests' page nor to public previews")
        open_previews(stand, "low")
        assert "/low/" in link(stand)
    result = stand.run("link")  # an address that has once been open may be out of reach for a while
    assert (result.returncode, "/low/" in result.stdout, "not online yet" in result.stderr) == (0, True, True)
    assert_no_link(stand, "bad.jpg", because="bad.jpg failed: The file is not a JPEG")
    assert_no_link(stand, "clip.mp4", because="is a video")


def test_only_a_shown_series_is_published_with_or_without_a_network(stand, proxy):
    provision(stand)
    stand.configure(GUEST_SERIES_S=0)
    for number, name in enumerate(["secret-name.jpg", "offline.jpg", "unshown.jpg"]):
        stand.drop(name, photos.jpeg(number))
    stand.state.mkdir(exist_ok=True)
    (stand.state / "guests.db").write_bytes(b"damaged" * 1000)
    assert stand.run("run", "--once").returncode == 0
    assert stand.objects("guests/v1/") == []

    online = link(stand, "secret-name.jpg")
    [entry] = manifest(online)["photos"]
    copy = beside(online, f"{entry['stem']}.preview.jpg")
    assert copy.data == preview_of(stand, "secret-name.jpg")
    assert not [name for name in copy.headers if name.lower().startswith("x-amz-meta-")]
    assert b"secret-name" not in beside(online, "series.json").data

    proxy.down()
    offline = stand.run("link", "offline.jpg")
    assert "not online yet" in offline.stderr
    assert not stand.status()["safe_to_pack_up"]
    proxy.up()
    assert stand.run("run", "--once").returncode == 0
    assert len(manifest(offline.stdout.strip())["photos"]) == 1
    folders = {parse_link(each).folder for each in (online, offline.stdout)}
    assert {name.rpartition("/")[0] + "/" for name in stand.objects("guests/v1/")} == folders
    assert max(each.size for each in proxy.puts("/guests/")) < 1000  # no picture was sent twice

    age(stand, days=31)
    for name in stand.objects("guests/v1/"):
        stand.server.client.remove_object(stand.bucket, name)
    assert link(stand, "secret-name.jpg") == online
    assert beside(online, f"{entry['stem']}.preview.jpg").data == copy.data


@pytest.mark.parametrize("next_file", [photos.jpeg(2), b"not a picture"], ids=["stored", "failed"])
def test_a_namesake_that_leaves_the_folder_during_the_search_is_not_missed(stand, monkeypatch, next_file):
    stand.drop("photo.jpg", photos.jpeg(1))
    stand.run("run", "--once")
    [first] = stand.objects("full/")
    look_in_folder, to_come = namesakes.is_outdated, [next_file]

    def look_late(*arguments):
        if to_come:
            stand.drop("photo.jpg", to_come.pop())
            stand.run("run", "--once")
        return look_in_folder(*arguments)

    settings = Source(stand.env_file, {}).stand()
    monkeypatch.setattr(namesakes, "is_outdated", look_late)
    try:
        assert finding.find(settings, "photo.jpg", evening=tonight(settings), wait_s=60).photo.full_object != first
    except UploaderError as error:
        assert (error.cause, next_file) == (CommandCause.FAILED, b"not a picture")
