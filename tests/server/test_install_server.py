"""scripts/install-server, on machines with a real systemd, Caddy and MinIO, and no network but their own loopback."""

import io
import json
import re
import shlex
import subprocess
import time
import zipfile
from pathlib import Path

import pytest

from tests.support import browser, photos
from tests.support.server_machine import BUCKET, OFFICE, fresh_machine, tab_on, until_status
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.needs("root", "systemd-nspawn", "caddy", "rclone", "chromium", "curl")]

INSTALL = "/src/scripts/install-server --own-ca --wheels /wheels"
FIRST_INSTALL = f"{INSTALL} --office {OFFICE} --bucket {BUCKET} --minio /root/minio"
INSTALL_STAND = "cat >/root/s1.env; /src/scripts/install --wheels /wheels --env-file /root/s1.env"
CA = "/etc/stand-server/ca.pem"
SERVICES = [f"/etc/systemd/system/stand-server-{part}.service" for part in ("bucket", "proxy", "office", "backup")]


def log_in(tab, password):
    until(lambda: tab.goto(f"https://{OFFICE}/login") and tab.get_by_label("Name").count())
    tab.get_by_label("Name").fill("owner")
    tab.get_by_label("Password").fill(password)
    tab.get_by_role("button", name="Log in").click()
    tab.wait_for_url(lambda url: "/login" not in url)


def add_stand(tab, stand_id):
    """Its env file."""
    tab.get_by_role("link", name="Stands").first.click()
    tab.get_by_label("Name").fill(stand_id)
    tab.get_by_role("button", name="Add the stand").click()
    with tab.expect_download() as download:
        tab.get_by_role("link", name=f"Download {stand_id}.env").click()
    return Path(download.value.path()).read_bytes()


def book_and_share(tab, title, stand_id):
    """From an hour ago until tonight. Returns the client's link."""
    tab.get_by_role("link", name="Events").first.click()
    tab.get_by_role("link", name="Book an event").click()
    tab.get_by_label("Title").fill(title)
    tab.get_by_label("Time zone").select_option("UTC")
    for label, hours in (("Begins", -1), ("Ends", 5)):
        tab.get_by_label(label).fill(time.strftime("%FT%H:%M", time.gmtime(time.time() + hours * 3600)))
    tab.get_by_role("checkbox", name=stand_id).check()
    tab.get_by_role("button", name="Book it").click()
    tab.get_by_role("button", name="Make the client's link").click()
    return tab.get_by_label("The client's link").input_value()


def download(machine, url):
    argv = machine.argv(f"curl --silent --show-error --fail --cacert {CA} {shlex.quote(url)}")
    return subprocess.run(argv, capture_output=True, check=True).stdout


