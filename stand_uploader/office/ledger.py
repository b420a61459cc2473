"""The office's lasting record of what was erased. No stand can read it.

It lets a second run finish an erasure, and an export tell an erased photo from one that the bucket has lost.
"""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass

from stand_uploader import layout
from stand_uploader.office import schedule
from stand_uploader.office.catalog import PhotoId, in_parallel
from stand_uploader.s3.objects import Objects, Version
from stand_uploader.storage import documents

FORMAT = 1
FOLDER = f"{layout.OFFICE}erased/"
MAX_BYTES = 2**28
PHOTO = re.compile(r"[\w-]+/[0-9a-f]{20}", re.ASCII)
KEY = re.compile("[^/]+")


@dataclass(frozen=True)
class Ledger:
    photos: set[PhotoId]
    keys: set[str]  # of the originals, from which an export knows its files


def read(objects: Objects) -> Ledger:
    def entry(listed: Version) -> Ledger:
        data = objects.reader.read(listed.name, lambda download: b"".join(download.chunks))
        try:
            facts = documents.decode(FORMAT, data, MAX_BYTES)
            photos = {PhotoId(*each.split("/")) for each in documents.texts(facts, "photos", PHOTO)}
            return Ledger(photos, set(documents.texts(facts, "keys", KEY)))
        except ValueError as why:
            raise schedule.unreadable(listed.name, why) from None

    entries = list(in_parallel(entry, objects.listing(FOLDER)))
    return Ledger({photo for each in entries for photo in each.photos}, {key for each in entries for key in each.keys})


def add(objects: Objects, photos: Collection[PhotoId], keys: Collection[str]) -> None:
    facts = {"photos": sorted("/".join(photo) for photo in photos), "keys": sorted(keys)}
    objects.put(f"{FOLDER}{os.urandom(8).hex()}.json", documents.encode(FORMAT, facts), "application/json")
