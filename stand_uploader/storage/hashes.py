"""The part of a photo's hash that its key holds. It names the photo between the office and a stand."""

import re

from stand_uploader.core.model import Photo

SHORT_HASH = re.compile("[0-9a-f]{20}")


def short_hash(sha256: str) -> str:
    """The last 20 digits of the UUID in the key of any photo with these bytes."""
    return Photo(sha256, 0, "", 0, "", "", "", "", "", "", "").stem.replace("-", "")[-20:]
