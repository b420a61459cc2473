"""Records what release 1 writes, so that later releases can be tested against it. It needs root.

    unshare --mount --uts python -m tests.formats.freeze RELEASE/.venv/bin/stand-uploader tests/formats/v1

In its own namespaces it hides /srv and renames the host, so nothing of this machine gets into the files.
"""

import gzip
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.support import frozen, photos
from tests.support import stand as stand_module
from tests.support.minio_server import MinioServer
from tests.support.office import Office
from tests.support.proxy import Proxy, s3_error
from tests.support.stand import Stand


def hide_this_machine():
    assert os.readlink("/proc/self/ns/mnt") != os.readlink(f"/proc/{os.getppid()}/ns/mnt"), __doc__
    assert os.readlink("/proc/self/ns/uts") != os.readlink(f"/proc/{os.getppid()}/ns/uts"), __doc__
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/srv"], check=True)
    socket.sethostname("garden-pi")


def main(command, target):
    hide_this_machine()
    stand_module.COMMAND = command
    with MinioServer(Path("/srv/minio")) as server, Proxy(server.port) as proxy:
        office = Office(Path("/srv/back-office"), server, frozen.BUCKET)
        office.configure(EVENT=frozen.EVENT)
        key = office.provision("s1", "--public-previews")
        store_under_reserved_names(server, key)
        frozen.ROOT.mkdir()
        with Stand(frozen.ROOT, server, frozen.BUCKET, **key | {"MINIO_ENDPOINT": proxy.url}) as stand:
            work_an_evening(stand, proxy)
        assert office.run("export", target / "export", "--event", frozen.EVENT, env={"TZ": "UTC"}).returncode == 0
        save_stand(target / "stand")
        save_bucket(server, key, target / "bucket")


def shoot(stand, folder, name, label=None):
    label = label or name
    draft = stand.drop("draft", frozen.photo(label), stand.root)
    os.utime(draft, (frozen.made_at(label),) * 2)
    draft.rename(folder / name)


def store_under_reserved_names(server, key):
    for event in frozen.RESERVED_EVENTS:
        (root := Path("/srv", event)).mkdir()
        stand = Stand(root, server, frozen.BUCKET, **key | {"EVENT": event, "HEARTBEAT_S": None})
        shoot(stand, stand.inbox, f"{event}.jpg")
        assert stand.run("run", "--once").returncode == 0


def work_an_evening(stand, proxy):
    """It ends with a pulled plug, during an outage."""
    (kept := stand.root / "kept").mkdir()
    stand.configure(WATCH2_DIR=kept, WATCH2_KEEP="true", READY_TIMEOUT_S=1, HEARTBEAT_S=1, SWEEP_INTERVAL_S=1)
    stand.start()
    shoot(stand, stand.inbox, "stored.jpg")
    shoot(stand, kept, "kept-stored.jpg")
    for folder, name in ((stand.inbox, "broken.jpg"), (kept, "kept-broken.jpg")):
        stand.drop(name, photos.jpeg(99, (32, 24))[:400], folder)
    stand.until_status(stored=2, failed=2, waiting=0)

    proxy.set(s3_error(403, "AccessDenied"), only=f"/{frozen.EVENT}/")
    stand.stop()
    stand.configure(SWEEP_INTERVAL_S=3600)
    stand.start()
    shoot(stand, stand.inbox, "refused.jpg")
    stand.until_status(failed=3, waiting=0)
    stand.until(lambda: json.loads(stand.get("status/s1.json").data)["failed"] == 3)

    proxy.down()
    shots = [(stand.inbox, "capt.jpg", "overwritten.jpg"), (stand.inbox, "capt.jpg", "waiting.jpg")]
    for number, shot in enumerate([*shots, (kept, "kept-waiting.jpg")], 1):
        shoot(stand, *shot)
        stand.until(lambda number=number: sum(name.endswith(".copy") for name in stand.copies()) == number)
    stand.until_status(waiting=3, link="down")


def save_stand(target):
    """The database is saved as SQL, which a reviewer can read. The link in refusals/ is made anew on restoring."""
    skipped = shutil.ignore_patterns("records.db*", "service.log", "stand.env", "refusals")
    shutil.copytree(frozen.ROOT, target, ignore=skipped)
    (target / "state/records.sql").write_text(as_sql(frozen.ROOT / "state/records.db"))


def as_sql(path):
    with closing(sqlite3.connect(path)) as database:
        names = ("user_version", "journal_mode")
        pragmas = [f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
        return "\n".join([*database.iterdump(), *pragmas, ""])


def save_file(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    if len(data) > 2**15:
        path, data = path.with_name(f"{path.name}.gz"), gzip.compress(data, mtime=0)
    path.write_bytes(data)


def save_bucket(server, key, target):
    metadata = {}
    for name in server.names(frozen.BUCKET):
        stored = server.get(frozen.BUCKET, name)
        save_file(target / "objects" / name, stored.data)
        headers = {header.lower(): value for header, value in stored.headers.items()}
        metadata[name] = {each: headers[each] for each in headers if each.startswith(("x-amz-meta-", "content-type"))}
    policy_name = json.loads(server.admin.user_info(key["MINIO_ACCESS_KEY"]))["policyName"]
    documents = {
        "metadata.json": metadata,
        "bucket-policy.json": json.loads(server.client.get_bucket_policy(frozen.BUCKET)),
        "key-policy.json": {policy_name: json.loads(server.admin.policy_info(policy_name))},
    }
    for name, document in documents.items():
        (target / name).write_text(json.dumps(document, indent=1) + "\n")
    for name in ("lifecycle", "versioning"):
        (target / f"{name}.xml").write_bytes(frozen.configure_bucket(server, frozen.BUCKET, "GET", name) + b"\n")
    printed = "".join(f"{name}={value}\n" for name, value in (key | {"MINIO_SECRET_KEY": "not-a-secret"}).items())
    (target / "s1.env").write_text(printed.replace(server.url, frozen.ENDPOINT))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).absolute())
