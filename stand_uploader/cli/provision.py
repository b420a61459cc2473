"""`provision`: the bucket, a key for one stand, and that stand's env file on standard output."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from urllib.parse import urlsplit

from stand_uploader.office import heartbeat, policies
from stand_uploader.office.keys import StandKeys
from stand_uploader.s3.admin import Admin
from stand_uploader.settings import Layout, Office, Source, Store, WrongSettings, values
from stand_uploader.text import printable

HEARTBEAT_S = 60
OLD_VERSION_DAYS = 30


def main(arguments: Namespace, source: Source) -> int:
    office, stand_id = source.office(), arguments.stand_id
    if wrong := list(_faults(arguments, office)):
        raise WrongSettings(wrong)
    admin = Admin(office.store)
    keys = StandKeys(admin, office.store, stand_id)  # first, so that a key without admin rights changes nothing
    if arguments.revoke:
        keys.revoke()
        _say(f"Stand {stand_id} is shut out. Its photos stay in the bucket.")
        return 0
    is_public = _prepare_bucket(admin, office, open_previews=arguments.public_previews)
    sys.stdout.buffer.write(env_file(stand_id, keys.renew(), office.layout, is_public=is_public).encode())
    sys.stdout.flush()
    _say(f"Stand {stand_id} has a new key." + " Its old one no longer works." * bool(keys.former), *_cautions(office))
    return 0


def env_file(stand_id: str, store: Store, layout: Layout, *, is_public: bool) -> str:
    settings = {
        "STAND_ID": stand_id,
        "MINIO_ENDPOINT": store.endpoint,
        "MINIO_ACCESS_KEY": store.access_key,
        "MINIO_SECRET_KEY": store.secret_key,
        "MINIO_BUCKET": store.bucket,
        "MINIO_REGION": store.region,
        "MINIO_CA_FILE": store.ca_file,
        "EVENT": layout.event,
        "FULL_PREFIX": layout.full_prefix,
        "LOW_PREFIX": layout.low_prefix,
        "GUEST_BASE_URL": is_public and f"{store.endpoint}/{store.bucket}/",
        "HEARTBEAT_S": HEARTBEAT_S,
    }
    return "".join(f"{name}={_quoted(str(value))}\n" for name, value in settings.items() if value)


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"[\w./:-]+", text) else "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def _faults(arguments: Namespace, office: Office) -> Iterator[str]:
    try:
        values.stand_id(arguments.stand_id)
    except ValueError as wanted:
        yield f"STAND_ID: {wanted}"
    if arguments.public_previews and arguments.revoke:
        yield "--public-previews and --revoke: give one or the other"
    if arguments.public_previews and policies.could_mix_originals_with_previews(office.layout):
        yield "FULL_PREFIX and LOW_PREFIX: neither may end in the other, or --public-previews would open originals"


def _prepare_bucket(admin: Admin, office: Office, *, open_previews: bool) -> bool:
    """Says whether previews are public, now or from before."""
    admin.make_bucket()
    if not admin.keep_versions(except_of=heartbeat.object_name("*")):
        _say("Warning: this bucket keeps a version of every heartbeat, as buckets with object locking do.")
    admin.expire_old_versions(after_days=OLD_VERSION_DAYS)
    policy = admin.bucket_policy()
    if open_previews:
        policy = policies.with_public_previews(policy, office.store.bucket, office.layout.low_prefix)
        admin.set_bucket_policy(policy)
    return policies.has_public_previews(policy, office.layout.low_prefix)


def _cautions(office: Office) -> Iterator[str]:
    url = urlsplit(office.store.endpoint)
    if re.fullmatch(r"localhost|127\.[\d.]+|::1", url.hostname or ""):
        yield "Warning: MINIO_ENDPOINT means this computer. Give the stand an address that it can reach."
    elif url.scheme == "http":
        yield "Warning: MINIO_ENDPOINT is plain http, so anyone on the venue's Wi-Fi can see the photos."
    if office.store.ca_file:
        yield f"Copy {printable(office.store.ca_file)} to the stand, and set MINIO_CA_FILE to its place there."


def _say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)
