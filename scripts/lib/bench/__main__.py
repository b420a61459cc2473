"""Times the installed stand-uploader beside its rivals: on a venue's bad connections, then on loopback."""

import argparse
import os
import platform
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from PIL import Image

from scripts.lib.bench import (
    gallery,
    headline,
    histories,
    office,
    office_history,
    office_pages,
    phone,
    small_stand,
    venues,
    wide,
)
from scripts.lib.bench.contenders import BESIDE, ROW, Beside, Ours, install
from tests.support import photos

USUAL = venues.PARTS + headline.PARTS + phone.PARTS
OFFICE = office.PARTS + office_history.PARTS + office_pages.PARTS + gallery.PARTS
WIDE = wide.PARTS + small_stand.PARTS + histories.PARTS + OFFICE
PARTS = {part.__name__: part for part in USUAL + WIDE}
NEED_ROOT = (*venues.PARTS, *phone.PARTS, small_stand.idle_traffic)


def megapixels(path):
    with Image.open(path) as image:
        return image.width * image.height / 1e6


def load(folder):
    if not folder:
        return [photos.jpeg(seed, size=(4416, 2944)) for seed in range(9)]
    paths = sorted(Path(os.environ.get("CALLER_DIR", ""), folder).iterdir())
    jpegs = [path for path in paths if path.suffix.lower() in (".jpg", ".jpeg")]
    return [path.read_bytes() for path in jpegs if round(megapixels(path)) >= 10]


def command_of(version, scratch):
    path = Path(os.environ.get("CALLER_DIR", ""), version).absolute()
    return path if shutil.which(path) else install(version, scratch / "beside")


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("folder", nargs="?", help="real JPEGs; those of 10 MP or more are used")
    parser.add_argument("--wide", action="store_true", help="other inputs, settings and sizes instead")
    parser.add_argument("--only", nargs="+", choices=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--row", default="", metavar="WORDS", help="of a part's table, only the rows with these words")
    parser.add_argument("--beside", metavar="VERSION", help="a commit, or an installed command's path, to run too")
    options = parser.parse_args()
    os.environ[ROW] = options.row
    if not (pictures := load(options.folder)):
        parser.error("the folder has no JPEG that is large enough")
    weight = statistics.mean(map(len, pictures)) / 1e6
    print(f"{len(pictures)} photos of {weight:.1f} MB; {os.cpu_count()} {platform.machine()} cores", flush=True)
    chosen = [PARTS[name] for name in options.only or ()] or (WIDE if options.wide else USUAL)
    with tempfile.TemporaryDirectory(prefix="stand-bench-") as scratch:
        ours = [Ours]
        if options.beside:
            try:
                os.environ[BESIDE] = str(command_of(options.beside, Path(scratch)))
            except subprocess.CalledProcessError:
                parser.error(f"--beside: {options.beside} is neither a program nor a commit that can be installed")
            ours.append(Beside)
        for part in chosen:
            if part in NEED_ROOT and os.geteuid():
                print(f"{part.__name__}: left out, since its network namespaces need root")
            else:
                part(pictures, Path(scratch), ours)


if __name__ == "__main__":
    main()
