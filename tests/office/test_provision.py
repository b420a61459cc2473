import io
import json
import re
import secrets
import stat
import subprocess
from pathlib import Path

import pytest
from dotenv import dotenv_values
from hypothesis import given
from hypothesis import strategies as st
from minio import Minio, MinioAdmin
from minio.credentials import AssumeRoleProvider, StaticProvider
from minio.error import MinioAdminException
from minio.versioningconfig import VersioningConfig

from stand_uploader import settings
from stand_uploader.office import policies
from stand_uploader.office.bucket_setup import BucketSetup
from stand_uploader.office.provisioning import env_file
from stand_uploader.protocol.guest_page.page import days_in
from stand_uploader.protocol.series import Series
from tests.support import frozen, photos
from tests.support.office import Office, photo_of
from tests.support.proxy import Proxy, page, s3_error
from tests.support.rights import assert_confined_to_s1, assert_guests_see_only_their_pages, put, refusal
from tests.support.stand import Stand


@pytest.fixture
def office(tmp_path, minio):
    """Its bucket is not there yet."""
    return Office(tmp_path / "office", minio, f"new-{secrets.token_hex(4)}")


def client_of(office, stand):
    return office.server.client_for(stand["MINIO_ACCESS_KEY"], stand["MINIO_SECRET_KEY"])


def set_up_bucket(office, guest_days=None):
    """`provision --update` without the stands' keys. Listing those is slow on an emulated MinIO."""
    setup = BucketSetup(settings.Source(office.env_file, {}).office(), on_minio=True)
    return setup.run(guest_days=guest_days, open_previews=False)


def rules(office):
    return {rule.rule_id: rule for rule in office.server.client.get_bucket_lifecycle(office.bucket).rules}


def set_rule(office, rule):
    xml = f"<LifecycleConfiguration><Rule>{rule}</Rule></LifecycleConfiguration>".encode()
    frozen.configure_bucket(office.server, office.bucket, "PUT", "lifecycle", xml)


def versions(office, name):
    return len(list(office.server.client.list_objects(office.bucket, name, recursive=True, include_version=True)))


def test_a_key_reaches_its_own_photos_alone_until_it_is_rotated_or_revoked(office, minio):
    first, bucket = office.provision("s1"), office.bucket
    theirs = assert_confined_to_s1(client_of(office, first), minio, bucket)

    key = first["MINIO_ACCESS_KEY"], first["MINIO_SECRET_KEY"]
    address, own = minio.url.removeprefix("http://"), photo_of(b"own").full_object
    with pytest.raises(MinioAdminException, match="AccessDenied"):
        MinioAdmin(endpoint=address, credentials=StaticProvider(*key), secure=False).add_service_account()
    session = AssumeRoleProvider(sts_endpoint=minio.url, access_key=key[0], secret_key=key[1], region="us-east-1")
    in_session = Minio(address, credentials=session, secure=False, region="us-east-1")
    put(in_session, bucket, own)

    with Proxy(minio.port) as lax:  # as a server that lets any access key read any photo
        missing = s3_error(404, "NoSuchKey")
        lax.set(lambda exchange: missing(exchange) if exchange.method == "GET" else exchange.forward(), only="/not-s1-")
        office.configure(MINIO_ENDPOINT=lax.url)
        renewed = office.run("provision", "s1")
    office.configure(MINIO_ENDPOINT=minio.url)
    assert "Warning: This access key can read other stands' photos" in renewed.stderr
    second = dotenv_values(stream=io.StringIO(renewed.stdout))
    assert refusal(put, client_of(office, first), bucket, own) == "InvalidAccessKeyId"
    assert refusal(put, in_session, bucket, own) in ("AccessDenied", "InvalidAccessKeyId")
    assert_confined_to_s1(client_of(office, second), minio, bucket)
    rule = rules(office)["stand-uploader-old-versions"]
    assert (rule.noncurrent_version_expiration.noncurrent_days, rule.expiration) == (30, None)
    assert_guests_see_only_their_pages(minio, bucket)

    for _ in range(2):
        result = office.call("provision", "s1", "--revoke")
        assert (result.returncode, result.stdout) == (0, "")
    assert refusal(put, client_of(office, second), bucket, own) == "InvalidAccessKeyId"
    assert refusal(client_of(office, second).get_object, bucket, own) == "InvalidAccessKeyId"
    assert {office.get(name).data for name in theirs} == {b"theirs"}
    assert office.get(own).data == b"own"

    typo = office.call("provision", "s11", "--revoke")
    assert (typo.returncode, "nothing was revoked" in typo.stderr) == (1, True)


