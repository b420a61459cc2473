"""Part of scripts/install-server: saves conda-forge's MinIO, which is one static file, under the given name."""

import asyncio
import os
import shutil
import sys
import tempfile

import rattler

PACKAGE = "minio-server=2025.01.20"  # the one that the tests run


async def fetch(target: str, platform: str) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [PACKAGE], platforms=[platform, "noarch"], virtual_packages=machine)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(target)) as folder:
        await rattler.install(records, f"{folder}/prefix", cache_dir=f"{folder}/cache", show_progress=False)
        shutil.move(f"{folder}/prefix/bin/minio", target)
    os.chmod(target, 0o755)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(fetch(sys.argv[1], os.environ.get("CONDA_SUBDIR") or str(rattler.Platform.current())))
    except Exception as error:  # rattler's errors have no common class
        print(error, file=sys.stderr, flush=True)
        status = 1
    os._exit(status)  # rattler's threads can abort the interpreter as it shuts down
