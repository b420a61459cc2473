"""Gets a real MinIO: from PATH, else conda-forge's native build, else its x86-64 build under qemu-user."""

import asyncio
import fcntl
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stand-uploader"
X86 = "linux-64"
NATIVE = X86 if platform.machine() == "x86_64" else f"linux-{platform.machine()}"
SPEC = "minio-server=2025.01.20"  # later consoles dropped features, and the tests drive this one


def command():
    if found := shutil.which("minio"):
        return [found]
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _installed():
            print("Getting MinIO from conda-forge ...", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "tests.support.minio_binary", "fetch"], cwd=ROOT, check=True)
        if (build := _installed()) == NATIVE:
            return [str(CACHE / build / "bin/minio")]
        subprocess.run([ROOT / "scripts/lib/need", "qemu-x86_64:qemu-user"], check=True)
        return ["qemu-x86_64", str(CACHE / build / "bin/minio")]


def is_emulated():
    return len(command()) > 1


def _installed():
    return next((build for build in (NATIVE, X86) if (CACHE / build / "complete").exists()), None)


async def _fetch():
    import rattler
    from rattler.exceptions import SolverError

    for build in dict.fromkeys((NATIVE, X86)):
        try:
            records = await rattler.solve(["conda-forge"], [SPEC], platforms=[build, "noarch"])
        except SolverError:
            if build == X86:
                raise
        else:
            await rattler.install(records, CACHE / build, show_progress=False)
            (CACHE / build / "complete").touch()
            return


if __name__ == "__main__":
    if sys.argv[1:] == ["fetch"]:
        asyncio.run(_fetch())
        os._exit(0)  # rattler's threads can abort the interpreter as it shuts down
    print(*command())
