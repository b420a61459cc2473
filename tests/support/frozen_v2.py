"""Puts back what release 2 wrote in one evening: a stand's disk, the bucket, and export folders.

tests/formats/freeze_v2.py recorded them, and tells what happened to each photo. Only the root folder, the bucket's
name and the server's address are changed. Unfinished multipart uploads cannot be put back, so they seem expired.
"""

import gzip
import hashlib
import io
import json
import os
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

from tests.support import frozen
from tests.support.frozen import BUCKET, ENDPOINT, ROOT

V2 = Path(__file__).parents[1] / "formats/v2"
HASHED_PATHS = ("inbox", "stand.env", "earlier-state", "state")  # state folders have entries named after these
OF_THAT_DISK = ("disks.v1", ".disk", "given-up.webp")  # known by a mount point or an inode, which cannot be put back


def read(path):
    """Large files are mostly zeros, and are kept compressed."""
    return path.read_bytes() if path.exists() else gzip.decompress(path.with_name(f"{path.name}.gz").read_bytes())


def photo(label):
    return read(V2 / "photos" / f"{label}.jpg")


def facts(label):
    """The photo's `key`, and the `link` that its guest was given."""
    return json.loads((V2 / "photos.json").read_text())[label]


def link(label, server, bucket):
    return facts(label)["link"].replace(ENDPOINT, server.url).replace(BUCKET, bucket)


def restore_export(name, folder):
    for relative, data, date in _saved_files(V2 / "exports" / name):
        _write(folder / relative, data, date)
    return folder


def restore_stand(stand, leave_out=OF_THAT_DISK):
    """A stand that lost power in an outage. As after a backup, inodes differ."""
    renamed = {BUCKET: stand.bucket, str(ROOT): str(stand.root), ENDPOINT: stand.server.url}
    renamed[bytes(ROOT).hex().upper()] = bytes(stand.root).hex().upper()
    renamed[f"{zlib.crc32(bytes(ROOT / 'inbox/failed')):08x}"] = f"{zlib.crc32(bytes(stand.failed)):08x}"
    for name in HASHED_PATHS:
        before, after = (hashlib.sha256(bytes(root / name)).hexdigest()[:16] for root in (ROOT, stand.root))
        renamed[before] = after

    def here(data):
        for before, after in renamed.items():
            data = data.replace(before.encode(), after.encode())
        return data

    def place(relative):
        (path := stand.root / here(relative.encode()).decode()).parent.mkdir(parents=True, exist_ok=True)
        return path

    for relative, data, date in _saved_files(V2 / "stand"):
        if relative.endswith(leave_out):
            continue
        if relative.endswith(".sql"):
            with closing(sqlite3.connect(place(relative).with_suffix(".db"))) as database:
                database.executescript(here(data).decode())
        else:
            _write(place(relative), here(data), date)
    for relative, target in json.loads((V2 / "stand.json").read_text())["links"].items():
        if not relative.endswith(leave_out):
            place(relative).symlink_to(here(target.encode()).decode())


def restore_bucket(server, bucket):
    """Fills an empty bucket, and sets it up as `provision` did."""

    def text(name):
        return (V2 / "bucket" / name).read_text().replace(BUCKET, bucket)

    for name in ("versioning", "lifecycle"):
        frozen.configure_bucket(server, bucket, "PUT", name, text(f"{name}.xml").encode())
    server.client.set_bucket_policy(bucket, text("bucket-policy.json"))
    for name, metadata in json.loads(text("metadata.json")).items():
        data = read(V2 / "bucket/objects" / name)
        server.client.put_object(bucket, name, io.BytesIO(data), len(data), metadata.pop("content-type"), metadata)


def restore_access_key(server, bucket):
    """The settings for an access key with the rights that release 2 gave stand s1."""
    return frozen.restore_access_key(V2, server, bucket)


def _saved_files(folder):
    """git keeps no dates, so they are in a file beside the folder."""
    for relative, date in json.loads(folder.with_suffix(".json").read_text())["dates"].items():
        yield relative, read(folder / relative), date


def _write(path, data, date_ns):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    os.utime(path, ns=(date_ns, date_ns))
