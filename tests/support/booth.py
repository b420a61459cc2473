"""An evening at a stand, as its attendant, its guests and its clients have it."""

import os
import subprocess
import uuid
from typing import NamedTuple
from unittest.mock import patch

from stand_uploader.office.bucket_setup import BucketSetup
from stand_uploader.settings import Source
from tests.support import photos
from tests.support.guests import until_listed
from tests.support.screens import Screens


class Shot(NamedTuple):
    data: bytes
    key: str
    link: str


class Booth(Screens):
    """A stand with its screens on, where each photo has a guest's page of its own."""

    def __init__(self, stand, **settings):
        super().__init__(stand, **{"HEARTBEAT_S": 0.5, "GUEST_SERIES_S": 0} | settings)

    def shoot(self, name):
        data = photos.jpeg(f"{self.stand.root.name}/{name}", (160, 120))
        self.stand.drop(f".{name}", data).rename(self.stand.inbox / name)
        answer = self.link(name)
        return Shot(data, answer["key"], answer["url"])

    def shoot_and_store(self, name):
        shot = self.shoot(name)
        until_listed(self.stand, shot.link, 1)
        self.until_status(safe_to_pack_up=True)
        return shot

    def press(self, path):
        assert self.post(path, self.token_on(path)) == 303

    def choose(self, event):
        self.press(f"/event/choose/{event}")

    def withdraw(self, shot):
        self.press(f"/photo/{shot.key}/withdraw")

    def is_green(self):
        return self.get("/status.json").json()["safe_to_pack_up"]


def set_up_bucket(office):
    """What `provision` does to the bucket. Its work on access keys would take an emulated MinIO seconds."""
    with patch.dict("os.environ", office.environment(), clear=True):
        BucketSetup(Source(office.env_file).office(), on_minio=True).run(guest_days=None, open_previews=False)


def handed_over(office, event, *options):
    """The bytes of each photo that an export gives the event's client."""
    folder = office.root / f"export of {event}"
    result = office.call("export", folder, "--event", event, *options)
    assert result.returncode in (0, 1), result.stderr
    return {path.read_bytes() for path in folder.glob("*.jpg")}


def stored_bytes(office):
    """Of every version of every object."""
    return {data for _, data in office.versions()}


def dated(path, seconds):
    os.utime(path, (seconds, seconds))
    return path


def after_a_reboot(folder):
    """A wrapper for `under`, in which the kernel has another boot id. It needs root."""
    (boot_id := folder / f"boot-{uuid.uuid4()}").write_text(f"{uuid.uuid4()}\n")
    script = 'mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, boot_id]


def started(office, *arguments):
    """A command that runs beside the test, with a pipe to type into."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(office.argv(*arguments), env=office.environment(), **pipes)
