"""The installer and the unit. An install is slow, so one machine goes through a stand's whole life, in chapters."""

import itertools
import json
import os
import re
import socket
import subprocess
import sys
import threading

import pytest
import trustme
import urllib3

from tests.support import frozen, photos
from tests.support.minio_binary import ROOT
from tests.support.proxy import Proxy, held_until, s3_error
from tests.support.stand import files, sha256
from tests.support.systemd import Machine, cached
from tests.support.waiting import free_port

INBOX = "/srv/stand-uploader/inbox"
ENV_FILE = "/etc/stand-uploader/.env"
ALLOWED = "/proc/sys/net/ipv4/tcp_allowed_congestion_control"
# Warnings that `doctor` rightly gives for a bucket on loopback that was never provisioned.
ABOUT_THE_BUCKET = ("large-steps", "no-guest-page", "not-confined", "private-links")
RELEASE_1 = "e9debbf"
INSTALL = "SUDO_USER=pi /src/scripts/install --wheels /wheels"


class Appliance:
    """A machine with a person called pi, whose home is closed to others, and a venue's connection to the server."""

    def __init__(self, machine, minio, proxy):
        self.machine, self.minio, self.proxy, self.bucket = machine, minio, proxy, minio.new_bucket()
        self.run, self.show, self.until = machine.run, machine.show, machine.until
        self.photos, self.pages = [], f"127.0.0.1:{free_port()}"
        self.run("useradd --user-group --create-home pi 2>/dev/null; chmod 700 /home/pi")
        self.run("mkdir -p /opt/stand-uploader /usr/local/bin; cp -a /pip /opt/stand-uploader/tools")
        # The installer watches each start for two seconds, and no version here dies that late.
        self.command("sleep", "exec /usr/bin/sleep 0.2")
        # Stand-ins for the kernel, which is the host's.
        self.command("modprobe", 'echo "$@" >>/run/modprobed')
        self.run(f"! test -w {ALLOWED} && echo reno cubic >/run/allowed && mount --bind /run/allowed {ALLOWED}")

    def command(self, name, script):
        self.run(f"install /dev/stdin /usr/local/bin/{name}", data=f"#!/bin/sh\n{script}\n".encode())

    def write(self, path, data, user="pi"):
        self.run(f"umask 077; cat >'{path}'", user=user, data=data if isinstance(data, bytes) else data.encode())

    def set(self, **settings):
        self.run(f"cat >>{ENV_FILE}", data="".join(f"{name}='{value}'\n" for name, value in settings.items()).encode())

    def shoot(self, folder=INBOX):
        self.photos.append(photos.jpeg(len(self.photos)))
        self.write(path := f"{folder}/{len(self.photos)}.jpg", self.photos[-1])
        return path

    def status(self):
        return json.loads(self.run("stand-uploader status --json", check=False).stdout)

    def findings(self):
        checks = json.loads(self.run("stand-uploader doctor --json", check=False).stdout)["checks"]
        return {check["cause"] for check in checks} - {None, *ABOUT_THE_BUCKET}

    def assert_all_stored(self):
        self.until(lambda: len(self.minio.names(self.bucket, "full/")) >= len(self.photos))  # cheaper than `status`
        self.until(lambda: self.status()["safe_to_pack_up"])
        stored = [self.minio.get(self.bucket, name).data for name in self.minio.names(self.bucket, "full/")]
        assert sorted(map(sha256, stored)) == sorted(map(sha256, self.photos))

    def release(self):
        return self.run("readlink /opt/stand-uploader/current").stdout

    def version(self):
        """The running service's, and the command's."""
        running = re.findall(r'"version": "(.*?)"', self.machine.journal())[-1]
        return running, self.run("stand-uploader --version").stdout.split()[1]


@pytest.mark.needs("root", "systemd-nspawn", "setfacl")
@pytest.mark.timeout(600)
@pytest.mark.long
def test_a_stand_s_life(tmp_path, minio):
    with Machine(tmp_path / "machine") as machine, Proxy(minio.port) as proxy:
        stand = Appliance(machine, minio, proxy)
        with_no_settings_it_installs_and_waits(stand)
        it_takes_an_env_file_and_the_files_it_names(stand)
        the_service_may_choose_bbr(stand)
        another_user_s_photo_is_stored_once_it_is_closed(stand)
        the_pages_answer_and_agree_with_the_shell(stand)
        stopping_drains(stand)
        commands_run_as_root_leave_nothing_of_root_s(stand)
        the_watchdog_restarts_a_frozen_service_and_spares_an_outage(stand)
        wrong_settings_are_not_restarted(stand)
        failed_upgrades_leave_the_old_version_running(stand)
        an_upgrade_with_photos_waiting_loses_none(stand)
        folders_in_a_home_and_on_a_late_disk_work(stand)
        the_service_can_run_as_the_booth_s_user(stand)
        uninstalling_removes_no_photo(stand)
        a_later_install_carries_on(stand)
        assert minio.secret_key not in machine.journal()


