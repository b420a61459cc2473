"""Makes previews: small, upright, sRGB, with no metadata, within a memory budget."""

import errno
import functools
import hashlib
import io
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from PIL import ExifTags, Image, ImageFile

from stand_uploader.errors import BadFileError, FileCause
from stand_uploader.media import colour, jpeg, jpeg_decoder
from stand_uploader.media.completeness import picture_format
from stand_uploader.media.jpeg_decoder import JpegDecoder
from stand_uploader.media.watermark import Watermark
from stand_uploader.protocol.photo import PreviewStyle
from stand_uploader.settings import PreviewSettings, WrongSettings

MAX_PIXELS = 300 * 10**6
BUDGET_BYTES = 280 * 10**6  # for one picture, on a stand with 512 MB
HEAVY_BYTES = 32 * 10**6  # pictures that need more are decoded one at a time
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
PLAIN_MODES = ("YCbCr", "RGB", "L", "CMYK")

Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit refuses 200 MP phones


class PreviewRenderer:
    """Safe across threads. OSError means that the file cannot be read just now, and not that the picture is bad."""

    def __init__(self, settings: PreviewSettings, logos: Path | None = None) -> None:
        """The folder `logos` holds each logo under its hash. Raises WrongSettings for a bad LOW_WATERMARK."""
        self.logo_png = settings.watermark.read_bytes() if settings.watermark else None
        logo = "" if self.logo_png is None else hashlib.sha256(self.logo_png).hexdigest()
        self.style = PreviewStyle(
            settings.max_width, settings.max_height, settings.quality, logo, settings.watermark_corner
        )
        self._logos = logos
        self._watermark = functools.lru_cache(maxsize=4)(self._load_watermark)
        self._one_heavy = threading.Lock()
        Image.preinit()  # loads Pillow's plugins now, so that the first guest does not wait for them
        if logo:
            try:
                self._watermark(logo)
            except ValueError as wanted:
                raise WrongSettings([f"LOW_WATERMARK: {wanted}"]) from None

    def preview(self, content: BinaryIO, length: int, style: PreviewStyle | None = None) -> bytes:
        """Returns a JPEG, or raises BadFileError. `style` defaults to that of the settings."""
        style, watermark = style or self.style, None
        if style.logo:
            with suppress(FileNotFoundError, ValueError):  # a lost logo must not hold the photo back
                watermark = self._watermark(style.logo)
        with _decoding():
            image = self._shrink(content, length, style)
        if watermark:
            image = image.convert("RGB")
            watermark.lay_over(image, style.corner)
        image.info = {}
        result = io.BytesIO()
        image.save(result, "JPEG", quality=style.quality)
        return result.getvalue()

    def has_all_pixels(self, content: BinaryIO, length: int) -> bool:
        """Whether a JPEG with no end marker is whole. Its last row of blocks is excused: some phones cut it short."""
        walk = jpeg.walk(content)
        content.seek(max(length - 64, 0))
        if not any(content.read()) or not walk.has_every_scan:  # zeros decode too, but were never written
            return False
        # The decoder makes up whatever is missing from the bytes that follow. So only a picture that
        # lacks nothing comes out the same with two different endings.
        with suppress(BadFileError), _decoding():
            plain = self._checksum(JpegDecoder(content, length), walk)
            noisy = self._checksum(JpegDecoder(content, length, ending=jpeg_decoder.NOISY_END), walk)
            return plain is not None and plain == noisy
        return False

    def _load_watermark(self, sha256: str) -> Watermark:
        if self.logo_png is not None and sha256 == self.style.logo:
            return Watermark(self.logo_png)
        if not self._logos:
            raise FileNotFoundError(sha256)
        return Watermark((self._logos / f"{sha256}.png").read_bytes())

    def _checksum(self, image: JpegDecoder, walk: jpeg.Walk) -> bytes | None:
        if walk.is_single_scan:  # the last of several scans adds only detail, which a small picture does not show
            image.draft(None, (max(image.width // 8, 1), 2 * walk.row_height))
        with self._memory(image.buffer_bytes + image.width * image.height * 4):
            checksum = jpeg_decoder.checksum_above_last_row(image, walk)
            Image.Image.close(image)
        return checksum

    def _shrink(self, content: BinaryIO, length: int, style: PreviewStyle) -> Image.Image:
        image = _open(content, length)
        width, height = image.size
        if width * height > MAX_PIXELS:
            raise _no_preview(f"The picture has {width * height / 1e6:.0f} MP; the limit is {MAX_PIXELS // 10**6} MP.")
        orientation, profile = _read_tags(image)
        is_on_its_side = orientation >= 5
        box = (style.max_height, style.max_width) if is_on_its_side else (style.max_width, style.max_height)
        scale = min(box[0] / width, box[1] / height, 1)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        # The decoder scales by up to 8 almost for free, if it is told the true target first.
        drafted = image.draft("YCbCr" if _is_ycbcr(image) else None, size)
        plain = image.mode in PLAIN_MODES and "transparency" not in image.info
        buffer_bytes = image.buffer_bytes if isinstance(image, JpegDecoder) else 0
        with self._memory(buffer_bytes + image.width * image.height * (4 if plain else 8)):
            small = _resize(image if plain else _flatten(image), size, drafted[1] if drafted else None)
            Image.Image.close(image)
        small = colour.to_srgb(small, profile)
        return small.transpose(TURNS[orientation]) if orientation in TURNS else small

    def _memory(self, needed: int) -> AbstractContextManager[object]:
        if needed > BUDGET_BYTES:
            raise _no_preview(f"Decoding would take {needed // 10**6} MB; the limit is {BUDGET_BYTES // 10**6} MB.")
        return self._one_heavy if needed > HEAVY_BYTES else nullcontext()


@contextmanager
def _decoding() -> Iterator[None]:
    """Turns whatever Pillow raises on a damaged file into BadFileError. An OSError with an errno is the disk's."""
    try:
        yield
    except Exception as error:
        if isinstance(error, BadFileError) or (isinstance(error, OSError) and error.errno):
            raise
        raise _no_preview(f"The picture cannot be decoded: {str(error) or type(error).__name__}.") from error


def _open(content: BinaryIO, length: int) -> ImageFile.ImageFile:
    if content.seek(0, io.SEEK_END) < length:
        raise OSError(errno.EIO, "The file has shrunk since it was picked up")
    if picture_format(content) == "jpg":
        return JpegDecoder(content, length)
    return Image.open(content, formats=["PNG", "GIF"])


def _is_ycbcr(image: Image.Image) -> bool:
    """Nearly every JPEG is YCbCr. One that holds plain RGB says so in Adobe's segment, or by its components' names."""
    return isinstance(image, JpegDecoder) and image.info.get("adobe_transform") != 0 and image.layer[0][0] != ord("R")


def _resize(image: Image.Image, size: tuple[int, int], box: tuple[float, float, float, float] | None) -> Image.Image:
    if image.size == size:
        return image.copy()
    if image.mode != "YCbCr":
        return image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=1.2)
    # Only luma is worth filtering: the encoder averages colour over 2 x 2 pixels anyway.
    luma = image.getchannel("Y").resize(size, Image.Resampling.BICUBIC, box)
    return Image.merge("YCbCr", (luma, *image.resize(size, Image.Resampling.NEAREST, box).split()[1:]))


def _read_tags(image: Image.Image) -> tuple[int, bytes | None]:
    """The orientation, where EXIF wins over XMP, and the colour profile. A broken tag costs only itself."""
    in_xmp = re.search(b"tiff:Orientation" + jpeg.XMP_VALUE, image.info.get("xmp", b""))
    orientation = int(in_xmp[1]) if in_xmp and int(in_xmp[1]) in TURNS else 1
    profile = image.info.get("icc_profile")
    with suppress(Exception):
        exif = Image.Exif()
        exif.load(image.info["exif"])
        if exif.get(ExifTags.Base.Orientation) in (1, *TURNS):
            orientation = int(exif[ExifTags.Base.Orientation])
        if not profile and exif.get_ifd(ExifTags.IFD.Interop)[ExifTags.Interop.InteropIndex] == "R03":
            profile = colour.adobe_rgb()
    return orientation, profile


def _flatten(image: Image.Image) -> Image.Image:
    """Brings the picture to eight bits a channel, and lays transparent areas on white."""
    if image.mode.startswith("I"):
        return image.point(lambda value: value / 257).convert("L")
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    if layer is not image:
        Image.Image.close(image)
    white = Image.new("RGB", layer.size, "white")
    white.paste(layer, mask=layer)
    return white


def _no_preview(text: str) -> BadFileError:
    hint = "Open the file to check it, or set the camera to a smaller, plain JPEG."
    return BadFileError(FileCause.NO_PREVIEW, text, hint)
