"""The running service's series. The readers say when files appear, and the guest's screen when Done is tapped.

The recent shots and taps are saved in STATE_DIR/series.json, so that a restart splits no series and undoes no tap.
The file is not flushed, since it means nothing after the next boot.
"""

import json
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from stand_uploader import disk
from stand_uploader.settings import Settings
from stand_uploader.stand.core.bookings import Calendar
from stand_uploader.stand.core.series import LONGEST_WRITE_S, Camera, SeriesTracker, Shot, Tap
from stand_uploader.uptime import uptime_s

VERSION = 1
DATE_SLACK_S = 2  # FAT rounds a file's date by this much


class Sighting(NamedTuple):
    path: str
    camera: Camera
    appeared_s: float  # uptime
    is_fresh: bool  # it appeared while the service was watching
    doubt_s: float = 0  # it may have appeared up to this much earlier


class OpenSeries:
    """Safe across threads."""

    def __init__(self, settings: Settings, boot_id: str, calendar: Callable[[], Calendar]) -> None:
        self._file, self._boot_id, self._calendar = settings.state_dir / "series.json", boot_id, calendar
        self._unless_booked, gap_s = settings.layout.event, settings.guest_series_s
        self._lock, self._saving = threading.Lock(), threading.Lock()
        self._tracker, self._is_saved = SeriesTracker(gap_s), True
        with suppress(OSError, ValueError, TypeError, KeyError):
            if (saved := json.loads(self._file.read_bytes()))["version"] == VERSION and saved["boot_id"] == boot_id:
                shots, taps = msgspec.convert(saved["shots"], list[Shot]), msgspec.convert(saved["taps"], list[Tap])
                self._tracker = SeriesTracker(gap_s, shots, taps)
        self._restored = {shot for shot in self._tracker.shots if not shot.is_read}

    def appeared(self, file: Sighting) -> None:
        """A file is there, and may not be whole yet. Only the first call for a file counts."""
        with self._lock:
            self._shot(file)

    def picked_up(self, file: Sighting, date: float) -> str:
        """Returns the token of the picture's series. `date` is the file's own, in Unix time."""
        with self._lock:
            shot = self._shot(file)
            appeared = (now := time.time()) - (uptime_s() - shot.appeared_s)
            is_dated_by_writing = shot.is_fresh and appeared - DATE_SLACK_S <= date <= now + DATE_SLACK_S
            date = appeared if is_dated_by_writing else date
            self._tracker.join(shot, date, has_own_date=not is_dated_by_writing, new_token=secrets.token_urlsafe(16))
            self._is_saved &= not shot.is_fresh
            return shot.token

    def ended(self, path: str) -> None:
        """The reader is done with the file. If that was broken, it still keeps its series open for the retake."""
        with self._lock:
            if shot := self._tracker.unread(path):
                shot.is_read, self._is_saved = True, self._is_saved and not shot.is_fresh

    def done(self, token: str, at_s: float) -> None:
        with self._lock:
            self._tracker.done(token, at_s)
            self._is_saved = False
        self.save()

    def likely_token(self, path: str) -> str:
        with self._lock:
            return self._tracker.likely_token(path)

    def taps(self) -> dict[str, float]:
        """When Done was tapped, by the series that was on the screen."""
        with self._lock:
            return {tap.token: tap.at_s for tap in self._tracker.taps}

    def save(self) -> None:
        """Apart from the changes, so that no photo waits for the disk. On a full disk a restart splits a series."""
        with self._saving, suppress(OSError):
            with self._lock:
                if self._is_saved:
                    return
                shots, taps = [vars(shot) for shot in self._tracker.shots], [*self._tracker.taps]
                data = json.dumps({"version": VERSION, "boot_id": self._boot_id, "shots": shots, "taps": taps})
                self._is_saved = True
            disk.replace_file(self._file, data.encode(), durably=False)

    def _shot(self, file: Sighting) -> Shot:
        path, camera, at_s, is_fresh, doubt_s = file
        if (shot := self._tracker.unread(path)) in self._restored and shot:
            self._restored.discard(shot)
            shot.is_read = at_s - shot.appeared_s > LONGEST_WRITE_S  # then another shot has taken its name
        if not shot or shot.is_read:
            event = self._calendar().event_at(self._boot_id, at_s, unless_booked=self._unless_booked)
            self._tracker.appear(shot := Shot(path, camera, event, at_s, is_fresh, doubt_s))
            self._is_saved &= not is_fresh
        elif is_fresh and not shot.is_fresh:
            self._tracker.freshen(shot)
        return shot
