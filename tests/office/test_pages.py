"""An owner's tasks in a real browser, against the real `office` and MinIO. Each page that is met must pass axe."""

import io
import re
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from dotenv import dotenv_values
from minio.error import S3Error
from playwright.sync_api import expect

from tests.support import browser as browsers
from tests.support.office import Office, logo_file
from tests.support.web_office import PASSWORD, WebOffice, assert_accessible, shoot, withdraw

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.long, pytest.mark.timeout(400)]
expect.set_options(timeout=browsers.PATIENCE_MS)

MARKUP = '<b>Mia</b> & "Tom"'
ZONE = "America/New_York"


@pytest.fixture
def office(tmp_path, minio):
    return Office(tmp_path, minio, minio.new_bucket())


@pytest.fixture
def web(office):
    with WebOffice(office) as web:
        web.add_user()
        yield web


@pytest.fixture
def page(web):
    """As narrow as a phone."""
    with browsers.launched() as browser, browsers.tab(browser, 390, 800) as page:
        web.log_in(page)
        yield page


def press(page, name, within=None):
    place = within or page
    place.get_by_role("button", name=name, exact=True).or_(place.get_by_role("link", name=name, exact=True)).click()


def enter(field, text):
    field.fill(text)
    field.press("Enter")


def shows(page, *texts, check=True):
    for text in texts:
        expect(page.locator("main")).to_contain_text(text)
    page.wait_for_load_state()
    if check:
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url
        assert_accessible(page)


@pytest.mark.slow
def test_booking_and_changing_an_event(office, web, page):
    def typed(hours):
        return f"{(office.opened + timedelta(hours=hours)).astimezone(ZoneInfo(ZONE)):%Y-%m-%dT%H:%M}"

    def with_offset(hours):
        return (office.opened + timedelta(hours=hours)).isoformat(timespec="minutes")

    for stand_id in ("s1", "s2"):
        office.send_heartbeat(stand_id)
    office.book("jones", "s2", 1, 9, "--title", "Jones")
    shows(page, "Jones", check=False)
    press(page, "Book an event")
    page.get_by_label("Title").fill(MARKUP)
    page.get_by_label("Time zone").select_option(ZONE)
    page.get_by_label("Begins").fill(typed(-4))
    page.get_by_label("Ends").fill(typed(4))
    shows(page, "Booked for Jones", "Free")
    page.get_by_label("Logo", exact=True).set_input_files(logo_file(office.root, "red"))
    expect(page.get_by_alt_text("The logo")).to_have_js_property("naturalWidth", 200)
    page.get_by_label("The originals").check()
    page.get_by_label("Erase the photos after").fill("soon")
    page.get_by_label("Ends").fill("2099-11-01T01:30")  # comes twice
    press(page, "Book it")
    shows(page, "Nothing was saved", "needs at least one stand", "must be a whole number", "comes twice that night")
    expect(page.get_by_label("Title")).to_have_value(MARKUP)
    page.get_by_label("Erase the photos after").fill("30")
    page.get_by_label("Begins").evaluate("input => input.type = 'text'")  # so that no change of clocks upsets the test
    page.get_by_label("Begins").fill(with_offset(-4))
    page.get_by_label("Ends").fill(with_offset(4))
    page.get_by_role("checkbox", name="s2").check()
    press(page, "Book it")
    shows(page, "would overlap another booking", check=False)
    page.get_by_role("checkbox", name="s2").uncheck()
    page.get_by_role("checkbox", name="s1").check()
    press(page, "Book it")
    shows(page, "Booked.", "It is running", "Its photos will be erased on")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    (event,) = (each for name, each in office.events().items() if name.endswith("-b-mia-b-tom"))
    assert (event["zone"], event["logo"], event["guests_get"], event["keep_days"]) == (ZONE, True, "originals", 30)
    web.until(lambda: office.objects("office/v1/stands/s1/logos/"))

    shot = shoot(office, event["event"], 1, hours=-3.5)
    expect(page.get_by_alt_text(f"Photo {shot.number}")).to_be_visible()  # with no reload
    press(page, "Edit the booking")
    page.get_by_label("Begins").evaluate("input => input.type = 'text'")
    page.get_by_label("Begins").fill(with_offset(-1))
    press(page, "Save")
    shows(page, "This puts 1 photo on hold")
    press(page, "Yes, save it")
    shows(page, "Saved.", "Held 1", check=False)
    assert office.events()[event["event"]]["logo"]

    press(page, "Events")
    enter(page.get_by_label("Find an event"), "jon")
    expect(page.locator("main")).not_to_contain_text("Mia")
    shows(page, "Jones")
    press(page, "Jones")
    press(page, "Cancel the booking")
    shows(page, "Cancel the booking of Jones?")
    press(page, "Cancel the booking")
    shows(page, "is cancelled", check=False)
    assert "jones" not in office.events()


