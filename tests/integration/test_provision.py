import io
import json
import re
import secrets
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from minio import Minio, MinioAdmin, S3Error
from minio.credentials import AssumeRoleProvider, StaticProvider
from minio.error import MinioAdminException
from minio.helpers import md5sum_hash

from stand_uploader import settings
from stand_uploader.cli.provision import env_file
from stand_uploader.office import policies
from tests.support import photos
from tests.support.office import Office, photo_of
from tests.support.proxy import Proxy, page, s3_error
from tests.support.stand import Stand


@pytest.fixture
def office(tmp_path, minio):
    """Its bucket is not there yet."""
    return Office(tmp_path / "office", minio, f"new-{secrets.token_hex(4)}")


def client_of(office, stand):
    return office.server.client_for(stand["MINIO_ACCESS_KEY"], stand["MINIO_SECRET_KEY"])


def put(client, bucket, name, data=b"x"):
    client.put_object(bucket, name, io.BytesIO(data), len(data))


def refusal(action, *arguments):
    with pytest.raises(S3Error) as caught:
        list(action(*arguments) or ())
    return caught.value.code


def assert_confined_to_s1(client, bucket, theirs):
    for event in ("", "smith", "2025/june/smith"):
        own = photo_of(b"own", event=event)
        for name in (own.full_object, own.low_object, "status/s1.json"):
            put(client, bucket, name, b"own")
            assert client.get_object(bucket, name).data == b"own"
    assert refusal(client.remove_object, bucket, own.full_object) == "AccessDenied"
    for name in theirs:
        assert refusal(client.get_object, bucket, name) == "AccessDenied"
        assert refusal(put, client, bucket, name) == "AccessDenied"
    for prefix in ("", "full/", "full/s1-"):
        assert refusal(client.list_objects, bucket, prefix) == "AccessDenied"
    assert refusal(put, client, bucket, "full/index.html") == "AccessDenied"


def test_a_key_reaches_its_own_photos_alone_until_it_is_rotated_or_revoked(office, minio):
    first, bucket = office.provision("s1"), office.bucket
    neighbour = photo_of(b"theirs", stand_id="s1-a")
    under_our_key = photo_of(b"theirs", stand_id="s1-a", event=photo_of(b"own", event="x").full_object)
    theirs = [neighbour.full_object, neighbour.low_object, under_our_key.full_object, "status/s1-a.json"]
    theirs.append(photo_of(b"theirs", stand_id="a-s1", event="smith").full_object)
    for name in theirs:
        office.put(name, b"theirs")
    assert_confined_to_s1(client_of(office, first), bucket, theirs)

    key = first["MINIO_ACCESS_KEY"], first["MINIO_SECRET_KEY"]
    address, own = minio.url.removeprefix("http://"), photo_of(b"own").full_object
    with pytest.raises(MinioAdminException, match="AccessDenied"):
        MinioAdmin(endpoint=address, credentials=StaticProvider(*key), secure=False).add_service_account()
    session = AssumeRoleProvider(sts_endpoint=minio.url, access_key=key[0], secret_key=key[1], region="us-east-1")
    in_session = Minio(address, credentials=session, secure=False, region="us-east-1")
    put(in_session, bucket, own)

    second = office.provision("s1")
    assert refusal(put, client_of(office, first), bucket, own) == "InvalidAccessKeyId"
    assert refusal(put, in_session, bucket, own) in ("AccessDenied", "InvalidAccessKeyId")
    assert_confined_to_s1(client_of(office, second), bucket, theirs)
    (rule,) = minio.client.get_bucket_lifecycle(bucket).rules
    assert (rule.noncurrent_version_expiration.noncurrent_days, rule.expiration) == (30, None)
    assert refusal(minio.client_for(None, None).get_object, bucket, neighbour.low_object) == "AccessDenied"

    for _ in range(2):
        result = office.run("provision", "s1", "--revoke")
        assert (result.returncode, result.stdout) == (0, "")
    assert refusal(put, client_of(office, second), bucket, own) == "InvalidAccessKeyId"
    assert refusal(client_of(office, second).get_object, bucket, own) == "InvalidAccessKeyId"
    assert {office.get(name).data for name in theirs} == {b"theirs"}
    assert office.get(own).data == b"own"

    typo = office.run("provision", "s11", "--revoke")
    assert (typo.returncode, "nothing was revoked" in typo.stderr) == (1, True)


def test_the_printed_file_runs_a_stand_whose_previews_alone_are_public(office, minio, tmp_path):
    event = "2025/O'Neil & Zoë #1"
    logo = {"Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": ["s3:GetObject"]}
    logo["Resource"] = [f"arn:aws:s3:::{minio.new_bucket(office.bucket)}/logo.png"]
    minio.client.set_bucket_policy(office.bucket, json.dumps({"Version": "2012-10-17", "Statement": [logo]}))
    result = office.run("provision", "s1", "--public-previews", env={"EVENT": event})
    assert result.returncode == 0, result.stderr
    assert minio.secret_key not in result.stdout + result.stderr
    assert re.search("SECRET_KEY=(.+)", result.stdout)[1] not in result.stderr
    assert f"GUEST_BASE_URL={minio.url}/{office.bucket}/\n" in result.stdout

    with Stand(tmp_path, minio, office.bucket) as stand:
        stand.env_file.write_text(f"{result.stdout}WATCH_DIR=inbox\nSTATE_DIR=state\nWATCH_HOLD_S=0\n")
        stand.drop("a.jpg", data := photos.jpeg())
        stand.start()
        stand.assert_delivered([data], event)
        assert stand.until(office.fleet)["s1"]["interval_s"] == 60
        assert stand.run("doctor").returncode == 0
        minio.client.remove_object(office.bucket, stand.objects(f"{event}/low/")[0])
        assert stand.run("verify", "--repair").returncode == 0
        refused = stand.run("provision", "s2")
        assert (refused.returncode, refused.stdout, "office's key" in refused.stderr) == (1, "", True)

    policy = json.loads(minio.client.get_bucket_policy(office.bucket))
    assert logo in policy["Statement"]
    assert len(policies.with_public_previews(policy, office.bucket, "low")["Statement"]) == 3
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

    def versions(name):
        return len(list(minio.client.list_objects(office.bucket, name, include_version=True)))

    assert (versions(original), versions("status/s1.json")) == (2, 1)


