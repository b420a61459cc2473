"""Which shots share a code, for any order of slow writes, taps on Done and restarts."""

import math
import re
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stand_uploader.stand.core.bookings import Calendar
from stand_uploader.stand.ingest import open_series
from stand_uploader.stand.ingest.open_series import OpenSeries, Sighting
from stand_uploader.stand.storage.database import lookup
from stand_uploader.stand.storage.state_dir import StateDir
from tests.support import photos
from tests.support.screens import Screens
from tests.support.stand import sha256

GAP_S, BOOTED_AT = 8, 1.8e9


class Booth:
    """Cameras and a guest's screen around the service's series, with a clock that the test moves."""

    def __init__(self, folder, gap_s=GAP_S):
        self.settings = SimpleNamespace(state_dir=folder, guest_series_s=gap_s, layout=SimpleNamespace(event=""))
        self.now, self.writing, self.tokens = 100.0, [], {}
        self.restart()

    def restart(self, boot_id="this"):
        self.series = OpenSeries(self.settings, boot_id, Calendar)
        # A new reader knows of a half-written file only when it last changed.
        self.writing = [file._replace(appeared_s=self.now, is_fresh=False) for file in self.writing]

    def begin(self, name, camera="left", *, is_fresh=True, doubt_s=0):
        self.writing.append(Sighting(name, ("", camera), self.now, is_fresh, doubt_s))
        self.series.appeared(self.writing[-1])
        self.series.save()

    def finish(self, place=-1, date=None):
        file = self.writing.pop(place)
        with patch.multiple(
            open_series, uptime_s=lambda: self.now, time=SimpleNamespace(time=lambda: BOOTED_AT + self.now)
        ):
            self.tokens[file.path] = self.series.picked_up(file, BOOTED_AT + self.now if date is None else date)
        self.series.save()
        return file.path

    def shoot(self, name, after_s=1, date=None, **how):
        self.now += after_s
        self.begin(name, **how)
        self.finish(date=date)

    def sizes(self):
        return sorted(map(len, groups(self.tokens)), reverse=True)


def groups(by_name):
    return {frozenset(name for name in by_name if by_name[name] == each) for each in by_name.values()}


CAMERAS = st.sampled_from(["left", "right"])
STEPS = st.tuples(
    st.sampled_from([0.1, 0.1, 0.1, 1, 3, 8]),
    st.sampled_from(["begin", "begin", "finish", "finish", "done", "restart"]),
    CAMERAS,
    st.integers(0, 5),
)


@settings(max_examples=200)
@given(st.lists(STEPS, min_size=8, max_size=40))
def test_a_shot_belongs_to_the_series_that_was_open_for_its_camera_when_its_file_appeared(steps):
    with tempfile.TemporaryDirectory() as folder, patch.object(open_series, "LONGEST_WRITE_S", 1000):
        booth, expected, open_until, on_screen, tapped = Booth(Path(folder)), {}, {}, {}, set()
        for number, (pause_s, step, camera, which) in enumerate(steps):
            booth.now += pause_s
            if step == "begin":
                group, last_s = open_until.get(camera, (None, 0))
                expected[f"{number}\udcff"] = group = group if booth.now - last_s < GAP_S else (camera, number)
                open_until[camera] = group, booth.now
                booth.begin(f"{number}\udcff", camera)
            elif step == "finish" and booth.writing:
                name = booth.finish(which % len(booth.writing))
                on_screen[expected[name][0]] = booth.tokens[name]
            elif step == "done" and camera in on_screen:
                booth.series.done(on_screen[camera], booth.now)
                if on_screen[camera] not in tapped:
                    open_until.pop(camera, None)
                tapped.add(on_screen[camera])
            elif step == "restart":
                booth.restart()
        while booth.writing:
            booth.finish()
    assert groups(booth.tokens) == groups(expected)


@pytest.mark.parametrize(
    ("is_done", "pause_s", "how", "expected"),
    [
        (True, 2, {"doubt_s": 1}, ["a", "b1 b2 x"]),
        (True, 2, {"doubt_s": 4}, ["a", "b1 b2", "x"]),
        (True, 2, {"doubt_s": math.inf}, ["a", "b1 b2", "x"]),
        (True, 2, {"is_fresh": False}, ["a", "b1 b2", "x"]),
        (False, 2, {"is_fresh": False}, ["a b1 b2 x"]),
        (False, 2, {"doubt_s": 2}, ["a b1 b2 x"]),
        (False, 12, {"doubt_s": 9}, ["a", "b1 b2", "x"]),
    ],
)
def test_a_shot_that_may_be_either_group_s_gets_a_series_of_its_own(tmp_path, is_done, pause_s, how, expected):
    booth = Booth(tmp_path)
    booth.shoot("a")
    if is_done:
        booth.series.done(booth.tokens["a"], booth.now + 1)
    booth.shoot("b1", after_s=pause_s)
    booth.shoot("x", **how)
    booth.restart()
    booth.shoot("b2")
    assert groups(booth.tokens) == {frozenset(each.split()) for each in expected}


