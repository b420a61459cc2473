"""The guests' page in a browser, from a real MinIO. Most tests write a series themselves, as any stand could."""

import io
import json
import secrets
import time

import pytest
from PIL import Image

from stand_uploader.protocol import layout
from stand_uploader.protocol.guest_page import page
from stand_uploader.protocol.series import LOGO, MANIFEST, Entry, Manifest, Series
from tests.support import browser, photos
from tests.support.browser import phone, until_pictures
from tests.support.guests import code_in, provision
from tests.support.proxy import Proxy
from tests.support.screens import Screens, fetch, preview_of
from tests.support.stand import files
from tests.support.waiting import until

pytestmark = pytest.mark.needs("chromium")

STEMS = "s1-4e7ea1", "s1-4e7ea2"
PREVIEW, ORIGINAL = photos.jpeg(1), photos.jpeg(2)
MARKUP = "<img src=x onerror=alert(1)></script>"
# A stand-in for the share sheet, with the limits that phones are documented to have.
SHARE_SHEET = """
window.shared = [];
navigator.canShare = () => true;
navigator.share = async ({ files }) => {
  if (files.length > 10 || window.isTapTooOld) throw new DOMException("", "NotAllowedError");
  shared.push(files.map((file) => [file.name, file.size, file.type]));
};
"""
IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 Version/17.5 Safari/604.1"


class Site:
    def __init__(self, server):
        self.server, self.bucket = server, server.new_bucket()
        self.url = f"{server.url}/{self.bucket}/{layout.GUEST_PAGE}"
        public = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
        policy = {"Version": "2012-10-17", "Statement": [public | {"Resource": f"arn:aws:s3:::{self.bucket}/guests/*"}]}
        server.client.set_bucket_policy(self.bucket, json.dumps(policy))

    def put(self, name, data, content_type="image/jpeg"):
        self.server.client.put_object(self.bucket, name, io.BytesIO(data), len(data), content_type)

    def publish(self, series, manifest):
        for entry in manifest.photos:
            self.put(series.preview(entry.stem), PREVIEW)
            if entry.original:
                self.put(series.original(entry.stem, entry.original), ORIGINAL)
        self.put(series.folder + MANIFEST, manifest.to_bytes(), "application/json")


@pytest.fixture(scope="module")
def site(minio, tmp_path_factory):
    languages = tmp_path_factory.mktemp("languages")
    (languages / "it.json").write_text(json.dumps({"phone": {"title": f"Le tue foto {MARKUP}"}}))
    site = Site(minio)
    for file in page.build(30, languages):
        site.put(*file)
    return site


@pytest.fixture(scope="module")
def chromium():
    with browser.launched() as launched:
        yield launched


@pytest.fixture
def series():
    return Series("s1", secrets.token_urlsafe(16))


def saved(tab, name):
    with tab.expect_download() as download:
        tab.get_by_role("link", name=name, exact=True).first.click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def test_it_fills_in_and_saves_and_shares_under_readable_names(chromium, site, series):
    logo = Image.new("RGBA", (90, 30))
    logo.paste("white", (30, 10, 60, 20))
    site.put(series.folder + LOGO, photos.encode(logo, "PNG"), "image/png")
    with phone(chromium) as tab:
        tab.add_init_script(SHARE_SHEET)
        tab.goto(series.link(site.url, None))
        tab.get_by_text("Your photos are on their way").wait_for()
        assert "more than 30 days ago" in tab.inner_text("footer")

        entries = Entry(STEMS[0], "jpg"), Entry(STEMS[1])
        site.publish(series, Manifest(title="Zoë & Al's day", logo=True, originals=True, photos=entries))
        until_pictures(tab, 2)
        tab.locator("#logo.light").wait_for()
        assert (tab.title(), tab.inner_text("h1")) == ("Zoë & Al's day",) * 2
        assert tab.evaluate("document.documentElement.scrollWidth") <= 375
        assert saved(tab, "Save") == ("Zoë-Als-day-4e7ea2.jpg", PREVIEW)
        assert saved(tab, "Save the original") == ("Zoë-Als-day-4e7ea1-original.jpg", ORIGINAL)
        assert tab.get_by_text("Original to follow").count() == 1
        tab.get_by_role("button", name="Share all").click()
        assert until(lambda: tab.evaluate("shared")) == [
            [
                ["Zoë-Als-day-4e7ea1-original.jpg", len(ORIGINAL), "image/jpeg"],
                ["Zoë-Als-day-4e7ea2.jpg", len(PREVIEW), "image/jpeg"],
            ]
        ]


