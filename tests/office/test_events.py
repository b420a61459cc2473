"""The office's side of bookings, moves and erasures."""

import io
import json
import os
import subprocess
from datetime import timedelta

import pytest
from minio.versioningconfig import VersioningConfig
from PIL import Image

from stand_uploader.protocol import orders
from stand_uploader.protocol.bookings import Instruction, instruction_object, logo_object
from stand_uploader.protocol.photo import short_hash
from stand_uploader.protocol.series import Entry, Manifest, Series, parse_link
from tests.support import photos, servers
from tests.support.office import HOUR_MS, NOON_MS, Office, logo_file, logo_on, photo_of
from tests.support.proxy import Proxy, s3_error
from tests.support.terminal import on_terminal

JUNE = ("--from", "2031-06-21T17:00+02:00", "--until", "2031-06-22T02:00+02:00")


@pytest.fixture
def office(tmp_path, minio):
    office = Office(tmp_path / "office", minio, minio.new_bucket())
    minio.client.set_bucket_versioning(office.bucket, VersioningConfig("Enabled"))
    return office


@pytest.fixture
def proxy(office):
    with Proxy(office.server.port) as proxy:
        office.configure(MINIO_ENDPOINT=proxy.url)
        yield proxy


def instruction(office, stand_id="s1"):
    return Instruction.decode(office.get(instruction_object(stand_id)).data)


def orders_for(office, stand_id):
    numbers = range(1, instruction(office, stand_id).last_order + 1)
    return [orders.decode(office.get(orders.object_name(stand_id, number)).data) for number in numbers]


def photo_versions(office):
    return sorted((name, data) for name, data in office.versions() if not name.startswith(("office/", "status/")))


def test_a_booking_is_added_changed_listed_and_cancelled(office, tmp_path):
    (logo := tmp_path / "logo.png").write_bytes(photos.encode(Image.new("RGBA", (3000, 1500), "red"), "PNG"))
    title = "Zoë\u00a0& Al <b>"
    options = ("--title", title, "--language", "DE", "--logo", logo, "--guests-get", "originals")
    assert (
        "No heartbeat has come from s1, s2"
        in office.call("event", "add", "smith", "--stands", "s2, s1", *JUNE, *options).stderr
    )
    [booking] = instruction(office, "s2").bookings
    assert (booking.title, booking.language, booking.guests_get) == (title, "de", "originals")
    assert photos.decode(office.get(logo_object("s2", booking.logo)).data).size == (1024, 512)

    overlap = office.call(
        "event", "add", "jones", "--stands", "s2", "--from", "2031-06-21T23:59Z", "--until", "2031-07-01T00:00"
    )
    assert (overlap.returncode, "s2 is booked for smith" in overlap.stderr) == (1, True)
    assert "lacks xx shows English" in office.call("event", "edit", "smith", "--language", "xx").stderr
    assert office.call("event", "edit", "smith", "--stands", "s1", "--until", "2031-06-22T03:00+02:00").returncode == 0
    assert (instruction(office).bookings[0].logo, instruction(office, "s2").bookings) == (booking.logo, ())

    for event in ("smith", "2025/old", "", "guests", "low"):
        office.put_with_preview(event.encode() + b".", event=event, stand_id="s9")
    events = office.events()
    assert {name: each["photos"] for name, each in events.items()} == {"unsorted": 0} | dict.fromkeys(
        ("smith", "2025/old", "", "guests", "low"), 1
    )
    wanted = {"booked": True, "from": "2031-06-21T15:00:00Z", "until": "2031-06-22T01:00:00Z", "stands": ["s1", "s9"]}
    assert events["smith"].items() >= wanted.items()
    assert (events["low"]["booked"], events["low"]["from"]) == (False, "2025-06-21T12:00:00Z")

    assert [office.call("event", "cancel", "smith").returncode for _ in range(2)] == [0, 1]
    assert (instruction(office).bookings, office.events()["smith"]["photos"]) == ((), 1)


