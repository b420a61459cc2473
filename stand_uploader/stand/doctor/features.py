"""What the server and the key allow beyond uploading: resuming, guests' links and bookings."""

import ipaddress
import socket
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from stand_uploader.errors import Cause, RefusedError, UploaderError
from stand_uploader.protocol.bookings import instruction_object
from stand_uploader.protocol.layout import GUEST_PAGE, GUEST_SCRIPT, PAD
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.guest_objects import get_as_guest
from stand_uploader.s3.inspection import look_up
from stand_uploader.s3.ways import Way, try_way
from stand_uploader.settings import Settings
from stand_uploader.stand.doctor import Check, content_policy, exposure
from stand_uploader.stand.guests import access
from stand_uploader.stand.guests.checking import check_access
from stand_uploader.text import count

UPDATE = "Ask the office to run `stand-uploader provision --update`, which says what else the server or the key needs."
NO_KMS = "The bucket is encrypted with SSE-KMS, under which a part cannot be proven. Use SSE-S3, or encrypt the disk."


class FeatureCause(Cause):
    LARGE_STEPS = "large-steps"
    NO_RESUME = "no-resume"
    NO_GUEST_PAGE = "no-guest-page"
    BLANK_GUEST_PAGE = "blank-guest-page"
    CLOSED_LINKS = "closed-links"
    PRIVATE_LINKS = "private-links"
    NO_BOOKINGS = "no-bookings"


def check(settings: Settings, bucket: Bucket, trial: Photo, stored: Photo | None) -> Iterator[Check]:
    """`trial` is a photo that the bucket does not hold, and `stored` one that it should."""
    checks: dict[str, Callable[[], Check]] = {
        "resume": lambda: _resuming(bucket, stored or trial),
        "guests": lambda: _guests(settings, bucket, stored),
        "bookings": lambda: _bookings(settings, bucket, trial),
        "confined": lambda: exposure.confinement(bucket, trial),
        "cache": lambda: exposure.caching(bucket, trial),
    }
    for name, run in checks.items():
        try:
            yield run()
        except UploaderError as error:
            yield Check.warning(name, error.cause, f"This could not be checked. {error}", error.hint)
    host = urlsplit(settings.guest_base_url or settings.store.endpoint).hostname or ""
    if _is_private(host):
        text = f"Guests' links point at {host}, which a phone cannot reach from outside this network."
        fix = "Use the server's public https address in MINIO_ENDPOINT, or in GUEST_BASE_URL with the bucket's name."
        yield Check.warning("links", FeatureCause.PRIVATE_LINKS, text, fix)


def _resuming(bucket: Bucket, photo: Photo) -> Check:
    way = try_way(bucket, photo.stand_id, photo.low_object)
    if way == Way.PIECES:
        return Check.ok("resume", "An interrupted upload resumes where it stopped.")
    if way == Way.PARTS:
        text = "An interrupted upload resumes only in steps of 5 MiB, which a bad connection may never finish."
        fix = f"{UPDATE} If that is done, the server cannot join smaller pieces."
        return Check.warning("resume", FeatureCause.LARGE_STEPS, text, fix)
    text = "Uploads cannot resume: each original goes in a single PUT, and starts over if the connection drops."
    is_kms = bucket.head(bucket.store.bucket, PAD).is_kms_encrypted
    return Check.warning("resume", FeatureCause.NO_RESUME, text, NO_KMS if is_kms else UPDATE)


def _guests(settings: Settings, bucket: Bucket, stored: Photo | None) -> Check:
    found = check_access(settings, bucket, stored)
    if found.has_page and (answer := get_as_guest(bucket, found.page_url, 1)):
        policy = answer.headers.get("content-security-policy", "")
        script = get_as_guest(bucket, found.page_url.replace(GUEST_PAGE, GUEST_SCRIPT), 1) if policy else None
        if content_policy.breaks_page(policy, found.page_url, has_script_copy=bool(script and script.status < 300)):
            text = f"A proxy adds a Content-Security-Policy that keeps the guests' page from working: {policy[:200]}"
            fix = f"Have the proxy drop that header, or allow 'self' in it and pass {GUEST_SCRIPT}. {UPDATE}"
            return Check.warning("guests", FeatureCause.BLANK_GUEST_PAGE, text, fix)
    if found.has_page:
        return Check.ok("guests", f"Guests' links open a page, which lasts {count(found.page_days, 'day')}.")
    if problem := access.problem_with(settings, found):
        return Check.warning("guests", FeatureCause.CLOSED_LINKS, problem.text, problem.fix)
    text = "The guests' page does not open, or this key may not publish to it. A link shows one picture alone."
    return Check.warning("guests", FeatureCause.NO_GUEST_PAGE, text, UPDATE)


def _bookings(settings: Settings, bucket: Bucket, trial: Photo) -> Check:
    if not settings.heartbeat_s:
        return Check.ok("bookings", "HEARTBEAT_S is not set, so the stand gets no bookings or erasures.")
    is_allowed = not _is_denied(bucket, instruction_object(settings.stand_id))
    # Where missing objects are denied, the pad shows that the key has this release's rights.
    if is_allowed or (_is_denied(bucket, trial.low_object) and not _is_denied(bucket, PAD)):
        return Check.ok("bookings", "The key may read the office's bookings and erasures.")
    text = "This key may not read the office's bookings and erasures, so the stand gets none."
    return Check.warning("bookings", FeatureCause.NO_BOOKINGS, text, UPDATE)


def _is_denied(bucket: Bucket, name: str) -> bool:
    try:
        look_up(bucket, bucket.store.bucket, name)
    except RefusedError:
        return True
    return False


def _is_private(host: str) -> bool:
    try:
        addresses = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError):  # a stand behind a proxy may have no DNS
        return False
    return not any(ipaddress.ip_address(address[0]).is_global for *_, address in addresses)
