"""What the running service publishes for guests, and when."""

import ssl
import threading

import pytest
import trustme
from PIL import Image

from stand_uploader.protocol.series import parse_link
from tests.support import photos
from tests.support.disks import Disk, cut_power, write_flushed
from tests.support.guests import age, beside, manifest, provision, until_listed
from tests.support.proxy import Exchange, Proxy, held_until, page, s3_error
from tests.support.screens import Screens, fetch, preview_of

LOGO = photos.encode(Image.new("RGBA", (60, 20), "white"), "PNG")


def published(stand, link):
    folder = parse_link(link).folder
    return sorted(name.removeprefix(folder) for name in stand.objects(folder))


@pytest.mark.slow
def test_a_page_follows_its_photo_its_booking_and_an_erasure(stand, proxy):
    office, data = provision(stand), photos.jpeg(1)
    booking = "smith", "s1", -1, 1, "--title", "Zoë & Al", "--logo", stand.drop("logo.png", LOGO, stand.root)
    office.book(*booking, "--guests-get", "originals")
    screens = Screens(stand, HEARTBEAT_S=0.5).start()
    screens.until_status(event="smith")
    preview_goes, original_goes = threading.Event(), threading.Event()

    def hold(exchange):
        is_upload = exchange.method == "PUT" and "/smith/" in exchange.path
        if is_upload:
            (preview_goes if "/low/" in exchange.path else original_goes).wait()
        exchange.forward()

    proxy.set(hold)
    stand.drop("a.jpg", data)
    answer = screens.link("a.jpg")
    link, stem = answer["url"], answer["key"].removesuffix(".jpg")
    assert not answer["online"]
    stand.until(lambda: manifest(link).get("coming") == 1)
    assert (manifest(link)["title"], beside(link, "logo.png").data) == ("Zoë & Al", LOGO)

    before = len(proxy.puts("/guests/"))
    preview_goes.set()
    assert until_listed(stand, link, 1)["photos"] == [{"stem": stem, "original": None}]
    requests = [(each.path.rpartition("/")[2], each.size < 1000) for each in proxy.puts("/guests/")[before:]]
    assert requests == [(f"{stem}.preview.jpg", True), ("series.json", True)]

    original_goes.set()
    stand.until(lambda: manifest(link)["photos"][0]["original"])
    original = beside(link, f"{stem}.original.jpg")
    assert (original.data, "x-amz-meta-original-name" in original.headers) == (data, False)

    screens.until_status(safe_to_pack_up=True)
    age(stand, days=1)
    before = len(proxy.puts("/guests/"))
    office.book(*booking, "--guests-get", "previews", action="edit")
    office.until_followed(stand)
    assert (manifest(link)["originals"], len(proxy.puts("/guests/"))) == (False, before)  # the office did it
    assert published(stand, link) == ["logo.png", f"{stem}.preview.jpg", "series.json"]

    assert office.call("erase", link, "--yes").returncode == 0
    stand.until(lambda: published(stand, link) == ["series.json"])
    assert (manifest(link)["removed"], manifest(link)["title"]) == (1, "")
    screens.until_status(safe_to_pack_up=True)


@pytest.mark.parametrize("heartbeat_s", [3600, pytest.param(None, marks=pytest.mark.slow)])
def test_a_photo_that_is_erased_while_its_original_is_on_its_way_stays_off_its_page(stand, proxy, heartbeat_s):
    office = provision(stand)
    office.book("smith", "s1", -1, 1, "--guests-get", "originals")
    if not heartbeat_s:  # then only the page itself tells the stand
        stand.run("run", "--once", env={"HEARTBEAT_S": "60"})
    screens = Screens(stand, HEARTBEAT_S=heartbeat_s).start()
    screens.until_status(event="smith")
    proxy.set(held_until(release := threading.Event()), only="/full/")
    stand.drop("a.jpg", photos.jpeg(1))
    until_listed(stand, link := screens.link("a.jpg")["url"], 1)
    assert office.call("erase", link, "--yes").returncode == 0
    release.set()
    screens.until_status(waiting=0, safe_to_pack_up=True)
    assert (manifest(link)["photos"], published(stand, link)) == ([], ["series.json"])
    assert not proxy.puts(".original.")


