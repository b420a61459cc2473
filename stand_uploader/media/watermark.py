"""The operator's mark, laid over previews."""

import functools
from pathlib import Path

from PIL import Image

from stand_uploader.settings import WrongSettings

SHARE = 0.25  # of the preview's width and height, at most
MARGIN = 0.025  # of its shorter side


class Watermark:
    def __init__(self, file: Path, corner: str) -> None:
        try:
            with Image.open(file, formats=["PNG"]) as image:
                self._image = image.convert("RGBA")
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            raise WrongSettings(["LOW_WATERMARK: must be a PNG picture"]) from None
        self._image.thumbnail((1024, 1024))
        self._corner = corner
        self._sized = functools.lru_cache(maxsize=8)(self._size_for)

    def lay_over(self, preview: Image.Image) -> None:
        mark = self._sized(preview.size)
        margin = round(min(preview.size) * MARGIN)
        left = margin if self._corner.endswith("left") else preview.width - mark.width - margin
        top = margin if self._corner.startswith("top") else preview.height - mark.height - margin
        preview.paste(mark, (left, top), mark)

    def _size_for(self, preview: tuple[int, int]) -> Image.Image:
        width, height = self._image.size
        scale = SHARE * min(preview[0] / width, preview[1] / height)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        return self._image.resize(size, Image.Resampling.LANCZOS)