def test_a_wrong_booking_is_refused_with_its_cause_and_writes_nothing(office, tmp_path):
    (text := tmp_path / "logo.png").write_bytes(b"no picture")
    for name, options, words in [
        ("unsorted", (), "reserved"),
        ("guests/v1", (), "reserved"),
        ("../up", (), "NAME: must be a folder name"),
        ("a", ("--stands", "s1,../s2"), "--stands"),
        ("a", ("--from", "Friday"), "--from: must be a time"),
        ("a", ("--until", "2031-06-21T15:00Z"), "--until: must be later"),
        ("a", ("--title", "\x1b[2J"), "--title"),
        ("a", ("--language", "../de"), "--language"),
        ("a", ("--logo", text), "--logo: must be a PNG"),
        ("a", ("--zone", "Mars/Olympus"), "--zone: must be a time zone"),
        ("a", ("--keep-days", "0"), "--keep-days"),
        ("a", ("--until", "2031-06-23"), "2031-06-24T00:00 to include that day, or 2031-06-23T00:00"),
        ("a", ("--zone", "Europe/Berlin", "--until", "2031-10-26T02:30"), "twice that night"),
        ("a", ("--zone", "Europe/Berlin", "--until", "2031-10-26T02:30"), "02:30+02:00 or 2031-10-26T02:30+01:00"),
        ("a", ("--zone", "Europe/Berlin", "--from", "2031-03-30T02:30"), "never that night"),
    ]:
        result = office.call("event", "add", name, "--stands", "s1", *JUNE, *options)
        assert (result.returncode, words in result.stderr) == (2, True), result.stderr
    assert office.objects() == []


def test_two_offices_that_book_at_once_both_succeed(office, proxy, tmp_path):
    other = Office(tmp_path / "other", office.server, office.bucket)

    def let_the_other_in_first(exchange):
        if exchange.method == "PUT":
            proxy.set(None)
            other.run("event", "add", "jones", "--stands", "s1", *JUNE)
        exchange.forward()

    office.book("first", "s1", -9, -8)
    proxy.set(let_the_other_in_first, only="/locks/")
    office.book("smith", "s1", 0, 1)
    assert [each.event for each in instruction(office).bookings] == ["first", "smith", "jones"]


def test_an_office_tells_the_stands_whatever_another_has_told_them_and_whatever_became_of_its_index(office, tmp_path):
    other = Office(tmp_path / "other", office.server, office.bucket)
    office.book("smith", "s1", 0, 1)
    other.book("jones", "s1", 1, 2)
    office.succeed("event", "cancel", "jones")
    assert [each.event for each in instruction(office).bookings] == ["smith"]
    next(office.root.glob("cache/*/*/*.db")).write_bytes(b"damaged" * 1000)
    for log in office.root.glob("cache/*/*/*.db-*"):
        log.unlink()
    assert office.run("event", "cancel", "smith").returncode == 0
    assert instruction(office).bookings == ()


def test_a_guest_who_lost_their_link_gets_a_page_from_the_office(office):
    office.put("guests/index.html", b'<meta name="stand-uploader-v1" content="30">')
    photo = office.put_with_preview(b"photo", event="smith", taken_ms=int(office.opened.timestamp() * 1000))
    office.book("smith", "s1", -1, 1, "--title", "Smith", "--guests-get", "originals")
    link = office.succeed("link", f"Smith-{photo.stem[-6:]}.jpg").strip()
    assert (link.startswith(office.server.url), office.succeed("link", photo.key).strip()) == (True, link)
    series = parse_link(link)
    manifest = Manifest.from_bytes(office.get(f"{series.folder}series.json").data)
    assert (manifest.title, manifest.photos) == ("Smith", (Entry(photo.stem, "jpg"),))
    original = office.get(series.original(photo.stem, "jpg"))
    assert (original.data, "x-amz-meta-original-name" in original.headers) == (b"photo", False)
    office.succeed("erase", link, "--yes")
    assert (office.call("link", photo.key).returncode, len(office.objects(series.folder))) == (1, 1)


