"""Things that turn up in a watched folder, each with what must happen before a stand that has it is safe."""

import functools
import os
import random
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from tests.support import media, photos

JPEG = photos.jpeg(size=(48, 32))
HEIF = media.box(b"ftyp", b"heic\0\0\0\0mif1heic")
DAY_S = 86400
PLACES = ["", "", "left camera/", "DCIM/100CANON/"]
SYSTEM_FOLDERS = ["$RECYCLE.BIN/S-1-5-21", "@eaDir/a.jpg", "#recycle", ".Trash-1000/files", "PRIVATE/M4ROOT/THMBNL"]
SYSTEM_FOLDERS += ["FOUND.000", "Recycle.Bin"]
OTHER_KINDS = ["CR3", "nef", "ARW", "dng", "HEIC", "hif", "webp", "tiff", "jfif"]


@dataclass
class Thing:
    """`needs` is "nothing", "storing" (of `data`) or "a person"."""

    name: str
    needs: str
    data: bytes = b""


@functools.cache
def _png(kind):
    if kind == "frame":
        return photos.encode(Image.new("RGBA", (1200, 800)), "PNG")
    return photos.encode(photos.picture(size=(640, 480)), "PNG", compress_level=1)


class Maker:
    """Each method puts something new in the folder. Names carry a number, so that no two share a stem by chance."""

    def __init__(self, inbox: Path, outside: Path, rng: random.Random):
        self._inbox, self._outside, self._rng, self._number = inbox, outside, rng, 0
        self.harmless = [self.sidecar, self.booth_file, self.system_file, self.harmless_link, self.pipe]
        self.photos = [self.photo, self.raw_and_jpeg]
        self.unsendable = [self.lone_picture, self.misnamed, self.png_photo, self.linked_folder, self.near_miss]

    def make(self, maker):
        self._number += 1
        return maker(self._rng.choice(PLACES), f"IMG_{self._number:04}")

    def _write(self, name, data, needs, *, age_s=0):
        path = self._inbox / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, (0, path.stat().st_mtime - age_s))
        return Thing(name, needs, data)

    def _link(self, name, target, needs):
        (self._inbox / name).parent.mkdir(parents=True, exist_ok=True)
        (self._inbox / name).symlink_to(target)
        return [Thing(name, needs)]

    def photo(self, place, stem):
        name = f"{place}{stem}.{self._rng.choice(['jpg', 'JPG', 'jpeg'])}"
        return [self._write(name, photos.numbered(JPEG, self._number), "storing")]

    def raw_and_jpeg(self, place, stem):
        raw = self._rng.choice([f"{stem}.{self._rng.choice(OTHER_KINDS)}", f"RAW/{stem.lower()}.cr2"])
        self._write(place + raw, b"raw", "storing", age_s=self._rng.choice([0, 0, DAY_S]))  # or converted the next day
        (jpeg,) = self.photo(place, self._rng.choice([stem, stem, f"{stem}.CR3"]))  # some converters keep the ending
        return [jpeg, Thing(place + raw, "storing", jpeg.data)]

    def near_miss(self, place, stem):
        """A RAW file with the name of another camera's photo, of last week's, or of a video."""
        raw = self._write(f"{place}{stem}.CR3", b"raw", "a person")
        data = photos.numbered(JPEG, self._number)
        match self._rng.randrange(3):
            case 0:
                return [raw, self._write(f"right camera/{stem}.jpg", data, "storing")]
            case 1:
                return [raw, self._write(f"{place}{stem}.jpg", data, "storing", age_s=7 * DAY_S)]
        return [raw, self._write(f"{place}{stem}.MP4", media.mp4(b"frames"), "nothing")]

    def lone_picture(self, place, stem):
        return [self._write(f"{place}{stem}.{self._rng.choice(OTHER_KINDS)}", b"picture", "a person")]

    def misnamed(self, place, stem):
        ending, data = self._rng.choice(["", ".jpg.part", ".tmp"]), self._rng.choice([JPEG, HEIF, b"II*\0raw"])
        return [self._write(place + stem + ending, data, "a person")]

    def png_photo(self, place, stem):
        return [self._write(f"{place}{stem}.png", _png("photo"), "a person")]

    def linked_folder(self, place, stem):
        target = self._outside / stem
        if self._rng.random() < 0.7:  # or else its disk is out
            (target / "DCIM").mkdir(parents=True)
            (target / "DCIM" / self._rng.choice(["a.jpg", "a.NEF"])).write_bytes(JPEG)
            if self._rng.random() < 0.5:
                (self._outside / f"{stem} links").mkdir()
                (self._outside / f"{stem} links/camera").symlink_to(target)
                target = self._outside / f"{stem} links"
        return self._link(place + stem + self._rng.choice(["", ".06", ".left"]), target, "a person")

    def harmless_link(self, place, stem):
        (manuals := self._outside / stem).mkdir(parents=True)
        (manuals / "printer.txt").write_text("Feed the paper.")
        (manuals / "all").symlink_to(manuals)
        if self._rng.random() < 0.3:
            return self._link(f"{place}{stem} latest.jpg", self._outside / "deleted.jpg", "nothing")
        return self._link(place + stem, self._rng.choice([manuals, self._inbox, self._inbox / "processed"]), "nothing")

    def sidecar(self, place, stem):
        ending, data = self._rng.choice([("xmp", b"<x/>"), ("THM", JPEG), ("cot", JPEG), ("MOV", media.mp4(b"frames"))])
        return [self._write(f"{place}{stem}.{ending}", data, "nothing")]

    def booth_file(self, place, stem):
        ending, data = self._rng.choice([(".cfg", b"[booth]"), (".png", _png("frame")), (".gif", b"GIF89a"), ("", b"")])
        return [self._write(place + stem + ending, data, "nothing")]

    def system_file(self, place, stem):
        names = [f"{place}._{stem}.jpg", *(f"{place}{folder}/{stem}.jpg" for folder in SYSTEM_FOLDERS)]
        name = self._rng.choice([*names, f"failed/@eaDir/{stem}.jpg"])
        return [self._write(name, photos.numbered(JPEG, self._number), "nothing")]

    def pipe(self, place, stem):
        os.mkfifo(self._inbox / f"{stem}.jpg")
        return [Thing(f"{stem}.jpg", "nothing")]
