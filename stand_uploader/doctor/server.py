"""The way to the bucket: network, TLS, clock, key and permissions."""

import os
import time
from collections.abc import Iterator
from urllib.parse import quote

from stand_uploader.core.model import FileStat, Photo
from stand_uploader.doctor import Check
from stand_uploader.errors import ServerCause, UploaderError
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.inspection import look_up
from stand_uploader.s3.links import is_closed_to_guests
from stand_uploader.s3.probe import WriteProbe
from stand_uploader.settings import Settings
from stand_uploader.storage.runtime_status import clock_error

STAGES = {
    "tls": ("certificate", "tls"),
    "clock": ("clock",),
    "key": ("key",),
    "bucket": ("no-bucket", "bucket-name", "region"),
    "write": ("denied", "server-full"),
}
SET_CLOCK = "Run `sudo timedatectl set-ntp true`, or set it with `sudo date --set 'YYYY-MM-DD HH:MM'`."


def check(settings: Settings) -> Iterator[Check]:
    store, probe, reader = settings.store, WriteProbe(settings.store), Bucket(settings.store)
    reader.clock = probe.clock
    # Named like a real photo of this stand, since a key's policy may cover nothing else.
    stamp = FileStat(0, 0, time.time_ns(), 0)
    photo = Photo.new(settings, name="", stamp=stamp, sha256=os.urandom(32).hex(), extension="jpg")
    try:
        probe.try_writing(photo.full_object)
        probe.try_writing(photo.low_object)
    except UploaderError as error:
        if error.cause == ServerCause.SERVER and _reading(reader, photo).result == "ok":
            text = f"The bucket can be read, but a trial write got no clear answer. {error}"
            yield Check.warning("write", "server", text, "Take a test photo, and run `stand-uploader status`.")
        else:
            yield _failure(error)
    else:
        yield Check.ok("network", f"{store.endpoint} answers.")
        if store.endpoint.startswith("https:"):
            yield Check.ok("tls", "The server's certificate is trusted.")
        yield Check.ok("key", "The server accepts the key.")
        yield Check.ok("bucket", f"The bucket {store.bucket} exists.")
        yield Check.ok("write", "The key may store originals and previews.")
        yield _reading(reader, photo)
        # Any other address may be a gallery that only guests can reach.
        base = settings.guest_base_url or ""
        if base.startswith(f"{store.endpoint}/") and is_closed_to_guests(reader, base + quote(photo.low_object)):
            fix = "Ask the office to run `provision --public-previews`, or leave GUEST_BASE_URL empty."
            yield Check.warning("links", "closed-links", "Guests' links do not open: previews are not public.", fix)
    if probe.clock.skew_s is not None:
        yield _clock(probe.clock.skew_s)


def _failure(error: UploaderError) -> Check:
    if error.cause == ServerCause.CERTIFICATE and "not yet valid" in str(error):
        text = f"The stand's clock says {time.strftime('%Y-%m-%d %H:%M')}, before the server's certificate begins."
        return Check.failed("clock", "clock", text, SET_CLOCK)
    stage = next((stage for stage, causes in STAGES.items() if error.cause in causes), "network")
    return Check.failed(stage, error.cause, str(error), error.hint)


def _reading(bucket: Bucket, photo: Photo) -> Check:
    try:
        look_up(bucket, photo.bucket, photo.low_object)
    except UploaderError as error:
        text = f"{error} `verify`, KEEP_PROCESSED_DAYS and presigned guest links will not work."
        return Check.warning("read", error.cause, text, error.hint)
    return Check.ok("read", "The key may read photos back.")


def _clock(skew_s: float) -> Check:
    if not (off := clock_error(skew_s)):
        return Check.ok("clock", "The stand's clock agrees with the server's.")
    text = f"The stand's clock is {off}. Uploads work, but photos may get wrong dates."
    return Check.warning("clock", "clock", text, SET_CLOCK)
