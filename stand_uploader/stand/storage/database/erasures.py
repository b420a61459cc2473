"""What the office's erasures, and the heartbeat's report on them, ask of the records.

Lists of hashes are passed to SQLite as JSON.
"""

import json
import os
from collections.abc import Collection, Iterator

from stand_uploader.protocol.photo import short_hash
from stand_uploader.stand.storage.database.changes import Statement
from stand_uploader.stand.storage.database.records import Records

LISTED = "(SELECT value FROM json_each(?1))"


def full_hashes(records: Records, short_hashes: Collection[str]) -> set[str]:
    """The SHA-256 of each photo on record that has one of these short hashes."""
    sql = f"SELECT sha256 FROM photos WHERE substr(sha256, 6, 15) IN {LISTED}"
    rows = records.query(sql, json.dumps([each[5:] for each in short_hashes]))
    return {sha256 for (sha256,) in rows if short_hash(sha256) in short_hashes}


def sizes(records: Records, hashes: Collection[str]) -> dict[str, int]:
    return dict(records.query(f"SELECT sha256, size FROM photos WHERE sha256 IN {LISTED}", _json(hashes)))


def files_of(records: Records, hashes: Collection[str]) -> Iterator[tuple[str, bool, str | None]]:
    """Each file's id, whether the service is done with it, and its place in processed/."""
    for source_id, done, place in records.query(
        f"SELECT id, done, filed FROM shots WHERE sha256 IN {LISTED}", _json(hashes)
    ):
        yield source_id, bool(done), place and os.fsdecode(place)


def erasing(hashes: Collection[str]) -> list[Statement]:
    return [(f"INSERT OR IGNORE INTO erased SELECT * FROM {LISTED}", (_json(hashes),))]


def withdrawn(records: Records) -> list[str]:
    """The hashes of the photos that are withdrawn and not yet erased, oldest first."""
    sql = (
        "SELECT sha256 FROM photos INDEXED BY photos_withdrawn WHERE withdrawn AND sha256 NOT IN erased ORDER BY rowid"
    )
    return [sha256 for (sha256,) in records.query(sql)]


def unstored(records: Records, failed: Collection[str]) -> dict[str, int]:
    """By event, how many of the waiting photos and of the `failed` ones the bucket should have and has not."""
    sql = f"""
    SELECT event, count(*) FROM photos
    WHERE sha256 IN (SELECT sha256 FROM shots WHERE done = 0 UNION SELECT * FROM {LISTED})
    AND NOT stored AND NOT withdrawn AND sha256 NOT IN erased GROUP BY event ORDER BY 2 DESC
    """
    return dict(records.query(sql, _json(failed)))


def count_erased(records: Records) -> int:
    return int(records.query("SELECT count(*) FROM erased")[0][0])


def count_unfinished(records: Records) -> int:
    return int(records.query("SELECT count(*) FROM shots WHERE done = 0")[0][0])


def _json(hashes: Collection[str]) -> str:
    return json.dumps(list(hashes))
