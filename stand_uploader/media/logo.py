"""Prepares a client's logo for the stands."""

import io

from PIL import Image

LONGEST_SIDE = 1024  # the most that a preview ever shows of it
MOST_PIXELS = 50 * 10**6
SMALL_BYTES = 2**18


def decode(data: bytes) -> Image.Image:
    """As RGBA. Raises ValueError for anything but a sound PNG."""
    try:
        with Image.open(io.BytesIO(data), formats=["PNG"]) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            return image.convert("RGBA")
    except Image.DecompressionBombError:
        raise ValueError(f"must have at most {MOST_PIXELS // 10**6} million pixels") from None
    except (OSError, SyntaxError, ValueError):
        raise ValueError("must be a PNG picture") from None


def prepared(data: bytes) -> bytes:
    """A PNG that is quick to fetch on a bad connection. Raises ValueError as `decode` does."""
    logo = decode(data)
    if len(data) <= SMALL_BYTES and max(logo.size) <= LONGEST_SIDE:
        return data
    logo.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    result = io.BytesIO()
    logo.save(result, "PNG")
    return result.getvalue()


def longest_side(preview: bytes) -> int | None:
    """None if it is no JPEG."""
    try:
        with Image.open(io.BytesIO(preview), formats=["JPEG"]) as image:
            return max(image.size)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
