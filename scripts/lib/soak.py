"""Counts lost, doubled and damaged photos after kills, power cuts and network faults. Needs root."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from tests.support import soak
from tests.support.minio_server import MinioServer
from tests.support.rigged import rigged


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__, epilog="Also: scripts/soak fleet")
    parser.add_argument("--photos", type=int, default=5000)
    parser.add_argument("--kills", type=int, default=300)
    parser.add_argument("--cuts", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without", choices=["flush", "proof"], help="take a safeguard out, to see the soak fail")
    options = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("power cuts need a loop device, so run it with sudo")
    with tempfile.TemporaryDirectory(prefix="stand-soak-") as folder, MinioServer(Path(folder, "minio")) as server:
        result = soak.run(
            Path(folder),
            server,
            count=options.photos,
            kills=options.kills,
            cuts=options.cuts,
            seed=options.seed,
            under=rigged(f"without_{options.without}") if options.without else (),
            report=lambda text: print(text, end="\r", file=sys.stderr),
        )
    print(f"\n{result.shot} photos, {result.owed} safely on disk, {result.joined} joined from pieces")
    print(f"{options.kills} kills, {options.cuts} power cuts")
    print(f"lost {result.lost}, doubled {result.doubled}, damaged {result.damaged}, left behind {result.left_behind}")
    return 0 if result.is_clean else 1


if __name__ == "__main__":
    sys.exit(main())
