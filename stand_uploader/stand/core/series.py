"""Groups one guest's photos, so that one code opens them all."""

from dataclasses import replace
from typing import NamedTuple

from stand_uploader.protocol.photo import Photo
from stand_uploader.stand.core.messages import PickedUp

MOST_PHOTOS = 12
COPIED_TOGETHER_MS = 100  # files in a backlog whose dates are this close were dated by a copy, not by a camera


class OpenSeries(NamedTuple):
    last: Photo
    noticed: float
    photos: int


class SeriesTracker:
    def __init__(self, gap_s: float) -> None:
        self._gap_s = gap_s
        self._open: dict[tuple[str, str], OpenSeries] = {}  # by folder and camera

    def join(self, photo: Photo, file: PickedUp) -> Photo:
        """Each photo comes with a token of its own, and gives it up if it continues a series."""
        if not photo.has_preview:
            return replace(photo, series="")
        self._open = {key: each for key, each in self._open.items() if file.noticed - each.noticed <= self._gap_s}
        camera, photos = (file.source.folder.prefix, photo.camera), 1
        if (series := self._open.get(camera)) and self._continues(series, photo, file.fresh):
            photo, photos = replace(photo, series=series.last.series), series.photos + 1
        self._open[camera] = OpenSeries(photo, file.noticed, photos)
        return photo

    def end(self) -> None:
        self._open.clear()

    def _continues(self, series: OpenSeries, photo: Photo, is_fresh: bool) -> bool:
        # The files' dates count too: a card that is copied in brings many guests at once.
        gap_ms = abs(photo.taken_ms - series.last.taken_ms)
        is_close = (0 if is_fresh else COPIED_TOGETHER_MS) <= gap_ms < self._gap_s * 1000
        return is_close and series.last.event == photo.event and series.photos < MOST_PHOTOS
