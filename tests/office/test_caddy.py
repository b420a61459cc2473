"""The Caddyfiles in docs/server.md. On SeaweedFS and Garage they alone keep some photos closed."""

import http.client
import re
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import photos, servers
from tests.support.office import Office
from tests.support.proxy import Proxy
from tests.support.rights import put
from tests.support.stand import Stand
from tests.support.waiting import free_port

pytestmark = [pytest.mark.slow, pytest.mark.needs("caddy")]
WAYS_UP = ["/../../", "/%2e%2e/%2E./", "%2f..%2F..%2f", "/..%5c..%5c", "/x/..//../../"]


def documented(words):
    blocks = re.findall(r"```\w*\n(.*?)```", (Path(__file__).parents[2] / "docs/server.md").read_text(), re.DOTALL)
    [caddyfile] = (block for block in blocks if words in block)
    return caddyfile


def status_of(port, method, path, headers=None):
    """With the path as it is written: most clients would resolve its dots."""
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, headers=headers or {})
        return connection.getresponse().status


def test_photos_get_through_but_no_path_that_leads_up(stand, minio):
    port = free_port()
    with (
        Proxy(minio.port) as behind,
        servers.caddy(stand.root / "caddy", documented("@dots"), {"s3.example.com": port}, {9000: behind.port}),
    ):
        for way_up in WAYS_UP:
            path = f"/{stand.bucket}/guests/v1{way_up}full/a.jpg"
            assert status_of(port, "GET", path) == 400
            assert status_of(port, "PUT", f"/{stand.bucket}/guests/v1/a.jpg", {"x-amz-copy-source": path}) == 400
        assert not behind.seen

        stand.configure(MINIO_ENDPOINT=f"http://127.0.0.1:{port}")
        stand.drop("a.jpg", data := photos.jpeg())
        assert stand.run("run", "--once").returncode == 0
        stand.assert_delivered([data])


def test_garage_shows_guests_their_pages_and_nothing_else(tmp_path):
    s3_port, guests_port = free_port(), free_port()
    with servers.garage(tmp_path) as garage:
        # Garage finds the bucket by the name that was asked for.
        garage.update_bucket(
            garage.new_bucket("photos"), websiteAccess={"enabled": True, "indexDocument": "index.html"}
        )
        names = {"s3.example.com": s3_port, "guests.example.com": guests_port}
        behind = {3900: garage.port, 3902: garage.web_port}
        caddyfile = documented("@closed").replace(":3902", ":3902 {\nheader_up Host photos.web.localhost\n}")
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
