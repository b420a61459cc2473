"""The same work on each real server other than a plain MinIO."""

import io
import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support import photos, servers
from tests.support.clocks import wrong_clock
from tests.support.guests import manifest, until_listed
from tests.support.manual import documented
from tests.support.office import Office, photo_of
from tests.support.proxy import Proxy, garbled, refuses_over, s3_error
from tests.support.rights import assert_confined_to_s1, assert_guests_see_only_their_pages, put, refusal
from tests.support.screens import fetch
from tests.support.stand import Stand, files

TWO_DAYS_SLOW = wrong_clock("-2d")
ON_LOOPBACK = {"private-links", "not-running"}


@pytest.fixture(scope="module")
def garage(tmp_path_factory):
    with servers.garage(tmp_path_factory.mktemp("garage")) as server:
        yield server


@pytest.fixture(scope="module")
def seaweedfs(tmp_path_factory):
    """Its key `s1` has the policy that the docs give, and `put-only` no right but s3:PutObject."""
    put_only = {"Effect": "Allow", "Action": ["s3:PutObject"], "Resource": ["arn:aws:s3:::photos/*"]}
    policies = {"s1": documented_policy(), "put-only": {"Version": "2012-10-17", "Statement": [put_only]}}
    with servers.seaweedfs(tmp_path_factory.mktemp("seaweedfs"), policies) as server:
        yield server


def documented_policy():
    return json.loads(documented("keys.md", '"Statement"'))


def findings(stand, **how):
    """The causes of doctor's warnings and failures, but for those that every stand in a test has."""
    stand.env_file.chmod(0o600)
    checks = json.loads(stand.run("doctor", "--json", **how).stdout)["checks"]
    return {check["cause"] for check in checks if check["result"] != "ok"} - ON_LOOPBACK


