"""The links that guests have been shown, and how much of each is published.

They have a file of their own, because the service, the pages' process and `link` all write it.
"""

import json
import os
import sqlite3
import threading
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from stand_uploader.protocol.photo import Photo
from stand_uploader.stand.storage.database.lookup import IS_REMOVED
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.database.schema import PHOTO_COLUMNS, photo_from, save_new, version_of
from stand_uploader.stand.storage.state_dir import StateDir

VERSION = 2  # version 1 has the same tables, without Look.is_from_office and TAKEN_OFF
TAKEN_OFF = 2  # in members.removed, beside 0 and 1
SCHEMA = """
CREATE TABLE IF NOT EXISTS pages (
    token TEXT PRIMARY KEY, stand_id TEXT, bucket TEXT,
    day INTEGER,  -- in the link, if the date was known
    look TEXT, manifest BLOB, missing TEXT NOT NULL DEFAULT '[]',
    published_at REAL,  -- when it was first published, by the server's clock
    open INTEGER NOT NULL DEFAULT 1  -- it may still change
);
CREATE INDEX IF NOT EXISTS pages_open ON pages (open) WHERE open;
CREATE TABLE IF NOT EXISTS members (
    sha256 TEXT, token TEXT, stem TEXT, extension TEXT,
    source BLOB,  -- of a file that had not been picked up when its link was shown
    removed INTEGER NOT NULL DEFAULT 0,
    UNIQUE (sha256, token)
);
CREATE INDEX IF NOT EXISTS members_by_page ON members (token);
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value);
"""
BLOCK_BYTES = 512  # the size of a sound SQLite file is a multiple of this
PAGE_COLUMNS = "token, stand_id, bucket, day, look, manifest, missing, published_at"


class Look(NamedTuple):
    """What a page takes from its event's booking."""

    event: str = ""
    title: str = ""
    logo: str = ""  # its SHA-256
    originals: bool = False
    is_from_office: bool = False  # the office has changed the published look, so the stand no longer sets it


class Page(NamedTuple):
    """A series whose link has been shown."""

    token: str
    stand_id: str
    bucket: str
    day: int | None = None
    look: Look = Look()
    manifest: bytes | None = None  # as the stand last put or read it
    missing: frozenset[str] = frozenset()  # objects, and logos by their hash, that were not there to be copied
    published_at: float | None = None


class Member(NamedTuple):
    """One of the photos that belong on a page."""

    sha256: str
    stem: str
    extension: str
    photo: Photo | None = None  # None until it has been picked up
    source: str = ""
    preview_stored: bool = False
    stored: bool = False
    failed: bool = False
    removed: bool = False  # withdrawn, erased, taken off, or gone before it was picked up
    taken_off: bool = False  # by the office; the stand never puts it back


