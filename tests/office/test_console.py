"""The steps for fetching one photo, in docs/office-commands.md."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import browser, photos
from tests.support.stand import sha256


@pytest.mark.slow
@pytest.mark.needs("chromium")
def test_a_photo_is_found_previewed_and_downloaded_as_the_docs_say(stand, minio):
    originals = [photos.jpeg(seed) for seed in range(3)]
    for number, data in enumerate(originals):
        stand.drop(f"{number}.jpg", data)
    stand.configure(EVENT="smith")
    assert stand.run("run", "--once").returncode == 0
    name = next(name for name in stand.objects("smith/full/") if stand.get(name).data == originals[1])
    key = Path(name).name

    with browser.page(1400, 900) as page:
        page.goto(f"{minio.console_url}/login")
        page.fill("#accessKey", minio.access_key)
        page.fill("#secretKey", minio.secret_key)
        page.click("#do-login")
        page.wait_for_url("**/browser")
        page.goto(f"{minio.console_url}/browser/{stand.bucket}/smith%2Ffull%2F")
        rows = page.get_by_role("row").filter(has_text="s1-")
        expect(rows).to_have_count(3, timeout=browser.PATIENCE_MS)

        page.fill("#search-resource", Path(key).stem[-6:])
        expect(rows).to_have_count(1, timeout=browser.PATIENCE_MS)
        rows.get_by_text(key).click()
        page.get_by_text(sha256(originals[1])).wait_for()
        page.get_by_role("button", name="Preview").click()
        assert page.locator("img[src*='preview=true']").evaluate("i => i.decode().then(() => i.naturalWidth)") == 640
        page.locator("#close").click()

        with page.expect_download() as download:
            page.get_by_role("button", name="Download", exact=True).click()
        assert download.value.suggested_filename == key
        assert sha256(download.value.path().read_bytes()) == sha256(originals[1])
