"""Gets back in touch with the server: it paces the tries in an outage, and hears the office before uploads go on."""

import threading
import time
from collections.abc import Callable

from stand_uploader.errors import RetryableError, UploaderError
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.probe import knock
from stand_uploader.settings import Settings
from stand_uploader.stand.core.effects import Contact
from stand_uploader.stand.core.messages import Contacted, ProbeDue
from stand_uploader.stand.workers import Send
from stand_uploader.threads import Liveness, Pool, spawn


class Reconnector:
    def __init__(self, settings: Settings, bucket: Bucket, send: Send) -> None:
        self.read_instruction: Callable[[], None] | None = None  # set for a stand that has heartbeats
        self._settings, self._bucket, self._send = settings, bucket, send
        self._restored = threading.Event()
        self.pool = Pool("contact", 1, self._contact, limit_s=900)

    def connection_lost(self) -> None:
        self._restored = threading.Event()
        spawn("reconnect", self._keep_trying, self._restored)

    def connection_restored(self) -> None:
        self._restored.set()

    def _keep_trying(self, restored: threading.Event) -> None:
        """Only keeps time: core/connection.py decides what a try is."""
        from tenacity import Retrying, retry_if_not_result, wait_exponential, wait_random_exponential

        def sleep_then_allow_try(seconds: float) -> None:
            if not restored.wait(seconds):
                self._send(ProbeDue())

        first_s, cap_s = self._settings.retry_initial_delay_ms / 1000, self._settings.retry_max_delay_ms / 1000
        # A quarter of each delay is random, so that a venue's stands do not try in step.
        delay = wait_exponential(0.75 * first_s, 0.75 * cap_s) + wait_random_exponential(0.25 * first_s, 0.25 * cap_s)
        Retrying(wait=delay, sleep=sleep_then_allow_try, retry=retry_if_not_result(bool))(restored.is_set)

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
