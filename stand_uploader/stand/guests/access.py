"""Which kinds of guest link would open. The answer is kept on disk, for other processes and for outages."""

import hashlib
import sqlite3
from contextlib import closing, suppress
from enum import StrEnum
from typing import NamedTuple

from stand_uploader.errors import CommandCause, Problem
from stand_uploader.settings import Settings
from stand_uploader.stand.storage.database.guests import GuestRecords
from stand_uploader.stand.storage.state_dir import StateDir

UNREADABLE = Problem(
    CommandCause.UNREADABLE,
    "Guests' links do not open: the server does not let the stand's key read previews.",
    "Ask the office for a key that is allowed s3:GetObject, or set GUEST_BASE_URL.",
)
CLOSED = Problem(
    CommandCause.UNREADABLE,
    "Guests' links do not open: GUEST_BASE_URL leads neither to the guests' page nor to public previews.",
    "Check GUEST_BASE_URL and that the stand can reach it, or ask the office for `stand-uploader provision --update`.",
)


class Reading(StrEnum):
    """Whether the stand's access key may read its previews."""

    UNKNOWN = "unknown"
    ALLOWED = "reads"
    UNPROVEN = "unproven"  # a missing object was denied, which AWS does even if reading is allowed
    DENIED = "cannot-read"
    REFUSED = "refused"  # the server does not accept the access key at all


class Access(NamedTuple):
    reading: Reading = Reading.UNKNOWN
    page_url: str = ""
    page_days: int = 0  # how long a guest's page lasts; 0 if pages cannot be published or opened
    previews_closed: bool | None = None  # at GUEST_BASE_URL; None until the stand has been online

    @property
    def has_page(self) -> bool:
        """True even with a refused access key: once that is replaced, the page opens under the same link."""
        return self.page_days > 0 and self.reading != Reading.DENIED

    def after_silence(self) -> "Access":
        """The server answers and GUEST_BASE_URL does not. If that address never has, it now counts as wrong."""
        return self._replace(previews_closed=True) if self.previews_closed is None else self


def remembered(settings: Settings) -> Access:
    names = _fact_names(settings)
    try:
        with closing(GuestRecords.open(StateDir(settings.state_dir))) as guests:
            facts = guests.facts()
    except sqlite3.Error:
        return Access()
    return Access(
        reading=Reading(facts.get(names["reading"], Reading.UNKNOWN)),
        page_url=facts.get(names["page_url"], ""),
        page_days=facts.get(names["page_days"], 0),
        previews_closed=facts.get(names["previews_closed"]),
    )


def problem_with(settings: Settings, access: Access) -> Problem | None:
    """Why no kind of link opens, if that is known."""
    if access.has_page:
        return None
    if settings.guest_base_url:
        return CLOSED if access.previews_closed else None
    return UNREADABLE if access.reading in (Reading.DENIED, Reading.REFUSED) else None


def remember(settings: Settings, access: Access) -> None:
    """On a full disk nothing is remembered, and links go by what was known before."""
    names = _fact_names(settings)
    with suppress(sqlite3.Error), closing(GuestRecords.open(StateDir(settings.state_dir), write=True)) as guests:
        guests.learn({names[field]: value for field, value in access._asdict().items()})


def _fact_names(settings: Settings) -> dict[str, str]:
    """A fact's stored name has a hash of the settings that it depends on, so changing one forgets only its facts."""
    store = settings.store
    place = store.endpoint, store.bucket, settings.stand_id, settings.guest_base_url
    depends_on: dict[str, object] = dict.fromkeys(Access._fields, place)
    depends_on["reading"] = place, store.access_key, store.secret_key
    hashes = {field: hashlib.sha256(repr(on).encode()).hexdigest()[:16] for field, on in depends_on.items()}
    return {field: f"{'key' if field == 'reading' else field} {digest}" for field, digest in hashes.items()}
