"""Small pictures, ways to mangle them, and what must hold whatever comes of it."""

import io
from contextlib import suppress

from hypothesis import strategies as st

from stand_uploader.errors import BadFileError
from stand_uploader.media.completeness import Completeness, inspect
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.settings import PreviewSettings
from tests.support import media, photos

SMALL = photos.picture(size=(48, 32))
SAMPLES = {
    "baseline": photos.encode(SMALL),
    "progressive": photos.encode(SMALL, progressive=True),
    "restarts": photos.encode(SMALL, restart_marker_blocks=1),
    "thumbnail": photos.encode(SMALL, exif=b"Exif\0\0II*\0\x08\0\0\0\0\0\0\0\0\0" + photos.encode(SMALL)),
    "grey": photos.encode(SMALL.convert("L")),
    "cmyk": photos.encode(SMALL.convert("CMYK")),
    "png": photos.encode(SMALL, "PNG"),
    "gif": photos.encode(SMALL, "GIF", save_all=True, append_images=[SMALL.rotate(180)]),
}
RENDERER = PreviewRenderer(PreviewSettings())


def _edit(data, edits):
    for place, cut, pasted in edits:
        place %= len(data) + 1
        data = data[:place] + pasted + data[place + (len(pasted) if cut is None else cut) :]
    return data


_pastes = st.binary(max_size=8) | st.integers(0xC0, 0xFF).map(lambda marker: bytes([0xFF, marker]))
_edits = st.lists(st.tuples(st.integers(0, 700) | st.integers(0, 5000), st.none() | st.integers(0, 300), _pastes))
PAIR = photos.encode(SMALL, "MPO", save_all=True, append_images=[SMALL])
_seeds = st.sampled_from([PAIR, *SAMPLES.values(), *(make(b"frames") for make in media.VIDEOS.values()), b"\xff\xd8"])
mangled = st.binary() | st.builds(_edit, _seeds, _edits)


def check_any_bytes(data):
    """A verdict comes, a file that is not picked up has a reason, and a preview is a picture or a BadFileError."""
    for name in ("a.mp4", "a.jpg"):
        inspection = inspect(io.BytesIO(data), len(data), name)
        assert (inspection.fault is None) == (
            inspection.completeness not in (Completeness.UNENDED, Completeness.PARTIAL, Completeness.UNUSABLE)
        )
    if inspection.completeness is Completeness.UNENDED:
        assert RENDERER.has_all_pixels(io.BytesIO(data), len(data)) in (True, False)
    if inspection.extension:
        with suppress(BadFileError):
            assert max(photos.decode(RENDERER.preview(io.BytesIO(data), len(data))).size) <= 800
