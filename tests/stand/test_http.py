"""The pages' server, as programs and strangers meet it."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import psutil
import pytest

from stand_uploader.settings import Source
from stand_uploader.stand.screens import verdicts
from stand_uploader.stand.screens.state import ServiceState
from stand_uploader.stand.screens.subscriber import Subscriber
from stand_uploader.stand.status import assess
from tests.support import photos
from tests.support.clocks import wrong_clock
from tests.support.guests import provision
from tests.support.proxy import held_until, s3_error
from tests.support.qr import scan
from tests.support.screens import Screens, fetch, preview_of
from tests.support.stand import files

SECRET = "a-secret-for-the-tablet"
A_PHOTO = "/preview/"


@pytest.fixture
def systemd():
    """The address of a socket that stands in for systemd's."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")
        yield f"@{listener.getsockname()[1:].decode()}"


def private_paths(key):
    return ["/", "/guest", f"/photo/{key}", f"/preview/{key}", "/link.json", "/link.png", "/status.json", "/metrics"]


def test_status_and_metrics_follow_an_outage(stand, proxy):
    screens = Screens(stand).start()
    data = photos.jpeg()
    proxy.down()
    stand.drop("a.jpg", data)
    screens.until_status(link="down", waiting=1, safe_to_pack_up=False)
    stand.until(lambda: screens.metrics()["oldest_waiting_seconds"] > 0)
    during = {"link down": 1, "link up": 0, "waiting_photos": 1, "waiting_bytes": len(data), "safe_to_pack_up": 0}
    assert screens.metrics().items() >= during.items()

    proxy.up()
    screens.until_status(safe_to_pack_up=True)
    stand.drop("copy.jpg", data)
    stand.drop("bad.jpg", b"not a picture")
    served, printed = screens.until_status(waiting=0, failed=1), stand.status()
    changing = {"disk_free_bytes": 0, "bytes_per_s": 0}
    assert served | changing == printed | changing
    stand.until(lambda: screens.metrics()["photos_total rejected"] == 1)
    metrics = screens.metrics()
    after = {"photos_total stored": 1, "photos_total repeat": 1, "photos_total failed": 0, "failed_photos": 1}
    assert metrics.items() >= (after | {"link up": 1, "waiting_photos": 0}).items()
    assert metrics["sent_bytes_total"] == len(data) + len(preview_of(stand, "a.jpg"))
    assert min(metrics["retries_total"], metrics["disk_free_bytes"]) > 0
    logged = stand.logged("photo stored")
    for stage in ("ready", "take", "resize", "upload_preview", "upload_original", "total"):
        seconds = [line[f"{stage}_ms"] / 1000 for line in logged if f"{stage}_ms" in line]
        assert metrics[f"stage_seconds_count {stage}"] == len(seconds) > 0
        assert metrics[f"stage_seconds_sum {stage}"] == pytest.approx(sum(seconds))
        assert metrics[f"stage_seconds_bucket 0.05 {stage}"] == sum(each <= 0.05 for each in seconds)


def test_a_booth_gets_the_link_of_the_file_that_it_has_just_written(stand):
    screens = Screens(stand, WATCH_STABLE_MS=200, WATCH_KEEP="true").start()
    name, keys = "é #+%&\udcff.jpg", set()
    for seed in range(3):  # one name for every guest
        stand.drop(name, photos.jpeg(seed))
        link = screens.link(name)
        keys.add(link["key"])
        stand.until(lambda key=link["key"]: screens.link(key)["online"])
        assert stand.get(f"low/{link['key']}").data == fetch(scan(screens.get(link["qr"]).data)).data
        assert stand.get(f"low/{link['key']}").data == fetch(link["url"]).data
    assert len(keys) == 3
    assert screens.get("/link.json").json()["key"] == screens.link(link["code"])["key"] == link["key"]
    assert fetch(link["url"].replace("/low/", "/full/")).status == 403

    stand.drop(name, b"not a picture")
    assert screens.link(name)["error"] == "failed"
    stand.drop(name, photos.jpeg(4))
    assert stand.until(lambda: screens.link(name).get("key")) not in keys
    for query, status in {"name=other.jpg&wait=0": 404, "name=%00&wait=0": 404, "name=": 400, "wait=nan": 400}.items():
        assert (screens.get(f"/link.json?{query}").status, screens.get(f"/link.png?{query}").status) == (status, status)


