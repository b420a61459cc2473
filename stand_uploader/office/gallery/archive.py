"""An event's originals as one ZIP, which is made from the bucket as it is sent and stored nowhere."""

import hashlib
import zlib
from array import array
from collections.abc import Generator, Iterator

from stand_uploader.errors import RetryableError
from stand_uploader.office import times
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.decisions import Booked
from stand_uploader.office.export.names import utc_offset_of
from stand_uploader.office.gallery import originals
from stand_uploader.office.gallery.contents import Item, contents_of, file_of, handed_over
from stand_uploader.office.gallery.zip_layout import Member, ZipLayout
from stand_uploader.office.photo import Photo

MISSING = b"MISSING.txt"


class Archive:
    """Its bytes depend on nothing but the bucket, so a download can be resumed after the cache was wiped."""

    def __init__(self, office: BackOffice, booked: Booked, missing_heading: str) -> None:
        """`missing_heading` introduces the list of files of which the bucket has no sound copy, if there are any."""
        self._office, self._booked, self._event = office, booked, booked.booking.event
        self._checked_against = contents_of(office, booked)
        self._mismatches = office.index.proofs.mismatches(self._event)
        self._items: list[Item] = []
        missing = []
        for item in (each for each in self._checked_against.items.values() if each.etag):
            if sound := self._after_mismatch(item) if item.stem in self._mismatches else item:
                self._items.append(sound)
            else:
                missing.append(item.file.name)
        members = [each.file for each in self._items]
        self._note = b"\r\n".join([missing_heading.encode(), b"", *missing, b""]) if missing else b""
        if missing:
            members.append(Member(MISSING, len(self._note), booked.booking.starts_at))
        self._crcs = array("q", [-1] * len(self._items) + [zlib.crc32(self._note)])  # -1 until the file is read
        offset = utc_offset_of(booked)
        self._layout = ZipLayout(members, times.fixed_zone(offset))
        self.size = self._layout.size
        # A download that met a mismatch has wrong bytes in it, and must not be resumed.
        digest = hashlib.sha256(repr((offset, sorted(self._mismatches.items()), self._note)).encode())
        for each in self._items:
            digest.update(b"%b %b %d\n" % (each.file.name, each.etag.encode(), each.file.modified))
        self.etag = digest.hexdigest()[:32]

    def stream(self, start: int, stop: int) -> Generator[bytes, None, None]:
        return self._layout.stream(self, start, stop)

    def is_still_allowed(self) -> bool:
        """Whether each of its photos is still the client's. New ones do not matter."""
        if (now := contents_of(self._office, self._booked)) is not self._checked_against:
            if not all(each.stem in now.items for each in self._items):
                return False
            self._checked_against = now
        return True

    def read(self, index: int, start: int, stop: int) -> Iterator[bytes]:
        if index == len(self._items):
            yield self._note[start:stop]
        else:
            self._crcs[index] = yield from originals.read(self._office, self._photo(index), start, stop)

    def crc(self, index: int) -> int:
        """A file that this download has sent, or an earlier one, is not read again for it."""
        if (known := self._crcs[index]) >= 0:
            return known
        proof = originals.prove(self._office, photo := self._photo(index))
        if proof.mismatch != self._mismatches.get(photo.stem, ""):
            raise _changed()
        return proof.crc

    def _photo(self, index: int) -> Photo:
        item = self._items[index]
        photo = handed_over(self._office, self._event, stem=item.stem)
        if not (photo and photo.original and photo.original.etag == item.etag):
            raise _changed()
        return photo

    def _after_mismatch(self, item: Item) -> Item | None:
        photo = handed_over(self._office, self._event, stem=item.stem)
        proof = photo and self._office.index.proofs.of(photo)
        if not (photo and proof and proof.is_sound):
            return None
        return item._replace(file=file_of(proof.applied_to(photo), self._booked))


def _changed() -> RetryableError:
    return RetryableError(OfficeCause.CHANGED, "The event's photos have changed during a download.", "Start it again.")
