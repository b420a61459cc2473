"""Gets back in touch with the server: it paces the tries in an outage, and hears the office before uploads go on."""

import itertools
import random
import time
from collections.abc import Callable

from stand_uploader.errors import RetryableError, UploaderError
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.probe import knock
from stand_uploader.settings import Settings
from stand_uploader.stand.core.effects import Contact
from stand_uploader.stand.core.messages import Contacted, ReconnectDue
from stand_uploader.stand.workers import Send
from stand_uploader.threads import UNTIL_WOKEN, Liveness, Pause, Periodic, Pool


class Reconnector:
    def __init__(self, settings: Settings, bucket: Bucket, send: Send) -> None:
        self.read_instruction: Callable[[], None] | None = None  # set for a stand that has heartbeats
        self._settings, self._bucket, self._send = settings, bucket, send
        self._is_down, self._delays = False, itertools.count(1)
        self._pacer = Periodic("reconnect", self._pace)
        self.pool = Pool("contact", 1, self._contact, limit_s=900)

    def connection_lost(self) -> None:
        self._is_down = True
        self._pacer.wake()
        self._pacer.start()

    def connection_restored(self) -> None:
        self._is_down = False

    def _pace(self) -> Pause:
        """Only keeps time: core/connection.py decides what a try is."""
        if not self._is_down:
            return UNTIL_WOKEN
        if self._pacer.was_woken:  # a new outage
            self._delays = itertools.count(1)
        else:
            self._send(ReconnectDue())
        # A quarter of each delay is random, so that a venue's stands do not try in step.
        return Pause(self._settings.retry_delay_s(next(self._delays)) * random.uniform(0.75, 1))

    def _contact(self, _contact: Contact, _liveness: Liveness) -> None:
        began, failure = time.monotonic(), None
        try:
            if self.read_instruction:
                self.read_instruction()
            else:
                knock(self._bucket, self._settings.layout.low_prefix)
        except RetryableError as error:
            failure = error
        except UploaderError:
            pass  # a refusal is an answer too
        self._send(Contacted(began, failure))