def test_sorting_finding_and_erasing_photos(office, web, page):
    office.succeed("provision", "--update")
    office.book("jones", "s1", -30, -20, "--title", "Jones")
    office.book("smith", "s1", -5, 3, "--title", "Smith")
    good, plain, unwanted = (shoot(office, "smith", seed, hours=-seed, name=f"IMG_{seed}.JPG") for seed in (1, 2, 3))
    early, jones = shoot(office, "smith", 4, hours=-6), shoot(office, "smith", 5, hours=-25)
    stray = shoot(office, "unsorted", 6, hours=-12)
    withdraw(office, unwanted)
    office.send_heartbeat("s1", problem=MARKUP, orders_done=0)
    shows(page, "2 photos held at Smith", "1 photo unsorted", "1 photo withdrawn", MARKUP)
    expect(page.get_by_alt_text(f"Photo {good.number}")).to_have_js_property("complete", True)

    def deal_with(concern, button):
        press(page, "Today")
        press(page, button, page.get_by_role("listitem").filter(has_text=concern))

    def select(shot, action):
        page.get_by_label(f"Select photo {shot.number}").press("Space")
        press(page, action)

    deal_with("held at Smith", "Sort them")
    shows(page, "It arrived during another booking of its stand. By its time: Jones.")
    select(jones, "Move")
    shows(page, "1 photo would belong to Jones", jones.number)
    press(page, "Move 1 photo")
    select(early, "Accept")
    press(page, "Accept 1 photo")
    select(plain, "Hold")
    press(page, "Hold 1 photo")
    shows(page, "1 photo held back", check=False)
    deal_with("unsorted", "Sort them")
    press(page, "Select these")
    press(page, "Erase")
    shows(page, "This cannot be undone", stray.number, check=False)
    press(page, "Erase 1 photo for good")
    deal_with("withdrawn", "Erase them")
    shows(page, "Not shown", unwanted.number)
    press(page, "Erase 1 photo for good")
    shows(page, "An erasure is not finished on stand s1", check=False)
    web.until(
        lambda: not [name for name in office.objects() if stray.photo.stem in name or unwanted.photo.stem in name]
    )
    web.until(lambda: len(office.objects("jones/")) == 2)
    office.succeed("export", album := office.root / "album", "--event", "smith")
    assert {each.read_bytes() for each in album.glob("*_no-*.jpg")} == {good.data, early.data}

    def search(words):
        press(page, "Search")
        enter(page.get_by_role("searchbox"), words)

    search("img_1.jpg")
    shows(page, f"Photo {good.number}")
    search(stray.number)
    shows(page, "was erased", check=False)
    search(f"{good.number[:3]} {good.number[3:]}")
    press(page, "Link for a guest")
    shows(page, "Whoever has it")
    link = page.get_by_label("The link", exact=True).input_value()
    guest = page.context.new_page()
    guest.goto(link)
    browsers.until_pictures(guest, 1)
    guest.close()
    search(link)
    page.get_by_role("link", name=f"Photo {good.number}").first.click()
    shows(page, "IMG_1")
    with page.expect_download() as download:
        press(page, "Download the original")
    assert download.value.path().read_bytes() == good.data
    search(link)
    press(page, "Erase this guest's photos")
    press(page, "Erase 1 photo for good")
    web.until(lambda: not [name for name in office.objects() if good.photo.stem in name])

    page.goto(f"{web.url}/event?name=jones")
    press(page, "Erase all photos")
    shows(page, "Erase all photos of Jones?", jones.number)
    press(page, "Erase 1 photo for good")
    web.until(lambda: not office.objects("jones/"))
    press(page, "People")
    shows(page, f"Moved 1 photo ({jones.number}) from Smith to Jones", "olga", "Erased all of Jones")
    assert "argon2" not in page.content()


