"""What a stand's key and a guest can reach, checked in the same way on each server."""

import io
from contextlib import closing
from http.client import HTTPConnection

import pytest
from minio import S3Error

from tests.support.office import photo_of


def put(client, bucket, name, data=b"x"):
    return client.put_object(bucket, name, io.BytesIO(data), len(data))


def refusal(action, *arguments, **options):
    with pytest.raises(S3Error) as caught:
        list(action(*arguments, **options) or ())
    return caught.value.code


def assert_confined_to_s1(stand, server, bucket):
    """`stand` is a client with the key of s1. Returns the objects that it could not reach, which hold b"theirs"."""
    for event in ("", "smith", "2025/june/smith", "office"):
        own = photo_of(b"own", event=event)
        for name in (own.full_object, own.low_object):
            put(stand, bucket, name, b"own")
            assert stand.get_object(bucket, name).data == b"own"
    for name in ("status/s1.json", "guests/v1/s1/token/1.jpg", f"pieces/v1/s1/{own.stem}/0"):
        put(stand, bucket, name, b"own")
        assert stand.get_object(bucket, name).data == b"own"
        if not name.startswith("status/"):
            stand.remove_object(bucket, name)
    for version in (None, put(stand, bucket, own.full_object, b"own").version_id):
        assert refusal(stand.remove_object, bucket, own.full_object, version) == "AccessDenied"

    put(stand, bucket, withdrawal := f"office/v1/withdrawals/s1/{'a' * 20}.json")
    assert refusal(stand.remove_object, bucket, withdrawal) == "AccessDenied"
    for name in (withdrawal.replace("/s1/", "/s1-a/"), "office/v1/withdrawals/s1/a.json", "office/v1/decisions/a.json"):
        assert refusal(put, stand, bucket, name) == "AccessDenied", name
    server.client.remove_object(bucket, withdrawal)

    put(server.client, bucket, instruction := "office/v1/stands/s1/readable")
    for name in (instruction, "pieces/pad.v1"):
        assert stand.get_object(bucket, name).data
    for name in (instruction, "pieces/pad.v1", "guests/index.html", "office/v1/bookings.json", "full/a.html"):
        assert refusal(put, stand, bucket, name) == "AccessDenied", name
    assert refusal(put, stand, bucket, f"office/v1/stands/s1/{own.key}") == "AccessDenied"
    assert refusal(stand.remove_object, bucket, instruction) == "AccessDenied"

    neighbour = photo_of(b"theirs", stand_id="s1-a")
    theirs = [neighbour.full_object, neighbour.low_object, "status/s1-a.json", "office/v1/stands/s1-a/unreadable"]
    theirs.append(photo_of(b"theirs", stand_id="s1-a", event=photo_of(b"own", event="x").full_object).full_object)
    theirs.append(photo_of(b"theirs", stand_id="a-s1", event="smith").full_object)
    theirs += [f"{folder}/{own.key}" for folder in ("pieces/v1/s1-a", "office/v1", "office/v1/stands/s1-a")]
    for name in theirs:
        put(server.client, bucket, name, b"theirs")
        assert refusal(stand.get_object, bucket, name) == "AccessDenied", name
    for name in (*theirs, "guests/v1/s1-a/token/1.jpg", f"guests/v1/s1-a/token/{own.key}"):
        assert refusal(put, stand, bucket, name) == "AccessDenied", name
        assert refusal(stand.remove_object, bucket, name) == "AccessDenied", name
    for prefix in ("", "full/s1-", "guests/v1/"):
        assert refusal(stand.list_objects, bucket, prefix) == "AccessDenied"
    return theirs


def assert_guests_see_only_their_pages(server, bucket):
    guest, copy = server.client_for(None, None), "guests/v1/s1/token/1.jpg"
    assert guest.get_object(bucket, "guests/index.html").headers["Content-Type"].startswith("text/html")
    version = put(server.client, bucket, copy, b"copy").version_id
    assert guest.get_object(bucket, copy).data == b"copy"
    assert refusal(put, guest, bucket, copy) == "AccessDenied"
    server.client.remove_object(bucket, copy)
    assert refusal(guest.get_object, bucket, copy, version_id=version) in ("AccessDenied", "NoSuchKey")
    assert server.pool.request("GET", f"{server.url}/{bucket}/{copy}?versionId={version}&versionid=").status >= 400
    for prefix in ("", "guests/", "guests/v1/s1/"):
        assert refusal(guest.list_objects, bucket, prefix) == "AccessDenied"
    assert refusal(guest.list_objects, bucket, "guests/", include_version=True) == "AccessDenied"
    closed = [photo_of(b"private", event=event).full_object for event in ("", "guests")]
    for name in (*closed, "pieces/v1/s1/piece", "office/v1/stands/s1/private"):
        put(server.client, bucket, name)
        assert refusal(guest.get_object, bucket, name) == "AccessDenied", name
    for parent in ("../", "%2e%2e/", "..%2f", "..%5c"):
        with closing(HTTPConnection("127.0.0.1", server.port)) as connection:  # urllib3 would resolve the dots itself
            connection.request("GET", f"/{bucket}/guests/v1/{parent * 2}{closed[0]}")
            assert connection.getresponse().status in (400, 403, 404), parent
