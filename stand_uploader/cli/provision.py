"""`provision`: sets up the bucket, and makes, updates or revokes the stands' keys."""

import json
import os
import re
import stat
import sys
from argparse import Namespace
from collections.abc import Iterator
from urllib.parse import urlsplit

from stand_uploader.cli.progress_bar import ProgressBar
from stand_uploader.errors import CommandCause, ServerCause, UploaderError
from stand_uploader.office import policies
from stand_uploader.office.bucket_setup import BucketSetup, Outcome
from stand_uploader.office.keys import StandKeys
from stand_uploader.s3.sdk_internals import Signer
from stand_uploader.settings import Layout, Office, Source, Store, WrongSettings, values
from stand_uploader.text import count, printable

HEARTBEAT_S = 60
MOST_GUEST_DAYS = 3650
KEYS_BY_HAND = (
    "Make a key for each stand with the server's own tools. If the server has policies for keys, use the one that "
    "`stand-uploader provision STAND_ID --policy` prints, also for keys that exist. If not, allow the key to read and "
    "write the bucket: it then reaches every stand's photos and bookings."
)


def main(arguments: Namespace, source: Source) -> int:
    office, stand_id = source.office(), arguments.stand_id
    if wrong := list(_usage_errors(arguments, office)):
        raise WrongSettings(wrong)
    if arguments.update:
        return _update(arguments, office)
    if arguments.policy:
        print(json.dumps(policies.for_stand(office.store.bucket, stand_id, on_minio=False), indent=2))
    elif arguments.revoke:
        StandKeys(office.store).revoke(stand_id)
        _say(f"Stand {stand_id} is shut out. Its photos stay in the bucket.")
    else:
        _make_key(arguments, office)
    return 0


def _make_key(arguments: Namespace, office: Office) -> None:
    stand_id = arguments.stand_id
    keys = StandKeys(office.store)  # first, so that a key without admin rights changes nothing
    outcome = _set_up_bucket(arguments, office, on_minio=True)
    _make_output_private()
    text = env_file(stand_id, keys.renew(stand_id), office.layout, is_public=outcome.has_public_previews)
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()
    old_key = " Its old one no longer works." if stand_id in keys.stand_ids else ""
    _say(f"Stand {stand_id} has a new key.{old_key}", *(f"Warning: {each}" for each in outcome.by_hand))
    _say(*_warnings(office))


def _update(arguments: Namespace, office: Office) -> int:
    """Fails only if MinIO's keys could not be updated. What another server lacks is no failure."""
    keys, on_minio = None, True
    try:
        keys = StandKeys(office.store)
    except UploaderError as error:
        if error.cause not in (CommandCause.NOT_MINIO, ServerCause.DENIED):
            raise
        on_minio = error.cause == ServerCause.DENIED  # the admin API is there, but not for this key
    outcome = _set_up_bucket(arguments, office, on_minio=on_minio)
    if keys:
        with ProgressBar("Updating rights", len(keys.stand_ids)) as progress:
            for done, stand_id in enumerate(keys.stand_ids, 1):
                keys.update_rights(stand_id)
                progress.show(done, len(keys.stand_ids))
        outcome.done.append(f"Updated the rights of {count(len(keys.stand_ids), 'stand')}. No key has changed.")
    elif on_minio:
        outcome.by_hand.append("Run this again with a key that has MinIO's admin rights, to update the stands' rights.")
    else:
        outcome.by_hand.append(KEYS_BY_HAND)
    if outcome.has_public_previews:
        outcome.done.append(f"Previews are public, for stands with GUEST_BASE_URL={_bucket_url(office.store)}")
    _print_outcome(office.store.bucket, outcome)
    return 1 if on_minio and not keys else 0


def _print_outcome(bucket: str, outcome: Outcome) -> None:
    print(f"The bucket {bucket} is {'partly set up' if outcome.by_hand else 'set up'}.")
    for step in outcome.done:
        print(f"- {printable(step)}")
    if outcome.by_hand:
        print("\nLeft to do by hand:")
    for step in outcome.by_hand:
        print(f"- {printable(step)}")


def _set_up_bucket(arguments: Namespace, office: Office, *, on_minio: bool) -> Outcome:
    setup = BucketSetup(office, on_minio=on_minio)
    return setup.run(guest_days=arguments.guest_days, open_previews=arguments.public_previews)


def _make_output_private() -> None:
    """The shell makes the file of `> s1.env` readable by everyone."""
    descriptor = sys.stdout.fileno()
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        try:
            os.fchmod(descriptor, 0o600)
        except OSError as error:
            _say(f"Warning: the file could not be made private ({error.strerror}). Others may read the key in it.")


def env_file(stand_id: str, store: Store, layout: Layout, *, is_public: bool) -> str:
    """Without the office's EVENT, so that a new key never moves a stand to another event."""
    settings = {
        "STAND_ID": stand_id,
        "MINIO_ENDPOINT": store.endpoint,
        "MINIO_ACCESS_KEY": store.access_key,
        "MINIO_SECRET_KEY": store.secret_key,
        "MINIO_BUCKET": store.bucket,
        "MINIO_REGION": store.region,
        "MINIO_CA_FILE": store.ca_file,
        "FULL_PREFIX": layout.full_prefix,
        "LOW_PREFIX": layout.low_prefix,
        "GUEST_BASE_URL": is_public and _bucket_url(store),
        "HEARTBEAT_S": HEARTBEAT_S,
    }
    return "".join(f"{name}={_quoted(str(value))}\n" for name, value in settings.items() if value)


def _bucket_url(store: Store) -> str:
    return Signer(store).url(store.bucket, None).geturl().rstrip("/") + "/"


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"[\w./:-]+", text) else "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def _usage_errors(arguments: Namespace, office: Office) -> Iterator[str]:
    if arguments.update == (arguments.stand_id is not None):
        yield "STAND_ID and --update: give one or the other"
    elif not arguments.update:
        try:
            values.stand_id(arguments.stand_id)
        except ValueError as wanted:
            yield f"STAND_ID: {wanted}"
    options = ("revoke", "policy", "update", "public_previews", "guest_days")
    given = [f"--{option.replace('_', '-')}" for option in options if getattr(arguments, option)]
    if (arguments.revoke or arguments.policy) and len(given) > 1:
        yield f"{given[0]} and {given[1]}: give one or the other"
    if arguments.guest_days is not None and not 1 <= arguments.guest_days <= MOST_GUEST_DAYS:
        yield f"--guest-days: must be a whole number from 1 to {MOST_GUEST_DAYS}"
    if arguments.public_previews and policies.could_mix_originals_with_previews(office.layout):
        yield "FULL_PREFIX and LOW_PREFIX: neither may end in the other, or --public-previews would open originals"
    if (
        arguments.policy
        and arguments.stand_id
        and policies.could_close_guest_pages(arguments.stand_id, office.layout.low_prefix)
    ):
        yield "STAND_ID: may not be the same as LOW_PREFIX, or public previews would close this stand's guest pages"


def _warnings(office: Office) -> Iterator[str]:
    url = urlsplit(office.store.endpoint)
    if re.fullmatch(r"localhost|127\.[\d.]+|::1", url.hostname or ""):
        yield "Warning: MINIO_ENDPOINT means this computer. Give the stand an address that it can reach."
    elif url.scheme == "http":
        yield "Warning: MINIO_ENDPOINT is plain http, so anyone on the venue's Wi-Fi can see the photos."
    if office.store.ca_file:
        yield f"Copy {printable(office.store.ca_file)} to the stand, and set MINIO_CA_FILE to its place there."


def _say(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)
