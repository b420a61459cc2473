"""A guest's link as a QR code."""

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import segno


@functools.lru_cache(maxsize=16)
def qr_code(url: str) -> "segno.QRCode":
    """With the least error correction: a screen has no smudges, and larger squares scan from further away."""
    import segno

    return segno.make_qr(url, error="l")