@pytest.mark.slow
def test_nothing_is_published_after_an_outage_until_the_office_has_been_heard(stand, proxy):
    provision(stand).book("smith", "s1", -1, 1)
    screens = Screens(stand, HEARTBEAT_S=3600).start()
    stand.drop("a.jpg", photos.jpeg(1))
    screens.until_status(stored=1, safe_to_pack_up=True)
    proxy.down()
    link = screens.link("a.jpg")["url"]
    stand.until(lambda: "No connection" in screens.text("/"))
    before = len(proxy.seen)
    proxy.up(lambda exchange: (page(502) if "/instruction.json" in exchange.path else Exchange.forward)(exchange))
    stand.until(lambda: sum(each.status == 502 for each in proxy.seen[before:]) > 5)
    assert not published(stand, link)
    proxy.set(None)
    until_listed(stand, link, 1)


@pytest.mark.slow
def test_the_stand_replaces_only_the_manifest_that_it_has_read(stand, proxy):
    office = provision(stand)
    screens = Screens(stand, GUEST_SERIES_S=60).start()
    stand.drop("a.jpg", photos.jpeg(1))
    until_listed(stand, link := screens.link("a.jpg")["url"], 1)
    screens.until_status(safe_to_pack_up=True)
    release, before = threading.Event(), len(proxy.puts("series.json"))
    proxy.set(lambda exchange: (exchange.method == "PUT" and release.wait(), exchange.forward()), only="series.json")
    stand.drop("b.jpg", photos.jpeg(2))
    stand.until(lambda: len(proxy.puts("series.json")) > before)
    assert office.call("erase", screens.link("a.jpg")["key"], "--yes").returncode == 0
    release.set()
    screens.until_status(stored=2, safe_to_pack_up=True)
    assert [f"{each['stem']}.jpg" for each in manifest(link)["photos"]] == [screens.link("b.jpg")["key"]]


@pytest.mark.parametrize(
    ("content", "is_running"),
    [
        (b"", False),
        *(pytest.param(*each, marks=pytest.mark.slow) for each in [(b"x" * 8192, False), (b"", True), (b"x", True)]),
    ],
    ids=["emptied", "damaged", "emptied while running", "damaged while running"],
)
def test_codes_that_were_shown_offline_open_though_their_records_are_lost(stand, proxy, content, is_running):
    provision(stand)
    screens = Screens(stand, GUEST_SERIES_S=0).start()
    for seed in range(4):
        stand.drop(f"{seed}.jpg", photos.jpeg(seed))
    assert "#" in screens.link("3.jpg")["url"]
    screens.until_status(stored=4, safe_to_pack_up=True)
    proxy.down()
    links = [screens.link(f"{seed}.jpg")["url"] for seed in range(3)]
    assert not screens.status()["safe_to_pack_up"]
    if not is_running:
        stand.stop()
        for file in stand.state.glob("guests.db-*"):
            file.unlink()
    (stand.state / "guests.db").write_bytes(content)
    assert not stand.status()["safe_to_pack_up"]
    proxy.up()
    if not is_running:
        screens.start()
    screens.until_status(stored=4, safe_to_pack_up=True)
    assert [len(manifest(link)["photos"]) for link in links] == [1, 1, 1]


def test_a_shown_link_outlasts_a_refusal_and_a_crash_between_copy_and_manifest(stand, proxy):
    provision(stand)
    screens = Screens(stand).start()
    stand.drop("a.jpg", photos.jpeg(1))
    screens.until_status(stored=1, safe_to_pack_up=True)
    proxy.set(s3_error(403, "AccessDenied"), only="/guests/v1/")
    link = screens.link("a.jpg")["url"]
    assert not stand.until_problem("pages are behind")["safe_to_pack_up"]

    proxy.set(held_until(never := threading.Event()), only="/series.json")
    stand.until(lambda: published(stand, link))
    stand.kill()
    proxy.set(None)
    assert not stand.status()["safe_to_pack_up"]
    assert stand.run("run", "--once").returncode == 0
    [entry] = manifest(link)["photos"]
    assert beside(link, f"{entry['stem']}.preview.jpg").data == preview_of(stand, "a.jpg")
    never.set()


@pytest.mark.slow
def test_a_file_in_its_stable_time_has_a_link_at_once_and_only_for_its_own_bytes(stand):
    provision(stand)
    screens = Screens(stand, WATCH_STABLE_MS=4000, WATCH_KEEP="true").start()
    paths, links = {}, {}
    for number, name in enumerate(("kept.jpg", "forgotten.jpg", "overwritten.jpg")):
        paths[name] = stand.drop(name, photos.jpeg(number))
        links[name] = screens.link(name)["url"]
    assert not stand.logged("photo detected")
    paths["forgotten.jpg"].unlink()
    stand.drop("overwritten.jpg", photos.jpeg(7))

    stand.until_logged("photo stored", 2)
    [entry] = until_listed(stand, links["kept.jpg"], 1)["photos"]
    assert beside(links["kept.jpg"], f"{entry['stem']}.preview.jpg").data == preview_of(stand, "kept.jpg")
    assert screens.link("kept.jpg")["url"] == links["kept.jpg"]
    stand.until(lambda: manifest(links["forgotten.jpg"])["removed"] == 1)
    assert manifest(links["overwritten.jpg"])["photos"] == []


@pytest.mark.slow
def test_a_key_that_cannot_publish_gives_direct_links_and_one_that_cannot_read_gives_none(stand, minio):
    provision(stand)
    stand.drop("a.jpg", photos.jpeg(1))
    stand.configure(**minio.put_only_user())
    assert stand.run("run", "--once").returncode == 0
    refused = stand.run("link")
    assert (refused.returncode, refused.stdout, "links do not open" in refused.stderr) == (1, "", True)

    stand.configure(**minio.new_user(stand.bucket, "s3:GetObject"))
    assert fetch(stand.run("link").stdout.strip()).data == preview_of(stand, "a.jpg")
    assert stand.objects("guests/v1/") == []


@pytest.mark.slow
def test_the_page_is_seen_under_a_public_certificate_while_the_server_has_a_private_one(stand, minio):
    provision(stand)
    contexts = {}
    for name in ("private", "public"):
        authority, contexts[name] = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(contexts[name])
        authority.cert_pem.write_to_path(stand.root / f"{name}.pem")
    with Proxy(minio.port, contexts["private"]) as server, Proxy(minio.port, contexts["public"]) as site:
        base_url = f"{site.url}/{stand.bucket}"
        stand.configure(MINIO_ENDPOINT=server.url, MINIO_CA_FILE=stand.root / "private.pem", GUEST_BASE_URL=base_url)
        stand.drop("a.jpg", photos.jpeg(1))
        stand.run("run", "--once")
        link = stand.run("link", env={"SSL_CERT_FILE": str(stand.root / "public.pem")}).stdout.strip()
    assert link.startswith(f"{base_url}/guests/index.html#")
    assert len(manifest(link.replace(site.url, minio.url))["photos"]) == 1


@pytest.mark.slow
@pytest.mark.needs("root", "mkfs.ext4")
def test_a_link_shown_offline_just_before_a_power_cut_opens(stand, proxy):
    provision(stand)
    with Disk(stand.root / "disk") as disk:
        stand.configure(STATE_DIR=disk.path / "state", HEARTBEAT_S=60)
        assert stand.run("run", "--once").returncode == 0  # it sees the page
        proxy.down()
        screens = Screens(stand).start()
        write_flushed(stand.inbox / "a.jpg", photos.jpeg(1))
        link = screens.link("a.jpg")["url"]
        cut_power(disk.path)
        stand.kill()
        disk.power_on()
        proxy.up()
        assert stand.run("run", "--once").returncode == 0
    [entry] = manifest(link)["photos"]
    assert beside(link, f"{entry['stem']}.preview.jpg").data == preview_of(stand, "a.jpg")
