"""Downloads an original, and accepts only the bytes that its key names."""

import hashlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from stand_uploader.errors import BadFileError, CommandCause
from stand_uploader.office.photo import Photo
from stand_uploader.s3.reader import Download, Reader

SHA256 = "x-amz-meta-sha256"
REPAIR = "Run `stand-uploader verify --repair` on its stand."


class Fetched(NamedTuple):
    headers: Mapping[str, str]
    sha256: str
    size: int
    note: str = ""

    def is_about(self, photo: Photo) -> bool:
        """Whether the server answered, and not a filter or a login page in its place."""
        etag = self.headers.get("etag", "").removeprefix("W/").strip('"')
        return etag == photo.main.etag or (not etag and SHA256 in self.headers)


def fetch(reader: Reader, photo: Photo, target: Path) -> Fetched:
    """Raises BadFileError if the bucket gives no sound copy."""
    attempt = partial(reader.read, photo.main.name, partial(_write, target))
    if _is_sound(photo, fetched := attempt()):
        return fetched
    for version in reader.older_versions(photo.main.name) if photo.id.stand_id else []:
        if _is_sound(photo, earlier := attempt(version=version)):
            return earlier._replace(
                note="It was overwritten in the bucket; this is the real photo, from an older version."
            )
    if _is_sound(photo, fetched := attempt()):  # the bytes may have changed on the way
        return fetched
    if not fetched.is_about(photo):
        text = "Something other than the photo server answered, probably with a web page."
        raise BadFileError(CommandCause.HASH, text, "Export on a network with no filter or login page.")
    if fetched.headers.get(SHA256, fetched.sha256).lower() != fetched.sha256:
        raise BadFileError(CommandCause.HASH, "It does not match its hash.", REPAIR)
    raise BadFileError(
        CommandCause.HASH, "It was overwritten, and the bucket has no version of the real photo.", REPAIR
    )


def _is_sound(photo: Photo, fetched: Fetched) -> bool:
    if photo.id.stand_id:
        return photo.id.fits(fetched.sha256)
    is_as_labelled = fetched.headers.get(SHA256, fetched.sha256).lower() == fetched.sha256
    return is_as_labelled and fetched.is_about(photo) and fetched.size == photo.main.size


def _write(target: Path, download: Download) -> Fetched:
    hasher = hashlib.sha256()
    with target.open("wb") as file:
        for chunk in download.chunks:
            hasher.update(chunk)
            file.write(chunk)
        return Fetched(download.headers, hasher.hexdigest(), file.tell())
