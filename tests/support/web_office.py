"""The real `office` command on loopback, and people who visit it with and without a browser."""

import re
import signal
import subprocess
from collections import namedtuple

import requests

from stand_uploader.protocol import layout
from stand_uploader.protocol.origin import Origin
from stand_uploader.protocol.photo import short_hash
from tests.support import clocks, photos
from tests.support.waiting import free_port, until

USER, PASSWORD = "olga", "correct horse battery"

Shot = namedtuple("Shot", "photo data number ref")  # `ref` names it in the office's forms


class WebOffice:
    """`office` is a tests.support.office.Office. Its commands have another cache, as on another computer."""

    def __init__(self, office, port=None, env=None, **settings):
        """`env` is for this process alone, such as a proxy's MINIO_ENDPOINT."""
        self.env = env or {}
        self.office, self.port, self.process = office, port or free_port(), None
        self.url, self.cache = f"http://127.0.0.1:{self.port}", office.root / "web-cache"
        self.log_file = office.root / "office.log"
        office.configure(OFFICE_LISTEN=f"127.0.0.1:{self.port}", **settings)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, failure, *_):
        self.kill()
        assert failure or "Traceback" not in self.log(), self.log()
        assert self.office.settings["MINIO_SECRET_KEY"] not in self.log()

    def start(self):
        started = self.log().count('"serving"')
        environment = self.office.environment({"CACHE_DIRECTORY": str(self.cache), **self.env})
        with open(self.log_file, "ab") as log:
            argv = self.office.argv("office")
            self.process = subprocess.Popen(argv, env=environment, stdin=subprocess.DEVNULL, stderr=log)
        self.until(lambda: self.log().count('"serving"') > started or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()
        clocks.remove_leftovers(self.process.pid)

    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    def until(self, condition, timeout=60):
        return until(condition, timeout, lambda: self.log()[-4000:])

    def add_user(self, name=USER, password=PASSWORD):
        result = self.office.call("user", "add", name, answer=f"{password}\n")
        assert result.returncode == 0, result.stderr
        self.until(lambda: "no user yet" not in self.visitor().get("/login").text)

    def visitor(self):
        return Visitor(self.url)

    def log_in(self, page, name=USER, password=PASSWORD):
        """In a Playwright page."""
        page.goto(f"{self.url}/login")
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(password)
        page.keyboard.press("Enter")
        page.wait_for_url(f"{self.url}/")


class Visitor(requests.Session):
    """Takes paths, and keeps cookies."""

    def __init__(self, url):
        super().__init__()
        self.url, self.trust_env = url, False

    def request(self, method, url, **options):
        return super().request(method, self.url + url if url.startswith("/") else url, **{"timeout": 60} | options)

    def token(self):
        return re.search(r'name="csrf_token" value="([^"]+)"', self.get("/login").text)[1]

    def submit(self, path, /, files=None, **fields):
        return self.post(path, data={"csrf_token": self.token(), **fields}, files=files)

    def log_in(self, name=USER, password=PASSWORD):
        answer = self.submit("/login", name=name, password=password)
        assert answer.ok and "/login" not in answer.url, answer.text
        return self


def shoot(office, event, seed, *, hours=0.0, stand_id="s1", name="IMG_1.JPG"):
    """Stores a photo as a stand would, which arrived so many hours after the office was made."""
    at, data = office.opened.timestamp() + hours * 3600, photos.jpeg(seed, size=(480, 320))
    origin = Origin(arrived_at=at).to_metadata()
    photo = office.put_photo(data, name, metadata=origin, event=event, stand_id=stand_id, taken_ms=int(at * 1000))
    office.put(photo.low_object, data, photo.metadata | origin)
    return Shot(photo, data, photo.stem[-6:], f"{stand_id}.{short_hash(photo.sha256)}")


def withdraw(office, shot):
    office.put(layout.withdrawal_of(*shot.ref.split(".")), b"{}")


def assert_accessible(page):
    from axe_playwright_python.sync_playwright import Axe

    results = Axe().run(page)
    assert not results.violations_count, f"{page.url}\n{results.generate_report()}"
