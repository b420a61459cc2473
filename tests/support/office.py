"""The back office: the installed command, with the MINIO_ settings and nothing else."""

import io
import json
import math
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from dotenv import dotenv_values
from PIL import Image, ImageColor

from stand_uploader.cli.main import main
from stand_uploader.protocol.heartbeat import Heartbeat
from stand_uploader.protocol.photo import Photo
from tests.support.stand import Stand, files, sha256

NOON_MS = 1_750_507_200_000  # 2025-06-21 12:00 UTC
STAND_ONLY = ("STAND_ID", "WATCH_DIR", "STATE_DIR")
HOUR_MS = 3_600_000
BEAT = Heartbeat(
    stand_id="s1",
    run_id="1",
    host="booth",
    twin_host=None,
    interval_s=600,
    stopped=False,
    version="1.0",
    event="smith",
    full_prefix="full",
    link="up",
    stored=1234,
    waiting=0,
    oldest_waiting_s=None,
    failed=0,
    disk_free_bytes=12 * 10**9,
    safe_to_pack_up=True,
    verdict="Safe to pack up.",
    problem=None,
)


def photo_of(data, name="a.jpg", *, stand_id="s1", event="", taken_ms=NOON_MS, extension="jpg"):
    """Where a stand would put these bytes. `name` is percent-encoded."""
    return Photo(sha256(data), len(data), extension, taken_ms, name, "", stand_id, "", event, "full", "low")


def number_of(data):
    return photo_of(data).stem[-6:]


def holders(data, *folders):
    """The files that hold these bytes, whole or within."""
    return [name for folder in folders for name, content in files(folder).items() if data in (content or b"")]


def logo_file(folder, colour):
    Image.new("RGB", (200, 150), colour).save(path := folder / f"{colour}.png")
    return path


def logo_on(preview):
    """The colour of the `logo_file` in its corner, or None."""
    image = Image.open(io.BytesIO(preview))
    pixel = image.getpixel((image.width * 7 // 8, image.height * 7 // 8))
    return next((each for each in ("red", "lime", "blue") if math.dist(pixel, ImageColor.getrgb(each)) < 20), None)


class Office(Stand):
    def __init__(self, root, server, bucket):
        root.mkdir(exist_ok=True)
        super().__init__(root, server, bucket)
        self.configure(**dict.fromkeys(STAND_ONLY))
        self.opened = datetime.now(UTC)

    def provision(self, stand_id, *options, **how):
        """The stand's settings."""
        result = self.run("provision", stand_id, *options, **how)
        assert (result.returncode, "other stands' photos" in result.stderr) == (0, False), result.stderr
        return dotenv_values(stream=io.StringIO(result.stdout), interpolate=False)

    def call(self, *arguments, answer=""):
        """Like `run`, but in this process, which spares a start-up. `answer` is typed in."""
        argv, out, err = self.argv(*arguments), io.StringIO(), io.StringIO()
        with (
            patch.multiple(sys, argv=argv, stdin=io.StringIO(answer)),
            patch.dict("os.environ", self.environment(), clear=True),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            return subprocess.CompletedProcess(argv, main(), out.getvalue(), err.getvalue())

    def fleet(self, **how):
        result = self.run("fleet", "--json", **how) if how else self.call("fleet", "--json")
        return {line["stand_id"]: line for line in json.loads(result.stdout)}

    def events(self):
        return {each["event"]: each for each in json.loads(self.call("event", "list", "--json").stdout)}

    def book(self, name, stands, from_hours, until_hours, *options, action="add"):
        """The hours count from when this office was made."""
        since, until = ((self.opened + timedelta(hours=hours)).isoformat() for hours in (from_hours, until_hours))
        self.succeed("event", action, name, "--stands", stands, "--from", since, "--until", until, *options)

    def send_heartbeat(self, stand_id, **changes):
        self.put(f"status/{stand_id}.json", replace(BEAT, stand_id=stand_id, **changes).encode())

    def versions(self):
        """Every version of every object, as pairs of name and bytes."""
        found = []
        for each in self.server.client.list_objects(self.bucket, recursive=True, include_version=True):
            if not each.is_delete_marker:
                with self.server.client.get_object(self.bucket, each.object_name, version_id=each.version_id) as got:
                    found.append((each.object_name, got.read()))
        return found

    def put(self, name, data, metadata=None):
        self.server.client.put_object(self.bucket, name, io.BytesIO(data), len(data), metadata=metadata)

    def put_photo(self, data, name="a.jpg", *, metadata=None, **where):
        photo = photo_of(data, name, **where)
        self.put(photo.full_object, data, photo.metadata | (metadata or {}))
        return photo

    def put_with_preview(self, data, **where):
        photo = self.put_photo(data, **where)
        self.put(photo.low_object, b"preview of " + data, photo.metadata)
        return photo

    def until_followed(self, stand):
        """Until the stand has its bookings, and has carried out every order."""
        self.until_fleet_shows(stand, lambda row: row["received"] is not False and not row["orders_left"])

    def until_fleet_shows(self, stand, condition):
        """Asks once a heartbeat, since each `fleet` costs the server several requests."""

        def is_shown():
            time.sleep(min(float(stand.settings["HEARTBEAT_S"]), 2))
            row = self.fleet().get(stand.settings["STAND_ID"])
            return row and row["run_id"] and condition(row)

        stand.until(is_shown)

    def succeed(self, *arguments):
        result = self.call(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout
