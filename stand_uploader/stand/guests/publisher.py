"""Works through the pages that guests have been shown, newest first, until the bucket has caught up."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from stand_uploader.errors import RefusedError, RetryableError, UploaderError
from stand_uploader.logs import log
from stand_uploader.protocol.bookings import DAY_S, Booking
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3.client import Bucket
from stand_uploader.settings import Settings
from stand_uploader.stand.guests import access, plan
from stand_uploader.stand.guests.publishing import advance
from stand_uploader.stand.storage.database.guests import GuestRecords, Member, Page, count_removals
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.threads import within

QUIET_S = 60  # a complete page is watched for this long after its series can no longer grow
NEVER_COMING_S = 900  # a file that was shown and has not been picked up by now never will be


class Publisher:
    """For one thread. Every method may raise sqlite3.Error."""

    def __init__(
        self, settings: Settings, bucket: Bucket, guests: GuestRecords, records: Callable[[], Records]
    ) -> None:
        self._settings, self._bucket, self._guests, self._records = settings, bucket, guests, records
        self._bookings: Sequence[Booking] = ()
        self._removals = 0
        self._changed_at: dict[str, float] = {}  # by token
        self._failed: set[str] = set()  # these go last, so that one bad page holds up no other

    def notice_changes(self, photos: Iterable[Photo], bookings: Sequence[Booking]) -> None:
        """Reopens the pages that these photos, a withdrawal, an erasure or a changed booking bear on."""
        self._guests.reopen_for(photos)
        if (removals := count_removals(self._records())) != self._removals:
            self._guests.reopen_for_removals(self._records())
            self._removals = removals
        if bookings != self._bookings and self._bucket.clock.skew_s is not None:
            lasts_s = access.remembered(self._settings).page_days * DAY_S
            self._guests.reopen_for_looks(map(plan.look_of, bookings), self._bucket.clock.now() - lasts_s)
            self._bookings = bookings

    def publish(
        self, bookings: Sequence[Booking], just_online: Mapping[str, Photo], should_restart: Callable[[], bool]
    ) -> None:
        """Raises UploaderError if a page is still behind.

        `just_online` holds photos whose preview is stored, which the records may not say yet.
        """
        refusal: UploaderError | None = None
        for page in sorted(self._guests.open_pages(), key=lambda page: page.token in self._failed):
            try:
                has_changed = self.publish_one(page, bookings, just_online)
            except RefusedError as error:
                refusal = self._note_refusal(page, error) or refusal
                continue
            except RetryableError:
                self._failed.add(page.token)
                raise
            if has_changed:
                shown = plan.published(self._guests.page(page.token))
                log.info("guest page published", photos=len(shown.photos), coming=shown.coming, removed=shown.removed)
                if should_restart():
                    return
        if refusal:
            raise refusal

    def publish_one(self, page: Page, bookings: Sequence[Booking], just_online: Mapping[str, Photo]) -> bool:
        """Says whether the page has changed. Raises UploaderError."""
        has_changed = False
        self._changed_at.setdefault(page.token, time.monotonic())
        while True:
            members = self._members(page, just_online)
            if not advance(self._bucket, self._guests, page, members, plan.look_for(page, members, bookings)):
                break
            page, has_changed = self._guests.page(page.token), True
            self._changed_at[page.token] = time.monotonic()
        self._failed.discard(page.token)
        # A missing photo may have been moved by the office, which the stand will hear of.
        watch_s = NEVER_COMING_S if page.missing else self._settings.guest_series_s + QUIET_S
        if plan.is_complete(members) and self._quiet_s(page) > watch_s:
            self._close(page)
        return has_changed

    def _members(self, page: Page, just_online: Mapping[str, Photo]) -> list[Member]:
        members = {member.sha256: member for member in self._guests.members(page, self._records())}
        for photo in just_online.values():
            if member := members.get(photo.sha256):
                if not member.preview_stored:
                    members[photo.sha256] = member._replace(stem=photo.stem, photo=photo, preview_stored=True)
            elif photo.series == page.token:
                members[photo.sha256] = Member(photo.sha256, photo.stem, photo.extension, photo, preview_stored=True)
        return [each._replace(removed=True) if self._never_came(page, each) else each for each in members.values()]

    def _never_came(self, page: Page, member: Member) -> bool:
        """Such as a picture that the guest told the booth to forget."""
        if member.photo or member.removed or any(entry.stem == member.stem for entry in plan.published(page).photos):
            return False
        with suppress(TimeoutError):
            if member.source and not within(1, lambda: os.path.exists(member.source), about=member.source):
                return True
        return self._quiet_s(page) > NEVER_COMING_S

    def _note_refusal(self, page: Page, error: RefusedError) -> RefusedError | None:
        """Gives the error back, unless the page is of an earlier bucket or STAND_ID: that one is given up."""
        if (page.bucket, page.stand_id) == (self._settings.store.bucket, self._settings.stand_id):
            self._failed.add(page.token)
            return error
        log.warning("guest page given up", bucket=page.bucket, stand_id=page.stand_id, reason=str(error))
        self._close(page)
        return None

    def _quiet_s(self, page: Page) -> float:
        return time.monotonic() - self._changed_at[page.token]

    def _close(self, page: Page) -> None:
        self._guests.close_page(page)
        del self._changed_at[page.token]
