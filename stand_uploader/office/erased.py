"""The office's lasting record of what was erased. No stand can read it.

It lets a second run finish an erasure, and an export tell an erased photo from one that the bucket has lost.
"""

import os
import re
from dataclasses import dataclass, field

from stand_uploader.office import schedule
from stand_uploader.office.catalog import PhotoId, in_parallel
from stand_uploader.protocol import documents, layout
from stand_uploader.s3.objects import Objects, Version

FORMAT = 1
FOLDER = f"{layout.OFFICE}erased/"
MAX_BYTES = 2**28
PHOTO = re.compile(r"[\w-]+/[0-9a-f]{20}", re.ASCII)
NAME = re.compile(".+", re.DOTALL)


@dataclass
class Erased:
    photos: set[PhotoId] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)  # of the originals, from which an export knows its files
    folders: set[str] = field(default_factory=set)  # of whole events and guests' pages

    def covers(self, other: "Erased") -> bool:
        return other.photos <= self.photos and other.keys <= self.keys and other.folders <= self.folders


def read(objects: Objects) -> Erased:
    def entry(listed: Version) -> Erased:
        data = objects.reader.read(listed.name, lambda download: b"".join(download.chunks))
        try:
            facts = documents.decode(FORMAT, data, MAX_BYTES)
            photos = {PhotoId(*each.split("/")) for each in documents.texts(facts, "photos", PHOTO)}
            return Erased(
                photos, set(documents.texts(facts, "keys", NAME)), set(documents.texts(facts, "folders", NAME))
            )
        except ValueError as why:
            raise schedule.unreadable(listed.name, why) from None

    erased = Erased()
    for each in in_parallel(entry, objects.listing(FOLDER)):
        erased.photos |= each.photos
        erased.keys |= each.keys
        erased.folders |= each.folders
    return erased


def add(objects: Objects, entry: Erased) -> None:
    photos = sorted("/".join(photo) for photo in entry.photos)
    facts = {"photos": photos, "keys": sorted(entry.keys), "folders": sorted(entry.folders)}
    objects.put(f"{FOLDER}{os.urandom(8).hex()}.json", documents.encode(FORMAT, facts), "application/json")
