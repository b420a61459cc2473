"""Sets up the bucket, and makes, updates or revokes the stands' access keys.

Each function raises WrongSettings for wrong input, before it changes anything, and otherwise UploaderError.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from stand_uploader.errors import CommandCause, ServerCause, UploaderError
from stand_uploader.office import policies
from stand_uploader.office.bucket_setup import BucketSetup, Outcome
from stand_uploader.office.keys import StandKeys
from stand_uploader.protocol import layout
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3 import observing
from stand_uploader.s3.admin import Policy
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.errors import S3Cause
from stand_uploader.s3.sdk_internals import Signer
from stand_uploader.settings import Layout, Office, Store, WrongSettings, values
from stand_uploader.text import count

HEARTBEAT_S = 60
MOST_GUEST_DAYS = 3650
KEYS_BY_HAND = (
    "Make an access key for each stand with the server's own tools. If the server has policies, use the one that "
    "`stand-uploader provision STAND_ID --policy` prints, also for access keys that exist. If not, allow it to read "
    "and write the bucket. On the stand, `doctor` says whether it reaches other stands' photos."
)


@dataclass(frozen=True)
class NewKey:
    env_file: str = field(repr=False)  # holds the secret, which the office keeps nowhere
    replaced: bool  # whether an earlier access key has stopped working
    notes: list[str]


def make_key(office: Office, stand_id: str, *, guest_days: int | None = None, public_previews: bool = False) -> NewKey:
    """Sets up the bucket too. Any access key that the stand had stops working."""
    _check(office, stand_id, guest_days, public_previews)
    keys = StandKeys(office.store)  # first, so that an office without admin rights changes nothing
    outcome = _set_up(office, guest_days, public_previews, on_minio=True)
    store = keys.renew(stand_id)
    text = env_file(stand_id, store, office.layout, is_public=outcome.has_public_previews)
    warnings = [*_try_key(stand_id, store, office.layout), *outcome.by_hand]
    notes = [*(f"Warning: {each}" for each in warnings), *_notes_on_address(office.store)]
    return NewKey(text, stand_id in keys.stand_ids, notes)


def revoke(office: Office, stand_id: str) -> None:
    _check(office, stand_id)
    StandKeys(office.store).revoke(stand_id)


def stands_with_keys(office: Office) -> list[str]:
    return StandKeys(office.store).stand_ids


def policy_for(office: Office, stand_id: str) -> Policy:
    """For an access key that is made by hand, on a server other than MinIO."""
    _check(office, stand_id)
    if policies.could_close_guest_pages(stand_id, office.layout.low_prefix):
        raise WrongSettings(
            ["STAND_ID: may not be the same as LOW_PREFIX, or public previews would close this stand's guest pages"]
        )
    return policies.for_stand(office.store.bucket, stand_id, on_minio=False)


def update(
    office: Office,
    *,
    guest_days: int | None = None,
    public_previews: bool = False,
    show_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Outcome:
    """Brings the bucket and every stand's rights up to this release, on any server. No access key changes."""
    _check(office, None, guest_days, public_previews)
    try:
        keys = StandKeys(office.store)
    except UploaderError as error:
        if error.cause not in (CommandCause.NOT_MINIO, ServerCause.DENIED, S3Cause.ADMIN_CLOSED):
            raise
        is_closed = error.cause == S3Cause.ADMIN_CLOSED
        on_minio = observing.is_minio(Bucket(office.store)) if is_closed else error.cause == ServerCause.DENIED
        outcome = _set_up(office, guest_days, public_previews, on_minio=on_minio)
        outcome.has_stale_rights = on_minio
        how = error.hint if is_closed else "Use an access key that has MinIO's admin rights."
        outcome.by_hand.append(f"Run this again to update the stands' rights. {how}" if on_minio else KEYS_BY_HAND)
    else:
        outcome = _set_up(office, guest_days, public_previews, on_minio=True)
        for done, stand_id in enumerate(keys.stand_ids, 1):
            keys.update_rights(stand_id)
            show_progress(done, len(keys.stand_ids))
        outcome.done.append(f"Updated the rights of {count(len(keys.stand_ids), 'stand')}. No access key has changed.")
    if outcome.has_public_previews:
        outcome.done.append(f"Previews are public, for stands with GUEST_BASE_URL={_bucket_url(office.store)}")
    return outcome