class GuestRecords:
    """Safe across threads. Every method may raise sqlite3.Error, and each change is flushed on return."""

    def __init__(self, connection: sqlite3.Connection, file: Path) -> None:
        self._connection, self._file, self._inode = connection, file, _inode_of(file)
        self._lock = threading.Lock()

    @classmethod
    def open(cls, state: StateDir, *, write: bool = False) -> Self:
        if write and not state.guests.exists():
            with suppress(OSError), closing(sqlite3.connect(":memory:")) as contents:
                contents.executescript(f"{SCHEMA} PRAGMA user_version = {VERSION};")
                save_new(contents, state.guests)
        uri = f"{state.guests.as_uri()}?mode={'rwc' if write else 'ro'}"
        connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
        try:
            version = version_of(connection, VERSION)
            connection.execute("PRAGMA synchronous = FULL")
            if write and version < VERSION:
                connection.executescript(
                    f"PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT;"
                )
        except sqlite3.Error:
            connection.close()
            raise
        return cls(connection, state.guests)

    def close(self) -> None:
        self._connection.close()

    @classmethod
    def check(cls, state: StateDir) -> None:
        with closing(cls.open(state, write=True)) as guests:
            if (verdict := guests._query("PRAGMA quick_check(1)")[0][0]) != "ok":
                raise sqlite3.DatabaseError(verdict)

    def is_detached(self) -> bool:
        """Whether the file has been emptied, deleted or replaced. SQLite would go on reading its cache."""
        return _inode_of(self._file) != self._inode

    def generation(self) -> int:
        """A number that changes whenever another connection has written."""
        return int(self._query("PRAGMA data_version")[0][0])

    def facts(self) -> dict[str, Any]:
        return dict(self._query("SELECT name, value FROM facts"))

    def learn(self, facts: dict[str, Any]) -> None:
        if not facts.items() <= self.facts().items():
            self._write(*(("REPLACE INTO facts VALUES (?, ?)", fact) for fact in facts.items()))

    def page(self, token: str) -> Page:
        return self._pages("token = ?", token)[0]

    def page_of(self, photo: Photo) -> Page | None:
        """The page under which the photo was first shown, else that of its series."""
        first = "SELECT token FROM members WHERE sha256 = ? ORDER BY rowid LIMIT 1"
        return next(iter(self._pages(f"token = coalesce(({first}), ?)", photo.sha256, photo.series)), None)

    def has_pages(self) -> bool:
        return bool(self._query("SELECT 1 FROM pages LIMIT 1"))

    def open_pages(self) -> list[Page]:
        """Newest first."""
        return self._pages("open")

    def has_member(self, page: Page, sha256: str) -> bool:
        return bool(self._query("SELECT 1 FROM members WHERE sha256 = ? AND token = ?", sha256, page.token))

    def unknown(self, tokens: Iterable[str]) -> set[str]:
        """Those of the tokens that have no page on record."""
        return {token for token in tokens if not self._query("SELECT 1 FROM pages WHERE token = ?", token)}

    def show(self, page: Page, member: Member) -> None:
        """Records a shown link and its photo. After a power cut, the photo may be read again into another series."""
        row = member.sha256, page.token, member.stem, member.extension, os.fsencode(member.source) or None
        self._write(
            (
                "INSERT INTO pages (token, stand_id, bucket, day) VALUES (?, ?, ?, ?)"
                " ON CONFLICT DO UPDATE SET open = 1",
                (page.token, page.stand_id, page.bucket, page.day),
            ),
            ("INSERT OR IGNORE INTO members VALUES (?, ?, ?, ?, ?, 0)", row),
        )

    def renew(self, page: Page, day: int | None) -> None:
        """Has the whole page published again, so that the bucket's expiry rule counts from now."""
        sql = """UPDATE pages SET day = ?, look = NULL, manifest = NULL, missing = '[]', published_at = NULL, open = 1
            WHERE token = ?"""
        self._write((sql, (day, page.token)))

    def save(self, page: Page, members: Iterable[Member]) -> None:
        published = json.dumps(page.look), page.manifest, json.dumps(sorted(page.missing)), page.published_at
        save_member = (
            "INSERT INTO members VALUES (?, ?, ?, ?, NULL, ?) ON CONFLICT DO UPDATE"
            " SET stem = excluded.stem, extension = excluded.extension, removed = excluded.removed,"
            " source = iif(excluded.removed, NULL, source)"
        )
        self._write(
            (
                "UPDATE pages SET look = ?, manifest = ?, missing = ?, published_at = ? WHERE token = ?",
                (*published, page.token),
            ),
            *((save_member, (each.sha256, page.token, each.stem, each.extension, _removal(each))) for each in members),
        )

    def close_page(self, page: Page) -> None:
        self._write(("UPDATE pages SET open = 0 WHERE token = ?", (page.token,)))

    def reopen_for(self, photos: Iterable[Photo]) -> None:
        sql = """UPDATE pages SET open = 1 WHERE NOT open AND token IN (
            SELECT ? UNION SELECT token FROM members WHERE sha256 = ?
        )"""
        self._write(*((sql, (photo.series, photo.sha256)) for photo in photos))

    def closed_before_removals(self, records: Records) -> list[Page]:
        """The closed pages that still list a photo that has since been withdrawn or erased."""
        removed = records.query("SELECT sha256 FROM photos WHERE withdrawn UNION SELECT sha256 FROM erased")
        listing = "SELECT token FROM members WHERE NOT removed AND sha256 IN (SELECT value FROM json_each(?))"
        return self._pages(f"NOT open AND token IN ({listing})", json.dumps([sha256 for (sha256,) in removed]))

    def reopen(self, pages: Iterable[Page]) -> None:
        self._write(*(("UPDATE pages SET open = 1 WHERE token = ?", (page.token,)) for page in pages))

    def members(self, page: Page, records: Records) -> list[Member]:
        """The pictures of the page's series, and any others for which its link was shown, in the order of pick-up."""
        named = {
            sha256: Member(
                sha256,
                stem,
                extension,
                source=os.fsdecode(source or b""),
                removed=bool(removed),
                taken_off=removed == TAKEN_OFF,
            )
            for sha256, stem, extension, source, removed in self._query(
                "SELECT sha256, stem, extension, source, removed FROM members WHERE token = ?", page.token
            )
        }
        taken_off = {member.sha256 for member in named.values() if member.taken_off}
        members = [
            member._replace(removed=True, taken_off=True) if member.sha256 in taken_off else member
            for member in _on_record(records, page.token, named)
        ]
        for sha256 in named.keys() - {member.sha256 for member in members}:
            member = named[sha256]
            if records.is_erased(sha256):
                member = Member(sha256, member.stem, member.extension, removed=True)
            members.append(member)
        return members

    def _pages(self, condition: str, *values: object) -> list[Page]:
        rows = self._query(f"SELECT {PAGE_COLUMNS} FROM pages WHERE {condition} ORDER BY rowid DESC", *values)
        return [
            Page(
                token,
                stand_id,
                bucket,
                day,
                Look(*json.loads(look or "[]")),
                manifest,
                frozenset(json.loads(missing)),
                at,
            )
            for token, stand_id, bucket, day, look, manifest, missing, at in rows
        ]

    def _query(self, sql: str, *values: object) -> list[Any]:
        with self._lock, closing(self._connection.execute(sql, values)) as cursor:
            return cursor.fetchall()

    def _write(self, *changes: tuple[str, tuple[object, ...]]) -> None:
        with self._lock, self._connection:
            for sql, values in changes:
                self._connection.execute(sql, values)