def test_on_an_iphone_the_best_picture_goes_to_the_share_sheet_ten_at_a_time(chromium, site, series):
    title = "Mia ❤️ Tom 1️⃣ " + "🎉" * 183
    entries = Entry(STEMS[0], "png"), *(Entry(f"s1-{number:06}") for number in range(12))
    site.publish(series, Manifest(title=title, originals=True, photos=entries))
    with phone(chromium, user_agent=IPHONE) as tab:
        tab.add_init_script(SHARE_SHEET)
        tab.goto(series.link(site.url, None))
        tab.evaluate("isTapTooOld = true")
        tab.get_by_text("Save the original").click()
        tab.get_by_text("It is ready. Tap again.").wait_for()
        tab.evaluate("isTapTooOld = false")
        tab.get_by_text("Save the original").click()
        best = ["Mia-Tom-1-4e7ea1-original.png", len(ORIGINAL), "image/png"]
        assert (until(lambda: tab.evaluate("shared")), tab.text_content("h1")) == ([[best]], title)

        for label in ("Save all", "Go on with the rest (3)"):
            tab.get_by_role("button", name=label).click()
        tab.get_by_role("button", name="Save all").wait_for()
        assert [len(files) for files in tab.evaluate("shared")] == [1, 10, 3]


def test_an_iphone_with_no_share_sheet_is_told_to_press_the_original(chromium, site, series):
    site.publish(series, Manifest(originals=True, photos=(Entry(STEMS[0], "jpg"),)))
    with phone(chromium, user_agent=IPHONE) as tab:
        tab.goto(series.link(site.url, None))
        tab.get_by_text("press and hold the picture").wait_for()
        tab.locator("figure img.loaded[src$='.original.jpg']").wait_for()


@pytest.mark.parametrize("policy", [None, "script-src 'self'", "default-src 'self'"])
def test_it_works_behind_a_proxy_that_adds_a_content_policy(chromium, site, series, policy):
    def add_policy(response):
        response.headers["Content-Security-Policy"] = policy

    site.publish(series, Manifest(photos=(Entry(STEMS[0]),)))
    with Proxy(site.server.port) as proxy, phone(chromium) as tab:
        proxy.set(policy and (lambda exchange: exchange.forward(edit_answer=add_policy)))
        tab.goto(series.link(site.url.replace(site.server.url, proxy.url), None))
        assert len(until_pictures(tab, 1)) == 1
        assert tab.locator(".save").evaluate("save => getComputedStyle(save).display") == "flex"
        assert any("page.js" in exchange.path for exchange in proxy.seen) == bool(policy)


def test_what_a_stand_wrote_stays_text_and_reaches_no_other_series(chromium, site, series):
    site.put(series.preview(STEMS[0]), PREVIEW)
    entries = [{"stem": "../other/s1-a"}, None, {"stem": STEMS[0], "original": "html"}, {"stem": STEMS[1]}]
    site.put(series.folder + MANIFEST, json.dumps({"title": MARKUP, "photos": entries}).encode())
    with phone(chromium, locale="it-IT") as tab:
        asked = []
        tab.on("request", lambda request: asked.append(request.url))
        tab.goto(series.link(site.url, None))
        tab.get_by_text("Part of this series has been removed").wait_for()  # the second photo is not there
        assert len(until_pictures(tab, 1)) == 1
        assert (tab.text_content("h1"), tab.text_content("#subtitle")) == (MARKUP, f"Le tue foto {MARKUP}")
        assert tab.locator("a:visible").all_inner_texts() == ["Save"]
        assert all(series.folder in url or url.startswith((site.url, "data:")) for url in asked)


