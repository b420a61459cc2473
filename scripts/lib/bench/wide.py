"""Other inputs, other settings and long backlogs."""

import os
import statistics
import threading
import time
from contextlib import suppress

import urllib3
from PIL import Image

from scripts.lib.bench import measures
from scripts.lib.bench.contenders import Ours, Rival, chosen, entered
from scripts.lib.bench.headline import heading, row
from scripts.lib.bench.small_stand import with_slow_flushes
from tests.support import photos
from tests.support.sink import Sink
from tests.support.usage import cpu_s, peak_bytes
from tests.support.waiting import free_port

FRAME = photos.jpeg(size=(640, 480))


def median_ms(contender, pictures, **options):
    return statistics.median(measures.latencies_ms(contender, pictures, 18, **options))


def inputs(pictures, _scratch, ours):
    image = photos.decode(pictures[0]).convert("RGB")
    kinds = {
        "a 640 x 480 webcam frame": FRAME,
        "45 MP": photos.jpeg(size=(8256, 5504)),
        "progressive": photos.encode(image, progressive=True),
        "a 6 MP PNG": photos.encode(image.resize((3000, 2000)), "PNG"),
    }
    heading(contenders := [*ours, Rival])
    for kind, picture in chosen(kinds).items():
        row(kind, (median_ms(each, [picture], WATCH_EXTENSIONS="jpg,png") for each in contenders), "ms to stored")


def keep_pages_open(stand):
    """Far more often than the pages themselves ask."""

    def ask(path):
        while stand.process.poll() is None:
            with suppress(urllib3.exceptions.HTTPError):
                urllib3.request("GET", f"http://{stand.settings['HTTP_LISTEN']}{path}", retries=False)
            time.sleep(0.1)

    for path in ("/", "/guest", "/status.json", "/metrics"):
        threading.Thread(target=ask, args=(path,), daemon=True).start()


def settings(pictures, scratch, ours):
    Image.new("RGBA", (1200, 400), (255, 255, 255, 160)).save(scratch / "logo.png")
    cases = {
        "default settings": {},
        "a watermark": {"LOW_WATERMARK": scratch / "logo.png"},
        "https": {"tls": scratch},
        "a kept folder": {"WATCH_KEEP": "true"},
        "a polled folder": {"WATCH_MODE": "poll"},
        "pages open": {"HTTP_LISTEN": f"127.0.0.1:{free_port()}", "meanwhile": keep_pages_open},
        "a flush that takes 200 ms": {"under": with_slow_flushes(scratch)},
    }
    heading(ours)
    for case, options in chosen(cases).items():
        row(case, (median_ms(each, pictures, **options) for each in ours), "ms to stored")


def long_backlogs(pictures, _scratch, _ours):
    small = photos.jpeg(size=(320, 240))
    for count in (5000, 50_000):
        with Sink() as sink, entered(Ours, sink) as stand:
            for _ in range(count):
                stand.shoot(small)
            os.sync()
            began, times = time.monotonic(), []
            stand.start()
            for picture in measures.cycle(pictures, 9):
                time.sleep(count / 10_000)
                closed = stand.shoot(picture)
                original = sink.until(lambda times=times: sink.large[len(times) :])[0]
                preview = sink.until(lambda original=original: sink.stored.get(original.replace("/full/", "/low/")))
                times.append((max(preview.at, sink.stored[original].at) - closed) * 1000)
            sink.until(lambda count=count: len(sink.stored) == 2 * (count + 9), timeout=3600)
            stand.until(lambda: len(os.listdir(stand.inbox)) == 2, timeout=600)
            each_ms, peak = (time.monotonic() - began) * 1000 / count, peak_bytes(stand.process.pid) / 1e6
        new_ms = statistics.median(times)
        print(
            f"backlog of {count:,} small frames: {each_ms:.1f} ms each, {peak:.0f} MB, a new photo in {new_ms:.0f} ms"
        )


def idle(_pictures, _scratch, _ours):
    def cpu_over(stand, seconds):
        time.sleep(3)
        before = cpu_s(stand.process.pid)
        time.sleep(seconds)
        return cpu_s(stand.process.pid) - before

    with Sink() as sink, entered(Ours, sink) as stand:
        stand.start()
        print(f"idle CPU over a minute: {cpu_over(stand, 60) / 60:.3%}", flush=True)
    with Sink() as sink, entered(Ours, sink, WATCH_KEEP="true") as stand:
        tiny = photos.jpeg(size=(16, 16))
        for _ in range(20_000):
            stand.shoot(tiny)
        stand.once()
        stand.start()
        print(f"an idle sweep of 20,000 kept files: {cpu_over(stand, 60) / 2:.3f} s of CPU")


def video(_pictures, _scratch, _ours):
    with Sink() as sink, entered(Ours, sink, WATCH_EXTENSIONS="mp4") as stand:
        stand.start()
        with open(stand.inbox / "film.mp4", "wb") as film:
            film.write(b"\0\0\0\x08ftyp" + bytes(4) + b"mdat")
            film.writelines([os.urandom(10**6)] * 2000)
        began = time.monotonic()
        seconds = measures.arrival(sink, 1) - began
        stand.until_logged("moved to processed", timeout=600)
        print(f"a 2 GB video: stored in {seconds:.1f} s, {peak_bytes(stand.process.pid) / 1e6:.0f} MB at the peak")


PARTS = [inputs, settings, long_backlogs, idle, video]
