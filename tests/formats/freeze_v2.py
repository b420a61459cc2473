"""Records what release 2 writes, so that later releases can be tested against it. It needs root.

    unshare --mount --uts python -m tests.formats.freeze_v2 RELEASE/.venv/bin/stand-uploader tests/formats/v2

Stand s1 is booked for smith, which is over, and for jones, which is now. Each photo is named for what becomes of it.
"""

import json
import os
import shutil
import sys
from datetime import timedelta
from pathlib import Path

from tests.formats.freeze import as_sql, hide_this_machine, save_bucket, save_file
from tests.support import frozen, photos
from tests.support import stand as stand_module
from tests.support.guests import until_listed
from tests.support.minio_server import MinioServer
from tests.support.office import Office, logo_file
from tests.support.proxy import Exchange, Proxy, page, s3_error
from tests.support.screens import Screens
from tests.support.stand import Stand

EXPORTS = Path("/srv/exports")
ANOTHER_BOOT = b"00000000-0000-4000-8000-000000000000"  # so that the files open alike on the machine that made them


class Evening:
    def __init__(self, office, stand, proxy, target):
        self.office, self.stand, self.proxy, self.target = office, stand, proxy, target
        self.screens, self.photos = Screens(stand), {}

    def command(self, *arguments):
        """By `run`, since `call` would use today's code."""
        result = self.office.run(*arguments, env={"TZ": "UTC"})
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def book(self, name, from_hours, until_hours, *options):
        since, until = ((self.office.opened + timedelta(hours=each)).isoformat() for each in (from_hours, until_hours))
        self.command("event", "add", name, "--stands", "s1", "--from", since, "--until", until, *options)

    def shoot(self, label, trailer=b"", is_online=True):
        data = photos.jpeg(100 + len(self.photos), (32, 24)) + trailer
        save_file(self.target / "photos" / f"{label}.jpg", data)
        self.stand.drop("draft", data, self.stand.root).rename(self.stand.inbox / f"{label}.jpg")
        answer = self.stand.until(lambda: (found := self.screens.link(f"{label}.jpg", 1)).get("url") and found)
        self.photos[label] = {"key": answer["key"], "link": answer["url"]}
        if is_online:
            until_listed(self.stand, answer["url"], 1)
            self.until_settled()

    def press(self, path):
        assert self.screens.post(path, self.screens.token_on(path)) == 303

    def withdraw(self, label):
        self.press(f"/photo/{self.photos[label]['key']}/withdraw")

    def until_settled(self):
        def has_followed():
            [line] = json.loads(self.office.run("fleet", "--json").stdout)
            return line["received"] and not line["orders_left"] and line["safe_to_pack_up"]

        self.screens.until_status(safe_to_pack_up=True)
        self.stand.until(has_followed)

    def before_the_outage(self):
        stand = self.stand
        self.book("smith", -6, -3, "--title", "The Smiths")
        look = ("--title", "Zoë & Al", "--language", "de", "--logo", logo_file(self.office.root, "red"))
        self.book("jones", -1, 5, *look, "--guests-get", "originals")
        stand.configure(STATE_DIR=stand.root / "earlier-state")
        assert stand.run("run", "--once").returncode == 0
        stand.configure(STATE_DIR=stand.root / "state")
        self.screens.start()
        stand.until_logged("bookings received")

        self.shoot("moved")
        self.command("event", "move", "jones", "smith")
        self.until_settled()
        self.press("/event/choose/smith")
        self.shoot("chosen-stored")
        self.press("/event/by-dates")
        self.shoot("forgotten")
        stand.server.client.remove_object(frozen.BUCKET, f"jones/full/{self.photos['forgotten']['key']}")
        stand.server.client.remove_object(frozen.BUCKET, f"jones/low/{self.photos['forgotten']['key']}")
        stand.run("verify", "--forget", "jones")
        for label in ("stored", "erased", "withdrawn", "withdrawn-offline", "erased-offline"):
            self.shoot(label)
        self.command("export", EXPORTS / "jones", "--event", "jones")
        self.command("export", EXPORTS / "smith", "--event", "smith", "--stand", "s1", "--all-days")

        self.command("erase", self.photos["erased"]["key"], "--yes")
        self.withdraw("withdrawn")
        stand.drop("given-up.webp", photos.encode(photos.picture(0, (32, 24)), "WEBP"))
        stand.until_status(unsent=1)
        stand.until(lambda: stand.run("retry", "--dismiss").returncode == 0)
        self.until_settled()
        stand.until(lambda: json.loads(stand.get("status/s1.json").data)["withdrawn"])

    def into_the_outage(self):
        """It ends with a pulled plug."""
        self.proxy.set(s3_error(403, "AccessDenied"), only="/jones/")
        self.shoot("refused", is_online=False)
        self.stand.until_status(failed=1, waiting=0)

        def take_only_pieces(exchange):
            if "/jones/" in exchange.path and self.photos["refused"]["key"][:-4] in exchange.path:
                return s3_error(403, "AccessDenied")(exchange)
            return (page(413) if exchange.size > 120_000 else Exchange.forward)(exchange)

        self.proxy.set(take_only_pieces)
        self.shoot("half-sent", bytes(range(256)) * 4000, is_online=False)
        self.stand.until(lambda: 0 < self.stand.status()["waiting_bytes"] < 10**6)
        self.proxy.down()

        self.withdraw("withdrawn-offline")
        self.command("erase", self.photos["erased-offline"]["key"], "--yes")
        for label in ("waiting", "withdrawn-unsent"):
            self.shoot(label, is_online=False)
        self.withdraw("withdrawn-unsent")
        self.press("/event/choose/smith")
        self.shoot("chosen-waiting", is_online=False)
        self.stand.until_status(waiting=3, link="down")
        self.stand.until(lambda: sum(name.endswith(".copy") for name in self.stand.copies()) >= 3)