def with_no_settings_it_installs_and_waits(stand):
    assert stand.run("/src/scripts/install", user="pi", check=False).stderr == "Run it with sudo.\n"
    assert f"Fill in {ENV_FILE}" in stand.run(INSTALL).stdout
    assert (stand.show("UnitFileState"), stand.show("ActiveState")) == ("enabled", "inactive")
    written = (stand.machine / ENV_FILE).read_text()
    for line in ("HTTP_LISTEN='127.0.0.1:8750'", "STATE_DIR='/var/lib/stand-uploader'", f"WATCH_DIR='{INBOX}'"):
        assert line in written.splitlines()


def it_takes_an_env_file_and_the_files_it_names(stand):
    stand.write("/home/pi/our ca.pem", trustme.CA().cert_pem.bytes())
    stand.write("/home/pi/logo.png", photos.encode(photos.picture(size=(60, 40)), "PNG"))
    stand.write(
        "/home/pi/s1.env",
        f"STAND_ID=s1\nMINIO_ENDPOINT={stand.proxy.url}\nMINIO_BUCKET={stand.bucket}\n"
        f"MINIO_ACCESS_KEY={stand.minio.access_key}\nMINIO_SECRET_KEY='{stand.minio.secret_key}'  # by the office\n"
        f"MINIO_CA_FILE=/office/our ca.pem\nLOW_WATERMARK=~/logo.png\nHTTP_LISTEN={stand.pages}\n"
        "WATCH_HOLD_S=0.1\nRETRY_MAX_DELAY_MS=200\nRETRY_INITIAL_DELAY_MS=50\nSWEEP_INTERVAL_S=0.5\nMIN_FREE_MB=1\n"
        "READY_TIMEOUT_S=0.5",
    )
    first = stand.run(f"cd /home/pi; {INSTALL} --env-file s1.env")
    assert "installed and running" in first.stdout
    assert "Delete /home/pi/s1.env: it holds the stand's key" in first.stderr
    again = stand.run(f"cd /home/pi; mv 'our ca.pem' moved.pem; {INSTALL} --env-file s1.env; mv moved.pem 'our ca.pem'")
    assert "MINIO_CA_FILE stays /etc/stand-uploader/ca.pem" in again.stderr
    assert stand.findings() == set()
    assert stand.run(f"stat --format='%U:%G %a' {ENV_FILE}").stdout == "root:stand-uploader 640\n"
    assert "reads /etc/stand-uploader/.env" in stand.run(f"cd /tmp; cp {ENV_FILE} .; stand-uploader doctor").stdout
    assert "try again with sudo" in stand.run("stand-uploader status", user="pi", check=False).stderr
    process = (stand.machine / f"proc/{stand.show('MainPID')}/status").read_text()
    assert f"CapEff:\t{1 << 28:016x}" in process  # CAP_LEASE alone
    assert stand.run(f"ps -o user:20=,nice= {stand.show('MainPID')}").stdout.split() == ["stand-uploader", "10"]


def the_service_may_choose_bbr(stand):
    """It has started twice by now."""
    assert stand.run("uniq /run/modprobed").stdout == "--quiet --use-blacklist tcp_bbr\n"
    assert stand.run("cat /run/allowed").stdout == "reno cubic bbr\n"
    stand.command("modprobe", "exit 1")  # from here on, the kernel has no BBR
    stand.run(f"echo reno >/run/allowed; mount -o remount,bind,ro {ALLOWED}")


