"""A client's logo, in each form that a designer may send."""

import pytest
from PIL import Image

from stand_uploader.media import logo
from tests.support import photos


def test_sixteen_bit_grey_keeps_its_shades_and_its_transparency():
    grey = Image.new("I;16", (3, 1))
    for x, level in enumerate((0x2000, 0x8000, 0x8001)):
        grey.putpixel((x, 0), level)
    png = photos.encode(grey, "PNG", transparency=0x8001)
    for image in (logo.decode(png), photos.decode(logo.prepared(png))):
        assert [image.getpixel((x, 0)) for x in range(3)] == [
            (32, 32, 32, 255),
            (128, 128, 128, 255),
            (128, 128, 128, 0),
        ]


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_jpeg_becomes_an_upright_png(mode):
    exif = Image.Exif()
    exif[0x0112] = 6
    jpeg = photos.encode(Image.new("RGB", (60, 20), "grey").convert(mode), "JPEG", exif=exif)
    image = logo.decode(logo.prepared(jpeg))
    assert (image.size, image.getpixel((5, 5))) == ((20, 60), pytest.approx((128, 128, 128, 255), abs=2))


@pytest.mark.parametrize(
    "data", [b"", photos.jpeg()[:2000], photos.encode(Image.new("P", (9, 9)), "GIF")], ids=range(3)
)
def test_anything_else_is_refused(data):
    with pytest.raises(ValueError, match="must be a PNG or JPEG picture"):
        logo.prepared(data)
