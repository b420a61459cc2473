"""No photo reaches the wrong client: whole evenings, with the office's commands and a real stand."""

import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import photos
from tests.support.booth import after_a_reboot, dated, handed_over
from tests.support.clocks import wrong_clock
from tests.support.guests import beside, manifest, until_listed
from tests.support.office import HOUR_MS, NOON_MS, logo_file, logo_on, photo_of
from tests.support.proxy import Exchange, held_until, page

WEEK_H = 7 * 24


def at(office, hours):
    return (office.opened + timedelta(hours=hours)).isoformat()


def ms(office, hours):
    return int(office.opened.timestamp() * 1000 + hours * HOUR_MS)


def test_a_stand_whose_first_contact_meets_a_bad_gateway_waits_for_the_office_s_word(stand, proxy, office):
    stand.configure(EVENT="last-week", HEARTBEAT_S=60)
    office.book("tonight", "s1", -1, 1)
    wanted, erased, shot_at = photos.jpeg(1), photos.jpeg(2), int(time.time())
    for name, data in ("wanted.jpg", wanted), ("erased.jpg", erased):
        dated(stand.drop(name, data), shot_at)
    office.call("erase", (barred := photo_of(erased, taken_ms=shot_at * 1000)).key, "--yes")

    def bad_gateway_at_first(exchange):
        reads = sum("/office/" in each.path for each in proxy.seen)
        is_bad = len(proxy.seen) == 1 or ("/office/" in exchange.path and reads <= 3)
        (page(502) if is_bad else Exchange.forward)(exchange)

    proxy.set(bad_gateway_at_first)
    stand.start()
    stand.until_logged("photo stored")
    stand.until_logged("photo erased")
    assert proxy.puts("/last-week/") + proxy.puts(barred.stem) == []
    assert handed_over(office, "tonight") == {wanted}


@pytest.mark.slow
@pytest.mark.needs("faketime")
def test_a_photo_made_during_a_restart_is_not_dated_by_a_clock_that_is_known_to_be_slow(stand, office):
    stand.configure(HEARTBEAT_S=0.5)
    office.book("last-week", "s1", -WEEK_H - 2, -WEEK_H + 2)
    office.book("tonight", "s1", -2, 2)
    stand.start(under=wrong_clock("-7d"))
    office.until_followed(stand)
    assert stand.stop() == 0
    dated(stand.drop("a.jpg", data := photos.jpeg()), time.time() - WEEK_H * 3600)
    stand.start(under=wrong_clock("-7d"))
    stand.until_logged("photo stored")
    assert (handed_over(office, "last-week"), handed_over(office, "tonight")) == (set(), {data})


def test_shortening_a_booking_holds_the_next_party_s_first_photos(stand, office):
    stand.configure(HEARTBEAT_S=60)
    office.book("smith", "s1", -5, 1)
    office.put_with_preview(own := photos.jpeg(1), event="smith", taken_ms=ms(office, -4))
    stand.start()
    stand.drop("a.jpg", next_party_s := photos.jpeg(2))
    stand.until_logged("photo stored")
    assert stand.stop() == 0
    assert handed_over(office, "smith") == {own, next_party_s}

    assert "1 photo" in office.succeed("event", "edit", "smith", "--until", at(office, -1))
    office.book("jones", "s1", -1, 3)
    assert (handed_over(office, "smith"), handed_over(office, "jones")) == ({own}, set())
    office.succeed("event", "move", "smith", "jones", "--from", at(office, -1))
    assert (handed_over(office, "smith"), handed_over(office, "jones")) == ({own}, {next_party_s})


def test_a_name_that_has_photos_cannot_be_booked_for_another_client(bare_office):
    office, year_h = bare_office, 365 * 24
    for _ in range(2):
        office.book("smith", "s1", -year_h - 2, -year_h + 2, "--title", "Ann and Bo")
    office.put_with_preview(photos.jpeg(), event="smith", taken_ms=ms(office, -year_h))
    again = "event", "add", "smith", "--stands", "s1", "--from", at(office, 1), "--until", at(office, 5)

    refused = office.call(*again, "--title", "Cy and Di")
    assert (refused.returncode != 0, "event edit" in refused.stderr) == (True, True)
    assert office.events()["smith"]["title"] == "Ann and Bo"
    office.succeed("event", "cancel", "smith")
    assert office.call(*again, "--title", "Cy and Di").returncode != 0
    assert not office.events()["smith"]["booked"]


@pytest.mark.slow
@pytest.mark.needs("root")
def test_photos_shot_offline_for_a_chosen_event_are_held_once_the_next_booking_has_begun(stand, proxy, office, booth):
    office.book("jones", "s1", -5, -1)
    begins = datetime.now(UTC) + timedelta(seconds=8)
    office.succeed("event", "add", "miller", "--stands", "s1", "--from", begins.isoformat(), "--until", at(office, 5))
    assert stand.run("run", "--once").returncode == 0
    proxy.down()
    booth.start(under=after_a_reboot(stand.root))
    booth.choose("jones")
    stand.until(lambda: datetime.now(UTC) > begins + timedelta(seconds=2))
    shot = booth.shoot("a.jpg")
    booth.until_status(event="jones")

    proxy.up()
    stand.until_logged("photo stored")
    assert (handed_over(office, "jones"), handed_over(office, "miller")) == (set(), set())
    office.succeed("event", "accept", "jones")
    assert (handed_over(office, "jones"), handed_over(office, "miller")) == ({shot.data}, set())