def another_user_s_photo_is_stored_once_it_is_closed(stand):
    """Only a lease can tell that this whole picture has more to come."""
    stand.photos.append(whole := photos.heavy(99, 0.01))
    with subprocess.Popen(stand.machine.argv(f"cat >{INBOX}/open.jpg", "pi"), stdin=subprocess.PIPE) as camera:
        camera.stdin.write(photos.jpeg(99))
        camera.stdin.flush()
        stand.until(lambda: re.match("1 photo waiting.* still open in another program", stand.show("StatusText")))
        assert stand.status()["waiting"] == 1
        camera.stdin.write(whole[len(photos.jpeg(99)) :])
    stand.assert_all_stored()
    stand.until(lambda: stand.show("StatusText") == "0 photos waiting. Server: connected.")
    assert stand.status().items() >= {"running": True, "link": "up", "stored": 1}.items()
    stand.run(f"cp {INBOX}/processed/open.jpg /home/pi/; touch {INBOX}/processed/.mine", user="pi")


def the_pages_answer_and_agree_with_the_shell(stand):
    stand.until(lambda: "serving pages" in stand.machine.journal())
    assert [urllib3.request("GET", f"http://{stand.pages}{path}").status for path in ("/", "/guest")] == [200, 200]
    verdict = stand.status()["verdict"]
    stand.until(lambda: urllib3.request("GET", f"http://{stand.pages}/status.json").json()["verdict"] == verdict)


def stopping_drains(stand):
    stand.proxy.set(held_until(release := threading.Event()), only="/full/")
    stand.proxy.seen.clear()
    stand.shoot()
    stand.until(lambda: stand.proxy.puts("/full/"))
    stand.run("systemctl stop --no-block stand-uploader")
    stand.until(lambda: stand.show("StatusText").startswith("Stopping."))
    release.set()
    stand.until(lambda: stand.show("ActiveState") == "inactive")
    assert (stand.show("Result"), stand.status()["running"]) == ("success", False)
    stand.assert_all_stored()


def commands_run_as_root_leave_nothing_of_root_s(stand):
    stand.shoot(f"{INBOX}/failed")
    stand.run("rm -f /var/lib/stand-uploader/records.db-shm; stand-uploader status || true")
    assert stand.findings() == {"not-running"}
    assert stand.run("stand-uploader retry").stdout.startswith("Stored 1 photo.")
    assert stand.run("stand-uploader verify --repair").stdout.startswith("Verified")
    assert stand.run(f"find /var/lib/stand-uploader {INBOX} -user root").stdout == ""


def the_watchdog_restarts_a_frozen_service_and_spares_an_outage(stand):
    assert stand.show("WatchdogUSec") in ("1min", "infinity")  # the latter while it is stopped
    quick = "/etc/systemd/system/stand-uploader.service.d/quick.conf"
    stand.write(quick, "[Service]\nWatchdogSec=4\nRestartSec=0\n", user="root")
    stand.run("systemctl daemon-reload; systemctl start stand-uploader")
    stand.proxy.down()
    stand.shoot()
    stand.until(lambda: "no connection" in stand.show("StatusText"))
    fed = stand.show("WatchdogTimestampMonotonic")
    stand.until(lambda: stand.show("WatchdogTimestampMonotonic") != fed)

    stand.run(f"kill -STOP {(frozen := stand.show('MainPID'))}; rm {quick}; systemctl daemon-reload")
    stand.proxy.up()
    stand.until(lambda: stand.show("MainPID") not in (frozen, "0"))
    stand.assert_all_stored()
    assert "Watchdog timeout" in stand.machine.journal()
    assert "most recent call first" in stand.machine.journal()


def wrong_settings_are_not_restarted(stand):
    stand.set(LOW_QUALITY="best")
    assert stand.run("systemctl restart stand-uploader", check=False).returncode
    assert (stand.show("ActiveState"), stand.show("ExecMainStatus")) == ("failed", "2")
    stand.run(f"sed -i /LOW_QUALITY/d {ENV_FILE}; systemctl start stand-uploader")


