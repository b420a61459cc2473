"""Makes previews: small, upright, sRGB, with no metadata, within a memory budget."""

import io
import itertools
import threading
from contextlib import nullcontext, suppress
from typing import BinaryIO

from PIL import ExifTags, Image, ImageFile, JpegImagePlugin

from stand_uploader.core.model import chunks
from stand_uploader.errors import BadFileError, FileCause
from stand_uploader.media import colour, jpeg
from stand_uploader.media.completeness import picture_format
from stand_uploader.media.watermark import Watermark
from stand_uploader.settings import PreviewSettings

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
    def __init__(self, look: PreviewSettings) -> None:
        self._look = look
        self._watermark = Watermark(look.watermark, look.watermark_corner) if look.watermark else None
        self._one_heavy = threading.Lock()
        Image.preinit()  # or the first guest waits for these imports

    def preview(self, content: BinaryIO, length: int) -> bytes:
        """A JPEG, or BadFileError."""
        try:
            image = self._shrink(content, length)
        except BadFileError:
            raise
        except Exception as error:  # Pillow raises nearly anything on a damaged file
            raise _no_preview(f"The picture cannot be decoded: {str(error) or type(error).__name__}.") from error
        if self._watermark:
            self._watermark.lay_over(image := image.convert("RGB"))
        image.info = {}
        result = io.BytesIO()
        image.save(result, "JPEG", quality=self._look.quality)
        return result.getvalue()

    def has_all_pixels(self, content: BinaryIO, length: int) -> bool:
        """For a JPEG with no end marker. Zeros decode too, so a tail of them counts as missing."""
        content.seek(max(length - 64, 0))
        if not any(content.read()):
            return False
        try:
            self.preview(content, length)
        except BadFileError:
            return False
        return True

    def _shrink(self, content: BinaryIO, length: int) -> Image.Image:
        image, hidden_bytes = _open(content, length)
        width, height = image.size
        if width * height > MAX_PIXELS:
            raise _no_preview(f"The picture has {width * height / 1e6:.0f} MP; the limit is {MAX_PIXELS // 10**6} MP.")
        orientation, profile = _read_tags(image)
        box = (self._look.max_width, self._look.max_height)[:: -1 if orientation >= 5 else 1]
        scale = min(box[0] / width, box[1] / height, 1)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        # The decoder scales by up to 8 almost for free, if it is told the true target first.
        drafted = image.draft("YCbCr" if _is_ycbcr(image) else None, size)
        plain = image.mode in PLAIN_MODES and "transparency" not in image.info
        needed = hidden_bytes + image.width * image.height * (4 if plain else 8)
        if needed > BUDGET_BYTES:
            raise _no_preview(f"Decoding would take {needed // 10**6} MB; the limit is {BUDGET_BYTES // 10**6} MB.")
        with self._one_heavy if needed > HEAVY_BYTES else nullcontext():
            small = _resize(image if plain else _flatten(image), size, drafted[1] if drafted else None)
            Image.Image.close(image)
        small = colour.to_srgb(small, profile)
        return small.transpose(TURNS[orientation]) if orientation in TURNS else small


class _Jpeg(JpegImagePlugin.JpegImageFile):
    """Unlike Image.open, it leaves the extra pictures of an MPO file unparsed."""

    def __init__(self, content: BinaryIO, length: int) -> None:
        content.seek(0)
        super().__init__(content)
        # The decoder reads 64 bits ahead, so with no end marker it needs these to give up its last pixels.
        self._chunks = itertools.chain(chunks(content, length), [b"\xff\x00" * 8])

    def load_read(self, read_bytes: int) -> bytes:
        return next(self._chunks, b"")


def _open(content: BinaryIO, length: int) -> tuple[ImageFile.ImageFile, int]:
    """The undecoded picture, and the memory that its decoder needs beyond the pixels."""
    if picture_format(content) != "jpg":
        return Image.open(content, formats=["PNG", "GIF"]), 0
    hidden_bytes = jpeg.walk(content, header_only=True).coefficient_bytes
    return _Jpeg(content, length), hidden_bytes


def _is_ycbcr(image: Image.Image) -> bool:
    """Nearly every JPEG is; a few hold plain RGB, and say so in one of two ways."""
    return isinstance(image, _Jpeg) and image.info.get("adobe_transform") != 0 and image.layer[0][0] != ord("R")


def _resize(image: Image.Image, size: tuple[int, int], box: tuple[float, float, float, float] | None) -> Image.Image:
    if image.mode != "YCbCr":
        return image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=1.2)
    # Only luma is worth filtering: the encoder averages colour over 2 x 2 pixels anyway.
    luma = image.getchannel("Y").resize(size, Image.Resampling.BICUBIC, box)
    return Image.merge("YCbCr", (luma, *image.resize(size, Image.Resampling.NEAREST, box).split()[1:]))


def _read_tags(image: Image.Image) -> tuple[int, bytes | None]:
    """The orientation and the colour profile. Broken EXIF costs only the tags that are broken."""
    orientation, profile = 1, image.info.get("icc_profile")
    with suppress(Exception):
        exif = Image.Exif()
        exif.load(image.info["exif"])
        if exif.get(ExifTags.Base.Orientation) in TURNS:
            orientation = int(exif[ExifTags.Base.Orientation])
        if not profile and exif.get_ifd(ExifTags.IFD.Interop)[ExifTags.Interop.InteropIndex] == "R03":
            profile = colour.adobe_rgb()
    return orientation, profile


def _flatten(image: Image.Image) -> Image.Image:
    """Eight bits a channel, on white."""
    if image.mode.startswith("I"):
        return image.point(lambda value: value / 257).convert("L")
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    if layer is not image:
        Image.Image.close(image)
    white = Image.new("RGB", layer.size, "white")
    white.paste(layer, mask=layer)
    return white


def _no_preview(text: str) -> BadFileError:
    return BadFileError(
        FileCause.NO_PREVIEW, text, "Open the file to check it, or set the camera to a smaller, plain JPEG."
    )
