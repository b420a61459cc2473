"""What the guest's screen shows, for each order in which files can arrive."""

from dataclasses import replace

import pytest

from stand_uploader.stand.screens.scene import scene
from stand_uploader.stand.screens.state import Recent, ServiceState
from stand_uploader.stand.storage.database.lookup import PhotoView
from tests.support.office import photo_of


def picked_up(name, at, series="a", *, event="smith", withdrawn=False, is_broken=False):
    photo = replace(photo_of(name.encode(), name, event=event), series=series)
    view = PhotoView(photo, f"/inbox/{name}", 0, "waiting", withdrawn=withdrawn)
    return Recent(view.source, at, at, view, is_broken)


def arriving(at, *, folder="/inbox", is_broken=False):
    return Recent(f"{folder}/next", at, at, None, is_broken)


def shown(*recent, now=20, done_with=None, without_preview=()):
    views = [each.view for each in recent if each.view]
    previews = {view.photo.key: b"" for view in views if view.name not in without_preview}
    state = ServiceState(event="smith", recent=recent, previews=previews)
    kind, photos = scene(state, now=now, series_s=8, done_with=done_with.view.photo.key if done_with else "")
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
        (arriving(6, folder="/other camera"), ("arriving", "")),
        (arriving(15), ("arriving", "")),
        (arriving(6, is_broken=True), ("broken", "12")),
        (arriving(15, is_broken=True), ("broken", "")),
    ],
)
def test_a_series_stays_only_while_the_newest_file_can_be_part_of_it(latest, expected):
    assert shown(ONE, TWO, latest) == expected


def test_the_next_guest_s_photo_clears_the_screen_before_its_preview_is_made():
    assert shown(ONE, picked_up("2", 3, "b"), without_preview="2") == ("arriving", "")
    assert shown(ONE, TWO, without_preview="2") == ("arriving", "1")


def test_done_clears_the_screen_and_nothing_brings_the_series_back():
    assert shown(ONE, TWO, done_with=TWO) == ("welcome", "")
    assert shown(ONE, picked_up("2", 3, withdrawn=True), done_with=TWO) == ("welcome", "")
    assert shown(ONE, TWO, arriving(4), done_with=TWO) == ("arriving", "")


def test_a_photo_that_came_as_done_was_pressed_is_still_shown():
    assert shown(ONE, TWO, done_with=ONE) == ("photos", "12")


def test_the_screen_clears_by_itself():
    assert shown(ONE, now=110) == ("photos", "1")
    assert shown(ONE, now=121) == ("welcome", "")
    assert shown(ONE, arriving(15, is_broken=True), now=50) == ("welcome", "")


def test_another_event_s_photos_are_never_shown():
    assert shown(picked_up("1", 0, event="jones")) == ("welcome", "")