def failed_upgrades_leave_the_old_version_running(stand):
    before = stand.release(), stand.version(), files(stand.machine / "etc/stand-uploader")
    pid = stand.show("MainPID")
    paths = ("WATCH_DIR=/home/pi", "WATCH_DIR=logo.png", "STATE_DIR=/srv", "LOW_WATERMARK=our ca.pem")
    for line in ("LOW_QUALITY=best", "EVENT='open", *paths):
        stand.write("/home/pi/wrong.env", line)
        result = stand.run(f"{INSTALL} --env-file /home/pi/wrong.env", check=False)
        assert (result.returncode, "The settings are wrong" in result.stderr) == (2, True), result.stderr
    stand.run("echo '__version__ = \"9.0\"' >/src/stand_uploader/__init__.py")
    assert "nothing was changed" in stand.run("/src/scripts/install --wheels /srv", check=False).stderr
    assert stand.show("MainPID") == pid

    # A version that installs well, and cannot start until the next chapter lets it.
    stand.run("echo 'open(\"/etc/mended\").close()' >>/src/stand_uploader/stand/service.py")
    stand.write("/home/pi/new.env", "LOW_QUALITY=50")
    result = stand.run(f"{INSTALL} --env-file /home/pi/new.env", check=False)
    assert (result.returncode, "/etc/mended" in result.stderr) == (1, True)
    assert (stand.release(), stand.version(), files(stand.machine / "etc/stand-uploader")) == before
    assert stand.show("ActiveState") == "active"


def an_upgrade_with_photos_waiting_loses_none(stand):
    stand.proxy.down()
    overwritten = stand.shoot()
    stand.until(lambda: any(name.endswith(".copy") for name in files(stand.machine / "var/lib/stand-uploader/copies")))
    stand.run(f"mv {stand.shoot('/home/pi')} {overwritten}; chmod 644 {overwritten}", user="pi")
    stand.until(lambda: stand.status()["waiting"] == 2)
    settings = (stand.machine / ENV_FILE).read_text()
    stand.set(STATE_DIR="/srv/state")
    assert "STATE_DIR: must stay /var/lib/stand-uploader" in stand.run(INSTALL, check=False).stderr
    stand.run(f"sed -i '$d' {ENV_FILE}")

    stand.run(f"touch /etc/mended; {INSTALL}")
    assert (stand.version(), (stand.machine / ENV_FILE).read_text()) == (("9.0", "9.0"), settings)
    assert len(list((stand.machine / "opt/stand-uploader/releases").iterdir())) == 1
    stand.proxy.up()
    stand.assert_all_stored()
    assert stand.status()["stored"] == len(stand.photos)


def folders_in_a_home_and_on_a_late_disk_work(stand):
    booth, kept, disk = '/home/pi/100% "Booth"/out', "/home/pi/kept", "/media/pi/USB"
    stand.run(f"umask 077; mkdir -p '{booth}' {kept}", user="pi")
    stand.shoot(kept)
    stand.set(WATCH2_DIR=booth, WATCH3_DIR=f"{disk}/DCIM", WATCH4_DIR=kept, WATCH4_KEEP="true")
    assert stand.findings() == {"sandbox", "folder-access", "no-folder", "old-settings"}

    assert "not mounted" in stand.run(INSTALL).stderr
    assert stand.findings() == {"no-folder"}
    assert not stand.status()["safe_to_pack_up"]
    stand.run("mkdir /stick; mount -t tmpfs stick /stick; mkdir -m 777 /stick/DCIM")
    for _ in ("plugged in after the start", "plugged in at the start, pulled, and plugged in again"):
        stand.run(f"mkdir -p {disk}; mount --bind /stick {disk}")
        stand.run(f"chmod 644 {stand.shoot(f'{disk}/DCIM')} || true", user="pi")
        stand.shoot(booth)
        stand.assert_all_stored()
        stand.run("systemctl restart stand-uploader")
        stand.until(lambda: not stand.run(f"umount {disk}", check=False).returncode)  # the first sweep keeps it busy
        assert disk not in (stand.machine / f"proc/{stand.show('MainPID')}/mounts").read_text()
    stand.run(f"mount --bind /stick {disk}")
    assert stand.findings() == {"in-memory"}  # from here on, because the stick is a tmpfs
    assert stand.run(f"touch {kept}/x", user="stand-uploader", check=False).returncode
    exposure = stand.run("systemd-analyze security stand-uploader").stdout
    assert float(re.search(r"exposure level for .*: ([\d.]+)", exposure)[1]) <= 2.0


def the_service_can_run_as_the_booth_s_user(stand):
    private = stand.shoot("/home/pi")
    stand.run(f"mv {private} {INBOX}", user="pi")
    assert stand.findings() == {"folder-access", "in-memory"}
    stand.run(f"{INSTALL} --user pi")
    stand.run(f"mv {stand.shoot('/home/pi')} {INBOX}", user="pi")
    stand.assert_all_stored()
    assert (stand.show("User"), stand.findings()) == ("pi", {"in-memory"})


