"""What the guest's screen shows. In every case, the aim is that nobody scans the previous guest's code."""

import math
from typing import Literal, NamedTuple

from stand_uploader.stand.screens.state import Recent, ServiceState
from stand_uploader.stand.storage.database.lookup import PhotoView

ON_SCREEN_S = 120
APOLOGY_S = 30
MOST_TILES = 12


class Scene(NamedTuple):
    """`kind` describes the newest file. If that is arriving or broken, its series' photos stay beside its tile."""

    kind: Literal["welcome", "photos", "arriving", "broken", "paused"]
    photos: tuple[PhotoView, ...] = ()  # of one series, oldest first


def scene(state: ServiceState, now_s: float) -> Scene:
    # A shot that is finished after its group has tapped Done goes to their page, and not in front of the next group.
    recent = [
        each
        for each in state.recent
        if (not each.view or state.evening.offers(each.view))
        and each.changed_s <= state.taps.get(each.series, math.inf)
    ]
    if not recent or now_s - (newest := recent[-1]).changed_s > ON_SCREEN_S or newest.series in state.taps:
        return Scene("welcome")
    series = [each for each in recent if each is newest or each.series == newest.series != ""]
    photos = tuple(each.view for each in series if each.view and _has_picture(each, state) and not each.view.withdrawn)
    if _has_picture(newest, state) or (newest.view and newest.view.withdrawn):
        return Scene("photos", photos) if photos else Scene("welcome")
    if not newest.is_broken:
        return Scene("arriving", photos)
    return Scene("broken", photos) if photos or now_s - newest.changed_s < APOLOGY_S else Scene("welcome")


def _has_picture(recent: Recent, state: ServiceState) -> bool:
    """A photo that the server refused may have no preview from the service. The pages then make one themselves."""
    view = recent.view
    return view is not None and not recent.is_broken and (view.photo.key in state.previews or view.state == "refused")
