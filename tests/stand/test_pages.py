"""The guest's screen and the attendant's pages, in a real browser."""

import itertools
import signal
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support import browser, photos
from tests.support.clocks import wrong_clock
from tests.support.guests import provision, until_listed
from tests.support.proxy import held_until, s3_error
from tests.support.proxy import page as login_page
from tests.support.qr import scan
from tests.support.screens import Screens, fetch, logo, preview_of
from tests.support.stand import files
from tests.support.waiting import until

pytestmark = pytest.mark.needs("chromium")
expect.set_options(timeout=browser.PATIENCE_MS)
SECRET = "a-secret-for-the-tablet"
LONG_TITLE = "<b>Fête</b> de fin d'année " + "des sapeurs-pompiers volontaires " * 5


@pytest.fixture(scope="module")
def chromium():
    with browser.launched() as chromium:
        yield chromium


@contextmanager
def touch_screen(chromium):
    with browser.tab(chromium, 800, 480, has_touch=True) as page:
        blocked = []
        page.on("console", lambda message: "Content Security Policy" in message.text and blocked.append(message.text))
        yield page
        assert not blocked


@pytest.fixture
def page(chromium):
    with touch_screen(chromium) as page:
        yield page


@pytest.fixture
def phone(chromium):
    with browser.phone(chromium) as phone:
        yield phone


def assert_shows(page, colour, words):
    expect(page.locator(f"#verdict.{colour}")).to_contain_text(words)
    if colour != "calm" and "tablet" not in words:
        headline = {"green": "Safe to pack up", "red": "Not safe to pack up"}[colour]
        expect(page.locator("#verdict h1")).to_have_text(headline)

    def has_the_colour():
        corner = photos.decode(page.screenshot(clip={"x": 0, "y": 0, "width": 8, "height": 8}))
        red, green, blue = corner.convert("RGB").getpixel((5, 5))
        return {"red": red > 2 * green, "green": green > max(2 * red, blue), "calm": blue > max(2 * red, green)}[colour]

    until(has_the_colour, what=colour)


def assert_fits(page, *, scrolls=False):
    """Nothing sticks out or is cut off, and a finger can hit whatever can be tapped."""
    width, height = page.locator("html").evaluate("html => [html.scrollWidth, html.scrollHeight]")
    assert width == page.viewport_size["width"]
    assert scrolls or height <= page.viewport_size["height"]
    is_cut = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.textContent)"
    assert not page.locator("h1, .facts b").evaluate_all(is_cut)
    sizes = page.locator("a, button").evaluate_all("all => all.map(each => [each.offsetWidth, each.offsetHeight])")
    assert min(map(min, sizes), default=44) >= 44


def tap(page, *labels):
    for label in labels:
        page.get_by_text(label, exact=True).first.tap()


def code_for(page, count):
    """Waits until the guest's screen shows so many photos, and scans it."""
    expect(page.locator(".series img")).to_have_count(count)
    expect(page.locator(".qr")).to_be_visible()
    return scan(page.screenshot())


def assert_opens(phone, stand, names, event=""):
    shown = [fetch(address).data for address in browser.until_pictures(phone, len(names))]
    assert shown == [preview_of(stand, name, event) for name in names]


def assert_has_pictures(page, count):
    """Real ones: the stand-in for a missing picture is 480 pixels wide."""
    expect(page.locator(".tiles img")).to_have_count(count)
    widths = page.locator(".tiles img").evaluate_all(
        "all => Promise.all(all.map(async each => (await each.decode(), each.naturalWidth)))"
    )
    assert widths == [240] * count


@pytest.mark.slow
def test_a_guest_scans_the_screen_and_gets_the_preview_even_from_an_outage(stand, proxy, page):
    """The bucket has no guests' page, so each code opens one picture."""
    screens = Screens(stand).start()
    asked = []
    page.on("request", lambda request: asked.append(request))
    page.goto(f"{screens.url}/guest")
    expect(page.get_by_text("Your photos will appear here")).to_be_visible()

    stand.drop("first.jpg", photos.jpeg(1, size=(1800, 1200)))
    expect(page.get_by_text("Ready now")).to_be_visible()
    assert fetch(scan(page.screenshot())).data == preview_of(stand, "first.jpg")
    assert page.get_by_alt_text("Your photo").evaluate("image => image.naturalWidth") == 800
    code = page.locator(".code b").inner_text()
    assert (len(code), stand.objects("low/")[0].endswith(f"{code}.jpg")) == (6, True)

    proxy.down()
    stand.drop("second.jpg", photos.jpeg(2, size=(1200, 1800)))
    expect(page.get_by_text("We are offline")).to_be_visible()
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
    expect(page.get_by_text("The stand is not ready")).to_be_visible()


