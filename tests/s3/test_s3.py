"""The parts of s3/ that need no server. No test here connects to anything."""

import ast
import inspect
import re
from pathlib import Path

import pytest
from minio import Minio
from minio.error import InvalidResponseError, MinioAdminException

from stand_uploader.errors import RefusedError, RetryableError
from stand_uploader.s3 import errors, sdk_internals
from stand_uploader.s3.answers import Answer, ServerClock
from stand_uploader.s3.pool import proxy_for
from stand_uploader.s3.sdk import s3_client
from stand_uploader.s3.sdk_internals import Signer
from stand_uploader.settings import Source, WrongSettings

PACKAGE = Path(__file__).parents[2] / "stand_uploader"
DOCUMENTED = {"commonconfig", "credentials", "datatypes", "deleteobjects", "error", "versioningconfig"}
MD5 = '"9dd4e461268c8034f5c8564e155c67a6"'


def store(endpoint="https://photos.example", **more):
    key = {"MINIO_ACCESS_KEY": "access", "MINIO_SECRET_KEY": "secret"}
    return Source(Path("/dev/null"), {"MINIO_ENDPOINT": endpoint, **key, **more}).office().store


def error_xml(code, message=""):
    return f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


def uses_of_internals(source):
    """Imports of the SDK's undocumented modules, and private attributes of anything but the code's own object."""
    tree = ast.parse(source)
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    ours = {node.attr for node in attributes if ast.unparse(node.value) == "self"} | {"_replace", "_asdict"}
    yield from (ast.unparse(node) for node in attributes if re.match("_[^_]", node.attr) and node.attr not in ours)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                top, *below = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if top == "minio" and below and below[0].islower() and below[0] not in DOCUMENTED:
                    yield ast.unparse(node)


def test_the_sdk_s_internals_are_used_in_one_file():
    found = {path.name: list(uses_of_internals(path.read_text())) for path in (PACKAGE / "s3").glob("*.py")}
    assert {"client._execute", "error._body"} < set(inside := found.pop("sdk_internals.py"))
    assert any("minio.signer" in each for each in inside)
    assert {name: uses for name, uses in found.items() if uses} == {}


def test_the_sdk_still_has_the_internals_that_we_use():
    parameters = inspect.signature(Minio._execute).parameters
    assert {"method", "bucket_name", "body", "headers", "query_params"} < set(parameters)
    assert sdk_internals.status_and_body(MinioAdminException("403", "no")) == (403, "no")
    assert sdk_internals.status_and_body(InvalidResponseError(404, None, None)) == (404, "")
    assert [sdk_internals.is_bucket_name(name) for name in ("photos", "Photos")] == [True, False]
    signer = Signer(store())
    headers = {"x-amz-content-sha256": "0", "Range": "bytes=0-0"}
    signed = signer.signed("GET", signer.url("photos", "a"), headers, 0)
    assert "SignedHeaders=host;x-amz-content-sha256;x-amz-date," in signed["Authorization"]
    assert (signed["Range"], signed["x-amz-date"]) == ("bytes=0-0", "19700101T000000Z")
    assert "X-Amz-Date=19700101T000000Z&X-Amz-Expires=60&" in signer.presigned("photos", "a", 0, 60)


