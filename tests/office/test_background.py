"""How a running office follows the bucket, and what it does when the bucket fails or the office is killed."""

import html
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stand_uploader.errors import RetryableError, ServerCause
from stand_uploader.office.freshness import SharedRefresh
from stand_uploader.office.pages.events import PHOTOS_A_PAGE
from tests.support.office import BEAT, Office
from tests.support.proxy import Proxy
from tests.support.web_office import WebOffice, shoot


@pytest.fixture
def office(tmp_path, minio):
    return Office(tmp_path, minio, minio.new_bucket())


@pytest.fixture
def line(minio):
    with Proxy(minio.port) as proxy:
        yield proxy


@pytest.fixture
def web(office, line):
    with WebOffice(office, env={"MINIO_ENDPOINT": line.url}) as web:
        yield web


def test_viewers_share_a_refresh_and_its_failure():
    runs, is_down = [], False

    def work():
        runs.append(is_down)
        if is_down:
            raise RetryableError(ServerCause.NO_SERVER, "down", "")

    refresh = SharedRefresh(work)
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(refresh.require, [3600] * 100))
    assert runs == [False]
    is_down = True
    with pytest.raises(RetryableError):
        refresh.require(oldest_s=0)
    is_down = False
    refresh.require(oldest_s=0)
    assert runs == [False, True, False]


@pytest.mark.slow
def test_nothing_is_half_done_by_an_outage_or_a_kill(office, line, web):
    office.book("smith", "s1", -5, 3)
    office.book("jones", "s2", -5, 3)
    shots = [shoot(office, "smith", seed) for seed in range(3)]
    web.add_user()
    owner = web.visitor().log_in()
    move = {"csrf_token": owner.token(), "action": "move", "target": "jones", "photo": [each.ref for each in shots]}
    assert shots[0].number in owner.get("/event?name=smith").text

    line.down()
    web.until(lambda: owner.get("/").status_code == 503)
    for answer in (owner.get("/event?name=smith"), owner.post("/photos/decide?name=smith", data=move)):
        assert answer.status_code == 503 and "The office cannot use the bucket" in answer.text
    line.up()
    web.until(lambda: owner.get("/").ok)
    assert not office.events()["jones"]["photos"]

    goes_on = threading.Event()
    line.set(
        lambda exchange: goes_on.wait() and exchange.reset() if exchange.method == "PUT" else exchange.forward(),
        "/jones/",
    )
    assert "3 photos moved" in owner.post("/photos/decide?name=smith", data=move).text
    web.until(lambda: "<progress" in owner.get("/").text)
    assert shots[0].number not in owner.get("/event?name=smith").text
    assert "have changed since you saw them" in owner.post("/photos/decide?name=smith", data=move).text
    web.kill()
    goes_on.set()
    line.up()
    web.start()
    web.until(lambda: len(office.objects("jones/")) == 6 and not office.objects("smith/"))


def test_wrong_requests_are_refused_in_words(office, web):
    office.book("smith", "s1", -5, 3)
    web.add_user()
    owner = web.visitor().log_in()
    for path, status in {
        "/event": 404,
        "/event?name=nobody": 404,
        "/event?name=smith&before=nan&show=%00": 200,
        "/events?skip=-1&q=%25%ff": 200,
        "/events/clashes?since=0001-01-01&until=x&zone=../x": 200,
        "/photo?name=smith&photo=..": 400,
        "/photos/review?name=smith&action=burn": 400,
        "/search?q=" + "%27%00" * 2000: 200,
        "/stands/a%20b": 400,
        "/people/remove?user=olga": 409,
    }.items():
        assert owner.get(path).status_code == status, path

    form = {"title": "Jones", "since": "2099-06-19T17:00", "until": "2099-06-19T23:00", "zone": "UTC", "stands": "s1"}
    form |= {"guests_get": "previews"}
    for logo, status, words in (
        (b"<svg/>", 422, "must be a PNG or JPEG"),
        (bytes(20_000_001), 422, "up to 20 MB"),
        (bytes(21_500_000), 413, "21,000,000 bytes at most"),
    ):
        answer = owner.submit("/events/new", files={"logo": ("logo.png", logo)}, **form)
        assert answer.status_code == status and words in answer.text
    assert "Somebody else has changed" in owner.submit("/event/edit?name=smith", edits="an older one", **form).text
    assert owner.submit("/people/new", name="x" * 2_000_001).status_code == 413
    assert list(office.events()) == ["smith", "unsorted"]

    office.send_heartbeat("s1")
    web.until(lambda: "Online" in owner.get("/stands").text)
    for until in ("18:00", "18:00", "23:00"):  # a form that is sent twice, and then a namesake on the same day
        times = {"since": f"2099-06-19T{'17:00' if until == '18:00' else '20:00'}", "until": f"2099-06-19T{until}"}
        assert "Booked." in owner.submit("/events/new", **form | times | {"title": "Zoë & Al"}).text
    assert list(office.events()) == ["smith", "2099-06-19-zoe-al", "2099-06-19-zoe-al-2", "unsorted"]


def test_what_a_stand_wrote_breaks_no_page(office, web):
    odd = "<script>\ud800\u202e`{{7*7}}"
    facts = dict.fromkeys(("host", "version", "event", "problem", "full_prefix", "twin_host"), odd)
    facts |= {"unstored": {odd: 1}, "orders_done": 0, "last_photo_at": 10**18, "disk_free_bytes": 10**18}
    office.put("status/s1.json", json.dumps(json.loads(BEAT.encode()) | facts).encode())
    office.put("status/s2.json", b"<script>")
    shot = shoot(office, "<script>/a&b=c", 1, name="%3Cscript%3E%ff%0a.jpg")
    web.add_user()
    owner, event = web.visitor().log_in(), "name=%3Cscript%3E/a%26b%3Dc"
    web.until(lambda: owner.get(f"/event?{event}").ok)
    paths = ("/", "/events", "/stands", "/stands/s1", "/stands/s2", f"/event?{event}", f"/search?q={shot.number}")
    answers = [owner.get(each) for each in (*paths, f"/photo?{event}&photo={shot.ref}")]
    for answer in (*answers, owner.submit("/stands/s1/retire?stolen=1"), owner.get("/people")):
        assert answer.ok and "<script>" not in answer.text, answer.url
    assert "&lt;script&gt;" in answers[0].text


@pytest.mark.slow
def test_a_large_event_shows_older_photos_and_those_that_a_command_moved(office, web):
    def numbers(path):
        found, page = [], owner.get(path).text
        while True:
            found += re.findall(r"Select photo (\w+)", page)
            if not (earlier := re.search(r'href="([^"]+)">Earlier photos', page)):
                return found
            page = owner.get(html.unescape(earlier[1])).text

    office.book("smith", "s1", -5, 3)
    moment = int(office.opened.timestamp() * 1000)  # the same for all, so that paging cannot go by the time alone
    stored = [office.put_photo(b"%d" % number, event="smith", taken_ms=moment) for number in range(PHOTOS_A_PAGE + 5)]
    stray = shoot(office, "unsorted", 1, hours=-9)
    web.add_user()
    owner = web.visitor().log_in()
    assert sorted(numbers("/event?name=smith")) == sorted(each.stem[-6:] for each in stored)
    office.succeed("event", "move", "unsorted", "smith")
    time.sleep(2)  # the lag that the office is allowed
    assert numbers("/event?name=smith")[-1] == stray.number


@pytest.mark.slow
def test_an_idle_office_makes_ten_requests_a_minute_at_most(office, line, web):
    def report(stand_id):
        office.send_heartbeat(stand_id, disk_free_bytes=int(time.time()))

    stands = [f"s{number}" for number in range(20)]
    office.book("smith", ",".join(stands), -5, 3)
    for stand_id in stands:
        report(stand_id)
    web.stop()
    web.start()
    time.sleep(30)  # at its start it reads everything
    line.seen.clear()
    began = time.monotonic()
    for turn in range(60):
        report(stands[turn % len(stands)])
        time.sleep(max(began + turn + 1 - time.monotonic(), 0))
    assert 3 <= len(line.seen) <= 10, [each.path for each in line.seen]