@pytest.mark.slow
def test_a_series_grows_under_one_code_and_clears_for_the_next_guest(stand, page, phone):
    office = provision(stand)
    png = stand.drop("logo.png", logo(), stand.root)
    office.book("fete", "s1", -1, 1, "--title", LONG_TITLE, "--language", "fr", "--logo", png)
    screens = Screens(stand, HEARTBEAT_S=2, GUEST_SERIES_S=60, READY_TIMEOUT_S=1).start()
    page.goto(f"{screens.url}/guest/")
    expect(page.locator("main[lang=fr] h1")).to_have_text(LONG_TITLE)
    assert screens.get(page.locator(".logo").get_attribute("src")).data == logo()
    [saved_logo] = (stand.state / "logos").iterdir()
    saved_logo.write_bytes(logo()[:100])
    stand.until(lambda: saved_logo.read_bytes() == logo())
    assert stand.logged("a damaged logo is fetched again")
    assert_fits(page)

    names, codes = [f"{number}.jpg" for number in range(4)], set()
    for count, name in enumerate(names, 1):
        stand.drop(name, photos.jpeg(count))
        if count in (1, 4):
            codes.add(code_for(page, count))
    [code] = codes
    assert page.locator("h2").evaluate("title => title.scrollHeight <= title.offsetHeight + 2")
    expect(page.get_by_text("touchez « Terminé »")).to_be_visible()
    assert_fits(page)
    phone.goto(code.replace("#", "?fbclid=IwAR0x#"))  # as a messenger passes it on
    assert_opens(phone, stand, names, "fete")
    assert screens.link("0.jpg")["url"] == code
    assert fetch(screens.link("0.jpg")["picture"]).data == preview_of(stand, "0.jpg", "fete")
    assert (page.locator("a").count(), page.locator("form").count()) == (0, 1)  # no way to the attendant's page

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#welcome")).to_be_visible()
    with open(stand.inbox / "next.jpg", "wb", buffering=0) as camera:
        camera.write(photos.jpeg(5)[:2000])
        expect(page.locator("#arriving")).to_be_visible()
        camera.write(photos.jpeg(5)[2000:])
    assert code_for(page, 1) != code

    stand.process.send_signal(signal.SIGSTOP)
    expect(page.locator("main[lang=fr] #paused")).to_be_visible()
    stand.process.send_signal(signal.SIGCONT)
    page.locator("button").tap()
    expect(page.locator("#welcome")).to_be_visible()
    stand.drop("broken.jpg", b"not a picture")
    expect(page.locator("#broken")).to_be_visible()


def test_two_groups_stay_apart_through_a_slow_write_a_second_camera_and_a_restart(stand, page):
    provision(stand)
    for camera in ("left", "right"):
        (stand.inbox / camera).mkdir()
    screens = Screens(stand, WATCH_RECURSIVE="true", GUEST_SERIES_S=120).start()
    page.goto(f"{screens.url}/guest")
    small, numbers = photos.jpeg(size=(96, 64)), itertools.count()

    def shoot(name):
        return screens.link(stand.drop(name, photos.numbered(small, next(numbers))).name)["url"]

    other_camera, first_group = shoot("right/r1.jpg"), shoot("left/a1.jpg")
    temporary = stand.drop("left/tmpfile7Qx", photos.numbered(small, 99))
    with open(stand.inbox / "left/a2.jpg", "wb", buffering=0) as camera:
        camera.write(small[:300])
        expect(page.locator(".series .coming")).to_be_visible()
        page.get_by_role("button", name="Done").dblclick()
        expect(page.locator("#welcome")).to_be_visible()
        next_group = shoot("left/b1.jpg")
        assert screens.link(temporary.rename(stand.inbox / "left/a3.jpg").name)["url"] == first_group
        assert code_for(page, 1) == next_group
        stand.stop()
        screens.start()
        camera.write(small[300:])
    assert (screens.link("a2.jpg")["url"], shoot("right/r2.jpg")) == (first_group, other_camera)
    assert {shoot(f"left/b{number}.jpg") for number in range(2, 15)} == {next_group}
    expect(page.locator("#earlier")).to_have_text("+3")
    assert code_for(page, 11) == next_group
    assert [len(until_listed(stand, *each)["photos"]) for each in ((first_group, 3), (next_group, 14))] == [3, 14]

    stand.drop("left/broken.jpg", b"not a picture")
    expect(page.locator(".series li").last).to_have_text("That photo did not work")
    expect(page.locator(".note")).to_have_text("Ready now")
    assert_fits(page)


