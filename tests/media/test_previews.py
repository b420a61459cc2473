import errno
import hashlib
import io
import re

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from stand_uploader.errors import BadFileError
from stand_uploader.media import colour
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.protocol.photo import PreviewStyle
from stand_uploader.settings import PreviewSettings, WrongSettings
from tests.support import photos
from tests.support.fuzzing import RENDERER
from tests.support.likeness import reference, ssim


def preview(data, **settings):
    return photos.decode(PreviewRenderer(PreviewSettings(**settings)).preview(io.BytesIO(data), len(data)))


def distance(one, other):
    assert one.size == other.size
    return np.abs(np.asarray(one.convert("RGB"), float) - np.asarray(other.convert("RGB"), float)).mean()


def exif(**tags):
    found = Image.Exif()
    found.update({ExifTags.Base[name]: value for name, value in tags.items()})
    return found


@pytest.mark.parametrize("orientation", range(10))
def test_it_is_upright_and_fits_the_box_when_upright(orientation):
    data = photos.jpeg(size=(900, 600), exif=exif(Orientation=orientation))
    upright = ImageOps.exif_transpose(photos.decode(data))
    small = preview(data, max_width=300, max_height=120)
    assert small.size == ((80, 120) if 5 <= orientation <= 8 else (180, 120))
    assert distance(small, upright.resize(small.size)) < 6


def test_it_is_never_enlarged_and_never_vanishes():
    assert preview(photos.jpeg(size=(100, 68))).size == (100, 68)
    assert preview(photos.jpeg(size=(4000, 1))).size == (800, 1)


def test_it_is_close_to_a_full_decode_with_lanczos():
    data = photos.jpeg(size=(4001, 2999))
    assert ssim(preview(data), reference(data)) >= 0.96


def test_it_carries_no_metadata():
    tags = exif(Make="Secret Camera")
    tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    data = photos.jpeg(exif=tags, comment="a secret", xmp=b"<secret/>", icc_profile=colour.adobe_rgb())
    assert [segment for segment, _ in preview(data).applist] == ["APP0"]


def test_a_broken_tag_does_not_cost_the_orientation():
    tags = exif(Orientation=6, Software="x" * 40).tobytes()
    broken = tags.replace(b"\x01\x31\x00\x02\x00\x00\x00\x29", b"\x01\x31\x00\x02\x7f\x00\x00\x29")
    assert broken != tags
    with pytest.warns(UserWarning, match="Skipping tag"):
        assert preview(photos.jpeg(exif=broken)).size == (480, 640)


def adobe_by_exif():
    tags = exif()
    tags[ExifTags.IFD.Exif] = {ExifTags.IFD.Interop: {ExifTags.Interop.InteropIndex: "R03"}}
    return {"exif": tags}


@pytest.mark.parametrize("options", [{"icc_profile": colour.adobe_rgb()}, adobe_by_exif()], ids=["profile", "exif"])
def test_wide_gamut_colours_are_converted(options):
    # sRGB's pure green is (144, 255, 60) in Adobe RGB.
    small = preview(photos.encode(Image.new("RGB", (32, 32), (144, 255, 60)), **options))
    assert distance(small, Image.new("RGB", (32, 32), (0, 255, 0))) < 6


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("CMYK", "JPEG", {}),
        ("L", "JPEG", {}),
        ("RGB", "JPEG", {"icc_profile": b"not a profile"}),
        ("RGB", "JPEG", {"keep_rgb": True}),
        ("RGBA", "PNG", {}),
        ("LA", "PNG", {}),
        ("P", "PNG", {}),
        ("P", "GIF", {}),
    ],
)
def test_every_kind_of_picture_keeps_its_colours(mode, kind, options):
    image = photos.picture(size=(1000, 750)).convert(mode, dither=Image.Dither.NONE)
    small = preview(photos.encode(image, kind, **options))
    assert small.mode == "RGB"
    assert distance(small, image.convert("RGB").resize((800, 600))) < 5


def test_transparency_is_white_and_sixteen_bits_are_scaled():
    assert preview(photos.encode(Image.new("RGBA", (9, 9)), "PNG")).getpixel((4, 4)) == (255, 255, 255)
    assert preview(photos.encode(Image.new("I;16", (9, 9), 128 * 257), "PNG")).getpixel((4, 4)) == (128, 128, 128)


def test_a_webcam_frame_with_no_huffman_tables():
    data = photos.jpeg()
    bare = data[: data.index(b"\xff\xc4")] + data[data.index(b"\xff\xda") :]
    assert distance(preview(bare), preview(data)) == 0


@pytest.mark.parametrize(
    ("options", "side", "words"),
    [({}, 20000, "400 MP; the limit is 300 MP"), ({"progressive": True}, 12000, "the limit is 280 MB")],
)
def test_limits_are_checked_from_the_header(options, side, words):
    data = photos.jpeg(size=(16, 16), **options)
    at = re.search(rb"\xff[\xc0\xc2]", data).end() + 3
    with pytest.raises(BadFileError, match=words):
        preview(data[:at] + side.to_bytes(2) * 2 + data[at + 4 :])


@pytest.mark.parametrize(
    ("corner", "box"),
    [
        ("bottom-right", (435, 710, 585, 785)),
        ("top-left", (15, 15, 165, 90)),
        ("top-right", (435, 15, 585, 90)),
        ("bottom-left", (15, 710, 165, 785)),
    ],
)
def test_the_watermark_is_scaled_and_placed_after_turning(tmp_path, corner, box):
    Image.new("RGBA", (2000, 1000), (255, 255, 255, 128)).save(tmp_path / "logo.png")
    data = photos.encode(Image.new("RGB", (1600, 1200)), exif=exif(Orientation=6))
    small = preview(data, watermark=tmp_path / "logo.png", watermark_corner=corner).convert("L")
    assert small.point(lambda value: value > 64).getbbox() == box
    assert small.getpixel((box[0] + 40, box[1] + 40)) == pytest.approx(128, abs=2)