def test_an_odd_booking_is_pointed_out_and_only_a_terminal_is_asked(office):
    past = "--from", "2025-01-01T10:00Z", "--until", "2026-01-02T10:00Z"
    said = office.call("event", "add", "long", "--stands", "s1", *past).stderr
    assert ("in the past" in said, "lasts 366 days" in said) == (True, True)
    assert office.call("event", "add", "long", "--stands", "s1", *past).returncode == 0
    assert len(office.objects("office/v1/decisions/")) == 1

    add = office.argv("event", "add", "smith", "--stands", "s1", *JUNE)
    for answer, exit_status in (b"n\n", 1), (b"y\n", 0):
        primary, secondary = os.openpty()
        os.write(primary, answer)
        result = subprocess.run(add, env=office.environment(), stdin=secondary, capture_output=True, text=True)
        os.close(primary), os.close(secondary)
        assert (result.returncode, "smith will be booked" in result.stdout) == (exit_status, True)
        assert ("smith" in office.events()) == (not exit_status)


def test_an_instruction_stays_small_after_a_year_of_events(office):
    def event(day):
        start = (office.opened - timedelta(days=day)).timestamp()
        facts = {"title": "A wedding " * 8, "language": "de", "logo": "", "guests_get": "previews", "stands": ["s1"]}
        return facts | {"event": f"client-{day}", "starts_at": start, "ends_at": start + 3600}

    year = {"format": 1, "events": [event(day) for day in range(2, 302, 2)]}
    office.put("office/v1/bookings.json", json.dumps(year).encode())
    office.book("tonight", "s1", 1, 5)
    assert len(office.get(instruction_object("s1")).data) < 6000
    assert [each.event for each in instruction(office).bookings][-2:] == ["client-2", "tonight"]


def test_a_move_deletes_nothing_until_the_copy_is_proven_and_the_next_command_finishes_it(office, proxy):
    moved = office.put_with_preview(b"real", event="a b+é")
    office.put(moved.full_object, b"forged", moved.metadata)
    office.put_with_preview(b"too late", event="a b+é", taken_ms=NOON_MS + HOUR_MS)
    office.put_with_preview(b"another stand's", event="a b+é", stand_id="s1-a")
    before = photo_versions(office)
    move = ("event", "move", "a b+é", "jones", "--stand", "s1", "--until", "2025-06-21T13:00Z")

    def copy_wrongly(exchange):
        if exchange.method != "PUT":
            return exchange.forward()
        office.put(f"jones/full/{moved.key}", b"rotten")
        return exchange.answer(200, b"<CopyObjectResult><ETag>bad</ETag></CopyObjectResult>")

    for fault, only in (copy_wrongly, "/jones/full/"), (s3_error(403, "AccessDenied"), "?delete"):
        proxy.set(fault, only=only)
        assert office.call(*move).returncode == 1
        assert set(photo_versions(office)) >= set(before)
    proxy.set(None)
    proxy.seen.clear()
    exit_status, screen = on_terminal(office.argv(*move), office.environment())
    assert (exit_status, "Checking" in screen, "1 photo moved" in screen, proxy.puts("/jones/")) == (0, True, True, [])

    wanted = [(name.replace("a b+é", "jones") if moved.stem in name else name, data) for name, data in before]
    assert [each for each in photo_versions(office) if each[1] != b"rotten"] == sorted(wanted)
    latest = office.get(f"jones/full/{moved.key}")
    assert (latest.data, latest.headers["x-amz-meta-sha256"]) == (b"forged", moved.sha256)
    assert orders_for(office, "s1") == [orders.MoveOrder("a b+é", "jones", [short_hash(moved.sha256)])]
    assert [office.call(*move).returncode, office.call("event", "move", "nowhere", "jones").returncode] == [1, 1]


