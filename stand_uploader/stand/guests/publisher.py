"""Works through the pages that guests have been shown, newest first, until the bucket has caught up."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from stand_uploader.errors import RefusedError, RetryableError, ServerCause, UploaderError
from stand_uploader.logs import log
from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3.client import Bucket
from stand_uploader.settings import Settings
from stand_uploader.stand.core.model import made_up_photo
from stand_uploader.stand.guests import plan, shown_links
from stand_uploader.stand.guests.steps import advance
from stand_uploader.stand.storage.database.guests import GuestRecords, Member, Page, count_removals
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.threads import within

QUIET_S = 60  # a complete page is watched for this long after its series can no longer grow
MOST_STEPS = 10  # for one page in a row, besides two for each photo; more means that the server misbehaves
NEVER_COMING_S = 900  # a file that was shown and has not been picked up by now never will be


class Publisher:
    """For one thread. Every method may raise sqlite3.Error.

    `hear_office` is called before each step, and told whether it offers an original. If it has then read the
    office's word, it returns the bookings, and otherwise None.
    """

    def __init__(
        self,
        settings: Settings,
        bucket: Bucket,
        guests: GuestRecords,
        records: Callable[[], Records],
        hear_office: Callable[[bool], Sequence[Booking] | None],
    ) -> None:
        self._settings, self._bucket, self._guests, self._records = settings, bucket, guests, records
        self._state, self._hear_office = StateDir(settings.state_dir), hear_office
        self._removals = 0
        self._changed_at: dict[str, float] = {}  # by token
        self._failed: set[str] = set()  # tokens of pages that go last, so that one bad page holds up no other

    def notice_changes(self, photos: Iterable[Photo]) -> None:
        """Reopens the pages that hold these photos, or a photo that has been withdrawn or erased."""
        self._guests.reopen_for(photos)
        if (removals := count_removals(self._records())) != self._removals:
            self._guests.reopen(self._guests.closed_before_removals(self._records()))
            self._removals = removals

    def restore_lost_links(self) -> None:
        """If guests.db was lost, fills it again from the second record of the links that are not yet published."""
        shown = shown_links.listed(self._state)
        lost = self._guests.unknown({token for token, _ in shown})
        for token, sha256 in (link for link in shown if link[0] in lost):
            record = self._records().record(sha256)
            photo = record.photo if record else made_up_photo(self._settings)
            self._guests.show(Page(token, photo.stand_id, photo.bucket), Member(sha256, photo.stem, photo.extension))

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

        def is_plan_current(offers_original: bool) -> bool:
            """Whether the page should still show the same, now that the office's word may have been read."""
            nonlocal bookings
            if (heard := self._hear_office(offers_original)) is None:
                return True
            bookings, now = heard, self._members(page, just_online)
            return plan.wanted(page, now, plan.look_for(page, now, bookings)) == plan.wanted(page, members, look)

        for step in itertools.count():
            members = self._members(page, just_online)
            look = plan.look_for(page, members, bookings)
            if not advance(self._bucket, self._guests, page, members, look, is_plan_current):
                break
            if step > MOST_STEPS + 2 * len(members):
                raise RetryableError(ServerCause.SERVER, "The server does not keep a page.", "It is tried again.")
            page, has_changed = self._guests.page(page.token), True
            self._changed_at[page.token] = time.monotonic()
        self._failed.discard(page.token)
        if plan.is_complete(members):
            self._forget_links(page)
        # A photo that is missing may have been moved by the office, so its page stays open until the stand hears.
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
        """Whether a file whose link was shown will never be picked up, as when a guest has the booth forget it."""
        if member.photo or member.removed or any(entry.stem == member.stem for entry in plan.published(page).photos):
            return False
        with suppress(TimeoutError):
            if member.source and not within(1, lambda: os.path.exists(member.source), about=member.source):
                return True
        return self._quiet_s(page) > NEVER_COMING_S

    def _note_refusal(self, page: Page, error: RefusedError) -> RefusedError | None:
        """Returns the error to report. A refused page of an earlier bucket or STAND_ID is given up instead."""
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
        self._forget_links(page)
        del self._changed_at[page.token]

    def _forget_links(self, page: Page) -> None:
        for token, sha256 in shown_links.listed(self._state):
            if token == page.token:
                shown_links.remove(self._state, token, sha256)
