"""What reading each original from end to end has shown, so that it need not be read again for a part of it."""

from typing import NamedTuple

import msgspec

from stand_uploader.office.index.database import Database
from stand_uploader.office.photo import Photo
from stand_uploader.s3.listing import Version


class Proof(NamedTuple):
    crc: int
    mismatch: str = ""  # random, and new each time that the object fails its check
    instead: Version | None = None  # after a mismatch, the version that is the real photo

    @property
    def is_sound(self) -> bool:
        return not self.mismatch or self.instead is not None

    def version_of(self, photo: Photo) -> Version:
        return self.instead or photo.main

    def applied_to(self, photo: Photo) -> Photo:
        """With the real photo's size and metadata, where the index has those of whatever overwrote it."""
        return photo._replace(original=self.instead, metadata=self.instead.metadata or {}) if self.instead else photo


class ProofIndex:
    """A proof is about one upload of an object, and does not count for the next."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def of(self, photo: Photo) -> Proof | None:
        found = self._db.column("SELECT body FROM proofs WHERE name = ? AND etag = ? AND modified = ?", *_upload(photo))
        return msgspec.json.decode(found[0], type=Proof) if found else None

    def add(self, photo: Photo, proof: Proof) -> None:
        values = *_upload(photo), photo.id.hash, proof.mismatch, msgspec.json.encode(proof)
        self._db.rows("REPLACE INTO proofs VALUES (?, ?, ?, ?, ?, ?)", *values)

    def mismatches(self, event: str) -> dict[str, str]:
        """`Proof.mismatch` by stem, for the event's originals that have failed their check."""
        sql = """SELECT stem, mismatch FROM proofs p CROSS JOIN objects o USING (name, etag)
            WHERE mismatch != '' AND event = ? AND p.modified = CAST(o.modified AS INTEGER)"""
        return dict(self._db.rows(sql, event))

    def forget_erased(self) -> None:
        self._db.rows("DELETE FROM proofs WHERE hash IN (SELECT hash FROM erasures WHERE event = '*')")


def _upload(photo: Photo) -> tuple[str, str, int]:
    return photo.main.name, photo.main.etag, int(photo.main.modified)
