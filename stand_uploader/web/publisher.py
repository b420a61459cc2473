"""Gathers the news, inside the service. `on_step` runs on a photo's way, so it only takes notes."""

import math
import threading
import time
from collections import defaultdict
from dataclasses import replace

from stand_uploader.core.effects import Step
from stand_uploader.core.model import Photo
from stand_uploader.core.state import FileState, PhotoState
from stand_uploader.errors import RefusedError
from stand_uploader.s3.links import UNREADABLE, may_read
from stand_uploader.service import Service
from stand_uploader.storage.database.lookup import PhotoView, State
from stand_uploader.threads import pause
from stand_uploader.web.snapshot import MOST_RECENT, Recent, Snapshot, Stage

ASK_AGAIN_S = 15
STATES: dict[str, State] = {"picked up": "waiting", "preview stored": "online", "stored": "stored", "failed": "failed"}


class Publisher:
    def __init__(self, service: Service) -> None:
        self.changed = threading.Event()
        self._service = service
        self._lock = threading.Lock()
        self._links_closed = False
        self._healthy_at = -math.inf
        self._recent: dict[str, Recent] = {}
        self._previews: dict[str, bytes] = {}
        self._outcomes = {"stored": 0, "repeat": 0, "failed": 0}
        self._stages: dict[str, Stage] = defaultdict(Stage)
        self._last_online: Photo | None = None
        self._any_online = threading.Event()

    def on_tick(self) -> None:
        if self._service.is_healthy:
            self._healthy_at = time.monotonic()
        self.changed.set()

    def on_step(self, step: Step) -> None:
        if step.state and step.file:
            with self._lock:
                if step.name in (*STATES, "previewed"):
                    self._remember(step.name, step.state, step.file)
                if step.name in ("stored", "failed"):
                    self._count(step.name, step.state, step.file)
            if step.name == "preview stored":
                self._last_online = step.state.photo
                self._any_online.set()
        self.changed.set()

    def news(self) -> Snapshot:
        activity, waiting = self._service.snapshot, self._service.waiting
        # A link that is signed with a refused key will not work later either.
        key_is_bad = activity.link == "refused" or self._links_closed
        with self._lock:
            return Snapshot(
                healthy_at=self._healthy_at,
                mark=(activity.steps, activity.rejected, {each.cause for each in activity.problems}),
                waiting=waiting,
                link=activity.link,
                clock_skew_s=self._service.bucket.clock.skew_s,
                links_open=bool(self._service.settings.guest_base_url) or not key_is_bad,
                recent=tuple(sorted(self._recent.values(), key=_rank, reverse=True)),
                previews=self._previews.copy(),
                outcomes=self._outcomes | {"rejected": activity.rejected},
                stages=dict(self._stages),
                sent_bytes=activity.sent_bytes,
                retries=activity.retries,
            )

    def check_links(self) -> None:
        """Learns the server's time before the first guest needs it, and then whether signed links open."""
        bucket = self._service.bucket
        while bucket.clock.skew_s is None and not self._any_online.is_set():
            may_read(bucket, bucket.store.bucket, f"{self._service.settings.layout.low_prefix}/what-time-is-it")
            self._any_online.wait(ASK_AGAIN_S)
        while self._any_online.wait() and (photo := self._last_online):
            if readable := may_read(bucket, photo.bucket, photo.low_object):
                self._links_closed = False
                self._service.clear("links")
                return
            if readable is False:
                self._links_closed = True
                self._service.report("links", UNREADABLE)
            pause(ASK_AGAIN_S)

    def _remember(self, step: str, shot: PhotoState, file: FileState) -> None:
        key = shot.photo.key
        earlier = self._recent.get(key)
        state = STATES.get(step) or (earlier.view.state if earlier else "waiting")
        if state == "failed" and isinstance(file.failure, RefusedError):
            state = "refused"
        if earlier:
            if step != "picked up":  # which would be a twin, or a file that was only touched
                self._recent[key] = earlier._replace(view=replace(earlier.view, photo=shot.photo, state=state))
        elif file.source.failed_at:
            return  # sent again, and no newer for that: the records know its place
        elif shot.photo.has_preview:
            view = PhotoView(shot.photo, file.source.path, file.source.seen_at, state)
            for_guest = shot.fresh and not file.repeat and step == "picked up"
            self._recent[key] = Recent(view, for_guest, shot.noticed, time.monotonic())
        if shot.preview:
            self._previews[key] = shot.preview
        if len(self._recent) > MOST_RECENT:
            oldest = min(self._recent.values(), key=_rank).view.photo.key
            del self._recent[oldest]
            self._previews.pop(oldest, None)

    def _count(self, step: str, shot: PhotoState, file: FileState) -> None:
        self._outcomes["repeat" if step == "stored" and file.repeat else step] += 1
        if step == "stored":
            for stage, ms in shot.stage_ms.copy().items():
                self._stages[stage] = self._stages[stage].plus(ms / 1000)


def _rank(recent: Recent) -> tuple[bool, float]:
    """A backlog never pushes a guest's photo out."""
    return recent.for_guest, recent.noticed
