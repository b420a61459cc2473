"""Real browsers from PATH, headless: Chromium driven by Playwright, and Firefox by Marionette."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.waiting import free_port

# They talk to loopback and to nothing else: no updates, no proxy, and no other name resolves.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
PATIENCE_MS = 60_000


@contextmanager
def launched(program=None, arguments=QUIET):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program or shutil.which("chromium"), args=arguments)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def firefox(folder, prefs):
    """Playwright drives only its own build of Firefox."""
    from marionette_driver.marionette import Marionette

    driver = Marionette(
        bin=shutil.which("firefox-esr"),
        port=free_port(),
        headless=True,
        prefs=QUIET_FIREFOX | prefs,
        workspace=str(folder),
        gecko_log=str(folder / "firefox.log"),
    )
    try:
        driver.start_session()
        yield driver
    finally:
        driver.cleanup()


@contextmanager
def tab(browser, width, height, **options):
    """With cookies and storage of its own. A script's error fails the test."""
    context, errors = browser.new_context(viewport={"width": width, "height": height}, **options), []
    try:
        context.set_default_timeout(PATIENCE_MS)
        opened = context.new_page()
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
    finally:
        context.close()
    assert not errors


def phone(browser, **options):
    return tab(browser, 375, 667, **options)


@contextmanager
def page(width, height):
    """More tabs come from `page.context.new_page()`."""
    with launched() as browser:
        context = browser.new_context(viewport={"width": width, "height": height})
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


def until_pictures(phone, count):
    """Waits until the guests' page shows exactly so many pictures, and gives their addresses."""
    pictures = phone.locator("figure img.loaded")
    if count:
        pictures.nth(count - 1).wait_for()
    phone.locator("figure").nth(count).wait_for(state="detached")
    return pictures.evaluate_all("images => images.map(image => image.src)")
