"""What `status` asks of the records. It is asked every second, so the queries keep to the indexes."""

from collections.abc import Iterator
from typing import NamedTuple

from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.database.schema import path_from

MODIFIED_S = "json_extract(stamp, '$[2]') / 1e9"
PAGE = 2000


class Camera(NamedTuple):
    name: str
    photos: int
    last_photo_at: float


class ErasedFile(NamedTuple):
    path: str
    modified_s: float
    size: int
    sha256: str


def is_settled(records: Records, sha256: str) -> bool:
    """Whether these bytes need no sending: they are stored, withdrawn or erased."""
    sql = """
    SELECT 1 FROM photos WHERE sha256 = ?1 AND (stored OR withdrawn) UNION ALL SELECT 1 FROM erased WHERE sha256 = ?1
    """
    return bool(records.query(sql, sha256))


def count_stored(records: Records, event: str | None = None) -> int:
    """The stored photos of one event or of all, less those that have since been erased."""
    return _count_stored(records, "TRUE") if event is None else _count_stored(records, "event = ?1", event)


def count_stored_elsewhere(records: Records, event: str) -> int:
    """The stored photos of all other events. Two ranges, unlike `!=`, skip this event's part of the index."""
    return _count_stored(records, "event < ?1", event) + _count_stored(records, "event > ?1", event)


def _count_stored(records: Records, condition: str, *values: str) -> int:
    stored = f"SELECT count(*) FROM photos WHERE stored AND {condition}"
    erased = f"SELECT count(*) FROM erased CROSS JOIN photos USING (sha256) WHERE stored AND +{condition}"
    return int(records.query(f"SELECT ({stored}) - ({erased})", *values)[0][0])


def cameras(records: Records, event: str) -> list[Camera]:
    sql = "SELECT camera, count(*), max(seen_at) FROM photos WHERE event = ? AND camera > '' GROUP BY camera"
    return [Camera(*row) for row in records.query(sql, event)]


def sources_modified(records: Records, since_s: float) -> Iterator[tuple[str, float]]:
    """The path and modification time of each file whose photo is on its way or needs no sending.

    The newest come first, a page at a time, since the caller seldom needs more.
    """
    sql = f"""
    SELECT folder, name, {MODIFIED_S} AS modified_s FROM shots
    WHERE rowid BETWEEN ?1 - {PAGE - 1} AND ?1 AND modified_s >= ?2 AND (
        NOT done OR proven_at NOT NULL OR sha256 IN erased
        OR (SELECT stored OR withdrawn FROM photos WHERE photos.sha256 = shots.sha256)
    )
    """
    for last in range(records.query("SELECT max(rowid) FROM shots")[0][0] or 0, 0, -PAGE):
        yield from ((path_from(folder, name), at) for folder, name, at in records.query(sql, last, since_s))


def erased_files(records: Records) -> list[ErasedFile]:
    """Where erased photos were picked up."""
    sql = f"""
    SELECT folder, name, {MODIFIED_S}, json_extract(stamp, '$[1]'), sha256 FROM erased CROSS JOIN shots USING (sha256)
    """
    return [ErasedFile(path_from(folder, name), *rest) for folder, name, *rest in records.query(sql)]


def count_withdrawn(records: Records, event: str) -> int:
    sql = "SELECT count(*) FROM photos INDEXED BY photos_withdrawn WHERE withdrawn AND event = ?"
    return int(records.query(sql, event)[0][0])


def repeats(records: Records, event: str) -> dict[str, list[str]]:
    """By their own event, the percent-encoded names of photos that turned up again during this one."""
    sql = "SELECT event, original_name FROM photos WHERE repeated_in = ?1 AND +event != ?1 AND sha256 NOT IN erased"
    found: dict[str, list[str]] = {}
    for own_event, name in records.query(sql, event):
        found.setdefault(own_event, []).append(name)
    return found
