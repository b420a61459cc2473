"""Brings a picture's colours to sRGB, which is what a browser assumes of a preview with no profile."""

import functools
import io
import itertools
import struct
from typing import TYPE_CHECKING

from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """`image` is YCbCr, RGB, L or CMYK; the result is YCbCr or RGB."""
    mode = "RGB" if image.mode == "YCbCr" else image.mode
    if profile and (transform := _transform(profile, mode)):
        return transform.apply(image if image.mode == mode else image.convert(mode))
    return image if mode == "RGB" else image.convert("RGB")


@functools.lru_cache(maxsize=4)
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """None for a profile that is broken, or that is sRGB under another name."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # its cache is not safe across threads
        )
    except (OSError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":
        chart = bytes(itertools.chain(*itertools.product(range(0, 256, 51), repeat=3)))
        after = transform.apply(Image.frombytes("RGB", (len(chart) // 3, 1), chart)).tobytes()
        if all(abs(old - new) <= 2 for old, new in zip(chart, after, strict=True)):
            return None
    return transform


@functools.cache
def adobe_rgb() -> bytes:
    """An ICC profile for Adobe RGB (1998), which cameras name in EXIF and do not embed."""

    def xyz(*values: float) -> bytes:
        return struct.pack(">4s4x3i", b"XYZ ", *(round(value * 65536) for value in values))

    d50 = xyz(0.9642, 1.0, 0.8249)
    gamma = struct.pack(">4s4xIH6x", b"curv", 1, 563)  # 563/256
    tags = {
        b"wtpt": d50,
        b"rXYZ": xyz(0.60974, 0.31111, 0.01947),
        b"gXYZ": xyz(0.20528, 0.62567, 0.06087),
        b"bXYZ": xyz(0.14919, 0.06322, 0.74457),
    } | dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), gamma)
    start = 132 + 12 * len(tags)
    table = b"".join(struct.pack(">4sII", tag, start + 20 * index, 20) for index, tag in enumerate(tags))
    size = start + 20 * len(tags)
    header = struct.pack(">I4xI12s12x4s28x12s48xI", size, 0x2100000, b"mntrRGB XYZ ", b"acsp", d50[8:], len(tags))
    return header + table + b"".join(tags.values())