@pytest.mark.needs("faketime")
@pytest.mark.long
def test_a_code_opens_after_an_outage_a_wrong_clock_a_new_key_and_a_withdrawal(stand, proxy, page, phone, chromium):
    provision(stand)
    screens = Screens(stand, GUEST_SERIES_S=60).start()
    stand.drop("earlier.jpg", photos.jpeg(9))
    assert "#" in screens.link("earlier.jpg")["url"]  # the stand has seen the page
    screens.until_status(stored=1, safe_to_pack_up=True)
    page.goto(f"{screens.url}/guest")
    tap(page, "Done")
    expect(page.locator("#welcome")).to_be_visible()
    stand.stop()

    proxy.down()
    screens.start(under=wrong_clock("-14d"))
    page.goto(f"{screens.url}/guest")
    for count, name in enumerate(("a.jpg", "b.jpg"), 1):
        stand.drop(name, photos.jpeg(count))
    code = code_for(page, 2)
    expect(page.get_by_text("We are offline")).to_be_visible()
    proxy.up()
    expect(page.get_by_text("Ready now")).to_be_visible()
    phone.goto(code)
    assert_opens(phone, stand, ["a.jpg", "b.jpg"])

    with touch_screen(chromium) as attendant:
        attendant.goto(screens.url)
        attendant.get_by_title("b.jpg").tap()
        tap(attendant, "Withdraw", "No, go back")
        expect(attendant.locator(".qr")).to_be_visible()
        attendant.wait_for_load_state()
        assert scan(attendant.screenshot()) == code
        tap(attendant, "Withdraw", "Yes, withdraw it")
        expect(attendant.get_by_title("b.jpg")).to_contain_text("Withdrawn")
    assert code_for(page, 1) == code
    assert screens.link("b.jpg")["error"] == "withdrawn"
    screens.until_status(safe_to_pack_up=True)
    provision(stand)
    phone.reload()
    assert_opens(phone, stand, ["a.jpg"])


@pytest.mark.long
def test_the_attendant_sees_green_only_while_it_is_safe_and_red_only_to_act(stand, proxy, page):
    screens = Screens(stand, EVENT="smith-wedding-" + "w" * 50).start()
    page.goto(screens.url)
    expect(page.locator("#facts")).to_contain_text("Connected")
    proxy.down()  # while nothing is being sent
    expect(page.locator("#facts")).to_contain_text("No connection")
    expect(page.locator("#facts")).to_contain_text("smith-wedding")
    assert_shows(page, "green", "You can switch off")

    stand.drop("a.jpg", photos.jpeg())
    assert_shows(page, "calm", "switch the stand off, and plug it in at home")
    expect(page.locator("#recent")).to_contain_text("Waiting")
    assert_fits(page)
    proxy.up(login_page(200))
    assert_shows(page, "red", "log in to the Wi-Fi")
    proxy.set(held_until(release := threading.Event()), only="/full/")
    assert_shows(page, "calm", "until this turns green")
    release.set()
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
    assert fetch(scan(page.screenshot())).data == preview_of(stand, "a.jpg", stand.settings["EVENT"])
    page.goto(f"{screens.url}/photo/abcdef")
    tap(page, "Back")
    assert_shows(page, "green", "1 photo stored")


def test_failed_files_need_no_terminal(stand, proxy, page):
    screens = Screens(stand, READY_TIMEOUT_S=0.2, SWEEP_INTERVAL_S=3600).start()
    page.goto(screens.url)
    stand.drop("cut.jpg", photos.jpeg(1)[:2000])
    assert_shows(page, "red", "Copy it in again")
    stand.drop("cut.jpg", photos.jpeg(1))
    assert_shows(page, "green", "1 photo stored")

    stand.drop("cut.CR2", b"the camera's RAW file")
    stand.drop("broken.jpg", b"not a picture")
    assert_shows(page, "red", "broken.jpg is broken")
    expect(page.locator("#ignored")).to_have_text("Not a kind of file that the stand sends: cut.CR2")
    tap(page, "Give up", "No, go back")
    assert_shows(page, "red", "broken.jpg is broken")
    tap(page, "Give up", "Yes, give it up")
    assert_shows(page, "green", "1 given up")
    assert files(stand.failed)["broken.jpg"] == b"not a picture"

    proxy.set(s3_error(403, "AccessDenied"))
    stand.drop("refused.jpg", photos.jpeg(2))
    stand.until_logged("moved to failed", 3)
    expect(page.locator("#verdict").get_by_text("Try again")).to_be_visible()
    assert_shows(page, "red", "Call the office")
    assert page.get_by_text("Give up").count() == 0
    proxy.set(None)
    tap(page, "Try again")
    assert_shows(page, "green", "2 photos stored")


