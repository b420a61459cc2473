"""What a web page needs to know of a logo or a picture before the browser has loaded it."""

import io
from typing import NamedTuple

from PIL import Image, ImageStat

from stand_uploader.media.logo import decode

LOGO_BOX = 480, 160
LIGHT = 160  # of 255


class SmallLogo(NamedTuple):
    png: bytes
    is_light: bool  # a logo made to lie on photos is often white, and needs a dark ground


def small_logo(png: bytes) -> SmallLogo:
    """Raises ValueError unless the bytes are a PNG picture."""
    logo = decode(png)
    logo.thumbnail(LOGO_BOX)
    opaque = logo.getchannel("A").point(lambda alpha: 255 * (alpha >= 128))
    has_own_ground = opaque.getpixel((0, 0)) or not opaque.getbbox()
    result = io.BytesIO()
    logo.quantize(method=Image.Quantize.FASTOCTREE).save(result, "PNG", optimize=True, icc_profile=None)
    return SmallLogo(
        result.getvalue(), not has_own_ground and ImageStat.Stat(logo.convert("L"), opaque).mean[0] > LIGHT
    )


def proportion(jpeg: bytes) -> float:
    """Its width over its height."""
    with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
        return image.width / image.height
