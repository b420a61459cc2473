"""Settings that are each fine alone and wrong together."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path
from urllib.parse import urlsplit

from stand_uploader.protocol.layout import GUESTS, OFFICE, PIECES
from stand_uploader.settings.model import Folder, Layout, Office


def in_layout(layout: Layout) -> Iterator[str]:
    full, low = f"{layout.full_prefix}/", f"{layout.low_prefix}/"
    if full.startswith(low) or low.startswith(full):
        yield "FULL_PREFIX and LOW_PREFIX: neither may equal or lie inside the other"
    elif f"/{low}" in f"/{layout.event}/":
        # A policy that opens */low/* to guests would open this event's originals too.
        yield "EVENT: may not have the same name as LOW_PREFIX"
    elif f"/{layout.event}/{full}".endswith((f"/{low}", "/low/")):
        # Public previews go by the folder's name, and `low` is the name that the office most likely opened.
        yield "FULL_PREFIX: may not end in low or in LOW_PREFIX, where previews may be public"
    for own in (GUESTS, PIECES, OFFICE):  # what lies in the first two is public or expires
        if any(f"{layout.event}/{prefix}".lstrip("/").startswith(own) for prefix in (full, low)):
            yield f"EVENT, FULL_PREFIX and LOW_PREFIX: may not put photos in {own}, which the product uses itself"


def in_office(office: Office) -> Iterator[str]:
    """A stand can put a page into the bucket, and at the same origin that page could act for a user."""
    buckets = filter(None, (office.store.endpoint, office.guest_base_url))
    if office.office_url and _origin(office.office_url) in map(_origin, buckets):
        yield "OFFICE_URL: may not be the bucket's address too; give the office a name or a port of its own"


def in_folders(folders: Sequence[Folder], state_dir: Path) -> Iterator[str]:
    for folder in folders:
        name = folder.prefix
        if state_dir.is_relative_to(folder.dir):
            yield f"STATE_DIR: may not lie inside {name}DIR"
        if folder.dir.is_relative_to(folder.processed) or folder.dir.is_relative_to(folder.failed):
            yield f"{name}DIR: may not equal or lie inside {name}PROCESSED_DIR or {name}FAILED_DIR"
        elif _overlap(folder.processed, folder.failed):
            yield f"{name}PROCESSED_DIR and {name}FAILED_DIR: neither may equal or lie inside the other"
    for one, other in permutations(folders, 2):
        if one.dir.is_relative_to(other.dir):
            yield f"{one.prefix}DIR: may not equal or lie inside {other.prefix}DIR"
        elif _overlap(one.processed, other.dir):
            yield f"{one.prefix}PROCESSED_DIR: may not overlap {other.prefix}DIR"
        elif any(_overlap(one.failed, place) for place in (other.dir, other.processed, other.failed)):
            yield f"{one.prefix}FAILED_DIR: may not overlap any folder of {other.prefix}DIR"


def _origin(address: str) -> tuple[str, str]:
    url = urlsplit(address.lower())
    return url.scheme, url.netloc.removesuffix(":443" if url.scheme == "https" else ":80")


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