@pytest.mark.slow
def test_the_printed_file_runs_a_stand_whose_previews_alone_are_public(office, minio, tmp_path):
    event = "2025/O'Neil & Zoë #1"
    logo = {"Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": ["s3:GetObject"]}
    logo["Resource"] = [f"arn:aws:s3:::{minio.new_bucket(office.bucket)}/logo.png"]
    minio.client.set_bucket_policy(office.bucket, json.dumps({"Version": "2012-10-17", "Statement": [logo]}))
    result = office.run("provision", "s1", "--public-previews", env={"EVENT": event})
    assert result.returncode == 0, result.stderr
    assert minio.secret_key not in result.stdout + result.stderr
    assert re.search("SECRET_KEY=(.+)", result.stdout)[1] not in result.stderr
    assert "EVENT" not in result.stdout
    assert f"GUEST_BASE_URL={minio.url}/{office.bucket}/\n" in result.stdout

    with Stand(tmp_path, minio, office.bucket) as stand:
        stand.env_file.write_text(f"{result.stdout}WATCH_DIR=inbox\nSTATE_DIR=state\nWATCH_HOLD_S=0\n")
        stand.env_file.write_text(f'{stand.env_file.read_text()}EVENT="{event}"\n')
        stand.drop("a.jpg", data := photos.jpeg())
        stand.start()
        stand.assert_delivered([data], event)
        assert stand.until(office.fleet)["s1"]["interval_s"] == 60
        assert stand.run("doctor").returncode == 0
        minio.client.remove_object(office.bucket, stand.objects(f"{event}/low/")[0])
        assert stand.run("verify", "--repair").returncode == 0
        for argument in ("s2", "--update"):
            refused = stand.run("provision", argument)
            assert (refused.returncode, refused.stdout, "office's key" in refused.stderr) == (1, "", True)

    policy = json.loads(minio.client.get_bucket_policy(office.bucket))
    assert logo in policy["Statement"]
    assert len(policies.with_public_previews(policy, office.bucket, "low", on_minio=True)["Statement"]) == 4
    guest = minio.client_for(None, None)
    original, preview = stand.objects(event)
    assert guest.get_object(office.bucket, preview).data == stand.get(preview).data
    office.put(plain := photo_of(data).low_object, b"preview")
    assert guest.get_object(office.bucket, plain).data == b"preview"
    closed = [original, "status/s1.json", "low/notes.txt"]
    closed += [photo_of(data, event=name).full_object for name in ("", "low", "x/low", "low/x", "below")]
    for name in closed:
        office.put(name, b"private")
        assert refusal(guest.get_object, office.bucket, name) == "AccessDenied", name
    assert refusal(guest.list_objects, office.bucket, "low/") == "AccessDenied"
    assert refusal(put, guest, office.bucket, preview) == "AccessDenied"

    assert (versions(office, original), versions(office, "status/s1.json")) == (2, 1)