@pytest.mark.parametrize(
    ("endpoint", "host", "region"),
    [
        ("photos.s3.eu-central-1.amazonaws.com", "photos.s3.eu-central-1.amazonaws.com", "eu-central-1"),
        ("s3.eu-central-1.amazonaws.com", "photos.s3.eu-central-1.amazonaws.com", "eu-central-1"),
        ("s3-eu-west-1.amazonaws.com", "photos.s3.eu-west-1.amazonaws.com", "eu-west-1"),
        ("photos.s3-us-gov-west-1.amazonaws.com", "photos.s3.us-gov-west-1.amazonaws.com", "us-gov-west-1"),
        ("S3.dualstack.eu-west-1.amazonaws.com", "photos.s3.dualstack.eu-west-1.amazonaws.com", "eu-west-1"),
        ("s3.cn-north-1.amazonaws.com.cn", "photos.s3.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ("photos.s3.amazonaws.com", "photos.s3.us-east-1.amazonaws.com", "us-east-1"),
        ("s3.us-west-004.backblazeb2.com", "s3.us-west-004.backblazeb2.com/photos", "us-east-1"),
    ],
)
def test_an_aws_address_leads_to_its_own_region(endpoint, host, region):
    stand_s = Signer(store(endpoint)).presigned("photos", "a.jpg", 0, 60)
    office_s = s3_client(store(endpoint)).presigned_get_object("photos", "a.jpg")
    for url in (stand_s, office_s):
        assert url.startswith(f"https://{host}/a.jpg?")
        assert f"%2F{region}%2Fs3%2F" in url


@pytest.mark.parametrize(
    ("endpoint", "words"),
    [("other.s3.eu-central-1.amazonaws.com", "names the bucket other"), ("sqs.eu-west-1.amazonaws.com", "s3.REGION")],
)
def test_an_aws_address_that_cannot_work_is_a_wrong_setting(endpoint, words):
    for client in (Signer, s3_client):
        with pytest.raises(WrongSettings, match=words):
            client(store(endpoint))


@pytest.mark.parametrize(
    ("variables", "proxy"),
    [
        ({"https_proxy": "gate:3128"}, "http://gate:3128"),
        ({"HTTPS_PROXY": "https://gate", "no_proxy": "os.example"}, "https://gate"),
        ({"http_proxy": "gate:3128"}, None),
        ({"https_proxy": "gate:3128", "no_proxy": "localhost, .example"}, None),
        ({"https_proxy": "gate:3128", "NO_PROXY": "*"}, None),
    ],
)
def test_the_proxy_goes_by_the_server_s_scheme_and_name(variables, proxy):
    found = proxy_for(store(**variables))
    assert (found and found.url) == proxy


@pytest.mark.parametrize("address", ["socks5://me:hunter2@gate", "http://me:hunter2@gate:port"])
def test_a_proxy_that_cannot_work_is_named_without_its_password(address):
    with pytest.raises(WrongSettings, match="https_proxy") as wrong:
        proxy_for(store(https_proxy=address))
    assert "hunter2" not in str(wrong.value)


@pytest.mark.parametrize(
    ("status", "headers", "body", "is_s3"),
    [
        (400, {}, error_xml("InvalidRequest"), True),
        (200, {"etag": MD5, "x-amz-meta-sha256": "0"}, b"", True),
        (200, {"etag": MD5, "content-type": "application/json"}, b"{}", True),
        (200, {"etag": MD5, "content-type": "text/html"}, b"Please log in", False),
        (200, {"etag": '"5f3a-1b2"', "x-amz-cf-id": "0"}, b"Please log in", False),
        (200, {}, error_xml("AccessDenied"), False),
        (403, {}, b"<html><Code>AccessDenied</Code></html>", False),
        (302, {"location": "/login"}, b"", False),
    ],
)
def test_only_s3_s_own_answer_tells_the_time(status, headers, body, is_s3):
    answer, clock = Answer(status, headers | {"date": "Sat, 21 Jun 2025 12:00:00 GMT"}, body), ServerClock()
    clock.learn_from(answer)
    assert (answer.is_from_s3, clock.skew_s is not None) == (is_s3, is_s3)


@pytest.mark.parametrize(
    ("status", "body", "kind", "cause"),
    [
        (401, error_xml("Unauthorized"), RefusedError, "key"),
        (401, b"<html>Log in</html>", RetryableError, "portal"),
        (407, b"<html>Log in</html>", RetryableError, "proxy"),
        (403, error_xml("AccessDenied", "Forbidden: Object quota is reached"), RetryableError, "server-full"),
        (403, error_xml("AccessDenied", "Forbidden: Operation is not allowed for this key."), RefusedError, "denied"),
        (501, error_xml("NotImplemented"), RetryableError, "unsupported"),
    ],
)
def test_each_server_s_answer_has_its_true_class(status, body, kind, cause):
    error = errors.from_answer(status, body)
    assert (type(error), error.cause) == (kind, cause)
