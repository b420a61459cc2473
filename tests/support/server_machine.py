"""A machine for a server: a real systemd, two names that point at it, and no network but its own loopback."""

import json
import shutil
from contextlib import contextmanager

from tests.support import browser, minio_binary
from tests.support.systemd import Machine
from tests.support.waiting import until

OFFICE, BUCKET = "office.example.test", "s3.example.test"


@contextmanager
def fresh_machine(root, disk):
    """`disk` is mounted at /mnt/disk. /root/minio is a build of MinIO that runs there."""
    *emulator, program = minio_binary.command()
    with Machine(root, own_network=True, binds={disk: "/mnt/disk"}) as machine:
        (machine / "etc/hosts").write_text(f"127.0.0.1 localhost {OFFICE} {BUCKET}\n")
        # A sandboxed service mounts /proc afresh, without nspawn's own boot id. Commands must see the same one.
        machine.run("umount /proc/sys/kernel/random/boot_id")
        shutil.copy(program, machine / "opt/minio")
        script = f'#!/bin/sh\nexec {"qemu-x86_64" if emulator else ""} /opt/minio "$@"\n'
        machine.run("install /dev/stdin /root/minio", data=script.encode())
        machine.run("for each in server uploader; do mkdir /opt/stand-$each; cp -a /pip /opt/stand-$each/tools; done")
        yield machine


@contextmanager
def tab_on(machine, folder):
    """Chromium runs on the host, in the machine's network. It is not told of the authority; curl is."""
    (program := folder / "chromium").write_text(f'#!/bin/sh\nexec {machine.in_network("chromium")} "$@"\n')
    program.chmod(0o755)
    with (
        browser.launched(program, ["--no-proxy-server", "--host-resolver-rules=MAP * 127.0.0.1"]) as chromium,
        browser.tab(chromium, 1200, 800, ignore_https_errors=True) as tab,
    ):
        yield tab


def until_status(machine, **wanted):
    """Of the stand that is installed on it. A booking may take a whole heartbeat to get there."""

    def status():
        return json.loads(machine.run("stand-uploader status --json", check=False).stdout)

    until(lambda: wanted.items() <= status().items(), 120, status)
