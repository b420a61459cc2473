import io
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from stand_uploader.media.completeness import MAX_PICTURE_BYTES, Completeness, Inspection, inspect
from tests.support import media, photos
from tests.support.fuzzing import PAIR, SAMPLES, check_any_bytes, mangled

HOLED = photos.jpeg(size=(2000, 1500))
ACCEPTED = (Completeness.WHOLE, Completeness.OPEN_ENDED, Completeness.DOUBTFUL)


def inspected(data, name="a.jpg"):
    return inspect(io.BytesIO(data), len(data), name)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_picture_is_whole_and_no_prefix_of_it_is(name):
    data = SAMPLES[name]
    assert inspected(data).completeness is Completeness.WHOLE
    for length in range(len(data)):
        assert inspected(data[:length]).completeness in (Completeness.PARTIAL, Completeness.UNENDED), length


@given(
    st.sampled_from(list(SAMPLES.values())), st.binary() | st.just(bytes(10_000)) | st.just(SAMPLES["baseline"][:99])
)
def test_any_trailer_is_fine(data, trailer):
    assert inspected(data + trailer).completeness is Completeness.WHOLE


@settings(max_examples=500)
@given(mangled)
def test_arbitrary_bytes_never_raise_or_hang(data):
    check_any_bytes(data)


@given(st.integers(-3, 3))
def test_an_end_marker_astride_two_reads_is_found(shift):
    data = SAMPLES["baseline"]
    scan = data.index(b"\xff\xda") + 14
    padded = data[:-2] + b"\x55" * (2**18 - (len(data) - 2 - scan) + shift) + b"\xff\xd9"
    assert inspected(padded).completeness is Completeness.WHOLE


@given(st.data())
def test_a_page_that_was_never_written_is_noticed_anywhere(data):
    whole = HOLED
    page = data.draw(st.integers(0, len(whole) // 4096)) * 4096
    holed = whole[:page] + bytes(len(whole[page : page + 4096])) + whole[page + 4096 :]
    assert inspected(holed).completeness not in ACCEPTED


@pytest.mark.parametrize("options", [{"optimize": True}, {"progressive": True}])
def test_a_flat_picture_that_is_spelled_with_zeros_is_not_a_hole(options):
    data = photos.encode(Image.new("RGB", (3000, 2000), "white"), **options)
    assert bytes(2048) in data
    assert inspected(data).completeness is Completeness.DOUBTFUL


def test_zeros_that_pad_the_end_marker_are_not_a_hole():
    assert inspected(HOLED[:-2] + bytes(9000) + HOLED[-2:]).completeness is Completeness.DOUBTFUL


def test_a_header_that_lies_about_its_size():
    data = SAMPLES["baseline"]
    at = data.index(b"\xff\xc0") + 5
    assert inspected(data[:at] + struct.pack(">HH", 15000, 15000) + data[at + 4 :]).fault.cause == "false-size"


def test_too_many_scans():
    data = SAMPLES["progressive"]
    last_scan = data[data.rindex(b"\xff\xda") : -2]
    assert "the limit is 500" in str(inspected(data[:-2] + last_scan * 600 + b"\xff\xd9").fault)


def test_a_file_past_the_size_limit_is_refused_unread():
    content = io.BytesIO(SAMPLES["baseline"])
    assert "the limit is 500 MB" in str(inspect(content, MAX_PICTURE_BYTES + 10**6, "a.jpg").fault)
    assert content.tell() <= 8


@pytest.mark.parametrize("extension", media.VIDEOS)
def test_a_video_is_cut_short_when_its_container_says_so(extension):
    data = media.VIDEOS[extension](b"frames" * 1000)
    assert inspected(data, f"a.{extension.upper()}")[:2] == (Completeness.OPEN_ENDED, extension)
    assert inspected(data[:3000], f"a.{extension}").completeness is Completeness.PARTIAL
    assert inspected(data, "a.jpg").completeness is Completeness.UNUSABLE


def test_a_trailer_that_is_shorter_than_announced():
    video = media.mp4(b"frames" * 100)
    motion = photos.jpeg(size=(48, 32), xmp=b'<Item Item:Length="0"/><Item Item:Length="%d"/>' % len(video)) + video
    for data in (motion, PAIR):
        assert inspected(data).completeness is Completeness.WHOLE
        assert inspected(data[:-1]).completeness is Completeness.TRAILER_CUT
        assert not inspected(data).awaits_trailer


@pytest.mark.parametrize(
    "xmp", [b'<a GCamera:MicroVideoOffset="2000"/>', b"<a Item:Length='2000'/>", b"<Item:Length>2000</Item:Length>"]
)
def test_a_still_that_announces_a_video_is_whole_and_may_yet_get_it(xmp):
    still = photos.jpeg(size=(48, 32), xmp=xmp)
    assert inspected(still) == Inspection(Completeness.WHOLE, "jpg", awaits_trailer=True)
    assert inspected(still + bytes(2000)) == Inspection(Completeness.WHOLE, "jpg", awaits_trailer=False)
