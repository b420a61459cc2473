"""Gathers the state that the pages need, inside the service. `on_step` runs on the engine's thread, and never waits."""

import math
import sqlite3
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from stand_uploader.errors import RefusedError
from stand_uploader.protocol.photo import CONTENT_TYPES
from stand_uploader.stand.core.effects import Step
from stand_uploader.stand.core.state import FileState, PhotoState
from stand_uploader.stand.guests.evening import evening_of
from stand_uploader.stand.screens.scene import ON_SCREEN_S
from stand_uploader.stand.screens.state import Histogram, Recent, ServiceState
from stand_uploader.stand.service import Service
from stand_uploader.stand.storage import calendar
from stand_uploader.stand.storage.database import erasures
from stand_uploader.stand.storage.database.lookup import PhotoView, State
from stand_uploader.uptime import uptime_s

MOST_RECENT = 16  # a screenful of one series, and some files of another camera
JUST_WRITTEN_S = 10
LOOK_FOR_ERASURES_S = 2
STATES: dict[str, State] = {"preview stored": "online", "stored": "stored", "failed": "failed"}
VIDEOS = tuple(f".{extension}" for extension, kind in CONTENT_TYPES.items() if kind.startswith("video/"))


class StateFeed:
    def __init__(self, service: Service) -> None:
        self.changed, self.has_started = threading.Event(), threading.Event()
        self._service, self._boot_id = service, calendar.boot_id()
        self._lock = threading.Lock()
        self._healthy_at = self._looked_at = -math.inf
        self._recent: dict[str, Recent] = {}  # oldest first; by hash, or by path until the file is picked up
        self._previews: dict[str, bytes] = {}  # by hash
        self._erasures = 0
        self._outcomes = {"stored": 0, "repeat": 0, "failed": 0, "rejected": 0}
        self._retries = 0
        self._stages: dict[str, Histogram] = defaultdict(Histogram)

    def on_tick(self) -> None:
        if self._service.is_healthy:
            self._healthy_at = time.monotonic()
        with self._lock:
            if all(uptime_s() - each.changed_s > ON_SCREEN_S for each in self._recent.values()):
                self._recent.clear()
                self._previews.clear()
        self.has_started.set()
        self.changed.set()

    def on_step(self, step: Step) -> None:
        with self._lock:
            self._retries += step.name == "retry"
            self._outcomes["rejected"] += step.name == "rejected"
            if not step.state:
                self._note_file(step)
            elif step.name == "picked up" and step.file:
                self._note_pick_up(step.state, step.file)
            else:
                self._note_progress(step, step.state)
            if len(self._recent) > MOST_RECENT:
                oldest = next(iter(self._recent))
                del self._recent[oldest]
                self._previews.pop(oldest, None)
        self.changed.set()

    def state(self) -> ServiceState:
        """This reads the database, so it must not be called on the engine's thread."""
        if time.monotonic() - self._looked_at > LOOK_FOR_ERASURES_S:  # the pages then drop their cached thumbnails
            self._looked_at = time.monotonic()
            with suppress(sqlite3.Error):
                self._erasures = erasures.count_erased(self._service.database.records)
        snapshot, waiting = self._service.snapshot, self._service.waiting
        setting = self._service.settings.layout.event
        event = snapshot.calendar.event_at(self._boot_id, uptime_s(), unless_booked=setting)
        evening = evening_of(self._service.state, snapshot.calendar, self._boot_id, uptime_s(), setting)
        with self._lock:
            views = (each.view for each in self._recent.values() if each.view)
            return ServiceState(
                healthy_at=self._healthy_at,
                revision=(snapshot.steps, event, {each.cause for each in snapshot.problems}),
                waiting=waiting,
                connection=snapshot.link,
                clock_skew_s=self._service.bucket.clock.skew_s,
                event=event,
                evening=evening,
                taps=self._service.series.taps(),
                calendar=snapshot.calendar,
                recent=tuple(map(self._with_series, self._recent.values())),
                previews={view.photo.key: data for view in views if (data := self._previews.get(view.photo.sha256))},
                erasures=self._erasures,
                outcomes=dict(self._outcomes),
                stages=dict(self._stages),
                sent_bytes=snapshot.sent_bytes,
                retries=self._retries,
            )

    def _with_series(self, recent: Recent) -> Recent:
        view = recent.view
        return recent._replace(series=view.series if view else self._service.series.likely_token(recent.source))

    def _note_file(self, step: Step) -> None:
        """For a file that is not a photo: it is still arriving, or it is broken."""
        now = uptime_s()
        if step.path.lower().endswith(VIDEOS):
            return
        if step.name == "arriving":
            self._recent.pop(step.path, None)
            self._recent[step.path] = Recent(step.path, now)
        elif (earlier := self._recent.get(step.path)) and not earlier.is_broken:
            self._recent[step.path] = earlier._replace(is_broken=True, changed_s=now)
        elif step.file and time.time() - step.file.source.stat.changed_ns / 1e9 < JUST_WRITTEN_S:
            self._recent.pop(step.path, None)
            self._recent[step.path] = Recent(step.path, now, is_broken=True)

    def _note_pick_up(self, state: PhotoState, file: FileState) -> None:
        photo, source = state.photo, file.source
        self._recent.pop(source.path, None)
        is_new = state.fresh and not (file.repeat or state.record.withdrawn or state.record.erased)
        if is_new and photo.has_preview and photo.sha256 not in self._recent:
            view = PhotoView(photo, source.path, source.seen_at, "waiting", arrived=state.record.arrived)
            self._recent[photo.sha256] = Recent(source.path, uptime_s(), view=view)

    def _note_progress(self, step: Step, state: PhotoState) -> None:
        sha256 = state.photo.sha256
        if step.name in ("stored", "failed"):
            self._count(step, state)
        if not (recent := self._recent.get(sha256)) or not recent.view:
            return
        progress = STATES.get(step.name, recent.view.state)
        if step.name == "failed" and isinstance(step.error, RefusedError):
            progress = "refused"
        view = replace(
            recent.view, photo=state.photo, state=progress, withdrawn=state.record.withdrawn or state.record.erased
        )
        self._recent[sha256] = recent._replace(view=view, is_broken=progress == "failed" or bool(state.no_preview))
        if view.withdrawn:
            self._previews.pop(sha256, None)
        elif state.preview:
            self._previews[sha256] = state.preview

    def _count(self, step: Step, state: PhotoState) -> None:
        self._outcomes["repeat" if step.name == "stored" and step.file and step.file.repeat else step.name] += 1
        if step.name == "stored":
            for stage, ms in state.stage_ms.items():
                self._stages[stage] = self._stages[stage].plus(ms / 1000)
