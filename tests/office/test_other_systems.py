"""The office also runs on macOS and Windows. Here its commands run with what those lack taken away."""

import json
import subprocess
import sys

from tests.support import photos
from tests.support.office import Office

WITHOUT_LINUX = """
import asyncio, ctypes, importlib, json, os, pkgutil, select, signal, socket, sys, time, zoneinfo

sys.platform = "another"
sys.modules.update(dict.fromkeys(["pwd", "grp", "resource", "termios", "stand_uploader.stand"]))
import filelock, tempfile, types  # filelock has its own code for each system, so it keeps what it uses here
with tempfile.TemporaryDirectory() as folder, filelock.FileLock(f"{folder}/lock"):
    for name, module in sys.modules.items():
        if name.startswith("filelock") and hasattr(module, "os"):
            module.os = types.SimpleNamespace(**vars(os))
sys.modules["fcntl"] = None
del ctypes.CDLL, os.O_NONBLOCK, os.O_DIRECTORY, os.sched_getaffinity, os.geteuid, select.poll, time.clock_gettime
del socket.TCP_INFO, socket.TCP_CONGESTION, socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT
del signal.SIGPIPE, signal.SIGIO

from stand_uploader import media, office, protocol, s3
from stand_uploader.cli.main import main

for package in (media, office, protocol, s3):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
statuses = []
for sys.argv in json.loads(sys.argv[1]):
    statuses.append(main())
print(statuses)
"""


def test_the_office_s_commands_need_nothing_of_linux_and_the_stand_s_say_that_they_do(tmp_path, minio):
    office = Office(tmp_path / "office", minio, minio.new_bucket())
    kept, erased = (office.put_photo(photos.jpeg(number), event="unsorted") for number in (1, 2))
    office.send_heartbeat("s1")
    commands = [
        ("event", "add", "smith", "--stands", "s2", "--from", "2025-06-21T10:00Z", "--until", "2025-06-21T14:00Z"),
        ("event", "edit", "smith", "--stands", "s1", "--zone", "Europe/Berlin"),
        ("event", "move", "unsorted", "smith"),
        ("erase", erased.key, "--yes"),
        ("export", tmp_path / "album", "--event", "smith"),
        ("event", "list"),
        ("provision", "s1", "--policy"),
        ("user", "list"),
        ("fleet",),
        ("status",),
    ]
    argv = [sys.executable, "-c", WITHOUT_LINUX, json.dumps([office.argv(*each) for each in commands])]
    result = subprocess.run(argv, env=office.environment(), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert result.stdout.splitlines()[-1:] == [str([0] * 8 + [1, 1])], result.stderr
    assert ("a stand needs Linux" in result.stderr, "Traceback" in result.stderr) == (True, False)
    assert [kept.stem[-6:] in each.name for each in (tmp_path / "album").glob("*.jpg")] == [True]
