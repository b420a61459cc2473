"""Keeps checking which kinds of guest link would open, so that the stand knows even when it is offline."""

import math
import sqlite3
import time
from contextlib import suppress

from stand_uploader.errors import UploaderError
from stand_uploader.protocol.photo import Photo
from stand_uploader.s3.client import Bucket
from stand_uploader.stand.core.effects import Step
from stand_uploader.stand.guests import access
from stand_uploader.stand.guests.access import Reading
from stand_uploader.stand.guests.checking import check_access
from stand_uploader.stand.service import Service
from stand_uploader.stand.storage.database import lookup
from stand_uploader.threads import Pause, Periodic

LEAST_PAUSE_S = 15
FIRST_PAUSE_S, LONGEST_PAUSE_S = 60, 1800  # an idle stand may be on a metered SIM
TRUSTED_S = 300  # once the page is known to open, a new preview prompts a check only after this long
FIRST_CHECK_S = 3  # `run --once` waits this long for the first check


class AccessChecker:
    def __init__(self, service: Service, bucket: Bucket) -> None:
        self._service, self._bucket = service, bucket
        self._task = Periodic("guest access", self._round)
        self.check_soon = self._task.wake
        self._just_online: Photo | None = None
        self._trusted_until, self._pause_s = -math.inf, FIRST_PAUSE_S
        # A stand with no screen and no office may never give a link, so it asks only once its photos are stored.
        self._can_wait = not (service.settings.http_listen or service.settings.heartbeat_s)
        self._first_check_until = -math.inf if self._can_wait else time.monotonic() + FIRST_CHECK_S

    def start(self) -> None:
        self._task.start(math.inf if self._can_wait else 0)

    def on_step(self, step: Step) -> None:
        if step.name == "preview stored" and step.state and self._is_ours(step.state.photo):
            self._just_online = step.state.photo
            if not self._can_wait and time.monotonic() > self._trusted_until:
                self.check_soon()
        elif step.name == "moved" and self._can_wait and self._just_online and not self._service.waiting:
            self._can_wait, self._first_check_until = False, time.monotonic() + FIRST_CHECK_S
            self.check_soon()

    def is_unfinished(self) -> bool:
        return time.monotonic() < self._first_check_until and not self._service.draining

    def _round(self) -> Pause:
        """A check with no stored photo to try proves less, so the first preview may prompt the next one at once."""
        stored, rest = self._stored_photo(), Pause(LEAST_PAUSE_S)
        with suppress(UploaderError):
            rest = Pause(self._check(stored), LEAST_PAUSE_S if stored else 0)
        self._first_check_until = -math.inf
        return rest

    def _check(self, stored: Photo | None) -> int:
        """Returns the seconds until the next check."""
        settings = self._service.settings
        found = check_access(settings, self._bucket, stored)
        access.remember(settings, found)
        # A refused access key is reported with the uploads, and a stand with no screen may have no use for links.
        if settings.http_listen and found.reading != Reading.REFUSED:
            self._service.report("links", access.problem_with(settings, found))
        if found.has_page and found.reading == Reading.ALLOWED:
            self._trusted_until, self._pause_s = time.monotonic() + TRUSTED_S, FIRST_PAUSE_S
            return LONGEST_PAUSE_S
        pause_s, self._pause_s = self._pause_s, min(2 * self._pause_s, LONGEST_PAUSE_S)
        self._trusted_until = -math.inf
        return pause_s

    def _stored_photo(self) -> Photo | None:
        settings, just_online, self._just_online = self._service.settings, self._just_online, None
        with suppress(sqlite3.Error):
            records = self._service.database.records
            return just_online or lookup.last_online(records, settings.store.bucket, settings.stand_id)
        return None

    def _is_ours(self, photo: Photo) -> bool:
        settings = self._service.settings
        return (photo.bucket, photo.stand_id) == (settings.store.bucket, settings.stand_id)