@pytest.mark.slow
def test_the_attendant_chooses_the_event_and_finds_its_photos_offline_after_a_restart(stand, proxy, page):
    office = provision(stand)
    office.book("smith", "s1", -5, -1, "--title", "The Smiths")
    office.book("jones", "s1", 20, 30)
    screens = Screens(stand, HEARTBEAT_S=60).start()
    page.goto(screens.url)
    expect(page.locator("#facts")).to_contain_text("No event is running")
    tap(page, "Choose", "Run late", "Yes, send them there")
    expect(page.locator("#facts")).to_contain_text("The Smiths")
    small = photos.jpeg(size=(320, 240))
    for number in range(25):
        stand.drop(f"IMG_{number}.JPG", photos.numbered(small, number))
    screens.until_status(stored_this_event=25, event="smith", safe_to_pack_up=True)
    proxy.down()
    for seed in (1, 2):  # the first is then only in its safety copy
        stand.drop("capt.jpg", photos.jpeg(seed))
        stand.until(lambda seed=seed: sum(name.endswith(".copy") for name in stand.copies()) == seed)
    first, overwritten = (stand.logged("photo detected")[place]["key"] for place in (0, 25))
    stand.stop()
    screens.start()

    page.goto(screens.url)
    assert_has_pictures(page, 8)
    assert (
        screens.get(f"/thumbnail/{overwritten}").data
        != screens.get(f"/thumbnail/{screens.link('capt.jpg')['key']}").data
    )
    tap(page, "All photos", "Earlier photos")
    assert_has_pictures(page, 3)
    assert_fits(page, scrolls=True)
    number = first[-10:-4]
    tap(page, "Find by number")
    for typed in range(1, 5):
        tap(page, number[typed - 1])
        expect(page.get_by_label("Photo number")).to_have_value(number[:typed])
    for width, height in ((390, 844), (800, 480)):
        page.set_viewport_size({"width": width, "height": height})
        assert_fits(page)
    tap(page, number)
    expect(page.locator(".qr")).to_be_visible()
    assert scan(page.screenshot()) == screens.link(first)["url"]

    proxy.up()
    screens.until_status(safe_to_pack_up=True)
    page.goto(screens.url)
    tap(page, "Change", "Choose", "Yes, send them there")
    expect(page.locator("#facts")).to_contain_text("jones")
    expect(page.get_by_text("No photos yet")).to_be_visible()
    for path in (f"/photo/{first}", f"/preview/{first}", f"/thumbnail/{first}", "/link.json?wait=0&name=IMG_0.JPG"):
        assert screens.get(path).status == 404
    assert first not in screens.text(f"/photos?number={number}")
    tap(page, "Change", "Go by the dates", "Yes, go by the dates")
    expect(page.locator("#facts")).to_contain_text("No event is running")


@pytest.mark.slow
def test_a_tablet_gives_the_secret_once_and_odd_names_stay_text(stand, proxy, page):
    screens = Screens(stand, HTTP_SECRET=SECRET).start()
    release = threading.Event()
    proxy.set(held_until(release), only="/full/")
    odd = '"><img src=x onerror=alert(1)>{{7*7}}' + "w" * 150
    stand.drop(f"{odd}.jpg", photos.jpeg())
    stand.drop(f"<h1>{odd}.jpg", b"not a picture")
    key = stand.until_logged("photo detected")[0]["key"]

    def unlock(secret):
        page.get_by_label("The stand's secret").fill(secret)
        page.keyboard.press("Enter")

    page.set_viewport_size({"width": 375, "height": 667})
    page.set_extra_http_headers({"X-Forwarded-For": "192.0.2.7"})
    page.goto(f"{screens.url}/photo/{key}")
    unlock("a wrong one")
    expect(page.get_by_text("That is not the secret")).to_be_visible()
    unlock(f" {SECRET} ")
    expect(page.get_by_text("Withdraw")).to_be_visible()
    assert page.url == f"{screens.url}/photo/{key}"

    page.goto(screens.url)
    expect(page.locator("#problems")).to_contain_text(f"Failed: <h1>{odd}.jpg The file is not a JPEG")
    expect(page.locator("#recent")).to_contain_text("Sending")
    assert [image.get_attribute("alt") for image in page.locator("img").all()] == [f"{odd}.jpg"]
    assert_fits(page, scrolls=True)
    release.set()
    assert_shows(page, "red", "1 photo failed")

    page.context.set_offline(True)
    assert_shows(page, "red", "This tablet cannot reach the stand")
    page.context.set_offline(False)
    stand.stop()
    stand.configure(HTTP_SECRET=f"{SECRET}-2")
    screens.start()
    unlock(f"{SECRET}-2")
    assert_shows(page, "red", "1 photo failed")
    assert page.url == f"{screens.url}/"
    assert SECRET not in stand.log()