@pytest.mark.slow
def test_update_brings_the_first_release_s_bucket_and_key_up_to_date(office, minio):
    bucket, guest = minio.new_bucket(office.bucket), minio.client_for(None, None)
    old_key = frozen.restore_bucket(minio, bucket)
    office.put_photo(b"private", event="unsorted")
    stand, stored = client_of(office, old_key), minio.names(bucket)
    assert refusal(put, stand, bucket, "guests/v1/s1/a") == "AccessDenied"

    result = office.run("provision", "--update", "--guest-days", 7)
    assert (result.returncode, "by hand" in result.stdout, "rights of 1 stand." in result.stdout) == (0, False, True)
    assert minio.names(bucket) == sorted([*stored, "guests/index.html", "guests/page.js", "pieces/pad.v1"])
    expiring = {rule.rule_filter.prefix: rule.expiration.days for rule in rules(office).values() if rule.expiration}
    assert expiring == {"guests/v1/": 7, "pieces/v1/": 3}
    for name in stored:
        assert not name.startswith(tuple(expiring))
        if "/low/" in name:  # this bucket's previews were public already
            assert guest.get_object(bucket, name).data
        else:
            assert refusal(guest.get_object, bucket, name) == "AccessDenied"
    office.put(copy := Series("low", "token").preview(photo_of(b"x", stand_id="low").stem), b"copy")
    assert guest.get_object(bucket, copy).data == b"copy"  # of a stand that is named like the previews' folder
    assert_confined_to_s1(stand, minio, bucket)
    for name in ("guests/v1/s1/gone", "pieces/v1/s1/gone"):
        put(stand, bucket, name)
        stand.remove_object(bucket, name)
        assert versions(office, name) == 0

    with (env_file := office.root / "s2.env").open("w") as output:
        env_file.chmod(0o644)
        subprocess.run(office.argv("provision", "s2"), stdout=output, env=office.environment(), check=True)
    assert stat.S_IMODE(env_file.stat().st_mode) == 0o600
    assert "GUEST_BASE_URL" in env_file.read_text()
    assert rules(office)["stand-uploader-guests"].expiration.days == 7
    office.put(lock := "office/v1/locks/a", b"")
    minio.client.remove_object(bucket, lock)
    assert versions(office, lock) == 0
    assert (len(rules(office)), versions(office, "guests/index.html"), versions(office, "pieces/pad.v1")) == (3, 1, 1)


def test_photos_of_an_event_called_guests_v1_are_neither_opened_nor_expired(office, minio):
    minio.new_bucket(office.bucket)
    photo = office.put_photo(b"private", event="guests/v1")
    result = office.call("provision", "--update")
    assert (result.returncode, "Photos lie under guests/v1/" in result.stderr) == (1, True)
    assert refusal(minio.client_for(None, None).get_object, office.bucket, photo.full_object) == "AccessDenied"
    assert minio.client.get_bucket_lifecycle(office.bucket) is None


def test_the_last_free_exclusion_from_versioning_goes_to_the_guests(office, minio):
    theirs = [f"cache{number}/" for number in range(9)]
    minio.client.set_bucket_versioning(minio.new_bucket(office.bucket), VersioningConfig("Enabled", None, theirs))
    (by_hand,) = set_up_bucket(office).by_hand
    assert "also kept of status/*.json, pieces/v1/" in by_hand
    assert minio.client.get_bucket_versioning(office.bucket).excluded_prefixes == [*theirs, "guests/v1/"]


def test_a_locked_bucket_keeps_its_rules_and_its_public_previews(office, minio):
    bucket, client = office.bucket, minio.client
    client.make_bucket(bucket, object_lock=True)
    policy = policies.with_public_previews({}, bucket, "low", on_minio=True)
    policy["Statement"][0]["Resource"] = [f"arn:aws:s3:::{bucket}/fair/low/*"]  # as its owner has narrowed it
    client.set_bucket_policy(bucket, json.dumps(policy))
    large_only = "<ObjectSizeGreaterThan>99999999</ObjectSizeGreaterThan>"
    set_rule(
        office,
        f"<ID>mine</ID><Status>Enabled</Status><Filter>{large_only}</Filter><Expiration><Days>9</Days></Expiration>",
    )

    assert set_up_bucket(office).has_public_previews
    office.put(preview := photo_of(b"x", event="smith").low_object, b"x")
    assert refusal(minio.client_for(None, None).get_object, bucket, preview) == "AccessDenied"
    xml = frozen.configure_bucket(minio, bucket, "GET", "lifecycle").decode()
    assert (large_only in xml, xml.count("<Rule>")) == (True, 4)
    assert_guests_see_only_their_pages(minio, bucket)


