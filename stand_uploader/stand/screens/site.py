"""What the routes share: the service's state, the verdict, the evening's photos and guests' links."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from flask import abort
from markupsafe import Markup

from stand_uploader.errors import UploaderError
from stand_uploader.logs import log
from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.guest_page import catalogues
from stand_uploader.protocol.qr import qr_code
from stand_uploader.settings import Settings
from stand_uploader.stand.guests.guest_links import GuestLink, Links
from stand_uploader.stand.screens import wording
from stand_uploader.stand.screens.notices import Notice
from stand_uploader.stand.screens.subscriber import Subscriber
from stand_uploader.stand.screens.verdicts import Verdicts
from stand_uploader.stand.storage import calendar
from stand_uploader.stand.storage.database.gallery import Gallery
from stand_uploader.stand.storage.database.lookup import PhotoView
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.uptime import uptime_s

# The longest that a request waits. live.js gives up on an answer after 4 s.
PAGE_PATIENCE_S = 1.5


class Branding(NamedTuple):
    """How the event appears to guests."""

    title: str
    logo: str  # its hash
    language: str
    words: catalogues.Words


class Ticket(NamedTuple):
    """The white card with the code. `heading` and `note` are names in the catalogues."""

    heading: str
    qr: Markup | None
    number: str
    note: str


class Site:
    def __init__(self, settings: Settings, subscriber: Subscriber) -> None:
        self.settings, self.subscriber = settings, subscriber
        self.state_dir = StateDir(settings.state_dir)
        self.verdicts = Verdicts(settings, subscriber)
        self.started_at = time.time()
        self.links, self.notice = Links(settings), Notice()
        try:
            self._catalogues = catalogues.load(settings.guest_languages_dir)
        except UploaderError as error:
            log.warning("problem", reason=str(error), fix=error.hint)
            self._catalogues = catalogues.load()

    @property
    def booking(self) -> Booking | None:
        return self.booking_of(self.subscriber.state.event)

    def booking_of(self, event: str) -> Booking | None:
        return next((each for each in self.subscriber.state.calendar.bookings or () if each.event == event), None)

    @property
    def server_time(self) -> float | None:
        return self.subscriber.state.calendar.time_of(calendar.boot_id(), uptime_s())

    @property
    def gallery(self) -> Gallery:
        return Gallery(self.state_dir, self.subscriber.state.evening)

    @property
    def chosen_event(self) -> str | None:
        """The attendant's choice, if one was made since the stand was switched on."""
        choice = self.subscriber.state.calendar.choice
        return choice.event if choice and choice.boot_id == calendar.boot_id() else None

    def files_of(self, key: str) -> list[PhotoView]:
        return self.gallery.files_of(key) or abort(404, "This event has no such photo.")

    def clock(self, seen_at: float, form: str) -> str:
        """Formats a time from the stand's clock, corrected by the server's if it lies in this boot."""
        skew_s = self.subscriber.state.clock_skew_s or 0
        is_since_boot = seen_at >= time.time() - uptime_s()
        return wording.clock(seen_at + skew_s if is_since_boot else seen_at, form)

    def branding(self) -> Branding:
        booking = self.booking_of(self.subscriber.state.evening.event) or Booking(event="", starts_at=0, ends_at=0)
        has_logo = booking.logo and self.state_dir.logo(booking.logo).exists()  # it may not have arrived yet
        language = self._catalogues.language(booking.language)
        logo = booking.logo if has_logo else ""
        return Branding(booking.title, logo, language, self._catalogues.words(language))

    def show_link(self, view: PhotoView) -> GuestLink | None:
        """None if no link can be promised to open."""
        with suppress(UploaderError):
            return self.links.show(view)
        return None

    def ticket(self, photos: Sequence[PhotoView], link: GuestLink | None, earlier: int = 0) -> Ticket:
        number = photos[-1].code
        if not link:
            return Ticket("ask", None, number, "number_only")
        if all(map(self.links.is_ready, photos)):
            note = "ready"
        else:
            note = "offline" if self.subscriber.state.connection in ("down", "refused") else "sending"
        qr = Markup(qr_code(link.url).svg_inline(omitsize=True, light="#fff"))
        return Ticket("scan_many" if len(photos) + earlier > 1 else "scan_one", qr, number, note)
