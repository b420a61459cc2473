"""Makes a guest's link, with no network. A link is given only if it is sure to open."""

import secrets
import sqlite3
import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from stand_uploader.errors import CommandCause, Problem, UploaderError
from stand_uploader.protocol.bookings import DAY_S
from stand_uploader.protocol.photo import Photo
from stand_uploader.protocol.series import Series
from stand_uploader.settings import Settings
from stand_uploader.stand.guests import access, plan, shown_links
from stand_uploader.stand.guests.access import Access, Reading
from stand_uploader.stand.guests.finding import LOOK_AGAIN_S
from stand_uploader.stand.storage import calendar
from stand_uploader.stand.storage.database.guests import GuestRecords, Member, Page
from stand_uploader.stand.storage.database.lookup import PhotoView
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.threads import pause
from stand_uploader.uptime import uptime_s

if TYPE_CHECKING:
    from stand_uploader.s3.client import Bucket

UNSURE = Problem(
    CommandCause.UNREADABLE,
    "No link is sure to open yet: the stand has not seen the guests' page, and cannot sign a link without the server.",
    "Give the guest the photo number. After `stand-uploader provision --update`, links need no network.",
)


class GuestLink(NamedTuple):
    url: str
    is_page: bool  # otherwise it opens one preview


class Links:
    """Safe across threads and processes."""

    def __init__(self, settings: Settings, bucket: "Bucket | None" = None) -> None:
        self._settings, self._state = settings, StateDir(settings.state_dir)
        self._bucket = bucket

    def show(self, view: PhotoView, *, wait_s: float = 0, known: Access | None = None) -> GuestLink:
        """The link for a guest. It is recorded first, so that its page gets published even after a crash.

        Raises UploaderError. `wait_s` is for a service that has just started, and is still finding out what opens.
        """
        deadline = time.monotonic() + wait_s
        while True:
            now_known = known or access.remembered(self._settings)
            if link := self._link(view, now_known):
                return link
            if problem := access.problem_with(self._settings, now_known):
                raise UploaderError.of(problem)
            if time.monotonic() >= deadline:
                raise UploaderError.of(UNSURE)
            pause(LOOK_AGAIN_S)

    def is_ready(self, view: PhotoView) -> bool:
        """Whether the link that `show` gave opens this photo now."""
        with suppress(sqlite3.Error), closing(GuestRecords.open(self._state)) as guests:
            if page := guests.page_of(view.photo):
                return any(entry.stem == view.photo.stem for entry in plan.published(page).photos)
        return view.is_online

    def picture(self, view: PhotoView, known: Access | None = None) -> str | None:
        """The preview's direct link, if it is sure to open."""
        if view.state == "arriving":
            return None  # the preview's name depends on the file's date, which may change until it is picked up
        known = known or access.remembered(self._settings)
        if base_url := self._settings.guest_base_url:
            if not known.previews_closed:
                return base_url + quote(view.photo.low_object)
            if not known.has_page:
                return None  # with GUEST_BASE_URL set, phones may not reach MINIO_ENDPOINT, so no link is signed
        now = self._server_time()
        return self._presigned(view.photo, now) if known.reading == Reading.ALLOWED and now is not None else None

    def _link(self, view: PhotoView, known: Access) -> GuestLink | None:
        settings, photo = self._settings, view.photo
        if known.has_page and (photo.bucket, photo.stand_id) == (settings.store.bucket, settings.stand_id):
            with suppress(sqlite3.Error):  # a page that is not on record would never be published
                page = self._record(view, known.page_days)
                return GuestLink(Series(page.stand_id, page.token).link(known.page_url, page.day), is_page=True)
        picture = self.picture(view, known)
        return GuestLink(picture, is_page=False) if picture else None

    def _presigned(self, photo: Photo, now: float) -> str:
        # Imported only now: the S3 client takes 7 MB, and a page's link does without it.
        from stand_uploader.s3.client import Bucket
        from stand_uploader.s3.guest_objects import presigned

        self._bucket = self._bucket or Bucket(self._settings.store)
        return presigned(self._bucket, photo, now)

    def _record(self, view: PhotoView, days: int) -> Page:
        photo, now = view.photo, self._server_time()
        today = None if now is None else int(now // DAY_S)
        with closing(GuestRecords.open(self._state, write=True)) as guests:
            token = photo.series or secrets.token_urlsafe(16)  # for an unread file, or a photo from 0.1.0
            page = guests.page_of(photo) or Page(token, photo.stand_id, photo.bucket, today)
            if not guests.has_member(page, photo.sha256):
                source = view.source if view.state == "arriving" else ""
                guests.show(page, Member(photo.sha256, photo.stem, photo.extension, source=source))
                shown_links.add(self._state, page.token, photo.sha256)
            if page.published_at and (now or time.time()) - page.published_at > days * DAY_S / 2:
                guests.renew(page, today)
                shown_links.add(self._state, page.token, photo.sha256)
            return guests.page(page.token)

    def _server_time(self) -> float | None:
        """None unless the server has told the time since the stand was switched on."""
        if self._bucket and self._bucket.clock.skew_s is not None:
            return self._bucket.clock.now()
        return calendar.load(self._state).time_of(calendar.boot_id(), uptime_s())
