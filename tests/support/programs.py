"""Gets a real S3 server: from PATH, else conda-forge's native build, else its x86-64 build under qemu-user."""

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
GLIBC = "2.28"
PACKAGES = {
    "minio": "minio-server=2025.01.20",  # later consoles dropped features, and the tests drive this one
    "garage": "garage=2.2.0",
    "weed": "seaweedfs=4.18",
}
STATIC = {"minio"}  # the others need an x86-64 C library when they are emulated


def command(program):
    if found := shutil.which(program):
        return [found]
    (home := CACHE / program).mkdir(parents=True, exist_ok=True)
    with open(home / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _installed(program):
            print(f"Getting {PACKAGES[program]} from conda-forge ...", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "tests.support.programs", "--fetch", program], cwd=ROOT, check=True)
        prefix = _installed(program)
        if prefix.name == NATIVE:
            return [str(prefix / "bin" / program)]
        subprocess.run([ROOT / "scripts/lib/need", "qemu-x86_64:qemu-user"], check=True)
        return ["qemu-x86_64", "-L", str(prefix / "x86_64-conda-linux-gnu/sysroot"), str(prefix / "bin" / program)]


def _installed(program):
    prefixes = (CACHE / program / build for build in (NATIVE, X86))
    return next((prefix for prefix in prefixes if (prefix / "complete").exists()), None)


async def _fetch(program):
    import rattler
    from rattler.exceptions import SolverError

    version, build_string = rattler.Version(GLIBC), rattler.BuildString("0")
    glibc = rattler.GenericVirtualPackage(rattler.PackageName("__glibc"), version, build_string)
    for build in dict.fromkeys((NATIVE, X86)):
        specs = [PACKAGES[program]]
        if build != NATIVE and program not in STATIC:
            specs.append(f"sysroot_linux-64={GLIBC}")
        try:
            records = await rattler.solve(["conda-forge"], specs, platforms=[build, "noarch"], virtual_packages=[glibc])
        except SolverError:
            if build == X86:
                raise
        else:
            await rattler.install(records, CACHE / program / build, show_progress=False)
            (CACHE / program / build / "complete").touch()
            return


if __name__ == "__main__":
    if sys.argv[1] == "--fetch":
        asyncio.run(_fetch(sys.argv[2]))
        os._exit(0)  # rattler's threads can abort the interpreter as it shuts down
    for name in sys.argv[1:]:
        print(*command(name))
