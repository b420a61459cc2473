import hashlib
import io
import os
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import Image

from tests.support import media, photos
from tests.support.fuzzing import RENDERER
from tests.support.sink import Sink
from tests.support.stand import Stand, files
from tests.support.usage import peak_bytes


def test_pictures_are_what_their_bytes_are_and_videos_get_no_preview(stand):
    stand.configure(WATCH_EXTENSIONS="jpg, PNG, .gif, mp4, mov, mkv, avi")
    stand.start()
    sent = {
        "a png.jpg": (photos.encode(photos.picture(1), "PNG"), ".png", "image/png"),
        "a jpeg.png": (photos.jpeg(2), ".jpg", "image/jpeg"),
        "a.GIF": (photos.encode(photos.picture(3), "GIF"), ".gif", "image/gif"),
        "a.MP4": (media.mp4(b"1"), ".mp4", "video/mp4"),
        "a.mov": (media.mp4(b"2"), ".mov", "video/quicktime"),
        "a.mkv": (media.mkv(b"3"), ".mkv", "video/x-matroska"),
        "a.avi": (media.avi(b"4"), ".avi", "video/x-msvideo"),
    }
    for name, (data, _, _) in sent.items():
        stand.drop(name, data)
    stand.until_status(stored=7, safe_to_pack_up=True)

    originals = {name: stand.get(name) for name in stand.objects("full/")}
    found = {(each.data, Path(name).suffix, each.headers["Content-Type"]) for name, each in originals.items()}
    assert found == set(sent.values())
    pictures = [name for name, each in originals.items() if each.headers["x-amz-meta-media-type"] == "image"]
    assert stand.objects("low/") == [f"low/{Path(name).stem}.jpg" for name in pictures]
    assert [photos.decode(stand.get(name).data).format for name in stand.objects("low/")] == ["JPEG"] * 3


def test_a_watermark_is_read_once_and_touches_previews_only(stand):
    Image.new("RGB", (64, 64), "red").save(logo := stand.root / "logo.png")
    stand.configure(LOW_WATERMARK="logo.png")
    stand.start()
    logo.unlink()
    stand.drop("a.jpg", data := photos.encode(Image.new("RGB", (800, 600), "blue")))
    stand.assert_delivered([data])
    preview = photos.decode(stand.get(stand.objects("low/")[0]).data)
    assert preview.getpixel((700, 500)) == pytest.approx((255, 0, 0), abs=3)


def test_the_upload_limit_holds_for_all_originals_together_and_spares_previews(stand):
    stand.configure(UPLOAD_LIMIT_KBPS=32)
    stand.start()
    stand.drop("1.jpg", photos.heavy(1, 1))
    stand.drop("2.jpg", photos.jpeg(2, size=(1600, 1200)))
    stand.until(lambda: len(stand.objects("low/")) == 2)  # at 4 kB/s the originals take minutes
    assert stand.objects("full/") == []
    stand.kill()

    stand.configure(UPLOAD_LIMIT_KBPS=4000)
    sent = list(files(stand.inbox).values())
    began = time.monotonic()
    assert stand.run("run", "--once").returncode == 0
    assert time.monotonic() - began >= sum(map(len, sent)) * 8 / 4e6
    stand.assert_delivered(sent)


@contextmanager
def memory_cap(megabytes):
    """A wrapper command that runs its arguments in a control group with that much memory, and no swap."""
    root = Path("/sys/fs/cgroup")
    unified = (root / "cgroup.controllers").exists()
    group = (root if unified else root / "memory") / f"stand-test-{os.urandom(4).hex()}"
    group.mkdir()
    try:
        (group / ("memory.max" if unified else "memory.limit_in_bytes")).write_text(f"{megabytes}M")
        (group / ("memory.swap.max" if unified else "memory.swappiness")).write_text("0")
        yield ["sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$@"', "sh"]
    finally:
        group.rmdir()


@pytest.mark.slow
@pytest.mark.needs("root")
def test_huge_pictures_on_a_stand_with_512_mb(tmp_path):
    with Sink() as sink, Stand(tmp_path, sink, "photos") as stand, memory_cap(512) as capped:
        ramp = Image.linear_gradient("L")
        stand.drop("250 MP.jpg", photos.encode(ramp.resize((18300, 13700), Image.Resampling.NEAREST)))
        progressive = photos.encode(
            ramp.resize((11600, 8700), Image.Resampling.NEAREST).convert("RGB"), progressive=True
        )
        stand.drop("100 MP progressive.jpg", progressive)
        nearly = photos.encode(ramp.resize((10000, 8000), Image.Resampling.NEAREST).convert("RGB"), progressive=True)
        for number in range(2):
            stand.drop(f"80 MP progressive {number}.jpg", photos.numbered(nearly, number))
            os.truncate(stand.drop(f"200 MB {number}.jpg", photos.jpeg(number)), 210 * 10**6)
        os.truncate(stand.drop("600 MB.jpg", photos.jpeg()), 600 * 10**6)
        stand.drop("next.jpg", photos.jpeg(5))

        assert stand.run("run", "--once", under=capped).returncode == 1
        assert len(os.listdir(stand.processed)) == 6
        assert sorted(path.name for path in stand.failed.glob("*.jpg")) == ["100 MP progressive.jpg", "600 MB.jpg"]
        (stand.failed / "600 MB.jpg").unlink()
        assert {name: (each["cause"], each["original_stored"]) for name, each in stand.reasons().items()} == {
            "100 MP progressive.jpg.reason.json": ("no-preview", True),
            "600 MB.jpg.reason.json": ("too-large", False),
        }
        assert [sum(part in name for name in sink.stored) for part in ("/full/", "/low/")] == [7, 6]


def test_a_video_is_streamed_and_proven_without_being_held_in_memory(stand):
    stand.configure(WATCH_EXTENSIONS="mp4")
    stand.start()
    video, idle_bytes = media.mp4(os.urandom(2**20) * 36), peak_bytes(stand.process.pid)
    stand.drop("a.mp4", video)
    stand.until_logged("moved to processed")
    assert hashlib.sha256(stand.get(*stand.objects()).data).digest() == hashlib.sha256(video).digest()
    assert peak_bytes(stand.process.pid) - idle_bytes < len(video) / 2


def test_odd_jpegs_that_wait_out_a_restart_get_their_previews_from_safety_copies(stand, proxy):
    sent = {
        "arithmetic.jpg": photos.across_two_reads(photos.arithmetic(photos.jpeg(1))),
        "progressive with no end.jpg": photos.jpeg(2, progressive=True)[:-2],
        "cut in the last row.jpg": photos.jpeg(3)[:-200],
        "upright by xmp.jpg": photos.jpeg(4, xmp=b'<a tiff:Orientation="6"/>'),
    }
    stand.configure(READY_TIMEOUT_S=0.1)
    proxy.down()
    stand.start()
    paths = [stand.drop(name, data) for name, data in sent.items()]
    stand.until_logged("photo detected", len(sent))
    stand.stop()
    for path in paths:
        path.unlink()
    proxy.up()
    assert stand.run("run", "--once").returncode == 0
    stand.assert_in_bucket(sent.values())
    from_memory = {RENDERER.preview(io.BytesIO(data), len(data)) for data in sent.values()}
    assert {stand.get(name).data for name in stand.objects("low/")} == from_memory