def succeeds(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def overwrite(stand, name):
    """With other bytes of the same length, under the same metadata."""
    data, headers = stand.get(name)
    metadata = {name: value for name, value in headers.items() if "-meta-" in name.lower()}
    stand.server.client.put_object(stand.bucket, name, io.BytesIO(data[::-1]), len(data), metadata=metadata)


def upload_break_and_repair(stand):
    """With a clock that is two days slow. Returns the photos."""
    data = [photos.jpeg(seed) for seed in range(3)]
    for number, each in enumerate(data):
        stand.drop(f"{number}.jpg", each)
    succeeds(stand.run("run", "--once", under=TWO_DAYS_SLOW))
    stand.assert_in_bucket(data)

    gone, overwritten, _ = stand.objects("full/")
    for name in (gone, gone.replace("full/", "low/")):
        stand.server.client.remove_object(stand.bucket, name)
    overwrite(stand, overwritten)
    report = succeeds(stand.run("verify", "--repair", under=TWO_DAYS_SLOW))
    assert f"({gone}): original missing, preview missing." in report
    assert f"({overwritten}): original different." in report
    assert "of 3 stored photos, 2 repaired" in report
    stand.assert_in_bucket(data)
    return data


def serve_a_client(stand, office, *, largest_request=120_000):
    """A booking, a resumed upload, a link, an erasure, a move and an export. Returns whether the link was a page's."""
    office.book("smith", "s1", -1, 5)
    kept, erased = photos.heavy(1, 1.2 * largest_request / 10**6), photos.jpeg(20)
    endpoint = stand.settings["MINIO_ENDPOINT"]
    with Proxy(urlsplit(endpoint).port) as proxy:
        proxy.set(refuses_over(largest_request))
        stand.configure(MINIO_ENDPOINT=proxy.url, HEARTBEAT_S=0.5, GUEST_SERIES_S=0)
        stand.start()
        stand.until(lambda: "smith" in json.dumps(stand.status()))
        stand.drop("kept.jpg", kept)
        stand.drop("erased.jpg", erased)
        stand.assert_in_bucket([kept, erased], "smith")
        assert any(each.headers["x-amz-copy-source"] or "partNumber" in each.path for each in proxy.puts())

        link = succeeds(stand.run("link", "erased.jpg")).strip()
        assert fetch(link).status == 200
        if is_page := "/guests/" in link:
            until_listed(stand, link, 1)
        (name,) = (name for name in stand.objects("smith/full/") if stand.get(name).data == erased)
        preview = stand.get(name.replace("/full/", "/low/")).data
        succeeds(office.call("erase", Path(name).name, "--yes"))
        stand.until(lambda: erased not in files(stand.inbox).values())
        assert not is_page or not manifest(link)["photos"]
        assert not {erased, preview} & set(everything_in(office))
        stand.stop()
    stand.configure(MINIO_ENDPOINT=endpoint)

    succeeds(office.call("event", "move", "smith", "jones"))
    assert (stand.objects("smith/"), stand.objects("pieces/v1/")) == ([], [])
    succeeds(office.call("export", office.root / "jones", "--event", "jones"))
    assert [path.read_bytes() for path in (office.root / "jones").glob("*.jpg")] == [kept]
    return is_page


def everything_in(office):
    if isinstance(office.server, servers.Garage):  # which has no versions
        return [office.get(name).data for name in office.objects()]
    return [data for _, data in office.versions()]


def test_the_docs_give_the_policy_that_provision_prints(tmp_path, minio):
    office = Office(tmp_path, minio, "photos")
    assert json.loads(office.succeed("provision", "s1", "--policy")) == documented_policy()


@pytest.mark.needs("faketime")
def test_garage(garage, tmp_path):
    office = Office(tmp_path / "office", garage, garage.new_bucket())
    done, by_hand = succeeds(office.run("provision", "--update")).split("Left to do by hand:")
    assert ("expire after 30 days" in done, "old version" in done) == (True, False)
    assert [line.split()[1] for line in by_hand.strip().splitlines()] == ["Switch", "Let", "Make"]
    assert len(garage.client.get_bucket_lifecycle(office.bucket).rules) == 3

    with Stand(tmp_path, garage, office.bucket, **garage.new_user(office.bucket, "read", "write")) as stand:
        assert findings(stand, under=TWO_DAYS_SLOW) == {"clock", "no-guest-page", "not-confined"}
        upload_break_and_repair(stand)

        overwrite(stand, stand.objects("full/")[0])
        exported = office.run("export", tmp_path / "out")
        assert (exported.returncode, "NotImplemented" in exported.stdout + exported.stderr) == (1, False)
        assert len(list((tmp_path / "out").glob("*.jpg"))) == 2

        garage.update_bucket(office.bucket, quotas={"maxSize": 1, "maxObjects": None})
        stand.drop("too-much.jpg", photos.jpeg(9))
        stand.configure(KEEP_PROCESSED_DAYS=0, SWEEP_INTERVAL_S=0.2)
        stand.start()
        stand.until_problem("make room on the server")
        stand.until(lambda: len(list(stand.processed.iterdir())) == 1)  # the overwritten photo's file stays
        stand.kill()
        assert not stand.reasons()

        stand.configure(MINIO_SECRET_KEY="not-the-secret")
        assert "key" in findings(stand)


@pytest.mark.slow
def test_a_client_s_evening_on_garage(garage, tmp_path):
    office = Office(tmp_path / "office", garage, garage.new_bucket())
    office.succeed("provision", "--update", "--guest-days", 9)
    assert "expire after 9 days" in office.succeed("provision", "--update")
    with Stand(tmp_path, garage, office.bucket, **garage.new_user(office.bucket, "read", "write")) as stand:
        assert not serve_a_client(stand, office)


@pytest.mark.slow
@pytest.mark.needs("faketime")
def test_a_server_that_denies_missing_objects(stand, minio):
    """As AWS and Ceph do to a key without s3:ListBucket."""

    def deny_missing(exchange):
        def edit(response):
            if response.status == 404 and exchange.method in ("GET", "HEAD"):
                s3_error(403, "AccessDenied")(exchange)
                raise ConnectionResetError

        exchange.forward(edit_answer=edit)

    office = Office(stand.root / "office", minio, stand.bucket)
    key = office.provision("s1")
    with Proxy(minio.port) as proxy:
        proxy.set(deny_missing)
        stand.configure(**key | {"MINIO_ENDPOINT": proxy.url})
        assert findings(stand) == set()
        upload_break_and_repair(stand)
        assert serve_a_client(stand, office)
        assert 403 in {exchange.status for exchange in proxy.seen}


@pytest.mark.needs("faketime")
def test_a_server_may_hang_up_after_refusing_a_wrong_clock(stand, proxy):
    proxy.set(lambda exchange: exchange.reset() if len(proxy.seen) == 2 else exchange.forward())
    assert findings(stand, under=TWO_DAYS_SLOW) == {"clock", "large-steps", "no-guest-page", "not-confined"}


def test_doctor_names_what_a_key_or_a_bucket_lacks(stand, minio):
    stand.configure(HEARTBEAT_S=60, **minio.new_user(stand.bucket, "s3:PutObject"))
    assert findings(stand) == {"no-read", "no-resume", "no-guest-page", "no-bookings", "not-confined"}
    minio.allow_only(stand.settings["MINIO_ACCESS_KEY"], stand.bucket, "s3:PutObject", "s3:GetObject")
    stand.configure(GUEST_BASE_URL=f"{minio.url}/{stand.bucket}")
    report = json.loads(stand.run("doctor", "--json").stdout)
    causes = {check["cause"] for check in report["checks"]} - ON_LOOPBACK
    assert causes == {None, "large-steps", "closed-links", "not-confined"}
    assert (report["ready"], stand.objects()) == (True, [])


@pytest.mark.slow
@pytest.mark.timeout(400)
@pytest.mark.needs("faketime")
def test_seaweedfs(seaweedfs, tmp_path):
    office = Office(tmp_path / "office", seaweedfs, "photos")
    by_hand = succeeds(office.run("provision", "--update")).split("Left to do by hand:")[1]
    assert [line.split()[1] for line in by_hand.strip().splitlines()] == ["Make"]

    with Stand(tmp_path, seaweedfs, "photos", MINIO_ACCESS_KEY="put-only", MINIO_SECRET_KEY="put-only") as stand:
        assert findings(stand) == {"no-read", "no-resume", "no-guest-page", "not-confined"}
        stand.configure(MINIO_ACCESS_KEY="s1", MINIO_SECRET_KEY="s1")
        # A copied part has a false ETag, and the source of a copy is not checked.
        assert findings(stand, under=TWO_DAYS_SLOW) == {"clock", "large-steps", "not-confined"}
        assert "can copy other stands' photos" in stand.run("doctor").stdout
        assert stand.objects() == ["guests/index.html", "guests/page.js", "pieces/pad.v1"]
        upload_break_and_repair(stand)
        overwrite(stand, stand.objects("full/")[0])
        assert "from an older version" in (exported := office.call("export", tmp_path / "out")).stdout + exported.stderr
        assert serve_a_client(stand, office, largest_request=5 * 2**20)

    assert_guests_see_only_their_pages(seaweedfs, "photos")
    assert_confined_to_s1(seaweedfs.client_for("s1", "s1"), seaweedfs, "photos")
    succeeds(office.run("provision", "--update", "--public-previews"))
    guest = seaweedfs.client_for(None, None)
    put(seaweedfs.client, "photos", preview := photo_of(b"x", event="2025/smith", stand_id="s-2").low_object)
    assert guest.get_object("photos", preview).data == b"x"
    for event in ("", "low", "x/low", "low/x"):
        put(seaweedfs.client, "photos", original := photo_of(b"x", event=event).full_object)
        assert refusal(guest.get_object, "photos", original) == "AccessDenied"


@pytest.mark.slow
def test_seaweedfs_ignores_checksums_so_its_etag_is_the_proof(seaweedfs, tmp_path):
    with Proxy(seaweedfs.port) as proxy, Stand(tmp_path, seaweedfs, seaweedfs.new_bucket()) as stand:
        stand.configure(MINIO_ENDPOINT=proxy.url)
        proxy.set(garbled)
        stand.start()
        stand.drop("a.jpg", data := photos.jpeg())
        stand.until_problem("checksum does not match")
        proxy.up()
        stand.assert_delivered([data])


@pytest.mark.slow
@pytest.mark.needs("faketime", "nginx")
@pytest.mark.parametrize("caching", ["", "proxy_cache_valid 200 206 1h;"])
def test_behind_a_caching_nginx(stand, minio, caching):
    with servers.caching_nginx(stand.root / "nginx", minio, caching) as url:
        office = Office(stand.root / "office", minio, stand.bucket)
        key = office.provision("s1")
        office.configure(MINIO_ENDPOINT=url)
        stand.configure(**key | {"MINIO_ENDPOINT": url})
        assert findings(stand) == ({"proxy-caches"} if caching else set())
        upload_break_and_repair(stand)
        succeeds(stand.run("verify"))
        succeeds(office.run("export", stand.root / "out"))
        if not caching:  # a cache of signed listings would hide new photos from the office
            assert serve_a_client(stand, office)
