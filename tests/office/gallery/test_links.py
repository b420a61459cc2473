"""Who can open what."""

import io
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

from PIL import Image

from stand_uploader.office.gallery import picture_cache
from stand_uploader.office.gallery.views import MOST_POLLS_WAITING
from stand_uploader.protocol import layout
from tests.support import media, photos
from tests.support.gallery import id_of, share, shoot, shown_by, unzipped
from tests.support.office import logo_file, logo_on


def addresses_of(link, photo):
    return [f"{link}/photos/{id_of(photo)}/{what}" for what in ("tile.jpg", "large.jpg", "original")]


def test_share_prints_the_same_link_until_it_is_revoked(office):
    office.configure(OFFICE_URL="https://office.example.com")
    link, guests = share(office, "smith"), share(office, "smith", "--guests")
    assert re.fullmatch(r"https://office\.example\.com/g/[\w-]{22}", link) and link != guests
    assert share(office, "smith", "--days", "7", password="open sesame") == share(office, "smith") == link
    assert not any(b"open sesame" in data for _, data in office.versions())

    assert office.succeed("event", "share", "smith", "--revoke") == ""
    assert share(office, "smith") != link and share(office, "smith", "--guests") == guests

    unbooked = office.call("event", "share", "unsorted")
    assert unbooked.returncode == 1 and "no booking" in unbooked.stderr and not unbooked.stdout
    for options in (["--days", "-1"], ["--days", "soon"], ["--password"], ["--revoke", "--days", "3"]):
        assert office.call("event", "share", "smith", *options).returncode == 2


def test_a_link_shows_only_what_is_handed_over_and_forgets_what_is_erased(office, web):
    office.book("jones", "s2", -4, 2)
    office.book("smith", "s1", -4, 2, "--logo", logo_file(office.root, "red"), action="edit")
    exif = Image.Exif()
    exif[271], exif[274] = "Secret Camera", 6
    first = shoot(office, data := photos.jpeg(1, (3000, 2000), exif=exif), minutes_ago=90)
    withdrawn, held, moved, erased = (shoot(office, photos.jpeg(seed), minutes_ago=seed) for seed in (5, 4, 3, 2))
    video = shoot(office, media.mp4(b"frames"), "clip.mp4", extension="mp4", minutes_ago=1)
    too_early = shoot(office, photos.jpeg(6), minutes_ago=300)
    anothers = shoot(office, photos.jpeg(7), event="jones", stand_id="s2")
    link, guests, visitor = share(office, "smith"), share(office, "smith", "--guests"), web.visitor()
    web.until(lambda: visitor.get(guests).ok)

    assert shown_by(visitor, link) == list(map(id_of, (first, withdrawn, held, moved, erased, video)))
    assert shown_by(visitor, guests) == shown_by(visitor, link)[:-1]
    _, large, original = (visitor.get(each) for each in addresses_of(link, first))
    assert original.content == data and original.headers["Content-Type"] == "image/jpeg"
    assert Image.open(io.BytesIO(large.content)).size == (1280, 1920) and logo_on(large.content) == "red"
    assert b"Secret Camera" not in large.content and b"Exif" not in large.content
    assert [visitor.get(each).status_code for each in addresses_of(guests, first)] == [200, 200, 404]
    assert visitor.get(addresses_of(guests, video)[2]).status_code == 404
    page = visitor.get(guests)
    assert link.rpartition("/")[2] not in page.text and first.stem not in page.text
    assert page.headers["Referrer-Policy"] == "no-referrer" and "noindex" in page.headers["X-Robots-Tag"]
    assert all(visitor.get(each).ok for each in addresses_of(link, erased))
    assert len(list(web.cache.rglob(f"{id_of(erased)}*"))) == 2

    office.put(layout.withdrawal_of("s1", id_of(withdrawn)), b"{}")
    office.succeed("event", "hold", "smith", held.key)
    office.succeed("event", "move", "smith", "jones", "--photo", moved.key)
    office.succeed("erase", erased.key, "--yes")
    office.book("smith", "s1", -4, 2, "--guests-get", "originals", action="edit")
    web.until(lambda: visitor.get(addresses_of(guests, first)[2]).content == data)
    assert shown_by(visitor, link) == shown_by(visitor, guests) == [id_of(first), id_of(video)]
    assert len(unzipped(visitor.get(f"{link}/all.zip").content)) == 2
    assert visitor.get(f"{guests}/all.zip").status_code == 404
    for photo in (withdrawn, held, moved, erased, too_early, anothers):
        asked = [*addresses_of(link, photo), f"{link}/find.json?text={photo.stem[-6:]}"]
        assert {visitor.get(each).status_code for each in asked} == {404}
    web.until(lambda: not list(web.cache.rglob(f"{id_of(erased)}*")))
    assert link.rpartition("/")[2] not in web.log()


