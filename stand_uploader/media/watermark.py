"""A logo, laid over previews."""

import functools

from PIL import Image

from stand_uploader.media.logo import LONGEST_SIDE, decode

SHARE = 0.25  # of the preview's width and height, at most
MARGIN = 0.025  # of its shorter side


class Watermark:
    def __init__(self, png: bytes) -> None:
        """Raises ValueError unless the bytes are a PNG picture."""
        self._image = decode(png)
        self._image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        self._sized = functools.lru_cache(maxsize=8)(self._size_for)

    def lay_over(self, preview: Image.Image, corner: str) -> None:
        logo = self._sized(preview.size)
        margin = round(min(preview.size) * MARGIN)
        left = margin if corner.endswith("left") else preview.width - logo.width - margin
        top = margin if corner.startswith("top") else preview.height - logo.height - margin
        preview.paste(logo, (left, top), logo)

    def _size_for(self, preview: tuple[int, int]) -> Image.Image:
        width, height = self._image.size
        scale = SHARE * min(preview[0] / width, preview[1] / height)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        return self._image.resize(size, Image.Resampling.LANCZOS)
