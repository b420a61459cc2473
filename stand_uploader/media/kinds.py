"""Tells a picture from everything else, for files that the service does not upload."""

import os
import re
import struct
from pathlib import Path

JPEGS = frozenset({"jpg", "jpeg", "jpe", "jfif", "jps", "mpo", "insp"})
PICTURES = JPEGS | frozenset(
    {"3fr", "ari", "arq", "arw", "cr2", "cr3", "crw", "dcr", "dng", "erf", "fff", "gpr", "iiq", "k25", "kdc"}  # RAW
    | {"mef", "mos", "mrw", "nef", "nrw", "orf", "ori", "pef", "raf", "raw", "rw2", "rwl", "sr2", "srf", "srw", "x3f"}
    | {"heic", "heif", "hif", "avif", "webp", "tif", "tiff", "jxl", "jp2", "bmp"}
)
NEVER_PHOTOS = frozenset(
    {"mp4", "mov", "mkv", "avi", "mts", "m4v", "gif"}  # videos and animations
    | {"thm", "lrv", "lrf", "scr"}  # their thumbnails, some of which are JPEG inside
    | {"cot", "cop", "cof"}  # Capture One's thumbnails and proxies
    | {"xmp", "aae", "pp3", "dop", "json", "txt", "log", "wav"}  # sidecars, which need not be opened to tell
)

# JPEG; TIFF, on which most RAW formats are built; other RAW formats; HEIF, AVIF and CR3; WebP; JPEG XL.
SIGNATURE = re.compile(
    rb"\xff\xd8\xff|II[*+]\0|MM\0[*+]|II(RO|RS|U\0)|FUJIFILMCCD-RAW"
    rb"|....ftyp(hei[cx]|mif1|avif|crx )|RIFF....WEBP|\0\0\0\x0cJXL ",
    re.DOTALL,
)
PNG_HEADER = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
SMALLEST_PNG_PHOTO = 640 * 480


def extension(name: str) -> str:
    return os.path.splitext(name)[1][1:].lower()


def is_picture(path: str | Path) -> bool:
    """By its extension where that is known, else by its first bytes. `path` is a regular file. May raise OSError."""
    named = extension(os.fspath(path))
    if named in PICTURES or named in NEVER_PHOTOS:
        return named in PICTURES
    with open(path, "rb", buffering=0) as file:
        head, size = file.read(24), os.fstat(file.fileno()).st_size
    if head.startswith(PNG_HEADER) and len(head) == 24:
        # Booths keep their frames and logos as PNG. Those are small, or compress far better than a photograph.
        width, height = struct.unpack(">II", head[16:])
        return bool(SMALLEST_PNG_PHOTO <= width * height <= 2 * size)
    return named != "png" and bool(SIGNATURE.match(head))
