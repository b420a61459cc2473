"""An event's link with 1,000 and 10,000 photos of 0.5 MB: a real MinIO, stand and office, and Chromium.

The larger event has the same 1,000 files in each of ten hours. Uploading them is slow, so BENCH_GALLERY may name a
folder in which they are kept for the next run.
"""

import asyncio
import http.client
import itertools
import os
import re
import shutil
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from scripts.lib.bench.contenders import ROW
from tests.support import browser, minio_binary, photos
from tests.support.gallery import share, shoot
from tests.support.minio_server import MinioServer
from tests.support.office import HOUR_MS, Office, photo_of
from tests.support.stand import Stand
from tests.support.usage import peak_bytes
from tests.support.web_office import WebOffice

SIZES, FILES, FILE_BYTES = (1000, 10_000), 1000, 500_000
MODELS = "gallery-models"
PHONE_LINE = {"offline": False, "latency": 100, "downloadThroughput": 4e6 / 8, "uploadThroughput": 1e6 / 8}
PHONES, ASK_EVERY_S, SLOW_ZIPS, SLOW_BYTES_PER_S, CROWD_S = 300, 3, 10, 250_000, 15
NEW_PHOTOS = 5
FIRST_SCREEN = """new Promise(function look(resolve) {
  const seen = [...document.querySelectorAll(".tile")].filter((tile) => tile.getBoundingClientRect().top < innerHeight);
  if (seen.length && seen.every((tile) => tile.matches(".loaded"))) resolve(performance.now() / 1000);
  else setTimeout(look, 10, resolve);
})"""


def shrunk(picture, side, quality):
    image = photos.decode(picture).convert("RGB")
    image.thumbnail((side, side))
    return photos.encode(image, quality=quality)


def models(server, pictures):
    """The 1,000 photos, stored once."""
    originals = [shrunk(each, 2000, 75) for each in pictures]
    previews = [shrunk(each, 800, 82) for each in originals]
    if not server.client.bucket_exists(MODELS):
        server.new_bucket(MODELS)
    office, stored = Office(server.folder / "models", server, MODELS), set(os.listdir(server.folder / "data" / MODELS))

    def model(number):
        data = photos.numbered(originals[number % len(originals)], number).ljust(FILE_BYTES, b"\0")
        photo = photo_of(data, f"IMG_{number:04}.jpg")
        if photo.sha256 not in stored:
            office.put(f"preview-{photo.sha256}", previews[number % len(previews)], photo.metadata)
            office.put(photo.sha256, data, photo.metadata)
        return photo

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(model, range(FILES)))


