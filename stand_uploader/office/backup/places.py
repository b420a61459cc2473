"""The places that a backup copies between. rclone does the copying: it checks each copy, and keeps the metadata."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Self

from stand_uploader.errors import Cause, UploaderError
from stand_uploader.s3.objects import Objects
from stand_uploader.settings import Source, Store, WrongSettings

NO_SUCH_FOLDER = 3  # rclone's exit status
# One PUT for each object, so that its ETag stays the MD5 by which a stand's `verify` knows it.
S3_OPTIONS = {"type": "s3", "provider": "Other", "no_check_bucket": "true", "upload_cutoff": "5G"}


class BackupCause(Cause):
    RCLONE = "rclone"
    WRONG_PLACE = "wrong-place"
    SERVER_LOST_OBJECTS = "server-lost-objects"


@dataclass(frozen=True)
class Place:
    """A folder on a disk, or in a bucket. Names are relative to it."""

    path: str  # as rclone writes it
    store: Store | None = None
    remote: Mapping[str, str] = field(default_factory=dict, repr=False)  # rclone's settings, with the secret

    @classmethod
    def bucket(cls, role: str, store: Store) -> Self:
        options = S3_OPTIONS | {
            "endpoint": store.admin_endpoint or store.endpoint,  # where there is a way past the proxy, it is faster
            "region": store.region,
            "access_key_id": store.access_key,
            "secret_access_key": store.secret_key,
        }
        remote = {f"RCLONE_CONFIG_{role}_{name}".upper(): value for name, value in options.items()}
        proxies = {name: value for name, value in asdict(store.proxies).items() if value}
        return cls(f"{role}:{store.bucket}", store, remote | proxies)

    @classmethod
    def named(cls, given: Path, server: Store) -> Self:
        """`given` is a folder, or the env file of a second bucket."""
        if given.is_file():
            store = Source(given, {}).office().store
            if (store.endpoint, store.bucket) == (server.endpoint, server.bucket):
                raise WrongSettings([f"{given}: names the office's own bucket"])
            return cls.bucket("backup", store)
        if not given.is_dir():
            raise WrongSettings([f"{given}: is neither a folder nor an env file. Is its disk mounted?"])
        if sys.platform != "linux":
            raise WrongSettings([f"{given}: a backup in a folder needs Linux. Use a second bucket."])
        return cls(str(given.resolve()))

    def __truediv__(self, folder: str) -> Self:
        return replace(self, path=f"{self.path}/{folder}")

    def require_writable(self) -> None:
        """A disk keeps an object's metadata as extended attributes, and rclone goes on without them if it cannot."""
        if sys.platform == "linux" and not self.store:
            if os.stat(self.path).st_uid != os.geteuid():
                hint = "Run it as that user. On a server, that is `sudo systemctl start stand-server-backup`."
                raise UploaderError(BackupCause.WRONG_PLACE, f"{self.path} belongs to another user.", hint)
            try:
                os.setxattr(self.path, "user.stand-uploader", b"backup")
            except OSError as error:
                text = f"{self.path} cannot keep the photos' names and times: {error.strerror}."
                raise UploaderError(BackupCause.WRONG_PLACE, text, "Use a writable ext4, XFS or Btrfs disk.") from None

    def listing(self) -> dict[str, float]:
        """When each object was written."""
        listed = _rclone("lsjson", [self], "--recursive", "--files-only", "--no-mimetype", "--use-server-modtime")
        return {
            each["Path"]: datetime.fromisoformat(each["ModTime"]).timestamp() for each in json.loads(listed or "[]")
        }

    def copy_to(self, target: "Place", names: Collection[str]) -> None:
        """A name that has gone meanwhile is skipped."""
        options = ["--metadata", "--ignore-times", "--no-traverse", "--transfers=8"]
        if not target.store:  # rclone would take these from the metadata, which a stand wrote
            options += [f"--metadata-set={each}" for each in ("mode=600", f"uid={os.geteuid()}", f"gid={os.getegid()}")]
        if names:
            _rclone("copy", [self, target], *options, names=names)

    def delete(self, names: Collection[str]) -> None:
        """For good: a bucket that keeps old versions loses those too."""
        if names:
            _rclone("delete", [self], names=names)
        if self.store:
            objects, folder = Objects(self.store), self.path.partition("/")[2]
            objects.delete([each for each in objects.listing(f"{folder}/", versions=True) if not each.is_current])
        elif names:
            _rclone("rmdirs", [self], "--leave-root")  # an event's folder tells the client's name

    def read(self) -> bytes:
        """This place as a small file. Empty if there is none."""
        return _rclone("cat", [self])

    def write(self, data: bytes) -> None:
        """On a disk, whatever was copied before is flushed first."""
        if not self.store:
            os.sync()
        _rclone("rcat", [self], data=data)


def _rclone(
    command: str, places: list[Place], *options: str, names: Collection[str] | None = None, data: bytes = b""
) -> bytes:
    if not (program := shutil.which("rclone")):
        raise UploaderError(BackupCause.RCLONE, "rclone is not installed.", "Install rclone 1.60 or later.")
    argv = [
        program,
        command,
        *(each.path for each in places),
        *options,
        "--config=",
        "--quiet",
        "--low-level-retries=3",
    ]
    if names is not None:
        argv, data = [*argv, "--files-from-raw=-"], "".join(f"{name}\n" for name in names).encode()
    # Settings go in the environment, which other users cannot read. The owner's own for rclone must not apply.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("RCLONE_", "AWS_"))}
    env |= {name: value for each in places for name, value in each.remote.items()}
    with tempfile.TemporaryDirectory() as folder:
        if ca_files := [each.store.ca_file for each in places if each.store and each.store.ca_file]:
            (authorities := Path(folder, "ca.pem")).write_bytes(b"\n".join(each.read_bytes() for each in ca_files))
            env["SSL_CERT_FILE"] = str(authorities)
        done = subprocess.run(argv, input=data, env=env, capture_output=True)
    if done.returncode == NO_SUCH_FOLDER and command in ("lsjson", "cat"):
        return b""
    if done.returncode:
        why = "no reason given"
        with suppress(IndexError):
            why = done.stderr.decode(errors="replace").strip().splitlines()[-1]
        hint = "Check that the backup's disk or bucket can be reached and has room, then try again."
        raise UploaderError(BackupCause.RCLONE, f"rclone {command} failed: {why[:500]}", hint)
    return done.stdout
