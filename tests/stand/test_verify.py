import io

import pytest

from tests.support import photos
from tests.support.office import Office, logo_file, logo_on
from tests.support.proxy import page, s3_error
from tests.support.stand import files
from tests.support.terminal import on_terminal

PHOTOS = [photos.jpeg(seed) for seed in range(6)]


def store(stand):
    """Each photo's two objects, by its file's number."""
    for number, data in enumerate(PHOTOS):
        stand.drop(f"{number}.jpg", data)
    assert stand.run("run", "--once").returncode == 0
    originals = {stand.get(name).data: name for name in stand.objects("full/")}
    return [(originals[data], originals[data].replace("full/", "low/")) for data in PHOTOS]


def forge(stand, name):
    """Other bytes of the same length, under the same metadata."""
    data, headers = stand.get(name)
    metadata = {name: value for name, value in headers.items() if "-meta-" in name.lower()}
    stand.server.client.put_object(stand.bucket, name, io.BytesIO(data[::-1]), len(data), metadata=metadata)


def verify(stand, *options, **how):
    result = stand.run("verify", *options, **how)
    assert result.returncode == (not result.stdout.startswith("Verified"))
    return result.stdout


@pytest.mark.parametrize("keep", [False, True])
def test_it_finds_what_is_missing_or_different_and_repairs_just_that(stand, proxy, keep):
    stand.configure(WATCH_KEEP=keep)
    objects = store(stand)
    stand.server.client.remove_object(stand.bucket, objects[0][0])
    stand.server.client.remove_object(stand.bucket, objects[1][1])
    forge(stand, objects[2][0])
    on_disk = files(stand.inbox)
    proxy.seen.clear()

    report = verify(stand)
    assert report.startswith("Not verified: of 6 stored photos, 3 missing or different.\n")
    assert report.index("`stand-uploader erase") < report.index("Run `stand-uploader verify --repair`")
    for number, fault in enumerate(("original missing", "preview missing", "original different")):
        assert f"{number}.jpg ({objects[number][0]}): {fault}." in report
    assert not proxy.puts()

    stand.configure(EVENT="the-next-one")
    assert verify(stand, "--repair").startswith("Verified: the bucket matches the records of 6 stored photos, 3 rep")
    stand.assert_in_bucket(PHOTOS)
    assert (len(proxy.puts()), files(stand.inbox)) == (3, on_disk)


def test_it_repairs_from_no_file_that_has_changed(stand):
    objects = store(stand)
    stand.server.client.remove_object(stand.bucket, objects[0][0])
    stand.drop("0.jpg", photos.jpeg(9), stand.processed)
    (stand.processed / "1.jpg").unlink()
    report = verify(stand, "--repair")
    assert report.startswith("Not verified: of 6 stored photos, 1 missing or different.")
    assert "no intact file" in report
    assert objects[0][0] not in stand.objects()


def test_only_s3_itself_can_say_fine_or_missing(stand, proxy):
    store(stand)
    proxy.seen.clear()
    unchecked = "Not verified: of 6 stored photos, 6 could not be checked.\n"
    for portal in (page(200, ETag='"abc"'), page(404), page(403)):
        proxy.set(portal)
        assert verify(stand, "--repair").startswith(f"{unchecked}Something other than the photo server")
    proxy.up()
    stand.configure(**stand.server.put_only_user())
    assert verify(stand, "--repair").startswith(f"{unchecked}This key may not read the bucket.")
    assert not proxy.puts()


def test_it_shows_a_bar_and_does_not_pass_over_photos_that_were_never_stored(stand):
    assert "The records in" in stand.run("verify").stderr
    store(stand)
    stand.drop("new.jpg", photos.jpeg(9))
    exit_status, screen = on_terminal(stand.argv("verify"), stand.environment())
    assert (exit_status, "Verifying" in screen, "1 photo waiting" in screen) == (1, True, True)


def test_it_says_when_processed_holds_files_that_it_has_not_checked(stand):
    store(stand)
    assert "Not checked" not in verify(stand)
    for file in stand.state.glob("records.db*"):
        file.unlink()
    stand.run("run", "--once")
    assert "Not checked: 6 files in processed/ with no record." in verify(stand)


def test_a_repair_undoes_no_erasure_or_move_and_uses_the_logo_of_the_photo_s_time(stand, proxy):
    office = Office(stand.root / "office", stand.server, stand.bucket)
    stand.configure(LOW_WATERMARK=logo_file(stand.root, "red"))
    (erased, _), (deleted, _), (_, preview), *_ = store(stand)
    stand.configure(LOW_WATERMARK=logo_file(stand.root, "blue"))
    assert office.call("erase", erased, "--yes").returncode == 0
    assert office.call("event", "move", "", "smith").returncode == 0
    for name in (deleted, preview):
        stand.server.client.remove_object(stand.bucket, f"smith/{name}")

    proxy.seen.clear()
    proxy.set(s3_error(503, "SlowDown"), only="/office/")  # then it cannot know what was erased
    assert verify(stand, "--repair").startswith("Not verified") and not proxy.puts()
    proxy.set(None)
    assert ("--forget smith" in verify(stand), "--forget" in verify(stand, env={"EVENT": "smith"})) == (True, False)
    assert verify(stand, "--repair", "--forget", "smith").startswith("Verified: the bucket matches the records of 4")
    assert [each.path.rpartition("/smith/")[2] for each in proxy.puts()] == [preview]
    assert logo_on(stand.get(f"smith/{preview}").data) == "red"
    assert verify(stand).startswith("Verified: the bucket matches the records of 4")