@pytest.mark.parametrize(
    ("locale", "days_ago", "words"),
    [("fr-CA", 29, "Vos photos sont en route"), ("de-AT", 31, "Link ist abgelaufen"), ("es", None, "está incompleto")],
)
def test_it_explains_itself_in_the_phones_language(chromium, site, series, locale, days_ago, words):
    link = series.link(site.url, int(time.time() // 86400) - days_ago) if days_ago else series.link(site.url, None)[:-3]
    with phone(chromium, locale=locale) as tab:
        tab.goto(link)
        tab.get_by_text(words).wait_for()


def test_it_asks_ever_less_often_and_not_while_out_of_sight(chromium, site, series):
    count_requests = """
    window.asked = 0;
    window.fetch = async () => (asked++, { status: 404, headers: new Headers(), text: async () => "" });
    Object.defineProperty(document, "hidden", { get: () => window.isHidden });
    """
    with phone(chromium) as tab:
        tab.clock.install(time=0)
        tab.add_init_script(count_requests)
        tab.goto(series.link(site.url, None))
        tab.clock.run_for("05:00")
        in_five_minutes = tab.evaluate("asked")
        tab.clock.run_for("10:00")
        assert 25 < in_five_minutes < 40
        assert tab.evaluate("asked") - in_five_minutes in (19, 20, 21)

        before = tab.evaluate("isHidden = true, asked")
        tab.clock.run_for("10:00")
        assert tab.evaluate("asked") == before
        tab.evaluate("isHidden = false, document.dispatchEvent(new Event('visibilitychange'))")
        until(lambda: tab.evaluate("asked") > before)


@pytest.mark.slow
def test_a_scanned_code_survives_a_messenger_and_explains_an_erasure_and_its_expiry(chromium, stand):
    office = provision(stand)
    screens = Screens(stand, GUEST_SERIES_S=60).start()
    with browser.tab(chromium, 800, 480) as screen, phone(chromium) as tab:
        screen.goto(f"{screens.url}/guest")
        for number in (1, 2):
            stand.drop(f"{number}.jpg", photos.jpeg(number))
        link = stand.until(lambda: code_in(screen.screenshot()))
        for altered in (link.replace("#", "?fbclid=IwAR0x#"), f"{link}?fbclid=IwAR0x"):
            tab.goto(altered)
            pictures = until_pictures(tab, 2)
        assert [fetch(url).data for url in pictures] == [preview_of(stand, name) for name in ("1.jpg", "2.jpg")]
        assert tab.locator("a:visible").all_inner_texts() == ["Save", "Save"]  # no booking offers originals

        stand.until_logged("photo stored", 2)
        assert office.call("erase", screens.link("1.jpg")["key"], "--yes").returncode == 0
        tab.get_by_text("Part of this series has been removed").wait_for()
        assert until_pictures(tab, 1) == pictures[1:]
        assert fetch(pictures[0]).status == 404

        for name in stand.objects(layout.GUESTS):  # as the bucket's rule does after 30 days
            stand.server.client.remove_object(stand.bucket, name)
        tab.get_by_text("This link has expired").wait_for()
        assert until_pictures(tab, 0) == []


@pytest.mark.slow
@pytest.mark.needs("firefox-esr")
def test_it_works_in_firefox(site, series, tmp_path):
    downloads = tmp_path / "downloads"
    downloads.mkdir()
    prefs = {"intl.accept_languages": "de-DE", "browser.download.folderList": 2, "browser.download.dir": str(downloads)}
    with browser.firefox(tmp_path, prefs) as firefox:

        def until_text(words):
            until(lambda: words in firefox.find_element("tag name", "body").text)

        firefox.set_window_rect(width=450, height=800)
        firefox.navigate(series.link(site.url, None))
        until_text("Ihre Fotos sind unterwegs")
        site.publish(series, Manifest(title="Zoë & Al", photos=tuple(map(Entry, STEMS))))
        until(lambda: len(firefox.find_elements("css selector", "figure img.loaded")) == 2)
        firefox.find_element("link text", "Speichern").click()
        until(lambda: files(downloads) == {"Zoë-Al-4e7ea1.jpg": PREVIEW})
        site.publish(series, Manifest(removed=2))
        until_text("Diese Fotos wurden entfernt")
        assert not firefox.find_elements("tag name", "figure")
