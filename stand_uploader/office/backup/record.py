"""The note of the last backup that succeeded. It lies in the bucket, so that every office can show its age."""

from contextlib import suppress
from typing import NamedTuple

from stand_uploader.protocol import documents, layout
from stand_uploader.s3.objects import Objects

NAME = f"{layout.OFFICE}backup.json"
VERSION, MAX_BYTES = 1, 2**12
LATE_AFTER_S = 26 * 3600  # so that a backup which is made once a day is in time too


class Backup(NamedTuple):
    finished_at: float
    objects: int

    def is_late(self, now: float) -> bool:
        return now - self.finished_at > LATE_AFTER_S


def last_backup(objects: Objects) -> Backup | None:
    """None if no backup was ever made. A note that cannot be read counts as a very old backup."""
    if not (found := objects.get(NAME)):
        return None
    with suppress(ValueError):
        facts = documents.decode(VERSION, found, MAX_BYTES)
        return Backup(documents.field(facts, "finished_at", int | float), documents.field(facts, "objects", int))
    return Backup(0, 0)


def record(objects: Objects, backup: Backup) -> None:
    objects.put(NAME, documents.encode(VERSION, backup._asdict()), "application/json")
