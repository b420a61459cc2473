"""The two screens, in a real browser."""

import signal
import threading

import pytest
from playwright.sync_api import expect

from tests.support import browser, photos
from tests.support.proxy import held_until
from tests.support.screens import Screens, fetch, preview_of, scan

pytestmark = pytest.mark.needs("chromium")
expect.set_options(timeout=browser.PATIENCE_MS)


@pytest.fixture
def page():
    with browser.page(800, 480) as page:
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        yield page
        assert not faults


def assert_shows(page, colour, words):
    expect(page.locator("#verdict h1")).to_have_text({"green": "Safe to pack up", "red": "Not safe to pack up"}[colour])
    expect(page.locator("#verdict")).to_contain_text(words)
    red, green, _ = photos.decode(page.screenshot()).convert("RGB").getpixel((5, 5))
    assert ("green" if green > 2 * red else "red" if red > 2 * green else "neither") == colour


def assert_fits(page):
    width = page.viewport_size["width"]
    assert page.locator("html").evaluate("html => html.scrollWidth") == width


def test_a_guest_scans_the_screen_and_gets_the_preview_even_from_an_outage(stand, proxy, page):
    screens = Screens(stand).start()
    asked = []
    page.on("request", lambda request: asked.append(request))
    page.goto(f"{screens.url}/guest")
    expect(page.get_by_text("Your photo will appear here")).to_be_visible()

    stand.drop("first.jpg", photos.jpeg(1, size=(1800, 1200)))
    expect(page.get_by_text("Ready now")).to_be_visible()
    assert fetch(scan(page.screenshot())).data == preview_of(stand, "first.jpg")
    assert page.get_by_alt_text("Your photo").evaluate("image => image.naturalWidth") == 800
    code = page.locator(".code b").inner_text()
    assert (len(code), stand.objects("low/")[0].endswith(f"{code}.jpg")) == (6, True)

    proxy.down()
    stand.drop("second.jpg", photos.jpeg(2, size=(1200, 1800)))
    expect(page.get_by_text("This code will work later")).to_be_visible()
    scanned = set()
    for width, height in ((375, 667), (1920, 1080), (800, 480)):
        page.set_viewport_size({"width": width, "height": height})
        assert_fits(page)
        scanned.add(scan(page.screenshot()))
    proxy.up()
    preview = preview_of(stand, "second.jpg")
    assert {fetch(url).data for url in scanned} == {preview}
    assert screens.get(page.get_by_alt_text("Your photo").get_attribute("src")).data == preview

    assert [request.url for request in asked if request.is_navigation_request()] == [f"{screens.url}/guest"]
    assert all(request.url.startswith(screens.url) for request in asked)
    stand.kill()
    expect(page.get_by_text("Your photo will appear here")).to_be_visible()


def test_the_attendant_sees_green_only_while_it_is_safe(stand, proxy, page):
    screens = Screens(stand, EVENT="smith-wedding").start()
    page.goto(screens.url)
    assert_shows(page, "green", "Switching off loses nothing")
    expect(page.locator("#facts")).to_contain_text("smith-wedding")

    proxy.down()
    stand.drop("a.jpg", photos.jpeg())
    assert_shows(page, "red", "Check the Wi-Fi or the cable")
    expect(page.locator("#facts")).to_contain_text("No connection")
    expect(page.locator("#recent")).to_contain_text("Waiting")

    proxy.up()
    assert_shows(page, "green", "1 photo stored")
    expect(page.locator("#recent")).to_contain_text("Stored")

    for process in (stand.process, screens.server):
        process.send_signal(signal.SIGSTOP)
        assert_shows(page, "red", "does not answer")
        process.send_signal(signal.SIGCONT)
        assert_shows(page, "green", "You can switch off")

    assert stand.stop(signal.SIGKILL) == -signal.SIGKILL  # the service alone: its server must follow
    assert_shows(page, "red", "does not answer")
    screens.start()
    assert_shows(page, "green", "1 photo stored")

    page.get_by_title("a.jpg").click()
    expect(page.get_by_text("Ready now")).to_be_visible()
    assert fetch(scan(page.screenshot())).data == preview_of(stand, "a.jpg", "smith-wedding")


def test_a_tablet_gives_the_secret_once_and_odd_names_stay_text(stand, proxy, page):
    secret = "a-secret-for-the-tablet"
    screens = Screens(stand, HTTP_SECRET=secret).start()
    release = threading.Event()
    proxy.set(held_until(release), only="/full/")
    odd = '"><img src=x onerror=alert(1)>{{7*7}}' + "w" * 150
    stand.drop(f"{odd}.jpg", photos.jpeg())
    stand.drop(f"<h1>{odd}.jpg", b"not a picture")

    page.set_viewport_size({"width": 375, "height": 667})
    page.set_extra_http_headers({"X-Forwarded-For": "192.0.2.7"})
    page.goto(screens.url)
    page.get_by_label("The stand's secret").fill(secret)
    page.get_by_text("Open").click()

    expect(page.locator("#problems")).to_contain_text(f"Failed: <h1>{odd}.jpg The file is not a JPEG")
    expect(page.locator("#recent")).to_contain_text("Sending")
    assert page.url == f"{screens.url}/"
    assert [image.get_attribute("alt") for image in page.locator("img").all()] == [f"{odd}.jpg"]
    assert_fits(page)
    release.set()
    assert_shows(page, "red", "1 photo failed")
    assert secret not in stand.log()
