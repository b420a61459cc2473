"""`doctor` and `provision` say what a server and its proxy are seen to do."""

import base64
import io
import json
import os
import ssl
from xml.etree import ElementTree

import pytest
import trustme
from minio.sseconfig import Rule, SSEConfig

from stand_uploader.office import policies
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.multipart import Multipart, Unsupported
from stand_uploader.settings import Source
from stand_uploader.stand.doctor.content_policy import breaks_page
from tests.support import photos, servers
from tests.support.minio_server import MinioServer
from tests.support.office import Office
from tests.support.proxy import Proxy, s3_error
from tests.support.stand import Stand


@pytest.fixture
def office(stand, proxy):
    """Behind the stand's proxy. It passes for a server other than MinIO, which spares listing MinIO's users."""
    office = Office(stand.root / "office", stand.server, stand.bucket)
    with Proxy(stand.server.port) as admin:
        admin.set(s3_error(404, "NoSuchBucket"))
        office.configure(MINIO_ENDPOINT=proxy.url, MINIO_ADMIN_ENDPOINT=admin.url)
        yield office


def checks(stand):
    return {each["cause"]: each["text"] for each in json.loads(stand.run("doctor", "--json").stdout)["checks"]}


def cache(statuses):
    """Keeps answers by their address alone, unless they forbid it, as nginx does."""
    kept = {}

    def fault(exchange):
        if exchange.path in kept and exchange.method == "GET":
            return exchange.answer(*kept[exchange.path])

        def keep(response):
            if response.status in statuses and "no-" not in response.headers.get("Cache-Control", ""):
                kept[exchange.path] = response.status, b"", {"x-amz-request-id": response.headers["x-amz-request-id"]}

        return exchange.forward(edit_answer=keep)

    return fault


def with_content_policy(exchange):
    def add(response):
        response.headers["Content-Security-Policy"] = "script-src 'self'"

    exchange.forward(edit_answer=add)


def without_port(exchange):
    exchange.headers.replace_header("Host", "127.0.0.1")
    exchange.forward()


def test_what_a_proxy_does_is_named(stand, proxy, office):
    assert "proxy" not in office.succeed("provision", "--update")
    found = checks(stand)
    assert not {"proxy-caches", "blank-guest-page", "no-guest-page"} & set(found)
    assert "can read and overwrite and copy other stands' photos" in found["not-confined"]  # it is MinIO's root

    for status in (206, 404):
        proxy.set(cache([status]), only="response-cache-control")
        assert "A proxy keeps answers to signed requests" in office.succeed("provision", "--update")
    assert "proxy-caches" in checks(stand)

    proxy.set(with_content_policy)
    assert "blank-guest-page" not in checks(stand)
    stand.server.client.remove_object(stand.bucket, "guests/page.js")  # as in a bucket that release 0.2.0 set up
    assert "script-src 'self'" in checks(stand)["blank-guest-page"]

    proxy.set(without_port)
    assert {"proxy-drops-port", "key"} & set(checks(stand)) == {"proxy-drops-port"}
    assert "Host header" in office.call("fleet").stderr
    proxy.up()
    stand.configure(MINIO_SECRET_KEY="not-the-secret")
    assert {"proxy-drops-port", "key"} & set(checks(stand)) == {"key"}


@pytest.mark.parametrize(
    ("header", "breaks"),
    [
        ("", False),
        ("block-all-mixed-content; frame-ancestors 'none'", False),
        ("default-src 'self'", False),
        ("script-src 'unsafe-inline'", False),
        ("default-src 'none'; script-src s3.example.com; style-src https:; img-src *; connect-src 'self'", False),
        ("default-src 'none'", True),
        ("Script-Src 'self' 'strict-dynamic'", True),
        ("script-src 'self', script-src 'nonce-a'", True),
        ("connect-src 'none'", True),
        ("sandbox", True),
    ],
)
def test_content_policies(header, breaks):
    assert breaks_page(header, "https://s3.example.com/photos/guests/index.html") == breaks


def test_provision_warns_of_a_public_minio_whose_proxy_passes_unsigned_trailers(tmp_path, minio):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    office = Office(tmp_path / "office", minio, minio.new_bucket())
    with Proxy(minio.port, tls=context) as proxy:
        office.configure(MINIO_ENDPOINT=proxy.url, MINIO_CA_FILE=tmp_path / "ca.pem")
        proxy.set(s3_error(403, "ProxyRefusesPath"), only="/minio/admin/")
        assert "CVE-2026-41145" in office.call("provision", "--update").stdout


