"""The real `office` command on loopback, and people who visit it with and without a browser."""

import re
import signal
import subprocess

import requests

from tests.support.waiting import free_port, until

USER, PASSWORD = "olga", "correct horse battery"


class WebOffice:
    """`office` is a tests.support.office.Office. Its commands have another cache, as on another computer."""

    def __init__(self, office, port=None, **settings):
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

    def start(self, env=None):
        """`env` holds settings for this process alone, such as a proxy's MINIO_ENDPOINT."""
        started = self.log().count('"serving"')
        environment = self.office.environment({"CACHE_DIRECTORY": str(self.cache), **(env or {})})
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

    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    def until(self, condition, timeout=60):
        return until(condition, timeout, lambda: self.log()[-4000:])

    def add_user(self, name=USER, password=PASSWORD):
        result = self.office.call("user", "add", name, answer=f"{password}\n")
        assert result.returncode == 0, result.stderr
        self.until(lambda: name != USER or "no user yet" not in self.visitor().get("/login").text)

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


def assert_accessible(page):
    from axe_playwright_python.sync_playwright import Axe

    results = Axe().run(page)
    assert not results.violations_count, f"{page.url}\n{results.generate_report()}"