def env_file(stand_id: str, store: Store, prefixes: Layout, *, is_public: bool) -> str:
    """Without the office's EVENT, so that a new access key never moves a stand to another event."""
    settings = {
        "STAND_ID": stand_id,
        "MINIO_ENDPOINT": store.endpoint,
        "MINIO_ACCESS_KEY": store.access_key,
        "MINIO_SECRET_KEY": store.secret_key,
        "MINIO_BUCKET": store.bucket,
        "MINIO_REGION": store.region,
        "MINIO_CA_FILE": store.ca_file,
        "FULL_PREFIX": prefixes.full_prefix,
        "LOW_PREFIX": prefixes.low_prefix,
        "GUEST_BASE_URL": is_public and _bucket_url(store),
        "HEARTBEAT_S": HEARTBEAT_S,
    }
    return "".join(f"{name}={_quoted(str(value))}\n" for name, value in settings.items() if value)


def _check(office: Office, stand_id: str | None, guest_days: int | None = None, public_previews: bool = False) -> None:
    wrong = []
    if stand_id is not None:
        try:
            values.stand_id(stand_id)
        except ValueError as wanted:
            wrong.append(f"STAND_ID: {wanted}")
    if guest_days is not None and not 1 <= guest_days <= MOST_GUEST_DAYS:
        wrong.append(f"--guest-days: must be a whole number from 1 to {MOST_GUEST_DAYS}")
    if public_previews and policies.could_mix_originals_with_previews(office.layout):
        wrong.append(
            "FULL_PREFIX and LOW_PREFIX: neither may end in the other, or --public-previews would open originals"
        )
    if wrong:
        raise WrongSettings(wrong)


def _set_up(office: Office, guest_days: int | None, public_previews: bool, *, on_minio: bool) -> Outcome:
    outcome = BucketSetup(office, on_minio=on_minio).run(guest_days=guest_days, open_previews=public_previews)
    bucket, problems = Bucket(office.store), []
    if observing.caches_signed_answers(bucket, f"{layout.PIECES}missing"):
        problems.append(observing.CACHES)
    is_exposed = office.store.endpoint.startswith("https:") or not _is_this_computer(office.store)
    if on_minio and is_exposed and observing.passes_unsigned_trailers(bucket):
        problems.append(observing.UNGUARDED)
    outcome.by_hand[:0] = [f"{problem.text} {problem.fix}" for problem in problems]
    return outcome


def _try_key(stand_id: str, store: Store, prefixes: Layout) -> Iterator[str]:
    """Gives a warning, and never an error: the old access key is gone, so the new one must still be handed out."""
    where = stand_id, store.bucket, layout.UNSORTED, prefixes.full_prefix, prefixes.low_prefix
    try:
        if problem := observing.lack_of_confinement(Bucket(store), Photo("0" * 64, 0, "jpg", 0, "", "", *where)):
            yield f"{problem.text} {problem.fix}"
    except UploaderError as error:
        yield f"The new access key could not be tried. {error} Run `doctor` on the stand."


def _notes_on_address(store: Store) -> Iterator[str]:
    if _is_this_computer(store):
        yield "Warning: MINIO_ENDPOINT means this computer. Give the stand an address that it can reach."
    elif store.endpoint.startswith("http:"):
        yield "Warning: MINIO_ENDPOINT is plain http, so anyone on the venue's Wi-Fi can see the photos."
    if store.ca_file:
        yield f"Copy {store.ca_file} to the stand, and set MINIO_CA_FILE to its place there."


def _is_this_computer(store: Store) -> bool:
    return bool(re.fullmatch(r"localhost|127\.[\d.]+|::1", urlsplit(store.endpoint).hostname or ""))


def _bucket_url(store: Store) -> str:
    return Signer(store).url(store.bucket, None).geturl().rstrip("/") + "/"


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"[\w./:-]+", text) else "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"
