"""The office also runs on macOS and Windows, so the code that it shares with a stand must do without Linux."""

import subprocess
import sys

WITHOUT_LINUX = """
import ctypes, os, select, socket, sys, time

sys.platform = "another"
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "grp", "resource"]))
del ctypes.CDLL, os.O_NONBLOCK, os.O_NOFOLLOW, os.sched_getaffinity, select.poll, time.clock_gettime
del socket.TCP_INFO, socket.TCP_CONGESTION, socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT

import importlib, pkgutil
from pathlib import Path
from stand_uploader import media, s3
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.sdk import s3_client
from stand_uploader.s3.upload import Upload
from stand_uploader.settings import Source

for package in (media, s3):
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
names = ("MINIO_ENDPOINT", "MINIO_ACCESS_KEY", "MINIO_SECRET_KEY", "MINIO_BUCKET")
store = Source(Path(os.devnull), dict(zip(names, sys.argv[1:]))).office().store
Bucket(store).put(Upload.of_bytes(store.bucket, "note", b"hello", "text/plain", {}))
print(s3_client(store).get_object(store.bucket, "note").read().decode())
"""


def test_s3_and_media_import_and_make_requests_without_what_only_linux_has(minio):
    arguments = minio.url, minio.access_key, minio.secret_key, minio.new_bucket()
    result = subprocess.run([sys.executable, "-c", WITHOUT_LINUX, *arguments], capture_output=True, text=True)
    assert result.stdout == "hello\n", result.stderr
