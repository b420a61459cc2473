"""A stand's pages and links, as a program or a guest's phone gets them."""

import json
import re
from urllib.parse import quote

import psutil
import urllib3
from PIL import Image, ImageDraw
from prometheus_client.parser import text_string_to_metric_families

from tests.support import photos
from tests.support.waiting import free_port


def fetch(url, method="GET", **options):
    with urllib3.PoolManager(retries=False, timeout=60) as pool:
        return pool.request(method, url, **options)


def logo():
    """Two gold rings, as a PNG."""
    image = Image.new("RGBA", (1000, 640))
    for left in (20, 380):
        ImageDraw.Draw(image).ellipse((left, 20, left + 600, 620), outline="#f2c879", width=36)
    return photos.encode(image.resize((250, 160), Image.Resampling.LANCZOS), "PNG")


def preview_of(stand, name, event=""):
    """From the bucket: the preview of the photo whose file had this name."""

    def find():
        previews = (stand.get(each) for each in stand.objects(f"{event}/low/".lstrip("/")))
        return next((each.data for each in previews if each.headers["x-amz-meta-original-name"] == quote(name)), None)

    return stand.until(find)


class Screens:
    def __init__(self, stand, host="127.0.0.1", port=None, **settings):
        self.stand, self.port = stand, port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        stand.configure(HTTP_LISTEN=f"{host}:{self.port}", **settings)

    def start(self, **options):
        served = len(self.stand.logged("serving pages"))
        self.stand.start(**options)
        self.stand.until_logged("serving pages", served + 1)
        return self

    @property
    def server(self):
        [child] = psutil.Process(self.stand.process.pid).children()
        return child

    def get(self, path, method="GET", **headers):
        return fetch(self.url + path, method, headers={name.replace("_", "-"): text for name, text in headers.items()})

    def text(self, path):
        return self.get(path).data.decode()

    def token_on(self, path):
        return re.search(r'name="token" value="(\w+)"', self.text(path))[1]

    def post(self, path, token):
        return fetch(self.url + path, "POST", fields={"token": token}, encode_multipart=False, redirect=False).status

    def link(self, name, wait=30):
        return self.get(f"/link.json?name={quote(name, errors='surrogateescape')}&wait={wait}").json()

    def status(self):
        return json.loads(self.text("/status.json"))

    def until_status(self, **wanted):
        return self.stand.until(lambda: (status := self.status()).items() >= wanted.items() and status)

    def metrics(self):
        """Each sample's value, by its name without the prefix and then its labels' values."""
        return {
            " ".join([sample.name.removeprefix("stand_uploader_"), *sample.labels.values()]): sample.value
            for family in text_string_to_metric_families(self.text("/metrics"))
            for sample in family.samples
        }