def test_a_locked_bucket_keeps_its_rules_and_its_public_previews(office, minio):
    bucket, client = office.bucket, minio.client
    client.make_bucket(bucket, object_lock=True)
    client.set_bucket_policy(bucket, json.dumps(policies.with_public_previews({}, bucket, "low")))
    large_only = "<ObjectSizeGreaterThan>99999999</ObjectSizeGreaterThan>"
    rule = f"<ID>mine</ID><Status>Enabled</Status><Filter>{large_only}</Filter><Expiration><Days>9</Days></Expiration>"
    body = f"<LifecycleConfiguration><Rule>{rule}</Rule></LifecycleConfiguration>".encode()
    client._execute(
        "PUT", bucket, body=body, headers={"Content-MD5": md5sum_hash(body)}, query_params={"lifecycle": ""}
    )

    assert "GUEST_BASE_URL" in office.provision("s2")
    rules = client._execute("GET", bucket, query_params={"lifecycle": ""}).data.decode()
    assert (large_only in rules, rules.count("<Rule>")) == (True, 2)


@pytest.mark.parametrize(
    ("rule_id", "status", "rules_after"),
    [("mine", "Disabled", 2), ("mine", "Enabled", 1), ("stand-uploader-old-versions", "Disabled", 1)],
)
def test_only_a_rule_in_force_stands_in_for_the_one_about_old_versions(office, minio, rule_id, status, rules_after):
    expiry = "<NoncurrentVersionExpiration><NoncurrentDays>90</NoncurrentDays></NoncurrentVersionExpiration>"
    rule = f"<ID>{rule_id}</ID><Status>{status}</Status><Filter><Prefix></Prefix></Filter>{expiry}"
    body = f"<LifecycleConfiguration><Rule>{rule}</Rule></LifecycleConfiguration>".encode()
    headers = {"Content-MD5": md5sum_hash(body)}
    minio.client._execute(
        "PUT", minio.new_bucket(office.bucket), body=body, headers=headers, query_params={"lifecycle": ""}
    )
    office.provision("s1")
    assert len(minio.client.get_bucket_lifecycle(office.bucket).rules) == rules_after


@pytest.mark.parametrize(
    ("arguments", "env", "named"),
    [
        (["s*"], {}, "STAND_ID"),
        (["s1", "--revoke", "--public-previews"], {}, "one or the other"),
        (["s1", "--public-previews"], {"FULL_PREFIX": "originals/low"}, "FULL_PREFIX"),
        (["s1"], {"MINIO_BUCKET": "photos*"}, "MINIO_BUCKET"),
    ],
)
def test_wrong_usage_changes_nothing(office, minio, arguments, env, named):
    result = office.run("provision", *arguments, env=env)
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
        for fault, env, words in [
            (None, {"MINIO_SECRET_KEY": "not-the-secret"}, "Check MINIO_ACCESS_KEY"),
            (page(200), {}, "login page"),
            (page(302, Location=f"{proxy.url}/login"), {}, "login page"),
            (s3_error(404, "NoSuchBucket"), {}, "admin API"),
        ]:
            proxy.set(fault)
            result = office.run("provision", "s1", env=env)
            assert (result.returncode, result.stdout, words in result.stderr) == (1, "", True), result.stderr
        assert not any(each.path == "/login" for each in proxy.seen)
    assert not minio.client.bucket_exists(office.bucket)


@given(st.text("'\"\\#=${} aé`", min_size=1).map(lambda text: f"a{text}z"))
def test_the_env_file_reads_back_exactly(tmp_path, text):
    layout = settings.Layout(event=re.sub(r"[\\$]", "", text))
    (ca_file := tmp_path / text).touch()
    store = settings.Store(endpoint="https://[::1]:9000", access_key="admin", secret_key="admin", ca_file=ca_file)
    (file := tmp_path / "env").write_text(env_file("s1", store, layout, is_public=False))
    read = settings.Source(file, {"WATCH_DIR": str(tmp_path / "inbox")}).stand()
    assert (read.layout, read.store.endpoint, read.store.ca_file) == (layout, store.endpoint, ca_file)


def test_the_docs_give_the_policies_that_provision_sets():
    text = (Path(__file__).parents[2] / "docs/office.md").read_text()
    stand, guests = map(json.loads, re.findall(r"```json\n(.*?)```", text, re.DOTALL))
    assert stand["Statement"] == policies.for_stand("photos", "s1")["Statement"][:1]
    assert guests == policies.with_public_previews({}, "photos", "low")