def save_folder(source, target, address):
    """Databases are saved as SQL, which a reviewer can read. Dates and symbolic links go in a file beside it."""
    dates, links, boot_id = {}, {}, Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    for path in sorted(source.rglob("*")):
        relative = str(path.relative_to(source))
        if path.is_symlink():
            links[relative] = os.readlink(path)
        elif path.is_file() and not path.name.endswith(("-wal", "-shm", ".log", ".env", "reserve")):
            dates[relative.replace(".db", ".sql")] = path.stat().st_mtime_ns
            data = as_sql(path).encode() if path.suffix == ".db" else path.read_bytes()
            data = data.replace(address, frozen.ENDPOINT.encode()).replace(boot_id, ANOTHER_BOOT)
            save_file(target / relative.replace(".db", ".sql"), data)
    target.with_suffix(".json").write_text(json.dumps({"dates": dates, "links": links}, indent=1) + "\n")


def main(command, target):
    hide_this_machine()
    stand_module.COMMAND = command
    shutil.rmtree(target, ignore_errors=True)
    with MinioServer(Path("/srv/minio")) as server, Proxy(server.port) as proxy:
        office = Office(Path("/srv/back-office"), server, frozen.BUCKET)
        key = office.provision("s1")
        settings = {"MINIO_ENDPOINT": proxy.url, "HEARTBEAT_S": 1, "GUEST_SERIES_S": 0, "SWEEP_INTERVAL_S": 1}
        frozen.ROOT.mkdir()
        with Stand(frozen.ROOT, server, frozen.BUCKET, **key | settings) as stand:
            evening = Evening(office, stand, proxy, target)
            evening.before_the_outage()
            evening.into_the_outage()
        save_folder(frozen.ROOT, target / "stand", proxy.url.encode())
        for folder in EXPORTS.iterdir():
            save_folder(folder, target / "exports" / folder.name, server.url.encode())
        save_bucket(server, key, target / "bucket")
        described = json.dumps(evening.photos, indent=1).replace(proxy.url, frozen.ENDPOINT)
        (target / "photos.json").write_text(described + "\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).absolute())
