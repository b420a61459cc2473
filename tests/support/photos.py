"""Generated photos, with enough grain to weigh what a camera's do."""

import functools
import io
import random

from PIL import Image, ImageChops, ImageDraw


@functools.lru_cache(maxsize=4)
def _grain(size):
    tile = Image.frombytes("L", (256, 256), random.Random(0).randbytes(256 * 256)).point(lambda value: value // 20)
    grain = Image.new("L", size)
    for left in range(0, size[0], 256):
        for top in range(0, size[1], 256):
            grain.paste(tile, (left, top))
    return grain.convert("RGB")


def picture(seed=0, size=(640, 480)):
    """Party lights on a coloured ground, different for each seed."""
    rng = random.Random(seed)
    width, height = size
    corners = bytes(rng.randrange(20, 170) for _ in range(12))
    image = Image.frombytes("RGB", (2, 2), corners).resize(size, Image.Resampling.BILINEAR)
    draw = ImageDraw.Draw(image, "RGBA")
    for _ in range(40):
        x, y, radius = rng.uniform(0, width), rng.uniform(0, height), rng.uniform(0.02, 0.1) * width
        colour = (rng.randrange(180, 243), rng.randrange(100, 243), rng.randrange(60, 243), rng.randrange(40, 160))
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
    return ImageChops.add(image, _grain(size))


def encode(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **({"quality": 90} if kind == "JPEG" else {}) | options)
    return file.getvalue()


def jpeg(seed=0, size=(640, 480), **options):
    return encode(picture(seed, size), **options)


def heavy(seed=0, megabytes=2.0):
    """Quick to make and to decode, slow to upload: a small picture with a long trailer."""
    return jpeg(seed) + random.Random(seed).randbytes(int(megabytes * 10**6))


def numbered(data, number):
    """The same picture as another photo, by a comment."""
    comment = f"photo {number:08}".encode()
    return data[:2] + b"\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment + data[2:]


def arithmetic(data):
    """Any bytes are valid arithmetic code, so another frame marker makes such a picture, of noise."""
    return data.replace(b"\xff\xc0", b"\xff\xc9", 1)


def across_two_reads(data):
    """Comments push the picture data to where the first slice that is read from a file ends."""
    size = (2**19 - data.index(b"\xff\xda") - 20) // 9
    return data[:2] + (b"\xff\xfe" + (size - 2).to_bytes(2) + b"x" * (size - 4)) * 9 + data[2:]


def decode(data):
    image = Image.open(io.BytesIO(data))
    image.load()
    return image
