"""The photos that an event's links show, in a form small enough to keep in memory for all its viewers.

A browser gets them in parts of at most an hour. A part is named after what is in it, so after a change each viewer
fetches only the part that changed.
"""

import hashlib
import sys
import threading
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from stand_uploader.office import times
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.decisions import Booked
from stand_uploader.office.export.names import Exported, taken_at, utc_offset_of
from stand_uploader.office.gallery.zip_layout import Member
from stand_uploader.office.photo import Photo
from stand_uploader.office.rule import State
from stand_uploader.office.work import batches
from stand_uploader.settings.values import EXTENSIONS

PART_PHOTOS = 120  # fills whole rows of two to six columns
JUDGED_AT_ONCE = 500
EVENTS_KEPT = 8


class Item(NamedTuple):
    stem: str
    etag: str  # of the original, and empty while that is on its way
    hash: str  # names the photo to a browser, which is not told its key
    hour: str  # such as 2027-06-19T17+02:00
    is_video: bool
    extension: str
    file: Member  # as `export` would write it


class Part(NamedTuple):
    id: str
    hour: str
    items: list[Item]


class Contents:
    """As they were at one moment. Whatever sends a photo's bytes asks the rule about it again."""

    def __init__(self, items: dict[str, Item]) -> None:
        self.items = items  # by stem, in order of time
        self.bytes = sum(each.file.size for each in items.values() if each.etag)
        self._parts: dict[bool, dict[str, Part]] = {}

    def parts(self, *, with_videos: bool) -> dict[str, Part]:
        if with_videos not in self._parts:
            self._parts[with_videos] = {each.id: each for each in self._split(with_videos)}
        return self._parts[with_videos]

    def _split(self, with_videos: bool) -> Iterator[Part]:
        shown = (each for each in self.items.values() if with_videos or not each.is_video)
        for hour, of_hour in groupby(shown, lambda each: each.hour):
            once = {each.hash: each for each in of_hour}  # two stands may have stored the same bytes
            for items in batches(list(once.values()), PART_PHOTOS):
                told = " ".join(each.hash + each.etag for each in items)
                yield Part(hashlib.sha256(told.encode()).hexdigest()[:16], hour, list(items))


def contents_of(office: BackOffice, booked: Booked) -> Contents:
    """From the index alone."""
    return _keeper(office, booked).current()


def handed_over(office: BackOffice, event: str, *, stem: str = "", hash: str = "") -> Photo | None:
    """Asks the rule about the event's photo with this stem or hash."""
    column, value = ("stem", stem) if stem else ("hash", hash)
    # The plus keeps SQLite from reading the whole event to find a hash.
    found = office.index.photos.where(f"{'' if stem else '+'}p.event = ? AND p.{column} = ?", event, value)
    photos = [each.photo for each in found if each.verdict.state is State.HANDED_OVER and _is_shown(each.photo)]
    return max(photos, key=lambda each: bool(each.original), default=None)


def file_of(photo: Photo, booked: Booked) -> Member:
    name = Exported.of(photo, times.fixed_zone(utc_offset_of(booked))).name
    return Member(name.encode(), photo.main.size, taken_at(photo))


class _Keeper:
    """Follows the index, and reads only the photos that are new or have changed."""

    def __init__(self, office: BackOffice, booked: Booked) -> None:
        self._office, self._booked = office, booked
        self._lock = threading.Lock()
        self._revision: bytes | None = None
        self._contents = Contents({})

    def current(self) -> Contents:
        with self._lock:
            revision = self._office.index.photos.revision(self._booked.booking.event)
            if revision != self._revision:
                self._contents, self._revision = self._read(), revision
            return self._contents

    def _read(self) -> Contents:
        event, photos, known = self._booked.booking.event, self._office.index.photos, self._contents.items
        etags = photos.handed_over_etags(event)
        items = {stem: known[stem] for stem, etag in etags.items() if stem in known and known[stem].etag == etag}
        for stems in batches([each for each in etags if each not in items], JUDGED_AT_ONCE):
            for photo, verdict, _ in photos.with_stems(event, stems):
                if verdict.state is State.HANDED_OVER and _is_shown(photo):
                    items[photo.stem] = self._item(photo)
        return Contents({items[stem].stem: items[stem] for stem in etags if stem in items})

    def _item(self, photo: Photo) -> Item:
        hour = sys.intern(times.in_zone(photo.time, self._booked.zone).isoformat(timespec="hours"))
        etag, extension = photo.original.etag if photo.original else "", sys.intern(photo.extension)
        return Item(photo.stem, etag, photo.id.hash, hour, photo.is_video, extension, file_of(photo, self._booked))


_keeper = lru_cache(EVENTS_KEPT)(_Keeper)


def _is_shown(photo: Photo) -> bool:
    return photo.extension in EXTENSIONS and bool(photo.original or not photo.is_video)