def test_a_shot_whose_time_is_vague_does_not_join_two_groups_across_their_pause(tmp_path):
    booth = Booth(tmp_path)
    booth.shoot("a")
    booth.shoot("x", after_s=7, doubt_s=6)
    booth.shoot("b", after_s=5)
    assert groups(booth.tokens) == {frozenset("ax"), frozenset("b")}


@pytest.mark.parametrize(
    ("mode", "begun_as", "restart", "joins_its_group"),
    [
        ("notify", "capt.jpg", False, True),
        ("poll", ".x.jpg.part", False, False),
        pytest.param("notify", "x.part", True, False, marks=pytest.mark.slow),
        pytest.param("poll", "x.part", True, False, marks=pytest.mark.slow),
        pytest.param("notify", "renamed-later.jpg", False, True, marks=pytest.mark.slow),
    ],
)
def test_a_shot_that_was_begun_before_done_never_joins_the_next_group(stand, mode, begun_as, restart, joins_its_group):
    """The folder is kept, so the first group's capt.jpg is still there to be overwritten."""
    screens = Screens(
        stand, WATCH_MODE=mode, WATCH_POLL_MS=50, WATCH_STABLE_MS=0, WATCH_KEEP="true", GUEST_SERIES_S=120
    )
    screens.start()
    small, shot = photos.jpeg(size=(96, 64)), []

    def series_of(data):
        return stand.until(lambda: lookup.with_bytes(StateDir(stand.state), sha256(data))).series

    def shoot(name):
        shot.append(data := photos.numbered(small, len(shot)))
        stand.drop(name, data)
        return series_of(data)

    first_group = shoot("capt.jpg")
    stand.until_logged("photo stored")
    token = stand.until(lambda: re.search(r'name="token" value="(\w+)"', screens.text("/guest")))[1]
    with open(stand.inbox / begun_as, "wb", buffering=0) as camera:
        camera.write(small[:300])
        assert shoot("a2.jpg") == first_group
        assert screens.post(f"/guest/done/{first_group}", token) == 303
        if restart:
            stand.stop()
            screens.start()
        shoot("b1.jpg")  # in a polled folder, this one may have come before the tap too
        next_group = shoot("b2.jpg")
        camera.write(small[300:])
        if begun_as != "capt.jpg":
            (stand.inbox / begun_as).rename(stand.inbox / "x.jpg")
    assert (series_of(small) == first_group, series_of(small) == next_group) == (joins_its_group, False)
    assert shoot("b3.jpg") == next_group != first_group


def test_a_second_tap_on_done_does_not_split_the_next_group(tmp_path):
    booth = Booth(tmp_path)
    booth.shoot("first group")
    for name in ("next group", "next group again"):
        booth.series.done(booth.tokens["first group"], booth.now + 0.5)
        booth.shoot(name)
    assert booth.sizes() == [2, 1]


@pytest.mark.parametrize(("gap_s", "shots", "sizes"), [(8, 200, [200]), (0, 2, [1, 1])])
def test_a_series_has_any_length_unless_series_are_off(tmp_path, gap_s, shots, sizes):
    booth = Booth(tmp_path, gap_s)
    for number in range(shots):
        booth.shoot(str(number), after_s=min(gap_s, 3))
    assert booth.sizes() == sizes


@pytest.mark.parametrize(("is_fresh", "sizes"), [(True, [3, 2]), (False, [3, 1, 1])])
def test_a_card_that_is_copied_in_goes_by_its_files_dates(tmp_path, is_fresh, sizes):
    booth = Booth(tmp_path)
    for number, date in enumerate([0, 5, 10, 60, 60.01]):
        booth.shoot(str(number), after_s=0.01, date=date, is_fresh=is_fresh)
    assert booth.sizes() == sizes


@pytest.mark.parametrize("saved", [None, b"", b'{"version": 1, "boot_id": "this", "shots": [1], "taps": []}'])
def test_another_boot_or_a_damaged_file_begins_a_new_series(tmp_path, saved):
    booth = Booth(tmp_path)
    booth.shoot("a")
    if saved is not None:
        (tmp_path / "series.json").write_bytes(saved)
    booth.restart("next" if saved is None else "this")
    booth.shoot("b")
    assert booth.sizes() == [1, 1]