def test_an_erasure_asks_covers_every_copy_and_can_be_run_again(office, proxy):
    photo, neighbour = (office.put_with_preview(data, event="smith") for data in (b"secret", b"neighbour"))
    office.put(photo.full_object, b"secret, overwritten")
    office.server.client.remove_object(office.bucket, photo.full_object)
    office.put_with_preview(b"secret", event="jones", stand_id="s2", taken_ms=NOON_MS + 1)
    office.put(f"pieces/v1/s1/{photo.stem}.part", b"secret's piece")
    office.server.client._create_multipart_upload(office.bucket, photo.full_object, {})
    series = Series("s1", "t" * 22)
    office.put(series.original(photo.stem, "jpg"), b"secret")
    for each in (photo, neighbour):
        office.put(series.preview(each.stem), office.get(each.low_object).data)
    office.put(
        manifest := f"{series.folder}series.json",
        Manifest(photos=(Entry(photo.stem), Entry(neighbour.stem))).to_bytes(),
    )
    office.send_heartbeat("s3")
    before = office.versions()

    declined = office.call("erase", photo.stem[-6:].upper(), answer="no\n")
    assert (declined.returncode, photo.key in declined.stdout, office.versions()) == (1, True, before)
    proxy.set(s3_error(403, "AccessDenied"), only="series.json")
    assert office.call("erase", photo.stem[-6:], answer="y\n").returncode == 1
    proxy.set(None)
    result = office.call("erase", photo.stem[-6:])
    assert (result.returncode, "Stand s1 has yet to delete" in result.stdout) == (0, True)

    assert [name for name, data in office.versions() if b"secret" in data] == []
    assert office.server.client._list_multipart_uploads(office.bucket, prefix=photo.full_object).uploads == []
    assert Manifest.from_bytes(office.get(manifest).data).photos == (Entry(neighbour.stem),)
    assert all(photo.sha256 in orders_for(office, stand_id)[0].photos for stand_id in ("s1", "s2", "s3"))
    assert instruction(office).bookings is None  # an order books nothing

    link = series.link("https://photos.example/guests/index.html", None)
    assert neighbour.key in office.call("erase", link, "--yes").stdout
    assert {name for name, _ in photo_versions(office)} == {manifest}
    assert "erased before" in office.succeed("erase", link)


@pytest.mark.parametrize(("comes_back", "exit_status"), [(None, 0), (b"secret", 1)])
def test_an_erasure_fails_if_bytes_keep_coming_back_but_not_for_delete_markers(office, proxy, comes_back, exit_status):
    photo = office.put_with_preview(b"secret")

    def write_meanwhile(exchange):
        if comes_back:
            office.put(photo.low_object, comes_back)
        else:
            office.server.client.remove_object(office.bucket, photo.low_object)
        exchange.forward()

    proxy.set(write_meanwhile, only="?delete")
    assert office.call("erase", photo.key, "--yes").returncode == exit_status
    assert any(b"secret" in data for _, data in office.versions()) == bool(comes_back)


def test_a_key_or_a_link_is_erased_with_every_copy_of_its_bytes(office):
    by_key, by_link = (office.put_with_preview(data, event="2025/smith") for data in (b"secret 1", b"secret 2"))
    office.put_with_preview(b"secret 1", event="half-moved")
    office.put_with_preview(b"secret 1", event="2025/smith", stand_id="s2", taken_ms=NOON_MS + 1)
    office.server.client._create_multipart_upload(office.bucket, by_key.full_object, {})
    other = office.put_with_preview(b"other", event="jones")
    series = Series("s1", "t" * 22)
    office.put(series.preview(by_link.stem), b"secret 2")
    office.put(f"{series.folder}series.json", Manifest(photos=(Entry(by_link.stem),), coming=2).to_bytes())

    assert "not final" in office.succeed("erase", by_key.key, "--yes")
    result = office.call("erase", series.link("https://photos.example/guests/index.html", 20000), "--yes")
    assert (result.returncode, "has yet to send 2 photos" in result.stderr) == (1, True)
    assert [name for name, data in office.versions() if b"secret" in data] == []
    assert office.server.client._list_multipart_uploads(office.bucket, prefix=by_key.full_object).uploads == []
    assert office.objects("jones/") == [other.full_object, other.low_object]