@pytest.mark.slow
def test_a_chosen_event_keeps_its_late_photos_but_not_those_of_a_booking_made_meanwhile(stand, proxy, office, booth):
    office.book("jones", "s1", -5, -1)
    booth.start().until_status(booked=True)
    proxy.down()
    booth.choose("jones")
    late = booth.shoot("late.jpg")
    begins = datetime.now(UTC) + timedelta(seconds=2)
    office.succeed("event", "add", "miller", "--stands", "s1", "--from", begins.isoformat(), "--until", at(office, 5))
    stand.until(lambda: datetime.now(UTC) > begins + timedelta(seconds=2))
    booth.shoot("in doubt.jpg")

    proxy.up()
    stand.until_logged("photo stored", 2)
    assert (handed_over(office, "jones"), handed_over(office, "miller")) == ({late.data}, set())


def test_an_original_that_is_on_its_way_follows_its_moved_preview(stand, proxy, office):
    stand.configure(HEARTBEAT_S=60)
    office.book("smith", "s1", -1, 1)
    office.book("jones", "s1", 2, 3)
    proxy.set(held_until(released := threading.Event()), only="/full/")
    stand.start()
    stand.drop("a.jpg", data := photos.jpeg())
    stand.until(lambda: stand.objects("smith/low/") and proxy.puts("/full/"))
    office.call("event", "move", "smith", "jones")
    released.set()
    stand.until_logged("photo stored")

    assert (handed_over(office, "smith"), handed_over(office, "jones")) == (set(), {data})
    assert (stand.objects("smith/"), len(stand.objects("jones/"))) == ([], 2)


@pytest.mark.slow
def test_a_moved_photo_s_page_takes_the_title_logo_and_rights_of_its_new_event(stand, office, booth):
    red, blue = (logo_file(stand.root, colour) for colour in ("red", "blue"))
    office.book("smith", "s1", -1, 1, "--title", "The Smiths", "--logo", red, "--guests-get", "originals")
    office.book("jones", "s1", 2, 3, "--title", "The Joneses", "--logo", blue)
    shot = booth.start().shoot_and_store("a.jpg")
    stem, original = shot.key.removesuffix(".jpg"), shot.key.replace(".jpg", ".original.jpg")
    stand.until(lambda: manifest(shot.link)["photos"][0]["original"])

    office.succeed("event", "move", "smith", "jones", "--photo", shot.key)
    office.until_followed(stand)  # the stand must not put the old look back
    assert stand.stop() == 0
    wanted = {"title": "The Joneses", "originals": False, "photos": [{"stem": stem, "original": None}]}
    assert manifest(shot.link).items() >= wanted.items()
    assert photos.decode(beside(shot.link, "logo.png").data).convert("RGB").getpixel((0, 0)) == (0, 0, 255)
    assert logo_on(beside(shot.link, f"{stem}.preview.jpg").data) == "blue"
    assert beside(shot.link, original).status == 404


@pytest.mark.slow
def test_choosing_an_earlier_booking_shows_only_what_is_shot_from_then_on(stand, office, booth):
    office.book("smith", "s1", -9, -5)
    office.book("jones", "s1", -1, 3)
    dated(stand.drop("smith.jpg", photos.jpeg()), time.time() - 7 * 3600)
    assert stand.run("run", "--once").returncode == 0
    [earlier_key] = (name.rpartition("/")[2] for name in stand.objects("smith/full/"))

    booth.start().choose("smith")
    shot = booth.shoot("from-now-on.jpg")
    until_listed(stand, shot.link, 1)
    for path in ("/", "/photos"):
        assert (shot.key in booth.text(path), earlier_key in booth.text(path)) == (True, False)
    assert {booth.get(f"/{kind}/{earlier_key}").status for kind in ("photo", "preview", "thumbnail")} == {404}
    assert booth.link("smith.jpg", wait=0)["error"] == "not-taken"
    assert stand.run("link", "smith.jpg").returncode == 1


def test_a_start_time_given_once_does_not_switch_off_the_check_for_a_second_client(bare_office):
    office, (before, first, second) = bare_office, (photos.jpeg(seed, (64, 48)) for seed in range(3))
    office.put_photo(before, event="hall", taken_ms=NOON_MS - WEEK_H * HOUR_MS)
    office.put_photo(first, event="hall")
    assert handed_over(office, "hall", "--from", "2025-06-21T00:00Z") == {first}

    office.put_photo(second, event="hall", taken_ms=NOON_MS + WEEK_H * HOUR_MS)
    assert office.call("export", office.root / "export of hall", "--event", "hall").returncode == 1
    assert handed_over(office, "hall") == {first}
