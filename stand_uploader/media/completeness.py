"""What a file is, by its bytes, and whether all of it is there."""

import re
from enum import Enum, auto
from typing import BinaryIO, NamedTuple

from stand_uploader.errors import BadFileError, FileCause
from stand_uploader.media import containers, jpeg
from stand_uploader.protocol.photo import CONTENT_TYPES

SIGNATURES = {"jpg": (b"\xff\xd8",), "png": (b"\x89PNG\r\n\x1a\n",), "gif": (b"GIF87a", b"GIF89a")}
MAX_PICTURE_BYTES = 500 * 10**6
MAX_VIDEO_BYTES = 5 * 10**9  # S3 takes no more in one PUT
MAX_SCANS = 500  # cameras write a dozen; each one costs a pass over the picture


class Completeness(Enum):
    WHOLE = auto()
    OPEN_ENDED = auto()  # a video, whose end cannot be told from its bytes
    DOUBTFUL = auto()  # it ends well, but a run of zeros may be a flat area or a hole
    TRAILER_CUT = auto()  # the main picture is whole, and less follows it than it announces
    UNENDED = auto()  # a JPEG with no end marker, which some phones never write
    PARTIAL = auto()  # more bytes may yet come
    UNUSABLE = auto()  # more bytes cannot mend it


class Inspection(NamedTuple):
    completeness: Completeness
    extension: str = ""
    fault: BadFileError | None = None  # what to say if the file stays like this
    # The picture announces a trailer, such as a video or a gain map, and nothing follows it.
    # Either a phone is about to append the trailer, or an editor has dropped it.
    awaits_trailer: bool = False


def picture_format(content: BinaryIO) -> str | None:
    content.seek(0)
    head = content.read(8)
    return next((name for name, signatures in SIGNATURES.items() if head.startswith(signatures)), None)


def inspect(content: BinaryIO, size: int, name: str) -> Inspection:
    named = name.rpartition(".")[2].lower()
    extension = picture_format(content)
    is_video = not extension and CONTENT_TYPES.get(named, "").startswith("video/")
    limit = MAX_VIDEO_BYTES if is_video else MAX_PICTURE_BYTES
    if size > limit:
        return _unusable(FileCause.TOO_LARGE, f"The file has {size / 1e6:,.0f} MB; the limit is {limit / 1e6:,.0f} MB.")
    if size == 0:
        return _partial("The file is empty.")
    if extension == "jpg":
        return _inspect_jpeg(jpeg.walk(content), size)
    if extension:
        is_whole = containers.png_is_whole if extension == "png" else containers.gif_is_whole
        return Inspection(Completeness.WHOLE, extension) if is_whole(content) else _partial()
    content.seek(0)
    if size < 8 or content.read(8) == bytes(8):
        return _partial("The start of the file was never written.")
    if is_video:
        return (
            _partial() if containers.video_is_cut_short(content, size) else Inspection(Completeness.OPEN_ENDED, named)
        )
    return _unusable(FileCause.NOT_A_PICTURE, "The file is not a JPEG, PNG or GIF picture, whatever its name says.")


def _inspect_jpeg(walk: jpeg.Walk, size: int) -> Inspection:
    if walk.scans > MAX_SCANS:
        return _unusable(FileCause.TOO_LARGE, f"The picture has {walk.scans} scans; the limit is {MAX_SCANS}.")
    if walk.has_hole or not walk.scans:
        return _partial("Part of the picture was never written.")
    if not walk.ended:
        return _partial()._replace(completeness=Completeness.UNENDED, extension="jpg")
    # Huffman coding spends at least a bit on each block of 64 pixels.
    if not walk.is_arithmetic and walk.scan_bytes * 8 * 64 < walk.width * walk.height:
        claim = f"{walk.width} x {walk.height} pixels"
        return _unusable(FileCause.FALSE_SIZE, f"The header claims {claim}, but the file is far too small for that.")
    if walk.end < size < walk.announced_size:
        return Inspection(Completeness.TRAILER_CUT, "jpg")
    completeness = Completeness.DOUBTFUL if walk.zeros else Completeness.WHOLE
    return Inspection(completeness, "jpg", awaits_trailer=size < walk.announced_size)


def _partial(text: str = "The file stops before its end.") -> Inspection:
    return Inspection(
        Completeness.PARTIAL, fault=BadFileError(FileCause.INCOMPLETE, text, "Copy it from the camera's card again.")
    )


def _unusable(cause: FileCause, text: str) -> Inspection:
    hint = "Check the camera's picture format and size, and hand this file over another way if it matters."
    return Inspection(Completeness.UNUSABLE, fault=BadFileError(cause, text, hint))


def is_same_photo(earlier: bytes, later: bytes) -> bool:
    """Whether `later` is the unfinished file `earlier`, filled in, continued or begun again, and not another photo.

    Long runs of zeros in `earlier` may be space that was not yet written, so they are not compared.
    """
    gaps = [gap.span() for gap in re.finditer(rb"\0{512,}", earlier)]
    starts, ends = [0, *(end for _, end in gaps)], [*(start for start, _ in gaps), len(earlier)]
    return all(earlier[start:end].startswith(later[start:end]) for start, end in zip(starts, ends, strict=True))
