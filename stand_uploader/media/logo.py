"""Prepares a client's logo for the stands."""

import io
from collections.abc import Sequence

from PIL import Image, ImageOps

LONGEST_SIDE = 1024  # the most that a preview ever shows of it
MOST_PIXELS = 50 * 10**6
SMALL_BYTES = 2**18
PNG_SIGNATURE, PNG_BIT_DEPTH_AT = b"\x89PNG", 24


def decode(data: bytes, formats: Sequence[str] = ("PNG",)) -> Image.Image:
    """The logo as RGBA, the right way up. Raises ValueError for anything but a sound picture in one of `formats`."""
    try:
        with Image.open(io.BytesIO(data), formats=list(formats)) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if image.format != "PNG":
                ImageOps.exif_transpose(image, in_place=True)
            return _from_16_bits(image) if image.mode.startswith("I") else image.convert("RGBA")
    except Image.DecompressionBombError:
        raise ValueError(f"must have at most {MOST_PIXELS // 10**6} million pixels") from None
    except (OSError, SyntaxError, ValueError):
        raise ValueError(f"must be a {' or '.join(formats)} picture") from None


def prepared(data: bytes) -> bytes:
    """From a PNG or a JPEG, a PNG that is quick to fetch on a bad connection. Raises ValueError as `decode` does."""
    logo = decode(data, ("PNG", "JPEG"))
    # A stand on 0.2.0 would draw a 16-bit grey logo as a white box, so only 8 bits or fewer pass unchanged.
    is_plain_png = data.startswith(PNG_SIGNATURE) and data[PNG_BIT_DEPTH_AT] <= 8
    if is_plain_png and len(data) <= SMALL_BYTES and max(logo.size) <= LONGEST_SIDE:
        return data
    logo.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    result = io.BytesIO()
    logo.save(result, "PNG", icc_profile=None)  # a grey or CMYK picture's profile does not fit RGBA
    return result.getvalue()


def _from_16_bits(grey: Image.Image) -> Image.Image:
    """Pillow's own conversion turns every level above 255 white, where it should scale them."""
    levels, clear = grey.convert("I"), grey.info.get("transparency")
    levels.info = {}
    logo = levels.point([level >> 8 for level in range(2**16)], "L").convert("RGBA")
    logo.putalpha(levels.point([255 * (level != clear) for level in range(2**16)], "L"))
    return logo


def longest_side(preview: bytes) -> int | None:
    """In pixels, or None if the preview is no JPEG."""
    try:
        with Image.open(io.BytesIO(preview), formats=["JPEG"]) as image:
            return max(image.size)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
