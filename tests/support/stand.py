"""A stand: its folders, its env file, and the installed command."""

import hashlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support import clocks
from tests.support.waiting import until

COMMAND = str(Path(sys.executable).with_name("stand-uploader"))
# Shorter waits than a real stand's. A test passes None to get the real default.
BRISK = {"WATCH_HOLD_S": 0.1, "RETRY_INITIAL_DELAY_MS": 50, "RETRY_MAX_DELAY_MS": 400, "MIN_FREE_MB": 0}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def files(folder):
    """Every file below `folder`, hidden ones too: relative name to bytes."""
    found = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            try:
                found[str(path.relative_to(folder))] = path.read_bytes() if path.is_file() else None
            except FileNotFoundError:
                continue
    return found


class Stand:
    def __init__(self, root, server, bucket, **settings):
        self.root, self.server, self.bucket = root, server, bucket
        self.env_file, self.log_file = root / "stand.env", root / "service.log"
        self.process, self.settings = None, {}
        usual = {
            "STAND_ID": "s1",
            "MINIO_ENDPOINT": server.url,
            "MINIO_ACCESS_KEY": server.access_key,
            "MINIO_SECRET_KEY": server.secret_key,
            "MINIO_BUCKET": bucket,
            "MINIO_CA_FILE": server.ca_file,
            "WATCH_DIR": root / "inbox",
            "STATE_DIR": root / "state",
        }
        self.configure(**usual | BRISK | settings)
        self.inbox.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            self.kill()

    inbox = property(lambda self: Path(self.settings["WATCH_DIR"]))
    state = property(lambda self: Path(self.settings["STATE_DIR"]))
    processed = property(lambda self: Path(self.settings.get("WATCH_PROCESSED_DIR", self.inbox / "processed")))
    failed = property(lambda self: Path(self.settings.get("WATCH_FAILED_DIR", self.inbox / "failed")))

    def configure(self, **settings):
        self.settings = {name: value for name, value in (self.settings | settings).items() if value is not None}
        self.env_file.write_text("".join(f"{name}='{value}'\n" for name, value in self.settings.items()))

    def argv(self, *arguments):
        return [COMMAND, "--env-file", str(self.env_file), *map(str, arguments)]

    def environment(self, extra=None):
        """Without the developer's own settings, which would win over the file."""
        usual = {name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ}
        return (
            usual
            | {"XDG_STATE_HOME": str(self.root / "xdg"), "XDG_CACHE_HOME": str(self.root / "cache")}
            | (extra or {})
        )

    def start(self, *, under=(), env=None, wait=True, capture=True):
        """Starts the service, perhaps `under` a wrapper command, and waits until it watches."""
        watching = len(self.logged("watching"))
        with open(self.log_file, "ab") as log:
            self.process = subprocess.Popen(
                [*map(str, under), *self.argv("run")],
                env=self.environment(env),
                stdin=subprocess.DEVNULL,
                stderr=log if capture else None,
                process_group=0,
            )
        if wait and capture:
            self.until(lambda: len(self.logged("watching")) > watching)
        return self.process

    def stop(self, number=signal.SIGTERM, timeout=60):
        self.process.send_signal(number)
        return self.process.wait(timeout)

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        clocks.remove_leftovers(self.process.pid)

    def run(self, *arguments, under=(), env=None, timeout=150):
        argv = [*map(str, under), *self.argv(*arguments)]
        return subprocess.run(argv, env=self.environment(env), capture_output=True, text=True, timeout=timeout)

    def status(self):
        result = self.run("status", "--json")
        status = json.loads(result.stdout)
        assert result.returncode == (0 if status["safe_to_pack_up"] else 1)
        return status

    def until_status(self, **wanted):
        return self.until(lambda: (status := self.status()).items() >= wanted.items() and status)

    def until_problem(self, words):
        return self.until(lambda: words in json.dumps((status := self.status())["problems"]) and status)

    def until(self, condition, timeout=60):
        return until(condition, timeout, lambda: self.log()[-4000:])

    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    def logged(self, event):
        lines = (line for line in self.log().split("\n")[:-1] if f'"event": "{event}"' in line)
        return [json.loads(line[line.index("{") :]) for line in lines]

    def until_logged(self, event, times=1, timeout=60):
        return self.until(lambda: len(found := self.logged(event)) >= times and found, timeout)

    def drop(self, name, data, folder=None):
        path = (folder or self.inbox) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def objects(self, prefix=""):
        return self.server.names(self.bucket, prefix)

    def get(self, name):
        return self.server.get(self.bucket, name)

    def copies(self):
        return sorted(os.listdir(self.state / "copies")) if (self.state / "copies").is_dir() else []

    def reasons(self):
        return {name: json.loads(data) for name, data in files(self.failed).items() if name.endswith(".reason.json")}

    def assert_in_bucket(self, photos, event=""):
        """These originals and no others, once each, byte for byte, each with its preview."""
        full, low = f"{event}/full/".lstrip("/"), f"{event}/low/".lstrip("/")
        wanted = sorted({sha256(data) for data in photos})
        self.until(lambda: min(len(self.objects(full)), len(self.objects(low))) >= len(wanted))
        originals = self.objects(full)
        assert sorted(sha256(self.get(name).data) for name in originals) == wanted
        assert self.objects(low) == [f"{low}{Path(name).stem}.jpg" for name in originals]

    def assert_delivered(self, photos, event=""):
        """In the bucket, and in processed/ once for each time it is listed, with nothing left anywhere else."""

        def is_tidy():
            left = [name for name in files(self.inbox) if not (self.inbox / name).is_relative_to(self.processed)]
            return not left and not self.copies() and len(files(self.processed)) >= len(photos)

        self.until(is_tidy)
        assert sorted(map(sha256, files(self.processed).values())) == sorted(map(sha256, photos))
        self.assert_in_bucket(photos, event)