@pytest.mark.parametrize("keep", ["false", "true"])
def test_a_booth_with_a_subfolder_for_each_guest_gets_no_link_to_the_guest_before(stand, keep):
    screens = Screens(stand, WATCH_STABLE_MS=500, WATCH_RECURSIVE="true", WATCH_KEEP=keep).start()
    keys = []
    for guest in range(2):
        stand.drop(f"guest{guest}/photo.jpg", photos.jpeg(guest))
        keys.append(screens.link("photo.jpg")["key"])
    assert keys == [line["key"] for line in stand.until_logged("photo detected", 2)]
    assert screens.link("guest0/photo.jpg", wait=0)["key"] == keys[0]


@pytest.mark.parametrize("restart", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_photo_that_is_sent_again_does_not_become_the_newest(stand, proxy, restart):
    screens = Screens(stand, SWEEP_INTERVAL_S=1).start()
    proxy.set(s3_error(403, "AccessDenied"))
    stand.drop("shot.jpg", photos.jpeg(1))
    [first] = (line["key"] for line in stand.until_logged("photo detected"))
    stand.until_logged("moved to failed")
    proxy.set(s3_error(403, "AccessDenied"), only=first)
    if restart:
        stand.stop()
        stand.configure(SWEEP_INTERVAL_S=2)
        screens.start()
    stand.drop("shot.jpg", photos.jpeg(2))
    second = stand.until_logged("photo stored")[0]["key"]
    proxy.set(None)
    screens.until_status(stored=2, safe_to_pack_up=True)
    assert screens.link("shot.jpg")["key"] == screens.get("/link.json").json()["key"] == second
    assert second in stand.run("link", "shot.jpg").stdout
    assert screens.link(first)["online"]


def test_the_guest_sees_new_photos_only(stand, proxy):
    screens, small = Screens(stand), photos.jpeg(size=(64, 48))
    for number in range(12):
        stand.drop(f"old{number}.jpg", photos.numbered(small, number))
    proxy.set(held_until(release := threading.Event()), only="/low/")
    screens.start()
    stand.until(lambda: screens.text("/").count("/photo/") == 8 and proxy.puts("/low/"))
    assert A_PHOTO not in screens.text("/guest")

    stand.drop("new.jpg", small)
    stand.until(lambda: "On the way" in screens.text("/guest"))
    release.set()
    screens.until_status(stored=13, safe_to_pack_up=True)
    stand.drop("copy.jpg", photos.numbered(small, 0))
    stand.until(lambda: screens.metrics()["photos_total repeat"])
    assert all(words in screens.text("/guest") for words in (A_PHOTO, "Ready now", screens.link("new.jpg")["code"]))

    stand.drop("odd.jpg", small.replace(b"\xff\xc0\x00\x11\x08", b"\xff\xc0\x00\x11\x0c"))  # 12 bits: no preview
    stand.until(lambda: A_PHOTO not in screens.text("/guest"))
    stand.until_logged("moved to failed")
    assert screens.link("odd.jpg")["error"] == "failed"
    assert "odd.jpg failed, and has no preview" in stand.run("link").stderr


def test_a_slow_look_at_the_folders_is_shared_and_never_green_on_an_old_one(stand, monkeypatch):
    assert stand.run("run", "--once").returncode == 0
    looks, may_look = [], threading.Event()

    def slow_assess(settings):
        looks.append(assess(settings))
        may_look.wait()
        return looks[-1]

    monkeypatch.setattr(verdicts, "assess", slow_assess)
    subscriber, state = Subscriber(print), ServiceState(healthy_at=float("inf"), revision=1)
    subscriber.update(state)
    current = verdicts.Verdicts(Source(stand.env_file, {}).stand(), subscriber).current
    assert not any(current(0.01).safe_to_pack_up for _ in range(10))
    stand.until(lambda: looks)
    assert [look.safe_to_pack_up for look in looks] == [True]
    for change in ({"revision": 2}, {"waiting": 1}, {"healthy_at": time.monotonic() - 4}, {}):
        may_look.set()
        subscriber.update(state)
        stand.until(lambda: current(60).safe_to_pack_up)
        may_look.clear()
        subscriber.update(replace(state, **change))
        if change:
            assert not current(0).safe_to_pack_up
    stand.until(lambda: not current(0).safe_to_pack_up)  # nothing is new, but the next look hangs
    may_look.set()


@pytest.mark.needs("faketime")
@pytest.mark.slow
def test_a_wrong_clock_is_found_out_before_the_first_guest(stand, proxy):
    screens = Screens(stand).start(under=wrong_clock("-30d"))
    stand.until(lambda: screens.get("/status.json").json()["clock_skew_s"])
    proxy.down()
    stand.drop("a.jpg", photos.jpeg())
    link = screens.link("a.jpg")
    assert not link["online"]
    proxy.up()
    assert preview_of(stand, "a.jpg") == fetch(link["url"]).data


@pytest.mark.needs("faketime")
def test_a_stand_that_was_never_online_gives_the_number_alone_until_it_can_sign(stand, proxy):
    proxy.down()
    screens = Screens(stand).start(under=wrong_clock("+30d"))
    stand.drop("a.jpg", photos.jpeg())
    stand.until(lambda: "Ask for your photo" in screens.text("/guest"))
    assert screens.link("a.jpg", wait=0)["error"] == "unreadable"
    proxy.up()
    link = stand.until(lambda: (link := screens.link("a.jpg")).get("online") and link)
    assert preview_of(stand, "a.jpg") == fetch(link["url"]).data


def test_a_key_that_may_not_read_gives_no_dead_code(stand):
    screens = Screens(stand, **stand.server.put_only_user()).start()
    stand.drop("a.jpg", photos.jpeg())
    stand.until(lambda: "Ask for your photo" in screens.text("/guest"))
    assert screens.link("a.jpg")["error"] == "unreadable"
    stand.until(lambda: "s3:GetObject" in screens.text("/"))
    screens.until_status(safe_to_pack_up=True)
    result = stand.run("link")
    assert (result.returncode, result.stdout, "s3:GetObject" in result.stderr) == (1, "", True)

    stand.stop()
    stand.configure(MINIO_SECRET_KEY="not-the-secret")
    screens.start()
    stand.drop("b.jpg", photos.jpeg(1))
    stand.until(lambda: "Ask for your photo" in screens.text("/guest"))
    stand.until(lambda: "Call the office, and read them" in screens.text("/"))


def test_it_only_reads_and_only_for_those_who_may_look(stand):
    screens = Screens(stand, HTTP_SECRET=SECRET).start()
    stand.drop("a.jpg", photos.jpeg())
    screens.until_status(stored=1, safe_to_pack_up=True)
    link, before = screens.link("a.jpg"), files(stand.inbox)
    for path in private_paths(link["key"]):
        answer = screens.get(path, Host=f"localhost:{screens.port}")
        assert answer.status == 200
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        assert (answer.headers["Cache-Control"], answer.headers["X-Content-Type-Options"]) == ("no-store", "nosniff")
        assert {screens.get(path, method).status for method in ("POST", "PUT", "DELETE")} == {405}
        for host in ("stand.example", "127.0.0.1.example", "localhost.example:80", "[", ""):
            assert screens.get(path, Host=host, Authorization=f"Bearer {SECRET}").status == 421
        for sign in ({"X_Forwarded_For": "127.0.0.1"}, {"Forwarded": "for=a"}, {"Via": "1.1 a"}, {"Host": "192.0.2.1"}):
            refusal = screens.get(path, Authorization="Bearer wr\xf6ng", **sign)
            assert (refusal.status, link["code"].encode() in refusal.data) == (403, False)
            assert screens.get(path, Authorization=f"Bearer {SECRET}", **sign).status == 200
    by_its_name = {"Host": f"{socket.gethostname()}.local:{screens.port}"}
    assert [screens.get(f"/guest?secret={given}", **by_its_name).status for given in ("", SECRET)] == [403, 303]
    with socket.create_connection(("127.0.0.1", screens.port)) as bare_nginx:
        bare_nginx.sendall(b"GET /guest HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        assert b" 403 " in bare_nginx.recv(100)
    for path in (stand.env_file, "../app.py", "..%2fapp.py", "..%2f..%2fstand.env", "%00"):
        for route in ("/static/", "/preview/", "/photo/", "/link.json?wait=0&name="):
            assert screens.get(f"{route}{path}").status in (308, 404)
    assert files(stand.inbox) == before


@pytest.mark.needs("root", "ip", "unshare", "nsenter")
@pytest.mark.parametrize(("host", "secret"), [("0.0.0.0", None), ("[::]", SECRET)])
def test_another_machine_needs_the_secret(stand, host, secret):
    """In a network of the test's own, which has a second address and no way out."""
    network = 'ip link set lo up && ip address add 192.0.2.1/32 dev lo && exec "$@"'
    screens = Screens(stand, host, HTTP_SECRET=secret, GUEST_BASE_URL="http://127.0.0.1/")  # links need no server
    screens.start(under=["unshare", "--net", "sh", "-ec", network, "sh"])
    stand.drop("a.jpg", photos.jpeg())
    paths = private_paths(stand.until_logged("photo detected")[0]["key"])
    client = (
        "import http.client, sys\n"
        "for path in sys.argv[3:]:\n"
        "    server = http.client.HTTPConnection(sys.argv[1], int(sys.argv[2]))\n"
        "    server.request('GET', path, headers={'Host': 'localhost'})\n"
        "    print(server.getresponse().status)"
    )

    def statuses(address, query=""):
        inside = ["nsenter", "--net", f"--target={stand.process.pid}", sys.executable, "-c", client]
        argv = [*inside, address, str(screens.port), *(path + query for path in paths)]
        return set(map(int, subprocess.check_output(argv).split()))

    stand.until(lambda: statuses("127.0.0.1") == {200})
    assert statuses("192.0.2.1") == statuses("192.0.2.1", "?secret=") == statuses("192.0.2.1", "?secret=None") == {403}
    assert statuses("192.0.2.1", f"?secret={SECRET}") == ({200, 303} if secret else {403})


def test_nothing_that_befalls_the_server_stops_an_upload(stand):
    screens, sent = Screens(stand), []

    def assert_uploads(count=1):
        for _ in range(count):
            sent.append(photos.jpeg(len(sent)))
            stand.drop(f"{len(sent)}.jpg", sent[-1])
        stand.assert_delivered(sent)

    with socket.create_server(("127.0.0.1", screens.port)):
        stand.start()
        assert_uploads()
        stand.until_problem("Address already in use")
    stand.until_logged("serving pages")
    screens.until_status(problems=[], stored=1)
    assert screens.server.nice() > psutil.Process(stand.process.pid).nice()

    with ExitStack() as slow_clients, ThreadPoolExecutor(8) as flood:
        for _ in range(30):
            slow_clients.enter_context(socket.create_connection(("127.0.0.1", screens.port))).sendall(b"GET /gue")
        answers = flood.map(lambda path: screens.get(path).status, ["/", "/guest", "/metrics"] * 60)
        assert_uploads()
        assert set(answers) == {200}

    screens.server.suspend()
    assert_uploads(4)  # more previews than the pipe holds
    screens.server.kill()
    stand.until_logged("serving pages", 2)
    assert screens.metrics()["photos_total stored"] == len(sent)
    assert A_PHOTO in screens.text("/guest")


@pytest.mark.parametrize("host", ["192.0.2.1", "é" * 70], ids=["elsewhere", "no name"])
def test_an_address_that_is_not_the_stand_s_is_reported(stand, host):
    Screens(stand, host)
    stand.start()
    assert "The pages cannot be served on" in stand.until_logged("problem")[0]["reason"]
    stand.drop("a.jpg", photos.jpeg())
    stand.until_logged("photo stored")


def test_the_page_stays_up_through_a_drain_and_ends_with_the_service(stand, proxy, systemd):
    screens = Screens(stand).start(env={"NOTIFY_SOCKET": systemd})
    server = screens.server
    assert "NOTIFY_SOCKET" not in server.environ()
    proxy.set(held_until(release := threading.Event()), only="/full/")
    stand.drop("a.jpg", photos.jpeg())
    stand.until(lambda: proxy.puts("/full/"))
    os.killpg(stand.process.pid, signal.SIGINT)  # as Ctrl-C does
    stand.until_logged("stopping")
    screens.until_status(running=True, waiting=1)
    release.set()
    assert stand.process.wait(60) == 0
    stand.until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)


def test_a_normal_photo_never_turns_the_page_red(stand, proxy):
    proxy.set(held_until(seen_calm := threading.Event()), only="/full/")
    screens, colours = Screens(stand, WATCH_HOLD_S=1).start(), set()
    screens.until_status(safe_to_pack_up=True)
    stand.drop("a.jpg", photos.jpeg())

    def is_stored():
        page = screens.text("/").partition("<template")[0]
        if "does not answer" not in page:  # on a busy machine that can be true
            colours.add(re.search(r'class="verdict (\w+)"', page)[1])
        if "calm" in colours:
            seen_calm.set()
        return "1 photo stored" in page

    stand.until(is_stored)
    assert colours == {"calm", "green"}


def test_an_action_needs_the_token_from_its_own_page(stand):
    screens = Screens(stand).start()
    stand.drop("broken.jpg", b"not a picture")
    screens.until_status(failed=1)  # first, or it would clear the guest's screen
    for seed in range(2):
        stand.drop(f"{seed}.jpg", photos.jpeg(seed))
    screens.until_status(stored=2, waiting=0, failed=1)
    withdraw, other = (f"/photo/{screens.link(name)['key']}/withdraw" for name in ("0.jpg", "1.jpg"))
    give_up = re.search(r'href="(/failed/\w+/give-up)"', screens.text("/"))[1]

    token_on, post = screens.token_on, screens.post
    for path in (withdraw, give_up, give_up.replace("give-up", "retry"), "/event/by-dates", "/event/choose/a"):
        assert {post(path, token) for token in ("", "é", token_on(other), token_on("/guest"))} == {409}
    assert stand.status().items() >= {"withdrawn": 0, "failed": 1}.items()

    def tap_twice(path, token, says):
        assert [post(path, token) for _ in range(2)] == [303, 303]
        stand.until(lambda: says in screens.text("/"))

    tap_twice(give_up.replace("give-up", "retry"), token_on("/"), "broken.jpg was tried again, and failed again")
    give_up = re.search(r'href="(/failed/\w+/give-up)"', screens.text("/"))[1]
    tap_twice(give_up, token_on(give_up), "broken.jpg is given up")
    tap_twice(withdraw, token_on(withdraw), f"Photo {withdraw[-19:-13]} is withdrawn")
    for route in ("preview", "thumbnail"):
        assert screens.get(f"/{route}/{withdraw.split('/')[2]}").headers["Content-Type"].startswith("image/svg")
    number = other[-19:-13]
    for typed in (f"{number[:3]}+{number[3:].upper()}", f"no-{number}", f"Photo+%23{number}"):
        assert other.removesuffix("/withdraw") in screens.text(f"/photos?number={typed}")
    assert stand.status().items() >= {"withdrawn": 1, "failed": 0}.items()
    assert 'href="/guest"' in screens.text("/guest/wrong")


def test_an_erased_photo_leaves_no_picture(stand):
    office = provision(stand)
    screens = Screens(stand, HEARTBEAT_S=1).start()
    stand.drop("a.jpg", photos.jpeg())
    screens.until_status(stored=1, safe_to_pack_up=True)
    key = screens.link("a.jpg")["key"]
    paths = [f"/{route}/{key}" for route in ("photo", "preview", "thumbnail")]
    assert {screens.get(path).status for path in paths} == {200}
    assert office.run("erase", key, "--yes").returncode == 0
    stand.until(lambda: {screens.get(path).status for path in paths} == {404})
    assert all(key not in screens.text(path) for path in ("/", "/guest", "/photos"))
    stand.until(lambda: not any(b"\xff\xd8\xff" in (data or b"") for data in files(stand.root).values()))


def test_the_pages_and_links_give_no_photo_of_an_earlier_client(stand):
    office = provision(stand)
    office.book("smith", "s1", -5, -1)
    office.book("jones", "s1", 20, 30)
    last_year = (time.time() - 365 * 86400,) * 2
    os.utime(stand.drop("left-in-the-booth.jpg", photos.jpeg(1)), last_year)
    assert stand.run("run", "--once", env={"HEARTBEAT_S": "60"}).returncode == 0
    screens = Screens(stand, HEARTBEAT_S=60).start()
    screens.until_status(event="unsorted", stored=1)

    assert [stand.run("link", *name).returncode for name in ([], ["left-in-the-booth.jpg"])] == [1, 1]
    assert "/photo/" not in screens.text("/")

    os.utime(camera := stand.drop("wrong-date.jpg", photos.jpeg(2), stand.root), last_year)
    camera.rename(stand.inbox / camera.name)
    assert "url" in screens.link("wrong-date.jpg")  # it came while the service ran

    def choose(event):
        assert screens.post(f"/event/choose/{event}", screens.token_on(f"/event/choose/{event}")) == 303

    choose("smith")
    stand.drop("smith.jpg", photos.jpeg(3))
    key = screens.link("smith.jpg")["key"]
    screens.until_status(stored=3, safe_to_pack_up=True)
    assert all(key in screens.text(path) for path in ("/", "/guest", "/photos"))
    assert "New photos now go to smith" in screens.text("/")
    assert "url" in screens.link("wrong-date.jpg")
    assert screens.post("/event/by-dates", screens.token_on("/event/by-dates")) == 303  # as if it had just ended
    screens.until_status(event="unsorted", stored_this_event=2)
    assert screens.text("/photos").count("/photo/") == 2
    assert 'class="qr"' in screens.text(f"/photo/{key}")
    assert stand.run("link", "smith.jpg").stdout == screens.link("smith.jpg")["url"] + "\n"
    choose("jones")
    assert all(key not in screens.text(path) for path in ("/", "/guest", "/photos"))
    hidden = f"/photo/{key}", f"/preview/{key}", f"/thumbnail/{key}", "/link.json?wait=0"
    assert {screens.get(path).status for path in hidden} == {404}
    for typed in (key[-10:-4], key[-10:-8], f"no-{key[-10:-4]}".upper(), key, "smith.jpg"):
        assert f"/photo/{key}" not in screens.text(f"/photos?number={typed}")
        assert {screens.get(f"/photo/{typed}{action}").status for action in ("", "/withdraw")} == {404}
    assert screens.link("smith.jpg", wait=0)["error"] == "not-taken"
    assert screens.link(key)["key"] == key


@pytest.mark.slow
def test_the_evening_s_photos_outlast_its_booking_until_the_next_one_begins(stand):
    office = provision(stand)
    office.book("smith", "s1", -1, 45 / 3600, "--title", "The Smiths")
    office.book("jones", "s1", 75 / 3600, 1)
    screens = Screens(stand, HEARTBEAT_S=60).start()
    stand.drop("last.jpg", photos.jpeg())
    link = screens.link("last.jpg")
    assert stand.until(lambda: stand.objects("smith/full/"))

    screens.until_status(event="unsorted", stored_this_event=1)
    assert all(words in screens.text("/guest") for words in (link["key"], "The Smiths"))
    assert all(words in screens.text(f"/photo/{link['key']}") for words in ('class="qr"', "Withdraw"))
    assert stand.run("link").stdout.strip() == link["url"]

    screens.until_status(event="jones", stored_this_event=0)
    assert screens.post("/event/choose/smith", screens.token_on("/event/choose/smith")) == 303
    assert all(link["key"] not in screens.text(path) for path in ("/", "/guest", "/photos"))
    assert (screens.get(f"/photo/{link['key']}").status, stand.run("link", "last.jpg").returncode) == (404, 1)


def test_the_pages_process_starts_without_the_large_libraries():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, stand_uploader.stand.screens.app; print(*sys.modules)"]
    )
    assert {b"minio", b"urllib3", b"PIL", b"prometheus_client"}.isdisjoint(loaded.split())