@pytest.mark.slow
def test_stands_and_people(office, web, page):
    def download_key():
        with page.expect_download() as download:
            press(page, "Download booth.env")
        settings = dotenv_values(stream=io.StringIO(download.value.path().read_text()))
        assert settings["MINIO_SECRET_KEY"] not in web.log()
        return office.server.client_for(settings["MINIO_ACCESS_KEY"], settings["MINIO_SECRET_KEY"])

    def works(key):
        try:
            return bool(key.put_object(office.bucket, "pieces/v1/booth/probe", io.BytesIO(b"x"), 1))
        except S3Error:
            return False

    def add_stand(name):
        press(page, "Stands")
        enter(page.get_by_label("Name of the new stand"), name)

    add_stand("my booth")
    shows(page, "must be up to 64 letters")
    add_stand("booth")
    shows(page, "Download the file now")
    expect(page.get_by_label("The line to run")).to_have_value("sudo scripts/install --env-file ~/booth.env")
    first = download_key()
    add_stand("booth")
    shows(page, "is a stand's name already", "Not set up yet", check=False)
    assert works(first)
    press(page, "booth")
    press(page, "New access key")
    press(page, "Make a new access key")
    second = download_key()
    page.reload()
    shows(page, "has changed since that page was shown")
    assert (works(first), works(second)) == (False, True)

    office.book("smith", "booth", -5, 3, "--title", "Smith")
    shoot(office, "smith", 1, stand_id="booth")
    office.send_heartbeat("booth", orders_done=0, unstored={"smith": 2})
    page.goto(f"{web.url}/stands/booth")
    shows(page, "Its last report", "1,234 stored")
    press(page, "Mark as stolen")
    shows(page, "2 photos of Smith", "which will need another stand")
    press(page, "Mark it as stolen")
    shows(page, "its access key is revoked", re.compile(r"Smith\s*1 photo"), check=False)
    assert not works(second)
    press(page, "Today")
    shows(page, "Stand booth is out of service, but still booked", check=False)
    office.succeed("event", "cancel", "smith")
    assert not office.fleet()

    press(page, "People")
    press(page, "Add a user")
    page.get_by_label("Name").fill("ben")
    page.get_by_label("Password").fill("ben's password")
    press(page, "Add the user")
    shows(page, "ben can log in now", check=False)
    ben, other_phone = web.visitor().log_in("ben", "ben's password"), web.visitor().log_in()
    press(page, "Remove ben")
    press(page, "Remove ben")
    press(page, "Change the password of olga")
    for present, outcome in (("a guess", "is not your password"), (PASSWORD, "olga has a new password")):
        page.get_by_label("Your present password").fill(present)
        enter(page.get_by_label("New password"), "a new password")
        shows(page, outcome, check=present != PASSWORD)
    assert all("/login" in each.get("/").url for each in (ben, other_phone))
    press(page, "Log out")
    shows(page, "Log in to the office")
    web.log_in(page, password="a new password")