def test_a_link_that_is_locked_expired_revoked_or_an_earlier_clients_opens_nothing(office, web):
    office.book("miller", "s2", -60, -50, "--language", "de")
    photo = shoot(office, photos.jpeg(1), event="miller", stand_id="s2", minutes_ago=55 * 60)
    link, visitor = share(office, "miller", password="open sesame"), web.visitor()
    pages = ("", "/slideshow", "/all.zip", "/now.json", "/code.svg", "/logo.png", "/find.json", "/parts/0.json")
    everything = [*(link + each for each in pages), *addresses_of(link, photo)]

    def until_all(status):
        web.until(lambda: visitor.get(link).status_code == status)
        assert {visitor.get(each).status_code for each in everything} == {status}
        return visitor.get(link).text

    assert "Passwort" in until_all(401)
    assert "stimmt nicht" in visitor.post(link, {"password": "guess"}).text
    assert len(unzipped(visitor.post(f"{link}/all.zip", {"password": "open sesame"}).content)) == 1
    assert visitor.get(link).ok and web.visitor().get(link).status_code == 401
    share(office, "miller", password="another one")
    until_all(401)
    assert visitor.post(link, {"password": "another one"}).ok
    guesses = [web.visitor().post(link, {"password": f"guess {number}"}) for number in range(6)]
    assert guesses[-1].status_code == 429 and guesses[-1].headers["Retry-After"] and visitor.get(link).ok

    assert "expired" in office.call("event", "share", "miller", "--days", "2").stderr
    assert "abgelaufen" in until_all(410)
    assert share(office, "miller", "--days", "3") == link
    web.until(lambda: visitor.get(link).ok)
    office.succeed("event", "share", "miller", "--revoke")
    assert "revoked" in until_all(410)
    assert visitor.get(link[:-1]).status_code == 404

    of_the_erased, before_the_party = share(office, "miller"), share(office, "smith")
    shoot(office, photos.jpeg(2))
    for event in ("miller", "smith"):
        office.succeed("event", "erase", event, "--yes")
    assert share(office, "smith") == before_the_party and share(office, "miller") != of_the_erased
    office.succeed("event", "cancel", "smith")
    office.book("smith", "s1", 5, 6)
    later = share(office, "smith")
    web.until(lambda: visitor.get(later).ok)
    assert visitor.get(before_the_party).status_code == visitor.get(of_the_erased).status_code == 410


def test_viewers_share_the_listings_and_the_making_of_a_picture(office, web, line):
    photo, link = shoot(office, photos.jpeg(1)), share(office, "smith")
    web.until(lambda: web.visitor().get(link).ok)
    line.seen.clear()

    def watch(_):
        visitor = web.visitor()
        return [visitor.get(each).status_code for each in (addresses_of(link, photo)[1], *[f"{link}/now.json"] * 30)]

    def poll_until_refused():
        while (answer := web.visitor().get(f"{link}/now.json")).ok and not answered.wait(0.2):
            pass
        return answer

    with ThreadPoolExecutor(10) as pool:
        assert {status for each in pool.map(watch, range(10)) for status in each} == {200}
    seen = [*line.seen]
    assert sum(photo.full_object in each.path for each in seen) == 1
    assert len(seen) <= 12 * (2 + seen[-1].at - seen[0].at)  # by the second, whatever the number of viewers

    answered = threading.Event()
    line.set(lambda exchange: (answered.wait(), exchange.forward()))
    with ThreadPoolExecutor(MOST_POLLS_WAITING + 1) as pool:
        polls = [pool.submit(poll_until_refused) for _ in range(MOST_POLLS_WAITING + 1)]
        try:
            assert next(as_completed(polls, timeout=60)).result().headers["Retry-After"] == "1"
        finally:
            answered.set()

    line.down()
    web.until(lambda: web.visitor().get(link).status_code == 503)
    outage = web.visitor().get(link)
    assert outage.headers["Retry-After"] and "cannot be reached" in outage.text and str(line.port) not in outage.text


def test_the_cache_keeps_the_pictures_that_were_used_last(tmp_path):
    for age, name in enumerate("abcd"):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    picture_cache.trim(tmp_path, 250)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a", "b"]
