"""Reads originals for a client, and passes on only the bytes that a photo's key names.

A whole file is hashed as it streams, and its end is kept back until the hash fits. Part of a file cannot be checked
that way, so the whole is read first, once. The index keeps the result, with the CRC-32 that a ZIP needs.

A file that fails is looked for among the object's older versions, as `export` does. The download that met it breaks
off, and the next one has the real photo, or leaves it out.
"""

import hashlib
import os
import threading
import zlib
from collections.abc import Generator
from weakref import WeakValueDictionary

from stand_uploader.errors import BadFileError, CommandCause
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.export.download import REPAIR
from stand_uploader.office.index.proofs import Proof
from stand_uploader.office.photo import Photo
from stand_uploader.s3.listing import Version, metadata_in

_being_proven: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
_being_proven_lock = threading.Lock()


def read(office: BackOffice, photo: Photo, start: int, stop: int) -> Generator[bytes, None, int]:
    """Returns the whole file's CRC-32. Raises BadFileError in place of a wrong file's last bytes."""
    proof = office.index.proofs.of(photo)
    version = proof.version_of(photo) if proof else photo.main
    try:
        if (start, stop) == (0, version.size):
            crc = yield from _checked(office, photo, version)
            if not proof:
                office.index.proofs.add(photo, Proof(crc))
            return crc
        if (proven := prove(office, photo)).version_of(photo) != version:
            raise _mismatch(photo)
        yield from office.objects.reader.stream(version, start, stop)
        return proven.crc
    except BadFileError as error:
        if office.index.proofs.of(photo) == proof:
            office.index.proofs.add(photo, _search_versions(office, photo, error))
        raise


def prove(office: BackOffice, photo: Photo) -> Proof:
    """Reads the whole file, unless that has been done. Raises BadFileError if the bucket has no sound copy."""
    with _being_proven_lock:
        lock = _being_proven.setdefault(photo.main.name, threading.Lock())
    with lock:  # a video's player asks for several ranges at once
        if not (proof := office.index.proofs.of(photo)):
            try:
                proof = Proof(_crc_of(office, photo, photo.main))
            except BadFileError as error:
                proof = _search_versions(office, photo, error)
            office.index.proofs.add(photo, proof)
    if not proof.is_sound:
        raise _mismatch(photo)
    return proof


def _checked(office: BackOffice, photo: Photo, version: Version) -> Generator[bytes, None, int]:
    """Returns the CRC-32."""
    hasher, crc, left = hashlib.sha256(), 0, version.size
    last = b""
    for chunk in office.objects.reader.stream(version, 0, version.size):
        hasher.update(chunk)
        crc, left = zlib.crc32(chunk, crc), left - len(chunk)
        if left:
            yield chunk
        else:
            last = chunk
    sha256 = hasher.hexdigest()
    # A picture that was put in the bucket by hand has no hash in its name.
    if not (photo.id.fits(sha256) if photo.id.stand_id else photo.metadata.get("sha256", sha256).lower() == sha256):
        raise _mismatch(photo)
    yield last
    return crc


def _crc_of(office: BackOffice, photo: Photo, version: Version) -> int:
    chunks = _checked(office, photo, version)
    try:
        while True:
            next(chunks)
    except StopIteration as end:
        return int(end.value)


def _search_versions(office: BackOffice, photo: Photo, failure: BadFileError) -> Proof:
    """The latest is tried again too, since the fault may lie on the way. Only a wrong hash rules a version out."""
    name, mismatch = photo.main.name, os.urandom(4).hex()
    listed = office.objects.listing(name, versions=True)
    for version in (each for each in listed if each.name == name and not each.is_delete_marker):
        try:
            crc = _crc_of(office, photo, version)
        except BadFileError as error:
            if error.cause != CommandCause.HASH:
                raise
            continue
        if version.is_latest and version.etag == photo.main.etag and failure.cause != CommandCause.HASH:
            return Proof(crc)
        if photo.id.stand_id or version.etag == photo.main.etag:
            headers = office.objects.reader.read(name, lambda each: each.headers, version=version.older_id)
            return Proof(crc, mismatch, version._replace(metadata=metadata_in(headers)))
    return Proof(0, mismatch=mismatch)


def _mismatch(photo: Photo) -> BadFileError:
    return BadFileError(CommandCause.HASH, f"{photo.main.name} does not match its hash.", REPAIR)