def zip_at(machine, link):
    with zipfile.ZipFile(io.BytesIO(download(machine, f"{link}/all.zip"))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def secrets_of(machine):
    return machine.run(f"cat /etc/stand-server/bucket.env {CA}").stdout


def test_what_is_wrong_is_named_before_anything_changes(tmp_path):
    (tmp_path / "disk").mkdir()
    with fresh_machine(tmp_path / "machine", tmp_path / "disk") as machine:
        for options, words in [
            ("", "--office: give a name"),
            (f"--office 'a.test {{' --bucket {BUCKET}", "--office: give a name"),
            (f"--office {BUCKET} --bucket {BUCKET}", "give two names"),
            (f"--office {OFFICE} --bucket {BUCKET} --minio /etc/hosts", "no program that runs here"),
            (f"--office {OFFICE} --bucket {BUCKET} --backup /etc", "holds other files"),
        ]:
            result = machine.run(f"{INSTALL} {options}", check=False)
            assert (result.returncode, words in result.stderr) == (2, True), result.stderr

        # What a name that points at a router is tried with.
        probe = "import server_checks as c; print(c.leads_here('127.0.0.1'), c.leads_here('192.0.2.7'))"
        assert machine.run(f'cd /src/scripts/lib; python3 -B -c "{probe}"').stdout == "True False\n"

        (machine / "etc/hosts").write_text(f"192.0.2.7 {OFFICE}\n")  # which the machine has no route to
        machine.run("mkdir -p /var/lib/stand-server; mount -t tmpfs -o size=100m tmpfs /var/lib/stand-server")
        machine.run("systemd-run --property=DefaultDependencies=no python3 -m http.server --bind 127.0.0.1 443")
        until(lambda: machine.run("curl --silent http://127.0.0.1:443", check=False).returncode == 0)
        listing = "find /etc /opt /usr/local /var/lib/stand-server; cat /etc/passwd"
        before = machine.run(listing).stdout
        result = machine.run(FIRST_INSTALL, check=False)
        assert (result.returncode, machine.run(listing).stdout) == (1, before)
        for words in ("Port 443 is in use", f"{OFFICE} points at 192.0.2.7", f"{BUCKET} is not known", "0.1 GB free"):
            assert words in result.stderr


@pytest.mark.timeout(1800)
def test_from_a_fresh_machine_to_a_client_s_zip_and_onto_another_machine(tmp_path):
    (tmp_path / "disk/backup").mkdir(parents=True)
    kept, erased, late = map(photos.jpeg, range(3))
    with fresh_machine(tmp_path / "first", tmp_path / "disk") as machine:
        installed = machine.run(FIRST_INSTALL, timeout=600)
        assert f"https://{OFFICE}/login" in installed.stdout
        password = re.search(r"password (\w+)\.", installed.stdout)[1]
        for service in SERVICES:
            exposure = machine.run(f"systemd-analyze security --offline=true {service} | tail -n 1").stdout
            assert float(re.search(r": (\d+\.\d)", exposure)[1]) < 2.5, exposure
        assert machine.run("cat /etc/stand-server/office.env", user="stand-proxy", check=False).returncode

        with tab_on(machine, tmp_path) as tab:
            log_in(tab, password)
            env_file = add_stand(tab, "s1")
            assert f"MINIO_ENDPOINT=https://{BUCKET}\n".encode() in env_file
            machine.run(INSTALL_STAND, data=env_file)
            checks = json.loads(machine.run("stand-uploader doctor --json", check=False).stdout)["checks"]
            assert {each["cause"] for each in checks} == {None, "private-links"}, checks
            link = book_and_share(tab, "Zoë and Al", "s1")
        events = json.loads(machine.run("stand-office event list --json").stdout)
        [event] = (each["event"] for each in events if each["booked"])
        until_status(machine, event=event)
        for name, data in (("kept", kept), ("erased", erased)):
            machine.run(f"cat >/srv/stand-uploader/inbox/{name}.jpg", data=data)
        until_status(machine, stored=2)
        guests_link = machine.run("stand-uploader link kept.jpg").stdout.strip()
        assert machine.run(f"stand-office event share {event}").stdout.strip() == link
        assert link.startswith(f"https://{OFFICE}/")
        until(lambda: sorted(zip_at(machine, link).values()) == sorted([kept, erased]))

        secrets = secrets_of(machine)
        machine.run("echo LOG_LEVEL=info >>/etc/stand-server/office.env; echo '# newer' >>/src/stand_uploader/text.py")
        again = machine.run(f"{INSTALL} --backup /mnt/disk/backup", timeout=600)
        assert ("Log in as" in again.stdout, secrets_of(machine)) == (False, secrets)
        machine.run("grep LOG_LEVEL /etc/stand-server/office.env; grep -r '# newer' /opt/stand-server/current/")
        machine.run("systemctl is-active stand-server-backup.timer")

        backed_up = tmp_path / f"disk/backup/objects/{event}/full"
        assert sorted(each.read_bytes() for each in backed_up.iterdir()) == sorted([kept, erased])
        machine.run("stand-office erase erased.jpg --yes")
        until(lambda: len(list(backed_up.iterdir())) == 1, 120)  # nobody starts it
        until(lambda: machine.run("systemctl is-active stand-server-backup", check=False).stdout == "inactive\n")
        assert list((before := zip_at(machine, link)).values()) == [kept]

        machine.run("systemctl stop stand-server-backup.timer stand-server-backup.path")
        machine.run("cat >/srv/stand-uploader/inbox/late.jpg", data=late)
        until(lambda: late in zip_at(machine, link).values())
        machine.run("stand-uploader status --wait; systemctl stop stand-uploader")
        machine.run("tar --create --file /mnt/disk/stand.tar /etc/stand-uploader /var/lib/stand-uploader /srv")

        machine.run("echo 'raise SystemExit(2)' >/src/stand_uploader/cli/office.py")
        failed = machine.run(INSTALL, check=False, timeout=600)
        assert (failed.returncode, "the office from before is back" in failed.stderr) == (1, True), failed.stderr
        until(lambda: machine.run(f"curl --fail --cacert {CA} https://{OFFICE}/login", check=False).returncode == 0)

        machine.run(f"systemctl stop stand-server-office; curl --cacert {CA} {link}")  # an error that Caddy could log
        journal = machine.run("journalctl --no-pager").stdout
        for secret in (password, link.rpartition("/")[2], re.search("PASSWORD=(.+)", secrets)[1]):
            assert secret not in journal

    with fresh_machine(tmp_path / "second", tmp_path / "disk") as machine:
        restored = machine.run(f"{FIRST_INSTALL} --restore /mnt/disk/backup --backup /mnt/disk/backup", timeout=600)
        assert "Log in as" not in restored.stdout
        assert until(lambda: zip_at(machine, link)) == before
        with tab_on(machine, tmp_path) as tab:
            log_in(tab, password)
            new_env_file = add_stand(tab, "s1")
            tab.goto(guests_link)
            browser.until_pictures(tab, 1)
        old_key = machine.run(
            "cat >/root/s1.env; stand-office --env-file /root/s1.env fleet", data=env_file, check=False
        )
        assert "InvalidAccessKeyId" in old_key.stderr

        machine.run("tar --extract --file /mnt/disk/stand.tar --directory /")
        machine.run(INSTALL_STAND, data=new_env_file)
        machine.run("stand-uploader verify --repair")
        until(lambda: sorted(zip_at(machine, link).values()) == sorted([kept, late]))

        second = "MINIO_ENDPOINT=http://127.0.0.1:9000 MINIO_BUCKET=second"
        machine.run(f"{second} stand-office provision --update")
        machine.run(f"(grep _KEY= /etc/stand-server/office.env; printf '%s\\n' {second}) >/root/backup.env")
        machine.run(f"{INSTALL} --backup /root/backup.env", timeout=600)
        assert len(machine.run(f"ls /var/lib/stand-server/bucket/data/second/objects/{event}/full").stdout.split()) == 2
