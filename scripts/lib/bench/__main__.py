"""Times the installed stand-uploader beside its rivals: on a venue's bad connections, then on loopback."""

import argparse
import os
import platform
import shutil
import statistics
import tempfile
from pathlib import Path

from PIL import Image

from scripts.lib.bench import headline, histories, office, phone, venues, wide
from scripts.lib.bench.contenders import BESIDE, Beside, Ours
from tests.support import photos

USUAL = venues.PARTS + headline.PARTS + phone.PARTS
WIDE = wide.PARTS + histories.PARTS + office.PARTS
PARTS = {part.__name__: part for part in USUAL + WIDE}


def megapixels(path):
    with Image.open(path) as image:
        return image.width * image.height / 1e6


def load(folder):
    if not folder:
        return [photos.jpeg(seed, size=(4416, 2944)) for seed in range(9)]
    paths = sorted(Path(os.environ.get("CALLER_DIR", ""), folder).iterdir())
    jpegs = [path for path in paths if path.suffix.lower() in (".jpg", ".jpeg")]
    return [path.read_bytes() for path in jpegs if round(megapixels(path)) >= 10]


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("folder", nargs="?", help="real JPEGs; those of 10 MP or more are used")
    parser.add_argument("--wide", action="store_true", help="other inputs, settings and sizes instead")
    parser.add_argument("--only", nargs="+", choices=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--beside", metavar="COMMAND", help="the path of another installed stand-uploader, to run too")
    options = parser.parse_args()
    ours = [Ours]
    if options.beside:
        os.environ[BESIDE] = str(Path(os.environ.get("CALLER_DIR", ""), options.beside).absolute())
        if not shutil.which(os.environ[BESIDE]):
            parser.error(f"--beside: {options.beside} is not a program")
        ours.append(Beside)
    if not (pictures := load(options.folder)):
        parser.error("the folder has no JPEG that is large enough")
    weight = statistics.mean(map(len, pictures)) / 1e6
    print(f"{len(pictures)} photos of {weight:.1f} MB; {os.cpu_count()} {platform.machine()} cores", flush=True)
    chosen = [PARTS[name] for name in options.only or ()] or (WIDE if options.wide else USUAL)
    with tempfile.TemporaryDirectory(prefix="stand-bench-") as scratch:
        for part in chosen:
            if part in venues.PARTS + phone.PARTS and os.geteuid():
                print(f"{part.__name__}: left out, since its network namespaces need root")
            else:
                part(pictures, Path(scratch), ours)


if __name__ == "__main__":
    main()
