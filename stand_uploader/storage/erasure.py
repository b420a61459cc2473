"""Finds and deletes the files on a stand that hold an erased photo."""


def short_hash(sha256: str) -> str:
    """The last 20 digits of a photo's UUID: the start of its SHA-256, with the UUID's version and variant set."""
    bits = int(sha256[:20], 16) & ~(0xF << 76 | 0b11 << 62)
    return f"{7 << 76 | 0b10 << 62 | bits:020x}"
