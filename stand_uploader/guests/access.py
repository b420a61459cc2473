"""Finds out which kinds of link would open, and remembers it for when the stand is offline."""

import hashlib
import sqlite3
from contextlib import closing, suppress
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import quote

from stand_uploader import layout
from stand_uploader.core.model import FileStat, Photo
from stand_uploader.errors import CommandCause, Problem, RefusedError, ServerCause
from stand_uploader.guests import page
from stand_uploader.guests.series import MANIFEST, Series
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.guest_objects import get_as_guest, is_there
from stand_uploader.s3.probe import try_writing
from stand_uploader.settings import Settings
from stand_uploader.storage.database.guests import GuestRecords
from stand_uploader.storage.state_dir import StateDir

UNREADABLE = Problem(
    CommandCause.UNREADABLE,
    "Guests' links do not open: the server does not let the stand's key read previews.",
    "Ask the office for a key that is allowed s3:GetObject, or set GUEST_BASE_URL.",
)
CLOSED = Problem(
    CommandCause.UNREADABLE,
    "Guests' links do not open: GUEST_BASE_URL leads neither to the guests' page nor to public previews.",
    "Ask the office to run `stand-uploader provision --update`, or correct GUEST_BASE_URL.",
)


class Key(StrEnum):
    """Whether the stand's key may read its previews."""

    UNKNOWN = "unknown"
    READS = "reads"
    UNPROVEN = "unproven"  # denied a name that no object has, as AWS denies even a key that may read
    CANNOT_READ = "cannot-read"
    REFUSED = "refused"


class Access(NamedTuple):
    key: Key = Key.UNKNOWN
    page_days: int = 0  # how long a guest's page lasts; 0 if pages cannot be published or opened
    previews_closed: bool = False  # at GUEST_BASE_URL

    @property
    def has_page(self) -> bool:
        """A refused key can be replaced, and the page then opens under the same link."""
        return self.page_days > 0 and self.key != Key.CANNOT_READ


def page_url(settings: Settings, bucket: Bucket) -> str:
    if settings.guest_base_url:
        return settings.guest_base_url + layout.GUEST_PAGE
    return bucket.url(settings.store.bucket, layout.GUEST_PAGE).geturl()


def remembered(settings: Settings) -> Access:
    names = _fact_names(settings)
    try:
        with closing(GuestRecords.open(StateDir(settings.state_dir))) as guests:
            facts = guests.facts()
    except sqlite3.Error:
        return Access()
    return Access(
        key=Key(facts.get(names["key"], Key.UNKNOWN)),
        page_days=facts.get(names["page_days"], 0),
        previews_closed=bool(facts.get(names["previews_closed"])),
    )


def problem_with(settings: Settings, access: Access) -> Problem | None:
    """Why no kind of link opens, if that is known."""
    if access.has_page:
        return None
    if settings.guest_base_url:
        return CLOSED if access.previews_closed else None
    return UNREADABLE if access.key in (Key.CANNOT_READ, Key.REFUSED) else None


def check(settings: Settings, bucket: Bucket, stored: Photo | None) -> Access:
    """Writes nothing to the bucket. `stored` is a photo whose preview is there. Raises RetryableError.

    The signed request goes first: only once S3 has answered it is a "no" to the others not a login page's.
    """
    before = remembered(settings)
    photo = stored or Photo.new(settings, name="", stamp=FileStat(0, 0, 0, 0), sha256="0" * 64, extension="jpg")
    try:
        key, exists = Key.READS, is_there(bucket, photo.bucket, photo.low_object, photo)
    except RefusedError as error:
        key, exists = _refused(error, before.key, is_stored=stored is not None), False
    access = before._replace(key=key)

    if answer := get_as_guest(bucket, page_url(settings, bucket), page.HEAD_BYTES):
        days = page.days_in(answer.body) or 0
        if not days or key == Key.READS:
            access = access._replace(page_days=days if days and _may_publish(settings, bucket) else 0)
    base_url = settings.guest_base_url
    if base_url and (answer := get_as_guest(bucket, base_url + quote(photo.low_object), 2)):
        is_open = answer.body == b"\xff\xd8" or (answer.status == 404 and not exists)
        access = access._replace(previews_closed=not is_open)
    return access


def remember(settings: Settings, access: Access) -> None:
    """On a full disk nothing is remembered, and links go by what was known before."""
    names = _fact_names(settings)
    with suppress(sqlite3.Error), closing(GuestRecords.open(StateDir(settings.state_dir), write=True)) as guests:
        guests.learn({names[field]: value for field, value in access._asdict().items()})


def _refused(error: RefusedError, before: Key, *, is_stored: bool) -> Key:
    if error.cause != ServerCause.NO_READ:
        return Key.REFUSED
    if is_stored:
        return Key.CANNOT_READ
    return before if before in (Key.READS, Key.CANNOT_READ) else Key.UNPROVEN


def _may_publish(settings: Settings, bucket: Bucket) -> bool:
    try:
        try_writing(bucket, settings.store.bucket, Series(settings.stand_id, "probe").folder + MANIFEST)
    except RefusedError:
        return False
    return True


def _fact_names(settings: Settings) -> dict[str, str]:
    """Each fact is kept under the settings that it depends on. So a new key forgets only what the old one could do."""
    store = settings.store
    place = store.endpoint, store.bucket, settings.stand_id, settings.guest_base_url
    depends_on = {"key": (place, store.access_key, store.secret_key), "page_days": place, "previews_closed": place}
    return {field: f"{field} {hashlib.sha256(repr(on).encode()).hexdigest()[:16]}" for field, on in depends_on.items()}
