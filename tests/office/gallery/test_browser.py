"""The gallery, the slideshow and the links' part of the office, in a real browser."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from stand_uploader.protocol import layout
from tests.support import browser, photos, qr
from tests.support.gallery import id_of, share, shoot
from tests.support.web_office import assert_accessible

pytestmark = pytest.mark.needs("chromium")
expect.set_options(timeout=browser.PATIENCE_MS)

NOTE_SHIFTS = """window.shifted = 0;
new PerformanceObserver((list) => list.getEntries().forEach((each) => (shifted += each.value)))
  .observe({ type: "layout-shift", buffered: true })"""
SWIPE_LEFT = """(stage) => {
  const at = (clientX) => [new Touch({ identifier: 1, target: stage, clientX, clientY: 300 })];
  stage.dispatchEvent(new TouchEvent("touchstart", { touches: at(300) }));
  stage.dispatchEvent(new TouchEvent("touchend", { changedTouches: at(100) }));
}"""


@pytest.fixture(scope="module")
def chromium():
    with browser.launched() as launched:
        yield launched


def called(photo):
    return f"Photo {photo.stem[-6:]}"


def test_a_phone_browses_finds_and_saves_photos_while_new_ones_come(office, web, chromium):
    office.book("smith", "s1", -4, 2, "--title", title := "Mia & <b>Tom</script>", action="edit")
    first = shoot(office, original := photos.jpeg(1, (2400, 1600)), minutes_ago=130)
    second, third = (shoot(office, photos.jpeg(seed), minutes_ago=seed) for seed in (65, 2))
    link = share(office, "smith", password="open sesame")
    web.until(lambda: web.visitor().get(link).status_code == 401)
    with browser.tab(chromium, 390, 844, has_touch=True) as page:
        page.add_init_script(NOTE_SHIFTS)
        page.goto(link)
        page.get_by_label("Password").fill("open sesame")
        page.keyboard.press("Enter")
        expect(page.locator(".tile.loaded")).to_have_count(3)
        expect(page.locator("h1")).to_have_text(title)
        expect(page.locator("h2")).to_have_count(3)
        expect(page.locator("header")).to_contain_text(re.compile("3 photos.*Open until.*appear here", re.S))
        assert page.evaluate("shifted") == 0
        assert_accessible(page)

        page.get_by_role("button", name=called(first)).tap()
        expect(page.locator("#stage img")).to_have_js_property("naturalWidth", 1920)
        with page.expect_download() as saved:
            page.get_by_role("link", name="Save the original").tap()
        assert saved.value.path().read_bytes() == original and first.stem[-6:] in saved.value.suggested_filename
        page.locator("#stage").evaluate(SWIPE_LEFT)
        expect(page.locator("#number")).to_have_text(called(second))
        page.keyboard.press("ArrowRight")
        expect(page.locator("#number")).to_have_text(called(third))
        page.go_back()
        expect(page.locator("#viewer")).to_be_hidden()
        assert page.url == link

        for typed in ("nothing", f"No-{second.stem[-6:-3].upper()} {second.stem[-3:]}"):
            page.get_by_role("textbox").fill(typed)
            page.keyboard.press("Enter")
            expect(page.locator("#message" if typed == "nothing" else "#viewer")).to_be_visible()
        expect(page.locator("#number")).to_have_text(called(second))
        office.put(layout.withdrawal_of("s1", id_of(second)), b"{}")
        new = shoot(office, photos.jpeg(4), original=False)
        expect(page.locator("#viewer")).to_be_hidden()
        expect(page.get_by_alt_text(called(new))).to_be_attached()
        expect(page.get_by_alt_text(called(second))).to_have_count(0)

        office.succeed("event", "share", "smith", "--revoke")
        expect(page.locator("h1")).to_have_text("This link has been revoked")


def test_the_slideshow_shows_a_new_photo_next_drops_a_held_one_and_outlasts_the_office(office, web, chromium):
    old = [shoot(office, photos.jpeg(seed), minutes_ago=20 - seed) for seed in range(5)]
    link, guests = share(office, "smith"), share(office, "smith", "--guests")
    web.until(lambda: web.visitor().get(guests).ok)
    with browser.tab(chromium, 640, 480, reduced_motion="reduce") as page:
        page.add_init_script("window.moment = 0; performance.now = () => moment")  # no slide's time runs out by itself
        page.goto(f"{link}/slideshow")
        slide = page.locator("#slides img").last
        expect(slide).to_have_attribute("alt", called(old[0]))
        page.get_by_role("button", name="QR code for guests").click()
        page.locator("#code img").evaluate("image => image.decode()")
        assert qr.scan(page.locator("#code").screenshot()) == guests

        new = shoot(office, data := photos.jpeg(9, (2400, 1600)), original=False)
        expect(slide).to_have_attribute("alt", called(new))
        office.put(new.full_object, data, new.metadata)
        expect(slide).to_have_js_property("naturalWidth", 1920)
        office.succeed("event", "hold", "smith", new.key)
        expect(page.get_by_alt_text(called(new))).to_have_count(0)
        expect(slide).to_have_attribute("alt", called(old[1]))

        def next_slide():
            before = slide.get_attribute("alt")
            page.evaluate("moment += 7000")
            expect(slide).not_to_have_attribute("alt", before)
            return slide.get_attribute("alt")

        next_slide()
        web.kill()
        web.until(lambda: not page.evaluate("isReachable"))
        assert {next_slide() for _ in range(4)} == set(map(called, old[:3]))
        assert page.locator("#slides img").count() <= 2
        web.start()
        expect(slide).to_have_attribute("alt", called(shoot(office, photos.jpeg(10))))


def test_the_office_makes_locks_prints_and_revokes_a_link(office, web, chromium):
    web.add_user()
    with browser.tab(chromium, 1280, 800) as page:
        web.log_in(page)
        page.get_by_role("link", name="Mia & Tom").first.click()
        page.get_by_role("button", name="Make the guests' link").click()
        link = page.get_by_role("textbox", name="The guests' link").input_value()
        assert link == share(office, "smith", "--guests")
        assert_accessible(page)

        page.get_by_role("link", name="Expiry and password").click()
        page.get_by_label("Days that it stays open").fill("a week")
        page.keyboard.press("Enter")
        expect(page.locator(".fault")).to_contain_text("whole number")
        page.get_by_label("Days that it stays open").fill("7")
        page.get_by_label("New password").fill("open sesame")
        page.keyboard.press("Enter")
        expect(page.locator("#links")).to_contain_text("With a password")
        assert web.visitor().get(link).status_code == 401

        page.get_by_role("link", name="Card to print").click()
        assert qr.scan(page.locator(".code").first.screenshot()) == link
        assert all(len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1 for paper in ("A4", "Letter"))
        page.go_back()
        page.get_by_role("link", name="Expiry and password").click()
        page.get_by_label("Remove the password").check()
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#links")).to_contain_text("No password")
        assert web.visitor().get(link).ok

        page.get_by_role("link", name="Revoke").click()
        page.get_by_role("button", name="Revoke the link").click()
        expect(page.get_by_role("button", name="Make the guests' link")).to_be_visible()
        assert web.visitor().get(link).status_code == 410
        page.get_by_role("link", name="People").click()
        expect(page.locator("main")).to_contain_text("Revoked the guests' link of Mia & Tom")
        assert link.rpartition("/")[2] not in page.content()


@pytest.mark.slow
@pytest.mark.needs("ffmpeg")
def test_a_video_plays_and_seeks(office, web, chromium):
    source = "-f", "lavfi", "-i", "testsrc=duration=60:size=320x240:rate=10", "-pix_fmt", "yuv420p"
    subprocess.run(["ffmpeg", "-v", "error", *source, file := office.root / "clip.mp4"], check=True)
    shoot(office, file.read_bytes(), file.name, extension="mp4")
    link = share(office, "smith")
    web.until(lambda: web.visitor().get(link).ok)
    with browser.tab(chromium, 390, 844) as page:
        page.goto(link)
        page.get_by_role("button", name="Video").click()
        video = page.locator("video")
        web.until(lambda: video.evaluate("video => video.currentTime") > 0)
        assert video.evaluate("video => video.seekable.end(0)") == 60
        video.evaluate("video => (video.currentTime = 50)")
        web.until(lambda: video.evaluate("video => video.currentTime") > 50.2, timeout=30)
