"""stand-uploader with its default settings, and its rivals behind the same face."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support import photos
from tests.support.stand import BRISK, Stand

HERE = Path(__file__).parent
BESIDE = "STAND_BENCH_BESIDE"
ROW = "STAND_BENCH_ROW"
_numbers = itertools.count()


def chosen(rows):
    """The rows of a table whose names hold the words given to --row."""
    return {name: row for name, row in rows.items() if os.environ.get(ROW, "") in name}


def install(commit, folder):
    """Installs a commit of this repository, with its own dependencies. Returns its command."""
    (source := folder / "source").mkdir(parents=True)
    archive = subprocess.run(["git", "archive", commit], cwd=HERE.parents[2], stdout=subprocess.PIPE, check=True)
    subprocess.run(["tar", "-xC", source], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-qc", source / "constraints.txt", source], check=True)
    return folder / "bin/stand-uploader"


class Ours(Stand):
    label = "stand-uploader"

    def __init__(self, root, server, bucket, **settings):
        super().__init__(root, server, bucket, **dict.fromkeys(BRISK) | settings)

    def shoot(self, picture, folder=None):
        """Writes the picture as a new photo, and returns the moment at which the file was closed."""
        number = next(_numbers)
        is_jpeg = picture.startswith(b"\xff\xd8")
        data = photos.numbered(picture, number) if is_jpeg else picture + str(number).encode()
        with open((folder or self.inbox) / f"{number:06}.{'jpg' if is_jpeg else 'png'}", "wb", buffering=0) as file:
            file.write(data)
            return time.monotonic()

    def once(self, under=()):
        """Wall and CPU seconds for what is in the folder, start-up and all child processes included."""
        os.sync()
        began = time.monotonic()
        with open(self.log_file, "ab") as log:
            argv = [*under, *self.argv("run", "--once")]
            process = subprocess.Popen(argv, env=self.environment(), stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, self.log()[-2000:]
        return time.monotonic() - began, usage.ru_utime + usage.ru_stime


class Beside(Ours):
    """Another version's installed command, which BESIDE names."""

    label = "beside"

    def argv(self, *arguments):
        return [os.environ[BESIDE], *super().argv(*arguments)[1:]]


class Rival(Ours):
    label, program = "toolchain", ("bash", HERE / "rival.sh")

    def argv(self, *arguments):
        mode = "once" if "--once" in arguments else "watch"
        return [*self.program, mode, self.inbox, self.root / "scratch", self.bucket]

    def environment(self, extra=None):
        remote = {
            "TYPE": "s3",
            "PROVIDER": "Minio",
            "ENDPOINT": self.settings["MINIO_ENDPOINT"],
            "ACCESS_KEY_ID": self.server.access_key,
            "SECRET_ACCESS_KEY": self.server.secret_key,
        }
        trust = {"RCLONE_CA_CERT": str(self.server.ca_file)} if self.server.ca_file else {}
        return super().environment(trust | {f"RCLONE_CONFIG_STORE_{name}": value for name, value in remote.items()})

    def start(self, *, wait=True, **options):
        super().start(wait=False, **options)
        if wait:
            self.until(lambda: "Watches established" in self.log())


class TunedRclone(Rival):
    """The originals alone, with the options that do best on a connection that drops."""

    label = "tuned rclone"

    def argv(self, *_):
        return [
            *("rclone", "--config=/dev/null", "copy", self.inbox, f"store:{self.bucket}/full", "--s3-no-check-bucket"),
            *("--transfers=1", "--s3-upload-cutoff=5M", "--s3-chunk-size=5M", "--s3-upload-concurrency=1"),
            *("--timeout=5s", "--contimeout=3s", "--retries=1000", "--low-level-retries=1000"),
        ]


class Poller(Rival):
    label, program = "poller", (sys.executable, HERE / "poller.py")


@contextmanager
def entered(contender, server, bucket="photos", **settings):
    with (
        tempfile.TemporaryDirectory(prefix="stand-bench-") as root,
        contender(Path(root), server, bucket, **settings) as stand,
    ):
        yield stand