def fill(office, stored, count):
    """By hard links in MinIO's own folder."""
    data, began_ms = office.server.folder / "data", int(time.time() - 11 * 3600) * 1000
    for hour, (number, model) in itertools.product(range(count // FILES), enumerate(stored)):
        photo = replace(model, event="smith", taken_ms=began_ms + hour * HOUR_MS + number * HOUR_MS // FILES)
        for source, name in ((model.sha256, photo.full_object), (f"preview-{model.sha256}", photo.low_object)):
            shutil.copytree(data / MODELS / source, data / office.bucket / name, copy_function=os.link)


def first_screen(chromium, link):
    with browser.tab(chromium, 390, 844, device_scale_factor=3, is_mobile=True) as page:
        tools = page.context.new_cdp_session(page)
        tools.send("Network.enable")
        tools.send("Network.emulateNetworkConditions", PHONE_LINE)
        page.goto(link, wait_until="commit")
        seconds = page.evaluate(FIRST_SCREEN)
        page.wait_for_timeout(500)  # tiles just below the screen count too
        loaded = page.evaluate("performance.getEntries().map((each) => [each.name, each.transferSize || 0])")
    other = sum(size for name, size in loaded if not name.endswith(".jpg"))
    return f"{seconds:.2f} s, {sum(size for _, size in loaded) / 1e3:.0f} kB ({other / 1e3:.0f})"


def onto_the_slideshow(chromium, link, office, picture):
    (root := office.root / "stand").mkdir()
    times = []
    stand = Stand(root, office.server, office.bucket, STAND_ID="s1", HEARTBEAT_S=60)
    with stand, browser.tab(chromium, 1920, 1080) as page:
        stand.start()
        stand.until_status(event="smith")
        page.goto(f"{link}/slideshow")
        page.locator("#slides img").first.wait_for()
        for number in range(NEW_PHOTOS):
            page.wait_for_timeout(2100 + 170 * number)  # at different moments between the office's listings
            stand.drop(f"{number}.jpg", data := photos.numbered(picture, FILES + number))
            closed = time.time()
            shown_at = page.evaluate(
                """(number) => new Promise(function look(resolve) {
                    document.querySelector(`[alt$="${number}"]`) ? resolve(Date.now()) : setTimeout(look, 10, resolve);
                })""",
                photo_of(data).stem[-6:],
            )
            times.append(shown_at / 1000 - closed)
    return f"{statistics.median(times):.1f} s ({max(times):.1f})"


def the_zip(link, web, picture):
    """Its first 1,000 files. Gives the first byte's time, the rate, the office's CPU time, and its cache's growth."""
    url, process = urlsplit(link), psutil.Process(web.process.pid)
    shoot(web.office, photos.numbered(picture, 2 * FILES), preview=False)
    time.sleep(1.1)  # so that the request itself finds the new photo

    def used():
        return sum(process.cpu_times()[:2]), sum(each.stat().st_size for each in web.cache.rglob("*"))

    with closing(http.client.HTTPConnection(url.netloc)) as connection:
        (cpu_s, disk), began = used(), time.monotonic()
        connection.request("GET", f"{url.path}/all.zip", headers={"Range": f"bytes=0-{FILES * FILE_BYTES - 1}"})
        answer, buffer = connection.getresponse(), bytearray(2**20)
        size, first_s = len(answer.read(1)), time.monotonic() - began
        size += sum(iter(lambda: answer.readinto(buffer), 0))
        assert answer.status == 206 and size == FILES * FILE_BYTES
        return first_s, size / (time.monotonic() - began), used()[0] - cpu_s, used()[1] - disk


def rclone_rate(server, scratch):
    remote = {"TYPE": "s3", "PROVIDER": "Minio", "ENDPOINT": server.url}
    remote |= {"ACCESS_KEY_ID": server.access_key, "SECRET_ACCESS_KEY": server.secret_key}
    env = {f"RCLONE_CONFIG_STORE_{name}": value for name, value in remote.items()} | {"PATH": os.environ["PATH"]}
    folder, began = scratch / "rclone", time.monotonic()
    copy = "rclone", "--config=/dev/null", "copy", f"store:{MODELS}", folder, "--exclude=preview-*"
    subprocess.run(copy, env=env, check=True)
    rate = sum(each.stat().st_size for each in folder.iterdir()) / (time.monotonic() - began)
    shutil.rmtree(folder)
    return rate


async def crowd(link, web):
    """Gives the times of the office's first page meanwhile, those of the phones' requests, and the share refused."""
    url, until, phone_times, page_times, refusals = urlsplit(link), time.monotonic() + CROWD_S, [], [], []

    async def ask(reader, writer, path):
        writer.write(f"GET {url.path}/{path} HTTP/1.1\r\nHost: {url.netloc}\r\nAccept-Encoding: gzip\r\n\r\n".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200") or (path == "now.json" and b"Retry-After" in head), head
        refusals.append(b"Retry-After" in head)
        return int(re.search(rb"Content-Length: (\d+)", head)[1])

    async def phone(number):
        await asyncio.sleep(ASK_EVERY_S * number / PHONES)
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        for path in itertools.chain([""], itertools.repeat("now.json")):
            if (began := time.monotonic()) > until:
                break
            await reader.readexactly(await ask(reader, writer, path))
            phone_times.append(time.monotonic() - began)
            await asyncio.sleep(ASK_EVERY_S)
        writer.close()

    async def slow_zip():
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        await ask(reader, writer, "all.zip")
        while time.monotonic() < until:
            await reader.readexactly(SLOW_BYTES_PER_S // 5)
            await asyncio.sleep(0.2)
        writer.close()

    def owner(visitor):
        while (began := time.monotonic()) < until:
            assert visitor.get("/", allow_redirects=False).status_code == 200
            page_times.append(time.monotonic() - began)
            time.sleep(1)

    looking = asyncio.to_thread(owner, web.visitor().log_in())
    await asyncio.gather(looking, *map(phone, range(PHONES)), *(slow_zip() for _ in range(SLOW_ZIPS)))
    return page_times, phone_times, statistics.mean(refusals)


def on_an_event(office, chromium, pictures, rival_rate):
    office.book("smith", "s1", -12, 2, "--title", "Mia & Tom")
    office.call("user", "add", "olga", answer="correct horse battery\n")
    picture = shrunk(pictures[0], 2000, 75)
    with WebOffice(office) as web:
        link = share(office, "smith")
        web.until(lambda: web.visitor().get(f"{link}/now.json").ok, timeout=300)
        process = psutil.Process(web.process.pid)
        web.until(lambda: process.cpu_percent(2) < 1, timeout=300)  # a new office first reads the whole bucket
        yield "memory, with the event read", f"{process.memory_info().rss / 1e6:.0f} MB"
        yield "first screen (kB not pictures), the first visitor", first_screen(chromium, link)
        yield "the same, for later visitors", first_screen(chromium, link)
        first_s, rate, cpu_s, disk = the_zip(link, web, picture)
        yield "ZIP just after a new photo: first byte", f"{first_s:.2f} s"
        yield "its first 500 MB: CPU, disk", f"{cpu_s:.1f} s, {disk / 1e6:.1f} MB"
        yield "its rate (of rclone copy's)", f"{rate / 1e6:.0f} MB/s ({rate / rival_rate:.0%})"
        yield "camera to slideshow, median (worst)", onto_the_slideshow(chromium, link, office, picture)
        with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
            page_times, phone_times, refused = pool.submit(asyncio.run, crowd(link, web)).result()
        yield f"peak memory, {PHONES} phones and {SLOW_ZIPS} slow ZIPs", f"{peak_bytes(process.pid) / 1e6:.0f} MB"
        for label, times in (("the office's first page", page_times), ("a phone's request", phone_times)):
            yield f"{label} meanwhile, median (worst)", f"{statistics.median(times):.2f} s ({max(times):.2f})"
        yield "requests told to come back later", f"{refused:.0%}"


def gallery(pictures, scratch, _ours):
    kept = os.environ.get("BENCH_GALLERY")
    folder = Path(os.environ.get("CALLER_DIR", ""), kept).absolute() if kept else scratch / "gallery-minio"
    with MinioServer(folder, env={"_MINIO_SCANNER": "off"}) as server, browser.launched() as chromium:
        stored = models(server, pictures)
        rival_rate = rclone_rate(server, scratch)
        for count in (each for each in SIZES if os.environ[ROW] in f"{each:,} photos"):
            office = Office(scratch / f"gallery-{count}", server, server.new_bucket())
            try:
                fill(office, stored, count)
                print(f"\na link to {count:,} photos, {'emulated' if minio_binary.is_emulated() else 'native'} MinIO")
                for label, result in on_an_event(office, chromium, pictures, rival_rate):
                    print(f"{label:<56}{result:>24}", flush=True)
            finally:
                shutil.rmtree(folder / "data" / office.bucket, ignore_errors=True)


PARTS = [gallery]
