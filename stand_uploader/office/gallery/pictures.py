"""Makes the pictures that browsers show. Each is encoded afresh, so that no EXIF or foreign bytes get through."""

import hashlib
import io
import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import TYPE_CHECKING, BinaryIO, Literal, cast

from flask import Response
from werkzeug.exceptions import NotFound, ServiceUnavailable

from stand_uploader.errors import BadFileError, CommandCause, FileCause
from stand_uploader.office import schedule
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.gallery import originals, picture_cache
from stand_uploader.office.photo import Photo
from stand_uploader.protocol.photo import PreviewStyle
from stand_uploader.settings import PreviewSettings

if TYPE_CHECKING:  # an idle office does not load Pillow
    from stand_uploader.media.looks import SmallLogo
    from stand_uploader.media.preview import PreviewRenderer

Size = Literal["tile", "large"]

STYLES = {"tile": PreviewStyle(420, 420, quality=72), "large": PreviewStyle(1920, 1920, quality=85)}
MOST_WAITING = 12  # each holds one of the server's threads
IN_MEMORY_BYTES = 2**22
MOST_SOURCE_BYTES = 2**28
KEPT_BY_BROWSERS = "private, max-age=3600"

# Few threads decode, so that few hold a decoded photo's memory. Tiles do not wait behind large pictures.
_workers = {"tile": ThreadPoolExecutor(3, "tiles"), "large": ThreadPoolExecutor(1, "large-pictures")}
_being_made: dict[tuple[str, str], Future[bytes | None]] = {}
_being_made_lock = threading.RLock()
_waiting = threading.BoundedSemaphore(MOST_WAITING)


def picture(office: BackOffice, photo: Photo, size: Size) -> Response:
    """The caller has asked the rule. 404 for a video, and for a file that is no picture."""
    if not (data := jpeg_of(office, photo, size)):
        raise NotFound
    return Response(data, content_type="image/jpeg", headers={"Cache-Control": KEPT_BY_BROWSERS})


def jpeg_of(office: BackOffice, photo: Photo, size: Size) -> bytes | None:
    if photo.is_video:
        return None
    logo = office.schedule.logo_of(photo.event)
    sources = photo.preview, photo.original if size == "large" or not photo.preview else None
    made_from = repr((STYLES[size], logo, [each and (each.etag, int(each.modified)) for each in sources]))
    key = photo.id.hash, f"{hashlib.sha256(made_from.encode()).hexdigest()[:12]}.{size}.jpg"
    if data := picture_cache.get(office, *key):
        return data
    if not _waiting.acquire(blocking=False):
        raise ServiceUnavailable("Too many pictures are being made.", retry_after=1)
    try:
        with _being_made_lock:  # every viewer asks for a new photo at the same moment
            if not (making := _being_made.get(key)):
                making = _being_made[key] = _workers[size].submit(_make, office, photo, size, logo, key[1])
                making.add_done_callback(lambda _: _being_made.pop(key))
        return making.result()
    finally:
        _waiting.release()


def usual_proportion(office: BackOffice, photos: Iterable[Photo]) -> float:
    """Of these pictures' width to their height. A square suits a mixture of upright and lying ones best."""
    from stand_uploader.media.looks import proportion

    found = []
    with suppress(ServiceUnavailable):
        found = sorted(proportion(tile) for each in photos if (tile := jpeg_of(office, each, "tile")))
    return 1 if not found or found[0] < 1 < found[-1] else min(max(found[len(found) // 2], 2 / 3), 3 / 2)


@lru_cache(8)
def logo_for_pages(office: BackOffice, sha256: str) -> "SmallLogo | None":
    """None if the bucket has lost it."""
    from stand_uploader.media.looks import small_logo

    with suppress(ValueError):
        return small_logo(office.objects.get(schedule.logo_object(sha256)) or b"")
    return None


def _make(office: BackOffice, photo: Photo, size: Size, logo: str, variant: str) -> bytes | None:
    """A tile comes from the preview if it can, and a large picture from the original."""
    for source in (_from_preview, _from_original) if size == "tile" else (_from_original, _from_preview):
        try:
            data = source(office, photo, STYLES[size], logo)
        except BadFileError as error:
            if error.cause not in (CommandCause.HASH, FileCause.NO_PREVIEW, FileCause.NOT_A_PICTURE):
                raise  # a passing fault must not leave a blurred picture in the cache
            continue
        if data:
            picture_cache.put(office, photo.id.hash, variant, data)
            return data
    return None


def _from_preview(office: BackOffice, photo: Photo, style: PreviewStyle, logo: str) -> bytes | None:
    """Its stand has drawn the logo on it."""
    if not photo.preview or not (data := office.objects.get(photo.preview.name, IN_MEMORY_BYTES * 4)):
        return None
    return _renderer(office, "").preview(io.BytesIO(data), len(data), style)


def _from_original(office: BackOffice, photo: Photo, style: PreviewStyle, logo: str) -> bytes | None:
    if not photo.original or photo.original.size > MOST_SOURCE_BYTES:
        return None
    renderer = _renderer(office, logo)

    def render(size: int) -> bytes:
        with SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
            for chunk in originals.read(office, photo, 0, size):
                file.write(chunk)
            return renderer.preview(cast(BinaryIO, file), size, style._replace(logo=renderer.style.logo))

    if not office.index.proofs.of(photo):  # one reading serves for both the picture and the proof
        with suppress(BadFileError):
            return render(photo.original.size)
    return render(originals.prove(office, photo).version_of(photo).size)


@lru_cache(4)
def _renderer(office: BackOffice, logo: str) -> "PreviewRenderer":
    from stand_uploader.media.preview import PreviewRenderer

    if not (png := logo and office.objects.get(schedule.logo_object(logo))):
        return PreviewRenderer(PreviewSettings())
    with TemporaryDirectory() as folder:
        (file := Path(folder, "logo.png")).write_bytes(png)
        return PreviewRenderer(PreviewSettings(watermark=file))
