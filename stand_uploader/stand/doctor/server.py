"""The way to the bucket: network, TLS, clock, key and permissions."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from stand_uploader.errors import ServerCause, UploaderError
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3 import observing
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.errors import CertificateNotYetValid, S3Cause
from stand_uploader.s3.inspection import is_there
from stand_uploader.s3.pool import proxy_for
from stand_uploader.s3.probe import try_writing
from stand_uploader.settings import Settings
from stand_uploader.stand.core.model import made_up_photo
from stand_uploader.stand.doctor import Check, features
from stand_uploader.stand.storage.database import lookup
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.runtime_status import clock_error
from stand_uploader.stand.storage.state_dir import StateDir

STAGES = {
    "tls": (ServerCause.CERTIFICATE, ServerCause.TLS),
    "clock": (ServerCause.CLOCK,),
    "key": (ServerCause.KEY,),
    "bucket": (ServerCause.NO_BUCKET, ServerCause.BUCKET_NAME, ServerCause.REGION),
    "write": (ServerCause.DENIED, ServerCause.SERVER_FULL),
}
UNCLEAR = (ServerCause.SERVER, S3Cause.UNSUPPORTED)  # a server may answer the trial write so, and still take uploads
SET_CLOCK = "Run `sudo timedatectl set-ntp true`, or set it with `sudo date --set 'YYYY-MM-DD HH:MM'`."


def check(settings: Settings) -> Iterator[Check]:
    bucket, trial, stored = Bucket(settings.store), made_up_photo(settings), _stored_photo(settings)
    try:
        try_writing(bucket, trial.bucket, trial.full_object)
        try_writing(bucket, trial.bucket, trial.low_object)
    except UploaderError as error:
        if error.cause in UNCLEAR and _reading(bucket, trial, stored).result == "ok":
            text = f"The bucket can be read, but a trial write got no clear answer. {error}"
            yield Check.warning("write", error.cause, text, "Take a test photo, and run `stand-uploader status`.")
        elif error.cause == ServerCause.KEY and observing.drops_port(bucket, trial.low_object):
            yield Check.of("network", "failed", observing.DROPS_PORT)
        else:
            yield _failure(error)
    else:
        yield from _writing(settings)
        yield _reading(bucket, trial, stored)
        yield from features.check(settings, bucket, trial, stored)
    if bucket.clock.skew_s is not None:
        yield _clock(bucket.clock.skew_s)


def _stored_photo(settings: Settings) -> Photo | None:
    with suppress(sqlite3.Error, UnicodeError), closing(Records.open(StateDir(settings.state_dir).records)) as records:
        return lookup.last_online(records, settings.store.bucket, settings.stand_id)
    return None


def _writing(settings: Settings) -> Iterator[Check]:
    store, proxy = settings.store, proxy_for(settings.store)
    through = f", through the proxy {proxy.netloc}" if proxy else ""
    yield Check.ok("network", f"{store.endpoint} answers{through}.")
    if store.endpoint.startswith("https:"):
        yield Check.ok("tls", "The server's certificate is trusted.")
    yield Check.ok("key", "The server accepts the key.")
    yield Check.ok("bucket", f"The bucket {store.bucket} exists.")
    yield Check.ok("write", "The key may store originals and previews.")


def _failure(error: UploaderError) -> Check:
    if isinstance(error, CertificateNotYetValid):
        text = f"The stand's clock says {time.strftime('%Y-%m-%d %H:%M')}, before the server's certificate begins."
        return Check.failed("clock", ServerCause.CLOCK, text, SET_CLOCK)
    stage = next((stage for stage, causes in STAGES.items() if error.cause in causes), "network")
    return Check.failed(stage, error.cause, str(error), error.hint)


def _reading(bucket: Bucket, trial: Photo, stored: Photo | None) -> Check:
    try:
        is_there(bucket, trial.bucket, trial.low_object, stored or trial)
    except UploaderError as error:
        text = f"{error} `verify`, KEEP_PROCESSED_DAYS and presigned guest links will not work."
        if error.cause == ServerCause.NO_READ and not stored:
            text = "Either this key may not read, or the server hides missing objects. A test photo will tell."
        return Check.warning("read", error.cause, text, error.hint)
    return Check.ok("read", "The key may read photos back.")


def _clock(skew_s: float) -> Check:
    if not (off := clock_error(skew_s)):
        return Check.ok("clock", "The stand's clock agrees with the server's.")
    text = f"The stand's clock is {off}. Uploads work, but photos may get wrong dates."
    return Check.warning("clock", ServerCause.CLOCK, text, SET_CLOCK)
