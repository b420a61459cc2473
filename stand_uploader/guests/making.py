"""Makes a photo's link, and the link's QR code."""

import functools
import time
from typing import NamedTuple
from urllib.parse import quote

import segno

from stand_uploader.core.model import Photo
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.links import presigned
from stand_uploader.settings import Settings
from stand_uploader.storage.database import lookup
from stand_uploader.storage.state_dir import StateDir


class GuestLink(NamedTuple):
    url: str
    trusts_stand_clock: bool = False  # if that clock is wrong, the link opens late or never


def make(settings: Settings, bucket: Bucket, photo: Photo, skew_s: float | None) -> GuestLink:
    """`skew_s` is how far the server's clock is ahead of the stand's, if that is known."""
    if settings.guest_base_url:
        return GuestLink(settings.guest_base_url + quote(photo.low_object))
    if skew_s is not None:
        return GuestLink(presigned(bucket, photo, time.time() + skew_s))
    # A stand with no clock battery wakes up in the past, but it cannot be earlier than the last upload.
    best_guess = max(time.time(), lookup.last_proven_at(StateDir(settings.state_dir)))
    return GuestLink(presigned(bucket, photo, best_guess), trusts_stand_clock=True)


@functools.lru_cache(maxsize=16)
def qr_code(url: str) -> segno.QRCode:
    """With the least error correction: a screen has no smudges, and larger squares scan from further away."""
    return segno.make_qr(url, error="l")
