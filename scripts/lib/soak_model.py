"""Takes the office and two real stands through seeded evenings, and checks each step against an oracle."""

import argparse
import shutil
import tempfile
from pathlib import Path

from tests.support import model
from tests.support.minio_server import MinioServer
from tests.support.model.faults import FAULTS, run_with


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak model", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--steps", type=int, default=80, help="in each run")
    parser.add_argument("--fault", choices=FAULTS, help="put this behaviour of release 0.2 back, to see the run fail")
    options = parser.parse_args()
    scratch = Path(tempfile.mkdtemp(prefix="stand-model-"))
    print(f"After a failure, the stands' folders and logs stay in {scratch}.", flush=True)
    with MinioServer(scratch / "minio", env={"_MINIO_SCANNER": "off"}) as server:
        for seed in range(options.seed, options.seed + options.runs):
            (folder := scratch / f"seed-{seed}").mkdir()
            evening = server, folder, seed, model.shuffled(seed, options.steps)
            if options.fault:
                run_with(FAULTS[options.fault], *evening)
            else:
                model.run(*evening)
            print(f"seed {seed}: every check held", flush=True)
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