def test_a_watermark_that_is_no_png_is_a_wrong_setting(tmp_path):
    (tmp_path / "logo.png").write_text("hello")
    with pytest.raises(WrongSettings, match="LOW_WATERMARK"):
        PreviewRenderer(PreviewSettings(watermark=tmp_path / "logo.png"))


def test_each_photo_gets_the_size_and_the_logo_of_its_own_style(tmp_path):
    logos = {colour: photos.encode(Image.new("RGB", (64, 64), colour), "PNG") for colour in ("red", "lime")}
    (tmp_path / "today.png").write_bytes(logos["lime"])
    earlier = hashlib.sha256(logos["red"]).hexdigest()
    (tmp_path / f"{earlier}.png").write_bytes(logos["red"])
    renderer = PreviewRenderer(PreviewSettings(watermark=tmp_path / "today.png"), tmp_path)
    data = photos.encode(Image.new("RGB", (1000, 1000)))

    def size_and_corner(style):
        small = photos.decode(renderer.preview(io.BytesIO(data), len(data), style))
        return small.width, tuple(round(value / 255) for value in small.getpixel((small.width - 30,) * 2))

    assert size_and_corner(None) == (800, (0, 1, 0))
    assert size_and_corner(PreviewStyle(400, 400, logo=earlier)) == (400, (1, 0, 0))
    assert size_and_corner(PreviewStyle()) == (800, (0, 0, 0))
    assert size_and_corner(PreviewStyle(logo="0" * 64)) == (800, (0, 0, 0))  # a lost logo is not replaced by today's


@pytest.mark.parametrize(
    ("xmp", "in_exif", "size"),
    [
        (b'<a tiff:Orientation="6"/>', {}, (48, 64)),
        (b"<tiff:Orientation>8</tiff:Orientation>", {"Make": "x"}, (48, 64)),
        (b"<a tiff:Orientation='6'/>", {"Orientation": 0}, (48, 64)),
        (b'<a tiff:Orientation="6"/>', {"Orientation": 1}, (64, 48)),
        (b'<a tiff:Orientation="1"/>', {"Orientation": 6}, (48, 64)),
        (b'<a tiff:Orientation="66"/>', {}, (64, 48)),
    ],
)
def test_an_orientation_in_xmp_counts_unless_exif_has_one(xmp, in_exif, size):
    tags = {"exif": exif(**in_exif)} if in_exif else {}
    assert preview(photos.jpeg(size=(64, 48), xmp=xmp, **tags)).size == size


CODINGS = {
    "baseline": {},
    "unsampled": {"subsampling": 0},
    "restarts": {"restart_marker_rows": 1},
    "progressive": {"progressive": True},
    "progressive with restarts": {"progressive": True, "restart_marker_rows": 1},
}


@pytest.mark.parametrize("coding", [*CODINGS, "arithmetic"])
def test_memory_a_source_and_a_safety_copy_give_the_same_preview(tmp_path, coding):
    data = photos.jpeg(**CODINGS[coding]) if coding in CODINGS else photos.arithmetic(photos.jpeg())
    data = photos.across_two_reads(data)
    from_memory = RENDERER.preview(io.BytesIO(data), len(data))
    for description in (b"", b'\n{"version": 1}\n'):
        (tmp_path / "file").write_bytes(data + description)
        with open(tmp_path / "file", "rb") as file:
            assert RENDERER.preview(file, len(data)) == from_memory


def has_all_pixels(data):
    return RENDERER.has_all_pixels(io.BytesIO(data), len(data))


@pytest.mark.parametrize("coding", CODINGS)
def test_a_jpeg_may_lack_its_end_marker_and_the_end_of_its_last_row_but_no_more(coding):
    data = photos.jpeg(size=(320, 250), **CODINGS[coding])
    assert has_all_pixels(data[:-2])
    assert preview(data[:-2]).tobytes() == preview(data).tobytes()
    assert has_all_pixels(data[:-22])
    assert distance(preview(data[:-22]), preview(data)) < 1
    markers = [found.start() for found in re.finditer(rb"\xff[\xd0-\xd7\xda]", data)][-20:-2]
    cuts = [*range(1000, len(data) * 9 // 10, 997), *markers, data.rindex(b"\xff\xda") + 10]
    assert [cut for cut in cuts if has_all_pixels(data[:cut])] == []


class FailingDisk(io.BufferedReader):
    def __init__(self, data, reads):
        super().__init__(io.BytesIO(data))
        self.reads = reads

    def read(self, size=-1):
        self.reads -= 1
        if self.reads < 0:
            raise OSError(errno.EIO, "Input/output error")
        return super().read(size)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF"])
def test_a_read_error_at_any_point_is_not_blamed_on_the_picture(kind):
    data = photos.encode(photos.picture(size=(48, 32)), kind)
    RENDERER.preview(counter := FailingDisk(data, 1000), len(data))
    for reads in range(1000 - counter.reads):
        with pytest.raises(OSError, match="Input/output"):
            RENDERER.preview(FailingDisk(data, reads), len(data))
    with pytest.raises(OSError, match="shrunk"):
        RENDERER.preview(io.BytesIO(data[:-100]), len(data))
