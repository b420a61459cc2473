"""A server, an office and a stand are set up by the manual of 0.2.0, and upgraded by the changelog's steps."""

import json
import secrets
import subprocess
import time

import pytest

from tests.support import photos
from tests.support.manual import documented
from tests.support.minio_binary import ROOT
from tests.support.server_machine import BUCKET, fresh_machine, until_status
from tests.support.systemd import cached
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.needs("root", "systemd-nspawn", "caddy", "curl", "git", "setfacl")]

RELEASE = "c962653"
URL = f"http://{BUCKET}"  # no public authority gives a certificate for this name
INBOX = "/srv/stand-uploader/inbox"
UNSIGNED_TRAILER = "x-amz-content-sha256: STREAMING-UNSIGNED-PAYLOAD-TRAILER"


def write(machine, path, text):
    machine.run(f"umask 022; mkdir -p $(dirname {path}); cat >{path}", data=text.encode())


def status_of(machine, options):
    return machine.run(f"curl --silent --output /dev/null --write-out '%{{http_code}}' {options}", check=False).stdout


def set_root_key(machine, name, *office_lines):
    """For MinIO and for the office."""
    secret = secrets.token_hex(20)
    write(machine, "/etc/s3.env", f"MINIO_ROOT_USER={name}\nMINIO_ROOT_PASSWORD={secret}\n")
    lines = f"MINIO_ENDPOINT={URL}", f"MINIO_ACCESS_KEY={name}", f"MINIO_SECRET_KEY={secret}", *office_lines
    write(machine, "/root/office.env", "\n".join(lines))
    machine.run("systemctl restart s3")
    until(
        lambda: status_of(machine, "http://127.0.0.1:9000/minio/health/cluster") == "200",
        what=lambda: machine.run("journalctl --unit=s3 --lines=20").stdout,
    )


def set_caddyfile(machine, text):
    write(machine, "/etc/caddy/Caddyfile", text.replace("s3.example.com", URL))
    machine.run("systemctl reload-or-restart caddy || ! journalctl --unit=caddy --lines=20")


def install_office(machine, project, wheels):
    pip = f"/root/office/bin/pip install --no-index --find-links {wheels}"
    machine.run(f"cd {project}; python3 -m venv /root/office; {pip} -c constraints.txt .")


def put_release_on(machine, scratch):
    """In /old, with the packages that it had."""
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    scratch.mkdir()
    subprocess.run(["tar", "--extract", "--directory", scratch], input=archive, check=True)
    machine.run("mkdir /old; tar --extract --directory /old", data=archive)
    wheels = cached(f"wheels-{RELEASE}", [scratch / "scripts/install", "--save-wheels"])
    subprocess.run(["cp", "--recursive", wheels, machine / "old/wheels"], check=True)


@pytest.mark.timeout(1200)
def test_from_release_2_by_the_changelog(tmp_path):
    stored, late, waiting, new = map(photos.jpeg, range(4))
    (tmp_path / "disk").mkdir()

    def office(command, check=True):
        return machine.run(f"/root/office/bin/stand-uploader --env-file /root/office.env {command}", check=check)

    def book(action, *hours):
        since, end = (time.strftime("%FT%H:%M:%SZ", time.gmtime(began + each * 3600)) for each in hours)
        office(f"event {action} smith --stands s1 --from {since} --until {end}")

    def exported():
        office("export /mnt/disk/album --event smith", check=False)
        return sorted(each.read_bytes() for each in (tmp_path / "disk/album").glob("*.jpg"))

    with fresh_machine(tmp_path / "machine", tmp_path / "disk") as machine:
        put_release_on(machine, tmp_path / "old")
        machine.run("useradd --system s3; useradd --system --create-home --user-group caddy")
        machine.run("install -D /root/minio /usr/local/bin/minio")
        write(machine, "/etc/systemd/system/s3.service", documented("server.md", "minio server", RELEASE))
        set_root_key(machine, "office")
        set_caddyfile(machine, documented("server.md", "@dots", RELEASE))
        install_office(machine, "/old", "/old/wheels")
        office("provision --update")
        office("provision s1 | grep -v HEARTBEAT_S >/root/key.env")
        machine.run("(cat /root/key.env; echo HEARTBEAT_S=2) >/root/s1.env")
        began = time.time()
        book("add", -1, 5)
        machine.run("/old/scripts/install --wheels /old/wheels --env-file /root/s1.env")
        until_status(machine, event="smith")
        machine.run(f"cat >{INBOX}/stored.jpg", data=stored)
        until_status(machine, stored=1)
        # A stand with no heartbeats and an EVENT stores a photo there whatever the booking says.
        machine.run("mkdir /root/in; cat >/root/in/late.jpg; touch --date '3 hours ago' /root/in/late.jpg", data=late)
        unbooked = "EVENT=smith WATCH_DIR=/root/in STATE_DIR=/root/state HTTP_LISTEN="
        machine.run(f"{unbooked} /root/office/bin/stand-uploader --env-file /root/key.env run --once")
        guests_link = machine.run("stand-uploader link stored.jpg").stdout.strip()
        assert exported() == [stored]
        assert status_of(machine, f"--head --header '{UNSIGNED_TRAILER}' {URL}/photos/guests/index.html") == "200"

        machine.run("cp /src/server/bucket.caddy /etc/caddy/")
        set_caddyfile(machine, documented("server.md", "import bucket.caddy"))
        set_root_key(machine, secrets.token_hex(20), "MINIO_ADMIN_ENDPOINT=http://127.0.0.1:9000")
        assert status_of(machine, f"--head --header '{UNSIGNED_TRAILER}' {URL}/photos/guests/index.html") == "400"

        install_office(machine, "/src", "/wheels")
        assert "The bucket photos is set up" in office("provision --update").stdout
        assert "upgrade" in office("fleet", check=False).stdout.lower()

        listed = json.loads(office("event list --json", check=False).stdout)
        assert {each["event"]: each["held"] for each in listed}["smith"] == 1
        assert exported() == [stored]
        office("event accept smith")

        machine.run("systemctl stop caddy")
        machine.run(f"cat >{INBOX}/waiting.jpg", data=waiting)
        until_status(machine, waiting=1)
        assert "0.3.0 is installed and running" in machine.run("/src/scripts/install --wheels /wheels").stdout
        machine.run("systemctl start caddy")
        book("edit", -1, 6)
        machine.run(f"cat >{INBOX}/new.jpg", data=new)
        until_status(machine, stored=3, safe_to_pack_up=True)

        assert exported() == sorted([stored, late, waiting, new])
        assert machine.run("stand-uploader link stored.jpg").stdout.strip() == guests_link
        machine.run("stand-uploader verify")
        until(lambda: office("fleet", check=False).returncode == 0)
        assert "Traceback" not in machine.journal()
