"""What the guest's screen shows, for each order in which files can arrive."""

from dataclasses import replace

import pytest

from stand_uploader.stand.screens.scene import scene
from stand_uploader.stand.screens.state import Recent, ServiceState
from stand_uploader.stand.storage.database.lookup import Evening, PhotoView
from tests.support.office import photo_of


def picked_up(name, at, series="a", *, event="smith", withdrawn=False, is_broken=False):
    photo = replace(photo_of(name.encode(), name, event=event), series=series)
    view = PhotoView(photo, f"/inbox/{name}", 0, "waiting", withdrawn=withdrawn)
    return Recent(view.source, at, series, view, is_broken)


def arriving(at, series="a", *, is_broken=False):
    return Recent("/inbox/next", at, series, None, is_broken)


def shown(*recent, now=20, done_at=None, without_preview=()):
    views = [each.view for each in recent if each.view]
    previews = {view.photo.key: b"" for view in views if view.name not in without_preview}
    taps = {"a": done_at} if done_at else {}
    state = ServiceState(evening=Evening("smith", is_whole=True), recent=recent, previews=previews, taps=taps)
    kind, photos = scene(state, now)
    return kind, "".join(view.name for view in photos)


ONE, TWO = picked_up("1", 0), picked_up("2", 3)


@pytest.mark.parametrize(
    ("latest", "expected"),
    [
        (picked_up("3", 6), ("photos", "123")),
        (picked_up("3", 15, "b"), ("photos", "3")),
        (picked_up("3", 6, ""), ("photos", "3")),
        (picked_up("3", 6, withdrawn=True), ("photos", "12")),
        (picked_up("3", 15, "b", withdrawn=True), ("welcome", "")),
        (picked_up("3", 6, is_broken=True), ("broken", "12")),
        (picked_up("3", 15, "b", is_broken=True), ("broken", "")),
        (arriving(6), ("arriving", "12")),
        (arriving(15, ""), ("arriving", "")),
        (arriving(6, is_broken=True), ("broken", "12")),
        (arriving(15, "", is_broken=True), ("broken", "")),
    ],
)
def test_a_series_stays_only_while_the_newest_file_can_be_part_of_it(latest, expected):
    assert shown(ONE, TWO, latest) == expected


def test_the_next_guest_s_photo_clears_the_screen_before_its_preview_is_made():
    assert shown(ONE, picked_up("2", 3, "b"), without_preview="2") == ("arriving", "")
    assert shown(ONE, TWO, without_preview="2") == ("arriving", "1")


def test_done_clears_the_screen_and_nothing_brings_the_series_back():
    assert shown(ONE, TWO, done_at=4) == ("welcome", "")
    assert shown(ONE, arriving(3), done_at=4) == ("welcome", "")
    assert shown(ONE, TWO, done_at=2) == ("welcome", "")
    assert shown(picked_up("0", 0, "other camera"), ONE, done_at=2) == ("welcome", "")
    assert shown(ONE, TWO, arriving(5, ""), done_at=4) == ("arriving", "")


def test_a_shot_that_is_finished_after_done_does_not_displace_the_next_group():
    assert shown(ONE, picked_up("3", 2, "b"), TWO, done_at=1) == ("photos", "3")


def test_the_screen_clears_by_itself():
    assert shown(ONE, now=110) == ("photos", "1")
    assert shown(ONE, now=121) == ("welcome", "")
    assert shown(ONE, arriving(15, "", is_broken=True), now=50) == ("welcome", "")


def test_another_event_s_photos_are_never_shown():
    assert shown(picked_up("1", 0, event="jones")) == ("welcome", "")
