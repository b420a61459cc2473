"""What a server and its proxy are seen to do, for `doctor` and `provision`. Nothing here stores anything."""

import os
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

from stand_uploader.errors import Cause, Problem, RefusedError, UploaderError
from stand_uploader.protocol.layout import PAD
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3.answers import Answer
from stand_uploader.s3.client import Bucket, copy_source
from stand_uploader.s3.guest_objects import get_as_guest
from stand_uploader.s3.probe import try_writing
from stand_uploader.s3.sdk import plain_errors

UNSIGNED_TRAILER = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"


class KeyCause(Cause):
    NOT_CONFINED = "not-confined"


class ProxyCause(Cause):
    """The proxy in front of the server."""

    CACHES = "proxy-caches"
    DROPS_PORT = "proxy-drops-port"
    UNGUARDED = "proxy-unguarded"


CACHES = Problem(
    ProxyCause.CACHES,
    "A proxy keeps answers to signed requests, and gives them to anyone who asks for the same address.",
    "Switch its cache off for the bucket, and empty it.",
)
DROPS_PORT = Problem(
    ProxyCause.DROPS_PORT,
    "A proxy drops the port from the Host header, which breaks every signature. The access key is right.",
    "Have the proxy pass the header on as it is. In nginx, that is `proxy_set_header Host $http_host`.",
)
UNGUARDED = Problem(
    ProxyCause.UNGUARDED,
    f"Requests marked {UNSIGNED_TRAILER} reach MinIO. Unless its build has the fix for CVE-2026-41145, anyone who "
    "knows an access key's name can write to the bucket.",
    "Have the proxy refuse them at once: docs/server.md shows how.",
)


def is_minio(bucket: Bucket) -> bool:
    """By the Server header, which Caddy passes on. For where the admin API cannot be asked."""
    return "MinIO" in bucket.request("GET", bucket.store.bucket, PAD, {"Range": "bytes=0-0"}).headers.get("server", "")


def caches_signed_answers(bucket: Bucket, missing: str) -> bool:
    """Whether the answer to a signed request is then given to an unsigned one. The key may read the name `missing`."""
    for name in (PAD, missing):
        # This address is new to every cache, and its answer neither allows nor forbids keeping it, like a photo's.
        query = {"response-cache-control": f"x-{os.urandom(8).hex()}"}
        signed = bucket.request("GET", bucket.store.bucket, name, {"Range": "bytes=0-0"}, query=query, most_bytes=2)
        unsigned = get_as_guest(bucket, bucket.url(bucket.store.bucket, name, query).geturl(), 1)
        if signed.status in (200, 206, 404) and unsigned and _identity(unsigned) == _identity(signed):
            return True
    return False


def _identity(answer: Answer) -> tuple[int, str | None]:
    return answer.status, answer.headers.get("x-amz-request-id")


def drops_port(bucket: Bucket, name: str) -> bool:
    """For when signatures fail: whether one that leaves out the port is taken."""
    url = urlsplit(bucket.store.endpoint)
    if url.port:
        with suppress(UploaderError):
            answer = bucket.request("GET", bucket.store.bucket, name, {"Host": url.netloc.rpartition(":")[0]})
            return answer.error_code == "NoSuchKey"
    return False


@plain_errors()
def passes_unsigned_trailers(bucket: Bucket) -> bool:
    """Asks for the pad's headers with that mark and no access key, and looks at who answers."""
    url = bucket.url(bucket.store.bucket, PAD).geturl()
    response = bucket.pool.request("HEAD", url, headers={"x-amz-content-sha256": UNSIGNED_TRAILER}, redirect=False)
    return "x-amz-request-id" in response.headers


def lack_of_confinement(bucket: Bucket, trial: Photo) -> Problem | None:
    """Tries a stand's access key on another stand's photo.

    Neither that photo nor `trial` exists, so a server that answers "no such object" has allowed the request.
    """
    own, foreign = trial.low_object, replace(trial, stand_id=f"not-{trial.stand_id}").full_object
    name, verbs = bucket.store.bucket, []
    if bucket.request("GET", name, foreign).error_code == "NoSuchKey":
        verbs.append("read")
    with suppress(RefusedError):
        try_writing(bucket, name, foreign)
        verbs.append("overwrite")
    copy = bucket.request("PUT", name, own, {"x-amz-copy-source": copy_source(name, foreign)}, b"")
    if copy.error_code in ("NoSuchKey", "InvalidArgument"):  # the second is SeaweedFS's word for a missing source
        verbs.append("copy")
    text = f"This access key can {' and '.join(verbs)} other stands' photos, and so can whoever steals the stand."
    fix = "It needs the stand's own policy and no other. docs/other-servers.md says which servers cannot confine one."
    return Problem(KeyCause.NOT_CONFINED, text, fix) if verbs else None