def count_removals(records: Records) -> int:
    return int(records.query("SELECT (SELECT count(*) FROM photos WHERE withdrawn) + count(*) FROM erased")[0][0])


def _inode_of(file: Path) -> int | None:
    """None for a file that is missing or cut short. It is not opened, since closing it would drop SQLite's locks."""
    with suppress(OSError):
        stat = file.stat()
        return stat.st_ino if stat.st_size and stat.st_size % BLOCK_BYTES == 0 else None
    return None


def _removal(member: Member) -> int:
    return TAKEN_OFF if member.taken_off else member.removed


def _on_record(records: Records, token: str, named: Collection[str]) -> list[Member]:
    is_waiting = "EXISTS (SELECT 1 FROM shots WHERE shots.sha256 = photos.sha256 AND NOT done)"
    rows = records.query(
        f"SELECT preview_stored, stored, {is_waiting}, {IS_REMOVED}, {PHOTO_COLUMNS} FROM photos"
        " WHERE series = ? OR sha256 IN (SELECT value FROM json_each(?)) ORDER BY rowid",
        token,
        json.dumps([*named]),
    )
    return [
        Member(
            photo.sha256,
            photo.stem,
            photo.extension,
            photo,
            preview_stored=bool(preview_stored or stored),
            stored=bool(stored),
            failed=not (stored or waiting),
            removed=bool(removed),
        )
        for preview_stored, stored, waiting, removed, *columns in rows
        if (photo := photo_from(columns)).has_preview
    ]
