"""What the guest's screen shows. In every case, the aim is that nobody scans the previous guest's code."""

from itertools import takewhile
from typing import Literal, NamedTuple

from stand_uploader.stand.screens.state import Recent, ServiceState
from stand_uploader.stand.storage.database.lookup import PhotoView

ON_SCREEN_S = 120
APOLOGY_S = 30


class Scene(NamedTuple):
    """`kind` describes the newest file. Photos stay beside one that is arriving or broken, if it may be theirs."""

    kind: Literal["welcome", "photos", "arriving", "broken", "paused"]
    photos: tuple[PhotoView, ...] = ()  # of one series, oldest first


def scene(state: ServiceState, *, now: float, series_s: float, done_with: str = "") -> Scene:
    """`done_with` is the key of the last photo that was on the screen when a guest pressed Done."""
    recent = [each for each in state.recent if not each.view or each.view.photo.event == state.event]
    if not recent or now - recent[-1].changed_at > ON_SCREEN_S:
        return Scene("welcome")
    newest = recent[-1]
    last = next((each for each in reversed(recent) if _can_be_shown(each, state)), None)
    photos = _series_of(last.view, recent, state, done_with) if last and last.view else ()
    if newest is last:
        return Scene("photos", photos) if photos else Scene("welcome")
    if not (last and _may_join(newest, last, series_s)):
        photos = ()
    if not newest.is_broken:
        return Scene("arriving", photos)
    return Scene("broken", photos) if photos or now - newest.changed_at < APOLOGY_S else Scene("welcome")


def _can_be_shown(recent: Recent, state: ServiceState) -> bool:
    """A withdrawn photo counts too, so that the previous guest's photo does not take its place."""
    if not (view := recent.view):
        return False
    # The server may refuse a photo before its preview is made. The pages then make one.
    has_picture = view.photo.key in state.previews or view.state == "refused"
    return view.withdrawn or (has_picture and not recent.is_broken)


def _series_of(last: PhotoView, recent: list[Recent], state: ServiceState, done_with: str) -> tuple[PhotoView, ...]:
    """Without withdrawn photos. Empty if no photo has come since Done was pressed."""
    views = (each.view for each in recent if each.view and _can_be_shown(each, state))
    series = [view for view in views if view is last or view.series == last.series != ""]
    since_done = takewhile(lambda view: view.photo.key != done_with, reversed(series))
    if all(view.withdrawn for view in since_done):
        return ()
    return tuple(view for view in series if not view.withdrawn)


def _may_join(newest: Recent, last: Recent, series_s: float) -> bool:
    if newest.view and last.view:
        return newest.view.series == last.view.series != ""
    is_same_camera = newest.source.rpartition("/")[0] == last.source.rpartition("/")[0]
    return is_same_camera and newest.noticed_at - last.noticed_at < series_s
