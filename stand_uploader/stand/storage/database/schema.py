"""The tables, their versions, and how a photo is laid out in a row."""

import fcntl
import json
import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stand_uploader import disk
from stand_uploader.protocol.origin import Origin
from stand_uploader.protocol.photo import Photo, PreviewStyle, Transfer
from stand_uploader.stand.core.bookings import Arrival
from stand_uploader.stand.core.model import Moment, Record

# Each script leads from one version to the next. A row of `shots` is one file in which a photo was picked up.
MIGRATIONS = (
    """
    CREATE TABLE photos (
        sha256 TEXT PRIMARY KEY, size INTEGER, extension TEXT, taken_ms INTEGER, original_name TEXT, camera TEXT,
        stand_id TEXT, bucket TEXT, event TEXT, full_prefix TEXT, low_prefix TEXT,
        key TEXT, seen_at REAL, stored INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX photos_by_camera ON photos (event, camera, stored, seen_at);
    CREATE TABLE shots (
        id TEXT PRIMARY KEY, sha256 TEXT, folder BLOB, name BLOB, stamp TEXT, seen_at REAL,
        proven_at REAL,  -- by the server's clock
        done INTEGER NOT NULL DEFAULT 0,
        filed BLOB  -- the path in processed/
    );
    CREATE INDEX shots_by_photo ON shots (sha256);
    CREATE INDEX shots_waiting ON shots (done) WHERE done = 0;
    """,
    """
    ALTER TABLE photos ADD series TEXT NOT NULL DEFAULT '';
    ALTER TABLE photos ADD style TEXT;
    ALTER TABLE photos ADD arrival TEXT;  -- only while nothing of the photo has left the stand
    ALTER TABLE photos ADD preview_stored INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE photos ADD withdrawn INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE photos ADD kept_bytes INTEGER NOT NULL DEFAULT 0;  -- of the original, on the server
    ALTER TABLE photos ADD progress TEXT NOT NULL DEFAULT '';
    ALTER TABLE photos ADD repeated_in TEXT;  -- the last other event during which its bytes turned up again
    CREATE INDEX photos_by_series ON photos (series);
    CREATE INDEX photos_withdrawn ON photos (withdrawn) WHERE withdrawn;
    CREATE INDEX photos_repeated ON photos (repeated_in) WHERE repeated_in NOT NULL;
    CREATE TABLE erased (sha256 TEXT PRIMARY KEY) WITHOUT ROWID;
    """,
    "ALTER TABLE photos ADD booked INTEGER NOT NULL DEFAULT 0;",
    "ALTER TABLE photos ADD origin TEXT NOT NULL DEFAULT '[]';",
    """
    ALTER TABLE photos ADD boot_id TEXT NOT NULL DEFAULT '';  -- these two say when it arrived
    ALTER TABLE photos ADD uptime_s REAL NOT NULL DEFAULT 0;
    CREATE INDEX photos_by_arrival ON photos (boot_id, uptime_s);
    """,
)
VERSION = len(MIGRATIONS)
PHOTO_COLUMNS = ", ".join(f"photos.{name}" for name in Photo.__match_args__)
STATE_NAMES = ("arrival", "stored", "preview_stored", "withdrawn", "kept_bytes", "progress", "repeated_in")
RECORD_NAMES = (*Photo.__match_args__, *STATE_NAMES, *Moment._fields)


class NewerRecords(sqlite3.DatabaseError):
    pass


def version_of(connection: sqlite3.Connection, newest: int = VERSION) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > newest:
        raise NewerRecords("they were written by a later version of stand-uploader")
    return version


def check(connection: sqlite3.Connection) -> None:
    if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(verdict)


def save_new(contents: sqlite3.Connection, file: Path) -> None:
    """Saves a database from memory in WAL mode, unless the file exists. Building it there takes many more flushes."""
    image = bytearray(contents.serialize())
    image[18:20] = 2, 2  # how SQLite's header says "WAL", a mode that a database in memory cannot be put in
    disk.make_folder(file.parent)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # a command may be making the same file
        if not file.exists():
            for ending in ("-wal", "-shm"):  # of a deleted database, which SQLite would apply to this one
                disk.remove(f"{file}{ending}")
            disk.replace_file(file, bytes(image))
    finally:
        os.close(folder)


def set_aside(file: Path, folder: Path) -> Path:
    """Moves a damaged database and SQLite's files beside it into a new subfolder, and returns that."""
    return disk.set_aside(folder, *(Path(f"{file}{ending}") for ending in ("-journal", "-wal", "-shm", "")))


def migrate(connection: sqlite3.Connection) -> None:
    """In one transaction, so that a power cut leaves the old version or the new."""
    if steps := MIGRATIONS[version_of(connection) :]:
        connection.executescript(f"BEGIN; {''.join(steps)} PRAGMA user_version = {VERSION}; COMMIT;")


def path_from(folder: bytes, name: bytes) -> str:
    """From those two columns of `shots`."""
    return os.fsdecode(b"%b/%b" % (folder, name))


def photo_from(columns: Sequence[Any]) -> Photo:
    """From the values of PHOTO_COLUMNS."""
    *plain, booked, style, origin = columns
    plain += bool(booked), style and PreviewStyle(*json.loads(style)), Origin(*json.loads(origin))
    return Photo(*plain)


def record_from(columns: Sequence[Any]) -> Record:
    """From the columns in RECORD_NAMES."""
    *photo, arrival, stored, preview_stored, withdrawn, kept_bytes, progress, repeated_in, boot_id, uptime_s = columns
    return Record(
        photo_from(photo),
        arrival=Arrival(*json.loads(arrival)) if arrival else None,
        stored=bool(stored),
        preview_stored=bool(preview_stored),
        withdrawn=bool(withdrawn),
        transfer=Transfer(kept_bytes, progress),
        repeated_in=repeated_in,
        arrived=Moment(boot_id, uptime_s),
    )


def row_of(record: Record) -> tuple[object, ...]:
    *photo, style, origin = record.photo.to_json().values()
    texts = (value and json.dumps(value) for value in (style, origin, record.arrival))
    flags = record.stored, record.preview_stored, record.withdrawn
    arrived = record.arrived if record.arrived.boot_id else Moment.of(record.arrival)  # a safety copy has only this
    return *photo, *texts, *flags, *record.transfer, record.repeated_in, *arrived
