import pytest

from tests.support import photos
from tests.support.proxy import s3_error
from tests.support.stand import files

NOT_A_PICTURE = b"This is not a picture."


@pytest.fixture(autouse=True)
def quick_judgement(stand):
    stand.configure(READY_TIMEOUT_S=0.1)


def test_with_no_service_it_sends_refused_photos_to_their_own_event(stand):
    shots = [photos.jpeg(seed) for seed in range(3)]
    for number, data in enumerate(shots):
        stand.drop(f"{number}.jpg", data)
    stand.configure(EVENT="smith", MINIO_SECRET_KEY="not-the-secret")
    assert "3 photos failed" in stand.run("run", "--once").stdout

    result = stand.run("retry")
    assert (result.returncode, result.stdout.splitlines()[0]) == (
        1,
        "Not all stored: 0 stored, 3 failed again, 0 waiting.",
    )
    assert result.stdout.splitlines()[1].startswith("Check MINIO_ACCESS_KEY")

    stand.configure(EVENT="jones", MINIO_SECRET_KEY=stand.server.secret_key)
    result = stand.run("retry")
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "Stored 3 photos.")
    stand.assert_delivered(shots, event="smith")


def test_beside_the_service_a_mended_file_is_stored_and_a_bad_one_fails_again(stand):
    stand.drop("mended.jpg", NOT_A_PICTURE)
    stand.drop("bad\x1b.jpg", NOT_A_PICTURE * 2)
    stand.start()
    stand.until_logged("moved to failed", 2)
    stand.drop("mended.jpg", photos.jpeg(), stand.failed)

    result = stand.run("retry")
    assert (result.returncode, result.stdout.splitlines()[0]) == (
        1,
        "Not all stored: 1 stored, 1 failed again, 0 waiting.",
    )
    assert "Failed: bad\\x1b.jpg: " in result.stdout
    assert "--dismiss NAME" in result.stdout
    stand.assert_in_bucket([photos.jpeg()])

    assert stand.run("retry", "--dismiss", "bad\\x1b.jpg").returncode == 0
    stand.until_status(failed=0, safe_to_pack_up=True)
    assert files(stand.failed)["bad\x1b.jpg"] == NOT_A_PICTURE * 2


def test_names_choose_and_a_dismissed_photo_goes_only_by_name(stand):
    for seed, name in enumerate(("a.jpg", "camera/b.jpg")):
        stand.drop(name, photos.jpeg(seed), stand.failed)
    stand.configure(WATCH_RECURSIVE="true")
    result = stand.run("retry", "--dismiss", "a.jpg", "typo.jpg")
    assert (result.returncode, result.stderr.splitlines()[0]) == (1, "No failed photo is called typo.jpg.")
    assert stand.reasons() == {}

    stand.run("retry", "--dismiss", "b.jpg")
    assert stand.run("retry").stdout.startswith("Stored 1 photo.")
    stand.assert_in_bucket([photos.jpeg(0)])
    assert stand.run("retry").stdout.startswith("There are no failed photos.")
    assert stand.run("retry", "camera/b.jpg").stdout.startswith("Stored 1 photo.")
    stand.assert_delivered([photos.jpeg(0), photos.jpeg(1)])


def test_in_an_outage_it_says_that_the_photo_waits_and_a_kept_folder_stays_as_it_is(stand, proxy):
    proxy.set(s3_error(403, "AccessDenied"))
    stand.configure(WATCH_KEEP="true")
    stand.drop("a.jpg", photos.jpeg())
    stand.start()
    stand.until_logged("failed, left in place")
    proxy.down()
    result = stand.run("retry")
    assert (result.returncode, result.stdout.splitlines()[0]) == (
        1,
        "Not all stored: 0 stored, 0 failed again, 1 waiting.",
    )
    proxy.up()
    stand.until_status(safe_to_pack_up=True)
    stand.assert_in_bucket([photos.jpeg()])
    assert list(files(stand.inbox)) == ["a.jpg"]


def test_a_missing_folder_is_not_passed_off_as_having_no_failures(stand):
    stand.configure(WATCH2_DIR="unplugged")
    stand.run("run", "--once")
    result = stand.run("retry")
    assert (result.returncode, "unplugged cannot be read" in result.stdout) == (1, True)


def test_dismissing_says_when_it_gives_up_sound_photos(stand):
    stand.drop("sound.jpg", photos.jpeg())
    stand.drop("broken.jpg", NOT_A_PICTURE)
    stand.configure(MINIO_SECRET_KEY="not-the-secret")
    assert "--dismiss NAME" in stand.run("run", "--once").stdout
    assert "That includes 1 sound photo that the server refused" in stand.run("retry", "--dismiss").stdout