def test_only_a_rule_in_force_stands_in_for_the_one_about_old_versions(office, minio):
    minio.new_bucket(office.bucket)
    expiry = "<NoncurrentVersionExpiration><NoncurrentDays>90</NoncurrentDays></NoncurrentVersionExpiration>"
    for rule_id, status, rules_after in [
        ("mine", "Disabled", 4),
        ("mine", "Enabled", 3),
        ("stand-uploader-old-versions", "Disabled", 3),
    ]:
        set_rule(office, f"<ID>{rule_id}</ID><Status>{status}</Status><Filter><Prefix></Prefix></Filter>{expiry}")
        set_up_bucket(office)
        after = rules(office)
        assert (len(after), after[rule_id].status) == (rules_after, status), rule_id


def test_a_server_that_turns_down_lifecycle_rules_and_then_hangs_up(office, minio):
    """Garage may close the connection only when the next request is on its way."""

    def no_rules(exchange):
        s3_error(501, "NotImplemented")(exchange)
        exchange._stream.readline()
        exchange.reset()

    with Proxy(minio.port) as proxy:
        proxy.set(no_rules, only="lifecycle")
        office.configure(MINIO_ENDPOINT=proxy.url)
        for guest_days in (7, None):
            (by_hand,) = set_up_bucket(office, guest_days).by_hand
            assert "guests/v1/ after 7 days" in by_hand
    assert days_in(office.get("guests/index.html").data) == 7


@pytest.mark.parametrize(
    ("arguments", "env", "named"),
    [
        (["s*"], {}, "STAND_ID"),
        ([], {}, "STAND_ID and --update"),
        (["--update", "--guest-days", "0"], {}, "--guest-days"),
        (["s1", "--revoke", "--public-previews"], {}, "one or the other"),
        (["s1", "--public-previews"], {"FULL_PREFIX": "originals/low"}, "FULL_PREFIX"),
        (["low", "--policy"], {}, "LOW_PREFIX"),
        (["s1"], {"MINIO_BUCKET": "photos*"}, "MINIO_BUCKET"),
    ],
)
def test_wrong_usage_changes_nothing(office, minio, arguments, env, named):
    office.configure(**env)
    result = office.call("provision", *arguments)
    assert (result.returncode, result.stdout, named in result.stderr) == (2, "", True)
    assert not minio.client.bucket_exists(office.bucket)


@pytest.mark.parametrize(
    ("event", "full", "low"), [("", "x/low", "low"), ("e", "low", "small"), ("", "x/small", "small"), ("a", "b", "a/b")]
)
def test_no_stand_may_put_originals_where_previews_could_be_public(event, full, low):
    with pytest.raises(settings.WrongSettings, match="FULL_PREFIX: may not end in"):
        settings.Source(Path("/dev/null"), {"EVENT": event, "FULL_PREFIX": full, "LOW_PREFIX": low}).office()


def test_no_env_file_comes_from_a_server_that_made_no_key(office, minio):
    with Proxy(minio.port) as proxy:
        office.configure(MINIO_ENDPOINT=proxy.url)
        for fault, secret, words in [
            (None, "not-the-secret", "Check MINIO_ACCESS_KEY"),
            (page(200), minio.secret_key, "login page"),
            (page(302, Location=f"{proxy.url}/login"), minio.secret_key, "login page"),
            (s3_error(404, "NoSuchBucket"), minio.secret_key, "admin API"),
        ]:
            proxy.set(fault)
            office.configure(MINIO_SECRET_KEY=secret)
            result = office.call("provision", "s1")
            assert (result.returncode, result.stdout, words in result.stderr) == (1, "", True), result.stderr
        assert not any(each.path == "/login" for each in proxy.seen)
    assert not minio.client.bucket_exists(office.bucket)


@given(st.text("'\"\\#=${} aé`", min_size=1).map(lambda text: f"a{text}z"))
def test_the_env_file_reads_back_exactly(tmp_path, text):
    layout = settings.Layout(full_prefix=re.sub(r"[\\$]", "", text))
    (ca_file := tmp_path / text).touch()
    store = settings.Store(endpoint="https://[::1]:9000", access_key="admin", secret_key="admin", ca_file=ca_file)
    (file := tmp_path / "env").write_text(env_file("s1", store, layout, is_public=False))
    read = settings.Source(file, {"WATCH_DIR": str(tmp_path / "inbox")}).stand()
    assert (read.layout, read.store.endpoint, read.store.ca_file) == (layout, store.endpoint, ca_file)
