"""Puts back what release 1 wrote: a stand's disk, a provisioned bucket with its key, and an export folder.

tests/formats/freeze.py recorded them. Only the root folder, the bucket's name and the server's address are changed.
"""

import base64
import hashlib
import io
import json
import os
import secrets
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

from dotenv import dotenv_values

from tests.support import photos
from tests.support.office import NOON_MS

V1 = Path(__file__).parents[1] / "formats/v1"
ROOT, BUCKET, ENDPOINT, EVENT = Path("/srv/frozen-stand"), "frozen-bucket", "https://photos.example", "smith"
RESERVED_EVENTS = ("guests", "office", "pieces")  # release 1 allowed these, and the bucket has a photo in each
STORED = ("stored.jpg", "kept-stored.jpg")
# In failed/; in its safety copy alone; in the inbox as capt.jpg; in the kept folder.
UNSTORED = ("refused.jpg", "overwritten.jpg", "waiting.jpg", "kept-waiting.jpg")
BROKEN = ("broken.jpg", "kept-broken.jpg")
LABELS = (*STORED, *UNSTORED, *(f"{event}.jpg" for event in RESERVED_EVENTS))


def photo(label):
    """The bytes of one of LABELS."""
    path = V1 / "photos" / label
    if not path.exists():  # only while freezing
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(photos.jpeg(LABELS.index(label), (32, 24)))
    return path.read_bytes()


def made_at(label):
    return NOON_MS / 1000 + 60 * LABELS.index(label)


def heartbeat():
    return (V1 / "bucket/objects/status/s1.json").read_bytes()


def restore_export(folder):
    """The export of the two STORED photos, made in UTC."""
    shutil.copytree(V1 / "export", folder, dirs_exist_ok=True)
    _restore_dates(folder)
    return folder


def restore_stand(stand):
    """A stand that lost power in an outage, with WATCH2_DIR as a kept folder. As after a backup, inodes differ."""
    old, new, kept = bytes(ROOT), bytes(stand.root), stand.root / "kept"
    shutil.copytree(V1 / "stand", stand.root, dirs_exist_ok=True)
    _restore_dates(stand.root)
    for path in [*stand.root.rglob("*.json"), *stand.root.rglob("*.copy"), stand.state / "records.sql"]:
        path.write_bytes(path.read_bytes().replace(old, new).replace(BUCKET.encode(), stand.bucket.encode()))
    with closing(sqlite3.connect(stand.state / "records.db")) as database:
        sql = (stand.state / "records.sql").read_text()
        database.executescript(sql.replace(old.hex().upper(), new.hex().upper()))
    (stand.state / "records.sql").unlink()

    (stand.state / "buckets" / BUCKET).rename(stand.state / "buckets" / stand.bucket)
    for name in ("inbox", "kept"):
        before, after = (hashlib.sha256(bytes(root / name)).hexdigest()[:16] for root in (ROOT, stand.root))
        if (stand.state / "folders" / before).exists():
            (stand.state / "folders" / before).rename(stand.state / "folders" / after)
    (stand.state / "refusals").mkdir()
    (stand.state / "refusals" / f"{zlib.crc32(bytes(stand.failed)):08x}").symlink_to(stand.failed)
    stand.configure(EVENT=EVENT, WATCH2_DIR=kept, WATCH2_KEEP="true")


def restore_bucket(server, bucket):
    """Fills an empty bucket as `provision s1 --public-previews` and that stand left it. Returns the stand's key."""

    def read(name):
        return (V1 / "bucket" / name).read_text().replace(BUCKET, bucket).replace(ENDPOINT, server.url)

    for name in ("versioning", "lifecycle"):
        configure_bucket(server, bucket, "PUT", name, read(f"{name}.xml").encode())
    server.client.set_bucket_policy(bucket, read("bucket-policy.json"))
    for name, metadata in json.loads(read("metadata.json")).items():
        data = (V1 / "bucket/objects" / name).read_bytes()
        server.client.put_object(bucket, name, io.BytesIO(data), len(data), metadata.pop("content-type"), metadata)
    return restore_access_key(V1, server, bucket)


def restore_access_key(release, server, bucket):
    def read(name):
        return (release / "bucket" / name).read_text().replace(BUCKET, bucket).replace(ENDPOINT, server.url)

    key = dotenv_values(stream=io.StringIO(read("s1.env"))) | {"MINIO_SECRET_KEY": secrets.token_hex(20)}
    [(policy_name, policy)] = json.loads(read("key-policy.json")).items()
    server.admin.user_add(key["MINIO_ACCESS_KEY"], key["MINIO_SECRET_KEY"])
    server.admin.policy_add(policy_name, policy=policy)
    server.admin.policy_set(policy_name, user=key["MINIO_ACCESS_KEY"])
    return key


def configure_bucket(server, bucket, method, what, xml=None):
    """As raw XML, because the SDK's classes drop what they do not know."""
    headers = {"Content-MD5": base64.b64encode(hashlib.md5(xml).digest()).decode()} if xml else None
    return server.client._execute(method, bucket, body=xml, headers=headers, query_params={what: ""}).data


def _restore_dates(folder):
    """git does not keep them."""
    dates = {photo(label): made_at(label) for label in LABELS}
    for path in folder.rglob("*.jpg"):
        if date := dates.get(path.read_bytes()):
            os.utime(path, (date, date))