def test_a_stale_event_is_noticed_by_export_and_its_logo_does_not_move_with_the_photos(office, tmp_path):
    photo = office.put_photo(photos.jpeg(), event="acme", stand_id="s2")
    office.put(photo.low_object, photos.encode(Image.open(logo_file(tmp_path, "red")), "JPEG"), photo.metadata)
    assert logo_on(office.get(photo.low_object).data) == "red"
    office.book("acme", "s1", -9, -8)
    assert "1 photo of stand s2 held" in office.call("export", tmp_path / "a", "--event", "acme").stderr
    office.succeed("event", "cancel", "acme")
    office.book("wedding", "s2", -1, 1)
    office.succeed("event", "move", "acme", "wedding")
    assert logo_on(office.get(f"wedding/low/{photo.key}").data) is None


def test_a_number_that_fits_two_photos_or_none_erases_nothing(office):
    first, other = office.put_photo(b"first"), office.put_photo(b"other")
    office.put(namesake := f"full/{photo_of(b'second').stem[:-6]}{first.stem[-6:]}.jpg", b"second")
    for photo, words in (first.stem[-6:], namesake), ("abcdef", "No photo was found"), ("../full", "no photo number"):
        result = office.call("erase", other.key, photo, "--yes")
        assert (result.returncode, words in result.stderr, len(office.objects())) == (1, True, 3)
    assert office.call("erase", "--yes").returncode == 2
    unknown = office.call("erase", (lost := photo_of(b"only on its stand")).key, "--yes")
    assert (unknown.returncode, orders_for(office, "s1")) == (1, [orders.EraseOrder({short_hash(lost.sha256): 0})])
    assert office.call("erase", f"https://photos.example/{first.low_object}?X-Amz-Date=1/2", "--yes").returncode == 0
    assert office.objects("full/") == sorted([namesake, other.full_object])


def test_erasing_an_event_spares_every_other_and_says_what_a_stand_still_holds(office):
    own = office.put_with_preview(b"own", event="smith")
    office.put("smith/full/by-hand.jpg", b"by hand")
    for event in ("smith", "smith/day-2", "smith-2"):  # as after an interrupted move
        office.put_with_preview(b"shared", event=event)
    office.send_heartbeat("s1", waiting=2)
    result = office.call("event", "erase", "smith", "--yes")
    assert (result.returncode, "s1 has yet to send 2 photos" in result.stderr) == (1, True)
    assert {name.rsplit("/", 2)[0] for name, _ in photo_versions(office)} == {"smith/day-2", "smith-2"}
    assert orders_for(office, "s1") == [orders.EraseOrder({own.sha256: own.size})]
    office.send_heartbeat("s1")
    assert [office.call("event", "erase", name, "--yes").returncode for name in ("smith", "smyth")] == [0, 1]


def test_a_photo_that_was_sent_in_parts_is_moved_whole(office):
    photo = photo_of(data := photos.heavy(megabytes=5.5), event="smith")
    client = office.server.client
    client.put_object(office.bucket, photo.full_object, io.BytesIO(data), len(data), part_size=5 * 2**20)
    assert office.call("event", "move", "smith", "jones").returncode == 0
    assert photo_versions(office) == [(f"jones/full/{photo.key}", data)]


@pytest.mark.slow
@pytest.mark.parametrize("start", [servers.garage, servers.seaweedfs])
def test_other_servers_book_move_and_erase_too(start, tmp_path):
    with start(tmp_path) as server:
        office = Office(tmp_path / "office", server, server.new_bucket())
        office.book("smith", "s1", 0, 1)
        office.book("jones", "s1", 1, 2)
        kept, erased = (office.put_with_preview(data, event="smith") for data in (b"kept", b"erased"))
        for command in ("event", "move", "smith", "jones"), ("erase", erased.stem[-6:], "--yes"):
            result = office.call(*command)
            assert result.returncode == 0, result.stderr
        names = [name for name in office.objects() if not name.startswith("office/")]
        assert names == [f"jones/full/{kept.key}", f"jones/low/{kept.key}"]
        assert (len(instruction(office).bookings), len(orders_for(office, "s1"))) == (2, 2)
        assert office.call("export", tmp_path / "album", "--event", "jones").returncode == 0