def test_rules_as_backblaze_b2_wants_them(stand, proxy, office):
    """A stand-in for B2, made from its documentation."""
    taken = []

    def b2(exchange):
        if exchange.method != "PUT":
            return exchange.forward()
        rules = ElementTree.fromstring(b"".join(exchange._body(2**16)))
        expiring, paired = (
            {rule.findtext("Filter/Prefix") for rule in rules if rule.find(f"Expiration/{field}") is not None}
            for field in ("Days", "ExpiredObjectDeleteMarker")
        )
        if expiring - paired:
            return s3_error(400, "MalformedXML")(exchange)
        taken.append(expiring)
        return exchange.answer(200)

    proxy.set(b2, only="lifecycle")
    assert "has taken rules by which guests' pages expire after 30 days" in office.succeed("provision", "--update")
    assert taken == [{"guests/v1/", "pieces/v1/", "office/v1/locks/"}]

    stand.server.client.remove_object(stand.bucket, "pieces/pad.v1")
    proxy.set(lambda each: s3_error(400, "MalformedXML")(each) if each.size else each.forward(), only="lifecycle")
    assert "Have the server delete" in office.succeed("provision", "--update").split("Left to do by hand")[1]
    assert "pieces/pad.v1" in stand.objects()


def test_a_server_that_takes_rules_and_applies_none(proxy, office, monkeypatch):
    proxy.set(lambda each: each.answer(200) if each.size else each.forward(), only="lifecycle")
    office.put("guests/v1/s1/token/series.json", b"{}")
    assert "run this again in 33 days" in office.succeed("provision", "--update")
    monkeypatch.setattr("stand_uploader.office.bucket_setup.GRACE_DAYS", -31)  # as if a month had passed
    assert "older pages are still there" in office.succeed("provision", "--update")


@pytest.mark.parametrize(("bucket", "stand_id"), [("photos", "s1"), ("b" * 20, "s" * 13), ("b" * 6, "s" * 27)])
def test_the_policy_fits_aws_with_names_that_have_always_fitted(bucket, stand_id):
    policy = json.dumps(policies.for_stand(bucket, stand_id, on_minio=False), separators=(",", ":"))
    assert len(policy) <= 2048


@pytest.mark.slow
@pytest.mark.needs("nginx")
def test_a_real_nginx_that_caches_is_noticed(stand, minio):
    office = Office(stand.root / "office", minio, stand.bucket)
    with servers.caching_nginx(stand.root / "nginx", minio, "proxy_cache_valid 200 206 1h;") as url:
        office.configure(MINIO_ENDPOINT=url)
        assert "A proxy keeps answers" in office.succeed("provision", "--update")


@pytest.mark.slow
def test_a_large_original_reaches_a_minio_that_encrypts_with_kms(tmp_path):
    kms = {"MINIO_KMS_SECRET_KEY": f"photos:{base64.b64encode(os.urandom(32)).decode()}"}
    with MinioServer(tmp_path / "minio", env=kms) as minio, Stand(tmp_path, minio, minio.new_bucket()) as stand:
        minio.client.set_bucket_encryption(stand.bucket, SSEConfig(Rule.new_sse_kms_rule("photos")))
        office = Office(tmp_path / "office", minio, stand.bucket)
        stand.configure(**office.provision("s1"))
        assert "encrypted with SSE-KMS" in stand.run("doctor").stdout
        stand.drop("a.jpg", data := photos.heavy(1, 34))
        result = stand.run("run", "--once")
        assert (result.returncode, "does not match" in result.stderr) == (0, False), result.stderr
        stand.assert_delivered([data])
        assert stand.run("verify").returncode == 0
        office.succeed("export", tmp_path / "out")
        assert {path.read_bytes() for path in (tmp_path / "out").glob("*.jpg")} == {data}

        # Where the pad is older than the encryption, only a part's own answer tells.
        upload = Multipart(Bucket(Source(office.env_file, {}).office().store), stand.bucket, "a")
        with pytest.raises(Unsupported, match="KMS"):
            upload.send_part(upload.create(), 1, io.BytesIO(b"x"), 1, lambda *_: None)
