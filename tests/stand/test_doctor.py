import json
import os
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from tests.support import photos
from tests.support.clocks import wrong_clock
from tests.support.disks import overlay_in_memory, share, tmpfs
from tests.support.proxy import Proxy, page, s3_error
from tests.support.stand import files

NO_NETWORK = ["unshare", "--net"]
WITHOUT = ["setpriv", "--bounding-set"]
# These tests have no service, MinIO's root as their access key, and a bare bucket on this machine.
EXPECTED = {"not-confined", "not-running", "private-links", "no-guest-page", "large-steps", "no-resume", "no-bookings"}


@pytest.fixture(autouse=True)
def private_env_file(stand):
    stand.env_file.chmod(0o600)


def findings(stand, under=()):
    """Each cause found, and how bad it is. No test but the first starts the service."""
    result = stand.run("doctor", "--json", under=under)
    report = json.loads(result.stdout)
    found = [check for check in report["checks"] if check["result"] != "ok"]
    assert all(check["text"] and check["fix"] for check in found)
    assert result.returncode == (not report["ready"]) == any(check["result"] == "failed" for check in found)
    assert stand.objects() == []
    return {check["cause"]: check["result"] for check in found if check["cause"] not in EXPECTED}


def test_a_sound_stand_is_ready_and_nothing_is_left_anywhere(stand):
    stand.start()
    result = stand.run("doctor")
    assert (result.returncode, result.stdout[:5]) == (0, "Ready")
    assert "The service runs." in result.stdout
    assert findings(stand) == {}
    assert (stand.objects(), files(stand.inbox)) == ([], {})
    assert stand.server.secret_key not in result.stdout


def test_the_verdict_comes_first_and_then_the_fix(stand):
    stand.configure(MINIO_BUCKET="no-such-bucket")
    verdict, fix, *_ = stand.run("doctor").stdout.splitlines()
    assert verdict.startswith("Not ready. The server answers NoSuchBucket")
    assert fix.startswith("Correct MINIO_BUCKET")
    assert not stand.state.exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"MINIO_SECRET_KEY": "not-the-secret"}, "key"),
        ({"MINIO_BUCKET": "no-such-bucket"}, "no-bucket"),
        ({"MIN_FREE_MB": 10**9}, "low-disk"),
        ({"WATCH2_DIR": "unplugged"}, "no-folder"),
        ({"STATE_DIR": "stand.env"}, "no-folder"),
    ],
)
def test_a_failure_has_its_own_cause(stand, settings, cause):
    stand.configure(**settings)
    assert findings(stand) == {cause: "failed"}


@pytest.mark.needs("root", "unshare")
def test_no_route_and_dns_are_told_apart_and_plain_http_is_warned_of(stand):
    stand.configure(MINIO_ENDPOINT="http://192.0.2.1:9000")
    assert findings(stand, NO_NETWORK) == {"no-route": "failed", "plain-http": "warning"}
    stand.configure(MINIO_ENDPOINT="photos.invalid")
    assert findings(stand, NO_NETWORK) == {"dns": "failed"}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(page(200), "portal"), (page(403), "portal"), (s3_error(400, "XMinioAdminBucketQuotaExceeded"), "server-full")],
)
def test_what_answers_in_the_server_s_place_is_named(stand, proxy, fault, cause):
    proxy.set(fault)
    assert findings(stand) == {cause: "failed"}


def test_a_bad_certificate_is_told_from_a_clock_in_the_past(stand):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", not_before=datetime.now(UTC) + timedelta(days=9)).configure_cert(tls)
    authority.cert_pem.write_to_path(stand.root / "ca.pem")
    with Proxy(stand.server.port, tls) as proxy:
        stand.configure(MINIO_ENDPOINT=proxy.url)
        assert findings(stand) == {"certificate": "failed"}
        stand.configure(MINIO_CA_FILE="ca.pem")
        assert findings(stand) == {"clock": "failed"}


@pytest.mark.needs("faketime")
def test_a_wrong_clock_is_not_mistaken_for_a_wrong_key(stand):
    assert findings(stand, wrong_clock("-1d")) == {"clock": "warning"}


def test_a_key_that_may_only_read_cannot_store(stand):
    stand.configure(**stand.server.new_user(stand.bucket, "s3:GetObject"))
    assert findings(stand) == {"denied": "failed"}


def test_a_key_that_may_only_put_its_own_stand_s_photos_will_do(stand):
    server, key = stand.server, stand.server.new_user(stand.bucket, "s3:PutObject")
    policy = server.folder / f"{key['MINIO_ACCESS_KEY']}.json"
    policy.write_text(policy.read_text().replace("/*", "/*/s1-????????-????-7???-????-????????????.*"))
    server.admin.policy_add(key["MINIO_ACCESS_KEY"], str(policy))
    stand.configure(EVENT="Smith wedding", **key)
    assert findings(stand) == {"no-read": "warning"}
    stand.configure(STAND_ID="s2")
    assert findings(stand) == {"denied": "failed"}


def test_a_readable_env_file_is_warned_of(stand):
    stand.env_file.chmod(0o644)
    assert findings(stand) == {"env-file": "warning"}


@pytest.mark.needs("root", "setpriv")
def test_another_user_s_photos_need_cap_lease(stand):
    os.chown(stand.drop("a.jpg", photos.jpeg()), 12345, 12345)
    assert findings(stand) == {}
    assert findings(stand, [*WITHOUT, "-lease"]) == {"no-leases": "warning"}


@pytest.mark.needs("root", "bindfs")
def test_a_read_only_share_has_no_leases_and_must_be_kept(stand):
    with share(stand.root / "behind", stand.inbox):
        subprocess.run(["mount", "--internal-only", "-o", "remount,bind,ro", stand.inbox], check=True)
        assert findings(stand) == {"no-leases": "warning", "folder-access": "failed"}
        stand.configure(WATCH_KEEP="true")
        assert findings(stand) == {"no-leases": "warning"}


@pytest.mark.needs("root")
@pytest.mark.parametrize(("setting", "in_memory"), [("WATCH_DIR", tmpfs), ("STATE_DIR", overlay_in_memory)])
def test_a_folder_that_a_power_cut_would_empty_fails(stand, setting, in_memory):
    with in_memory(stand.root / "volatile") as folder:
        stand.configure(**{setting: folder})
        assert findings(stand) == {"in-memory": "failed"}
