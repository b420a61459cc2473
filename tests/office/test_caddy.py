"""The real Caddy, with the Caddyfiles in server/ and in the docs. On each server they alone close some hole."""

import http.client
from contextlib import closing

import pytest

from tests.support import photos, servers
from tests.support.manual import documented
from tests.support.office import Office
from tests.support.proxy import Proxy
from tests.support.rights import put
from tests.support.stand import Stand
from tests.support.waiting import free_port

pytestmark = pytest.mark.needs("caddy")
UNSIGNED_TRAILER = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
WAYS_UP = ["/../../", "/%2e%2e/%2E./", "%2f..%2F..%2f", "/..%5c..%5c", "/x/..//../../"]


def status_of(port, method, path, headers=None):
    """With the path as it is written: most clients would resolve its dots."""
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, headers=headers or {})
        return connection.getresponse().status


def test_the_proxy_lets_in_only_what_stands_and_phones_need(stand, minio):
    with Proxy(minio.port) as behind, servers.behind_our_caddy(stand.root / "caddy", behind.port, stand.bucket) as port:
        name = f"/{stand.bucket}/guests/v1/a.jpg"
        for method in ("GET", "PUT", "POST"):
            for mark in (UNSIGNED_TRAILER, UNSIGNED_TRAILER.lower()):
                assert status_of(port, method, name, {"X-Amz-Content-Sha256": mark}) == 400
        assert status_of(port, "PUT", f"{name}?X-Amz-Content-Sha256={UNSIGNED_TRAILER}") == 400
        twice = http.client.HTTPMessage()
        twice["x-amz-content-sha256"] = "UNSIGNED-PAYLOAD"
        twice["x-amz-content-sha256"] = UNSIGNED_TRAILER
        assert status_of(port, "PUT", name, twice) == 400
        for way_up in WAYS_UP:
            path = f"/{stand.bucket}/guests/v1{way_up}full/a.jpg"
            assert status_of(port, "GET", path) == 400
            assert status_of(port, "PUT", name, {"x-amz-copy-source": path}) == 400
        for path in ("/", "/login", "/minio/admin/v3/info", "//minio/admin/v3/info", f"/{stand.bucket}-2/a.jpg"):
            assert status_of(port, "GET", path) == status_of(port, "POST", path) == 403
        assert not behind.seen

        office = Office(stand.root / "office", minio, stand.bucket)
        office.configure(MINIO_ENDPOINT=(public := f"http://127.0.0.1:{port}"))
        refused = office.call("provision", "s1")
        assert (refused.returncode, refused.stdout, "MINIO_ADMIN_ENDPOINT" in refused.stderr) == (1, "", True)
        partly = office.call("provision", "--update")
        assert (partly.returncode, "MINIO_ADMIN_ENDPOINT" in partly.stdout) == (1, True)
        assert "guests/v1/" in minio.client.get_bucket_versioning(stand.bucket).excluded_prefixes  # still seen as MinIO

        office.configure(MINIO_ADMIN_ENDPOINT=minio.url)
        key = office.provision("s1")
        assert (key["MINIO_ENDPOINT"], "MINIO_ADMIN_ENDPOINT" in key) == (public, False)
        stand.configure(**key)
        stand.drop("a.jpg", data := photos.jpeg())
        assert stand.run("run", "--once").returncode == 0
        stand.assert_delivered([data])
        assert status_of(port, "GET", f"/{stand.bucket}/guests/index.html") == 200


@pytest.mark.slow
def test_garage_shows_guests_their_pages_and_nothing_else(tmp_path):
    s3_port, guests_port = free_port(), free_port()
    with servers.garage(tmp_path) as garage:
        # Garage finds the bucket by the name that was asked for.
        garage.update_bucket(
            garage.new_bucket("photos"), websiteAccess={"enabled": True, "indexDocument": "index.html"}
        )
        names = {"s3.example.com": s3_port, "guests.example.com": guests_port}
        behind = {3900: garage.port, 3902: garage.web_port}
        caddyfile = documented("other-servers.md", "@closed").replace(
            ":3902", ":3902 {\nheader_up Host photos.web.localhost\n}"
        )
        with servers.caddy(tmp_path / "caddy", caddyfile, names, behind), Stand(tmp_path, garage, "photos") as stand:
            Office(tmp_path / "office", garage, "photos").run("provision", "--update")
            stand.configure(MINIO_ENDPOINT=f"http://127.0.0.1:{s3_port}")
            stand.drop("a.jpg", photos.jpeg())
            assert stand.run("run", "--once").returncode == 0
            put(garage.client, "photos", "guests/v1/s1/a.jpg")

            [original] = stand.objects("full/")
            assert status_of(garage.web_port, "GET", f"/{original}", {"Host": "photos.web.localhost"}) == 200
            for path in ("/guests/index.html", "/guests/v1/s1/a.jpg"):
                assert status_of(guests_port, "GET", path) == 200
            for start in ("/", *(f"/guests/v1{way_up}" for way_up in WAYS_UP)):
                assert status_of(guests_port, "GET", start + original) == 404
