"""The ZIP and single originals, from the real office."""

import http.client
import shutil
import socket
from contextlib import ExitStack, closing
from urllib.parse import quote, urlsplit

import pytest
import requests
from minio.versioningconfig import VersioningConfig

from stand_uploader.office.gallery.downloads import MOST_FOR_ONE
from tests.support import photos
from tests.support.gallery import id_of, share, shoot, unzipped
from tests.support.proxy import page, s3_error


def begun(address):
    """A download that the office cannot finish until it is read."""
    url = urlsplit(address)
    connection = http.client.HTTPConnection(url.netloc, timeout=60)
    connection.sock = socket.socket()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    connection.sock.connect((url.hostname, url.port))
    connection.request("GET", url.path, headers={"Connection": "close"})
    return connection.getresponse()


def test_the_zip_is_the_export_and_resumes_from_any_byte_even_with_a_wiped_cache(office, web):
    names = ["IMG_1.jpg", "IMG_1.jpg", "../../Mia ❤️ 写真: a\\b?.JPG", "ü" * 120 + ".jpg"]
    shots = [
        shoot(office, photos.heavy(seed, 0.3), quote(name, safe=""), minutes_ago=9 - seed)
        for seed, name in enumerate(names)
    ]
    office.put("smith/full/by hand.jpeg", photos.jpeg(8))
    office.put("smith/full/notes.txt", b"no photo")
    shoot(office, photos.jpeg(9), original=False)
    address, visitor = f"{share(office, 'smith')}/all.zip", web.visitor()
    web.until(lambda: visitor.head(address).ok)
    whole = visitor.get(address)
    size, etag = len(whole.content), whole.headers["ETag"]
    assert whole.headers["Content-Length"] == str(size) and "Mia-Tom.zip" in whole.headers["Content-Disposition"]
    office.call("export", folder := office.root / "export", "--event", "smith")
    exported = {each.name: each.read_bytes() for each in folder.glob("*.jp*g")}
    assert unzipped(whole.content) == exported and len(exported) == 5

    def ranged(span, address=address, **headers):
        return visitor.get(address, headers={"Range": f"bytes={span}", "If-Range": etag} | headers)

    web.kill()
    shutil.rmtree(web.cache)
    web.start()
    for start in (size // 2, size - 1, size - 300, 1, 200_000):
        rest = ranged(f"{start}-")
        assert (rest.status_code, rest.headers["Content-Range"]) == (206, f"bytes {start}-{size - 1}/{size}")
        assert rest.content == whole.content[start:]
    assert ranged("-22").content == whole.content[-22:] and ranged("5-400000").content == whole.content[5:400001]
    assert ranged(f"{size}-").status_code == 416 and ranged("0-1,5-6").content == whole.content
    assert sum(each.stat().st_size for each in web.cache.rglob("*") if "index" not in each.name) < 50_000

    original = address.replace("all.zip", f"photos/{id_of(shots[2])}/original")
    assert visitor.get(original, headers={"Range": "bytes=1000-"}).content == photos.heavy(2, 0.3)[1000:]

    shoot(office, photos.jpeg(10))
    web.until(lambda: visitor.head(address).headers["ETag"] != etag)
    afresh = ranged("1000-")
    assert afresh.status_code == 200 and len(unzipped(afresh.content)) == 6
    assert ranged("1000-", **{"If-Match": etag}).status_code == 412


def test_only_the_real_photo_is_passed_on_and_a_passing_fault_costs_no_photo(office, web, line):
    real = [photos.heavy(seed, 0.6) for seed in range(3)]
    lost = shoot(office, real[2], minutes_ago=1)
    office.put(lost.full_object, forged := real[2][:-9] + b"forged!!!", lost.metadata)
    office.server.client.set_bucket_versioning(office.bucket, VersioningConfig("Enabled"))
    sound, overwritten = shoot(office, real[0], minutes_ago=3), shoot(office, real[1], "real.jpg", minutes_ago=2)
    office.put(overwritten.full_object, b"<script>forged!!!</script>", {"Content-Type": "text/html"})
    link, visitor = share(office, "smith"), web.visitor()
    web.until(lambda: visitor.get(f"{link}/now.json").ok)

    for fault in (s3_error(500, "InternalError"), page(200)):
        line.set(fault, only=sound.full_object)
        assert visitor.get(f"{link}/photos/{id_of(sound)}/original").status_code == 503
    line.set(None)

    def attempt():
        try:
            return unzipped(visitor.get(f"{link}/all.zip").content)
        except requests.RequestException:
            return None

    first = begun(f"{link}/all.zip")
    with pytest.raises(http.client.IncompleteRead) as cut:
        first.read()
    assert b"forged!!!" not in cut.value.partial
    files = web.until(attempt)
    assert lost.stem[-6:] in files.pop("MISSING.txt").decode()
    assert sorted(files.values()) == sorted(real[:2]) and any("_real_" in name for name in files)
    assert visitor.head(f"{link}/all.zip").headers["ETag"] != first.headers["ETag"]
    assert visitor.get(f"{link}/photos/{id_of(overwritten)}/original").content == real[1]
    refused = visitor.get(f"{link}/photos/{id_of(lost)}/original", headers={"Range": "bytes=-20"})
    assert refused.status_code == 502 and forged[-9:] not in refused.content

    office.put(lost.full_object, real[2], lost.metadata)  # as `verify --repair` does
    web.until(lambda: sorted((attempt() or {}).values()) == sorted(real))


def test_a_revocation_or_an_erasure_ends_a_download_and_one_too_many_is_refused(office, web):
    video = shoot(office, data := photos.heavy(1, 14), "clip.mp4", extension="mp4", minutes_ago=2)
    last = shoot(office, photos.jpeg(2), minutes_ago=1)
    link, visitor = share(office, "smith"), web.visitor()
    zip_address, video_address = f"{link}/all.zip", f"{link}/photos/{id_of(video)}/original"
    web.until(lambda: visitor.get(f"{link}/now.json").ok)

    def assert_ended(download):
        with pytest.raises(http.client.IncompleteRead) as cut:
            download.read()
        assert len(cut.value.partial) < len(data) - 10**6

    with ExitStack() as stack:
        spared, ended, *_ = (
            stack.enter_context(closing(begun(each))) for each in [video_address, *[zip_address] * (MOST_FOR_ONE - 1)]
        )
        refused = visitor.get(zip_address)
        assert refused.status_code == 503 and refused.headers["Retry-After"] and visitor.get(link).ok
        office.succeed("erase", last.key, "--yes")
        web.until(lambda: visitor.get(f"{link}/photos/{id_of(last)}/tile.jpg").status_code == 404)
        assert_ended(ended)
        assert spared.read() == data

    web.until(lambda: visitor.head(zip_address).ok)
    downloads = [begun(zip_address), begun(video_address)]
    office.succeed("event", "share", "smith", "--revoke")
    web.until(lambda: visitor.get(link).status_code == 410)
    for each in downloads:
        assert_ended(each)