def uninstalling_removes_no_photo(stand):
    stand.proxy.down()
    stand.shoot()
    stand.until(lambda: "no connection" in stand.show("StatusText"))
    before = files(stand.machine / "srv"), files(stand.machine / "etc/stand-uploader")
    stand.run("cp -a /opt/stand-uploader/releases /var/tmp")  # spares the next chapter a third build
    assert "Not safe to pack up: 1 photo waiting." in stand.run("/src/scripts/install --uninstall").stdout
    assert (files(stand.machine / "srv"), files(stand.machine / "etc/stand-uploader")) == before
    assert len(files(stand.machine / "var/lib/stand-uploader/copies")) == 1
    assert stand.show("LoadState") == "not-found"
    assert stand.run("find /opt /usr/local /etc/systemd -name '*stand-uploader*'").stdout == ""


def a_later_install_carries_on(stand):
    stand.proxy.up()
    stand.run(f"mkdir /opt/stand-uploader; mv /var/tmp/releases /opt/stand-uploader; {INSTALL}")
    assert stand.show("User") == "pi"
    stand.assert_all_stored()


@pytest.mark.needs("root", "systemd-nspawn", "setfacl", "git")
@pytest.mark.timeout(600)
@pytest.mark.slow
def test_an_upgrade_from_release_1_with_photos_waiting(tmp_path, minio):
    (old := tmp_path / "old").mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE_1], cwd=ROOT)
    subprocess.run(["tar", "--extract", "--directory", old], input=archive, check=True)
    with Machine(tmp_path / "machine") as machine, Proxy(minio.port) as proxy:
        stand = Appliance(machine, minio, proxy)
        key = frozen.restore_bucket(minio, stand.bucket) | {"MINIO_ENDPOINT": proxy.url, "EVENT": ""}
        key |= {"HTTP_LISTEN": stand.pages, "MIN_FREE_MB": 1, "READY_TIMEOUT_S": 0.5}
        stand.write("/home/pi/s1.env", "".join(f"{name}={value}\n" for name, value in key.items()))
        stand.run("mkdir /old; tar --extract --directory /old", data=archive)
        old_wheels = cached(f"wheels-{RELEASE_1}", [old / "scripts/install", "--save-wheels"])
        subprocess.run(["cp", "--recursive", old_wheels, machine / "old/wheels"], check=True)
        stand.run("SUDO_USER=pi /old/scripts/install --wheels /old/wheels --env-file /home/pi/s1.env")
        stand.shoot()
        stand.assert_all_stored()

        proxy.set(s3_error(403, "AccessDenied"), only="/low/")
        stand.shoot()
        stand.write(f"{INBOX}/broken.jpg", photos.jpeg(99)[:2000])
        stand.until(lambda: stand.status()["failed"] == 2)
        proxy.down()
        overwritten = stand.shoot()
        stand.until(lambda: any((machine / "var/lib/stand-uploader/copies").glob("*.copy")))
        stand.run(f"chmod 644 {(later := stand.shoot('/home/pi'))}; mv {later} {overwritten}", user="pi")
        stand.until(lambda: stand.status()["waiting"] >= 2)
        release, settings = stand.release(), (machine / ENV_FILE).read_text()

        assert "installed and running" in stand.run(INSTALL).stdout
        assert stand.release() != release
        assert (machine / ENV_FILE).read_text() == settings
        assert not stand.status()["safe_to_pack_up"]
        proxy.up()
        stand.until(lambda: stand.status()["stored"] == len(stand.photos))
        stand.until(lambda: [each["name"] for each in stand.status()["failed_files"]] == ["broken.jpg"])
        stand.run("stand-uploader retry --dismiss broken.jpg")
        stand.assert_all_stored()
        assert sorted(files(machine / INBOX / "processed").values()) == sorted(stand.photos)
        assert urllib3.request("GET", f"http://{stand.pages}/").status == 200
        assert "Traceback" not in machine.journal()


@pytest.mark.needs("root", "systemd-nspawn", "setfacl")
@pytest.mark.timeout(600)
@pytest.mark.slow
def test_the_state_folder_changes_only_when_empty_even_if_the_sandbox_then_hides_it(tmp_path, minio):
    with Machine(tmp_path / "machine") as machine, Proxy(minio.port) as proxy:
        stand, earlier = Appliance(machine, minio, proxy), "/home/pi/state"
        settings = {"STAND_ID": "s1", "MINIO_ENDPOINT": proxy.url, "MINIO_BUCKET": stand.bucket, "MIN_FREE_MB": 1}
        settings |= {"MINIO_ACCESS_KEY": minio.access_key, "MINIO_SECRET_KEY": minio.secret_key, "EVENT": "friday"}
        settings |= {"HTTP_LISTEN": stand.pages, "STATE_DIR": earlier, "WATCH_KEEP": "true"}
        stand.write("/home/pi/s1.env", "".join(f"{name}={value}\n" for name, value in settings.items()))
        stand.run(f"{INSTALL} --env-file /home/pi/s1.env")
        proxy.down()
        stand.shoot()
        stand.until(lambda: any((machine / "home/pi/state/copies").glob("*.copy")))

        stand.set(STATE_DIR="/var/lib/stand-uploader", EVENT="saturday")
        stand.run("systemctl restart stand-uploader", check=False)
        assert (stand.show("ActiveState"), stand.show("ExecMainStatus")) == ("failed", "2")
        assert f"The earlier STATE_DIR {earlier} holds 1 photo" in machine.journal()
        proxy.up()
        stand.run(stand.status()["instruction"].split("`")[1].removeprefix("sudo "))
        stand.run(INSTALL)
        stand.until(lambda: stand.status()["safe_to_pack_up"])
        assert [len(minio.names(stand.bucket, f"{event}/full/")) for event in ("friday", "saturday")] == [1, 0]


IMPATIENT = """
import sys, threading
from stand_uploader import threads
from stand_uploader.cli import main as cli
from stand_uploader.media.preview import PreviewRenderer
PreviewRenderer.preview = lambda *_: threading.Event().wait()
start = threads.Liveness.__init__
threads.Liveness.__init__ = lambda liveness, limit_s: start(liveness, 0.5)
del sys.argv[1]
cli.main()
"""


def test_a_loop_that_hangs_starves_the_watchdog_and_a_long_drain_asks_for_time(stand, proxy):
    """Making a preview hangs, and the main thread lives on. A loop gets half a second for its work, not minutes."""

    def messages():
        while True:
            yield systemd.recv(4096).decode()

    def is_fed_around_a_new_photo():
        """A healthy service feeds on every tick, right after its status line."""
        for _ in range(2):
            stand.drop(f"{(waiting := next(numbers))}.jpg", photos.jpeg(waiting))
            heard = list(itertools.takewhile(lambda message: f"STATUS={waiting} photo" not in message, messages()))
        return "WATCHDOG=1" in heard

    numbers = itertools.count(1)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{stand.bucket}")
        systemd.settimeout(60)
        proxy.set(held_until(release := threading.Event()))
        stand.configure(SHUTDOWN_TIMEOUT_S=1000)
        env = {"NOTIFY_SOCKET": f"@{stand.bucket}", "WATCHDOG_USEC": "1000000"}
        stand.start(under=[sys.executable, "-c", IMPATIENT], env=env)
        assert next(messages()).startswith("READY=1\nSTATUS=0 photos waiting.")
        assert "WATCHDOG=1" in messages()
        stand.until(lambda: not is_fed_around_a_new_photo(), timeout=15)
        stand.process.terminate()
        assert "EXTEND_TIMEOUT_USEC=1030000000" in next(each for each in messages() if "STOPPING=1" in each)
        release.set()


@pytest.mark.needs("systemd-analyze")
def test_the_unit_s_exposure_is_2_or_less():
    argv = ["systemd-analyze", "security", "--offline=true", "--threshold=20", ROOT / "systemd/stand-uploader.service"]
    assert subprocess.run(argv, capture_output=True).returncode == 0


@pytest.mark.parametrize("arguments", [["--frobnicate"], ["--env-file"], ["--wheels="]])
def test_wrong_usage_changes_nothing(arguments):
    result = subprocess.run([ROOT / "scripts/install", *arguments], capture_output=True, text=True)
    assert (result.returncode, arguments[0].rstrip("=") in result.stderr) == (2, True)


@pytest.mark.parametrize("option", ["--wheels", "--save-wheels"])
def test_a_32_bit_system_is_told_at_once(tmp_path, option):
    (tmp_path / "getconf").write_text("#!/bin/sh\necho 32\n")
    (tmp_path / "getconf").chmod(0o755)
    argv, env = [ROOT / "scripts/install", option, tmp_path / "wheels"], {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert (result.returncode, "needs a 64-bit one" in result.stderr) == (1, True)
    assert not (tmp_path / "wheels").exists()
