"""A withdrawal, an erasure or a change of rights holds from the moment that it is confirmed."""

import json
import os
import threading
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest

from tests.support import disks, media, photos
from tests.support.booth import handed_over, started, stored_bytes
from tests.support.guests import age, beside, manifest, until_listed
from tests.support.office import HOUR_MS, NOON_MS, holders, number_of
from tests.support.proxy import Exchange, Proxy, held_until, page, s3_error
from tests.support.stand import Stand

DELETED = "s1 has deleted its copies"


def refuses_writes(exchange):
    (s3_error(503, "SlowDown") if exchange.method == "PUT" else Exchange.forward)(exchange)


@pytest.mark.slow
def test_the_page_is_not_green_until_the_bucket_has_every_withdrawal(stand, proxy, office, booth):
    stand.configure(HEARTBEAT_S=60)
    office.book("smith", "s1", -1, 1)
    booth.start()
    kept, *withdrawn = (booth.shoot(f"{number}.jpg") for number in range(5))
    stand.until_logged("guest page published", 5)
    booth.until_status(stored=5, safe_to_pack_up=True)

    proxy.set(refuses_writes, only="/office/")
    for shot in withdrawn:
        booth.withdraw(shot)
    for shot in withdrawn:
        stand.until(lambda shot=shot: not manifest(shot.link)["photos"])
    assert (stand.status()["safe_to_pack_up"], booth.is_green()) == (False, False)
    proxy.set(None)
    stand.until(booth.is_green)
    stand.kill()
    assert handed_over(office, "smith") == {kept.data}


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["no heartbeats", "damaged records", "a retired stand"])
def test_a_withdrawn_photo_is_never_exported(stand, proxy, office, booth, mishap):
    stand.configure(EVENT="smith", HEARTBEAT_S=None if mishap == "no heartbeats" else 0.5)
    kept, withdrawn = map(booth.start().shoot_and_store, ("kept.jpg", "withdrawn.jpg"))
    if mishap == "damaged records":
        proxy.down()
    booth.withdraw(withdrawn)
    if mishap == "damaged records":
        stand.kill()
        for path in stand.state.glob("records.db*"):
            path.write_bytes(b"damaged" * 1000)
        proxy.up()
        booth.start()
    stand.until_status(safe_to_pack_up=True)
    assert stand.stop() == 0
    if mishap == "a retired stand":
        stand.server.client.remove_object(stand.bucket, "status/s1.json")

    assert handed_over(office, "smith") == {kept.data}
    office.succeed("erase", "--requested", "--yes")
    assert withdrawn.data not in stored_bytes(office)


@pytest.mark.slow
@pytest.mark.needs("root")
def test_a_photo_that_is_withdrawn_on_a_full_disk_leaves_its_page_or_the_stand_is_not_safe(stand, office, booth):
    with disks.tmpfs(stand.root / "card") as card:
        stand.configure(EVENT="smith", STATE_DIR=card / "state")
        shot = booth.start().shoot_and_store("a.jpg")
        for number in range(3):  # the stand keeps some space in reserve, which these photos use up
            disks.fill(card)
            stand.drop(f"{number}.jpg", photos.jpeg(number, (64, 48)))
            stand.until_logged("photo stored", number + 2)
        disks.fill(card).unlink()
        age(stand, 0)  # the page is complete, so the stand has to note that it changes again
        filler = disks.fill(card)
        booth.withdraw(shot)

        def has_left_while_never_safe_before():
            is_safe = stand.status()["safe_to_pack_up"]
            has_left = not manifest(shot.link)["photos"] and shot.data not in handed_over(office, "smith")
            assert has_left or not is_safe
            return has_left

        still_full_at = time.monotonic() + 10
        stand.until(
            lambda: disks.fill(card) and (has_left_while_never_safe_before() or time.monotonic() > still_full_at)
        )
        filler.unlink()
        stand.until(has_left_while_never_safe_before)
        stand.kill()


def test_an_original_that_arrives_after_its_page_was_erased_is_not_offered_and_goes(stand, proxy, office, booth):
    stand.configure(HEARTBEAT_S=60)
    office.book("smith", "s1", -1, 1, "--guests-get", "originals")
    proxy.set(held_until(released := threading.Event()), only="/full/")
    shot = booth.start().shoot("a.jpg")
    until_listed(stand, shot.link, 1)
    assert shot.key[:-4] in office.call("erase", shot.link, "--yes").stdout
    released.set()
    booth.until_status(safe_to_pack_up=True)
    assert stand.stop() == 0

    assert (manifest(shot.link)["photos"], proxy.puts(".original.")) == ([], [])
    assert handed_over(office, "smith") == set()
    assert [name for name, _ in office.versions() if shot.key[:-4] in name] == []


def test_a_photo_that_is_moved_while_erase_waits_for_its_answer_is_erased(bare_office):
    office = bare_office
    photo = office.put_with_preview(b"secret", event="smith")
    with started(office, "erase", photo.key) as erase:
        shown = b""
        while b"?" not in shown:
            shown += (more := os.read(erase.stdout.fileno(), 4096))
            assert more, shown
        office.succeed("event", "move", "smith", "jones")
        assert len(office.objects("jones/")) == 2
        shown += erase.communicate(b"y\n")[0]
    assert erase.returncode == 0, shown
    assert [data for data in stored_bytes(office) if b"secret" in data] == []


@pytest.mark.slow
def test_erasing_an_event_takes_the_parts_of_a_video_whose_stand_was_killed(stand, proxy, office):
    def lets_the_first_megabytes_through(exchange):
        if exchange.size > 6 * 2**20:
            return page(413)(exchange)
        is_enough = sum(each.size for each in proxy.puts() if each.status == 200) > 6 * 2**20
        return (page(503) if is_enough and exchange.size > 10_000 else Exchange.forward)(exchange)

    def unfinished():
        names = {urlsplit(each.path).path.split("/", 2)[2] for each in proxy.seen if "uploadId" in each.path}
        client = stand.server.client
        return [name for name in names if client._list_multipart_uploads(stand.bucket, prefix=name).uploads]

    stand.configure(HEARTBEAT_S=0.5, WATCH_EXTENSIONS="jpg,mp4")
    office.book("smith", "s1", -1, 1)
    proxy.set(lets_the_first_megabytes_through)
    stand.start()
    stand.drop("a.mp4", media.mp4(os.urandom(40 * 2**20)))
    stand.until(lambda: 503 in [each.status for each in proxy.seen] and "smith/full/" in str(unfinished()))
    stand.kill()

    office.call("event", "erase", "smith", "--yes")
    assert (unfinished(), stand.objects("pieces/v1/"), stand.objects("smith/")) == ([], [], [])


@pytest.mark.slow
def test_a_stand_says_that_it_has_deleted_a_photo_only_once_no_state_folder_has_a_copy(stand, proxy, office):
    stand.configure(EVENT="smith", HEARTBEAT_S=0.5)
    proxy.set(s3_error(503, "SlowDown"), only="/full/")
    stand.start()
    source = stand.drop("a.jpg", data := photos.jpeg())
    stand.until(lambda: stand.objects("smith/low/") and any(name.endswith(".copy") for name in stand.copies()))
    stand.kill()
    source.unlink()
    proxy.set(None)
    assert DELETED not in office.call("erase", number_of(data), "--yes").stdout

    def is_said_to_be_deleted():
        is_said = DELETED in office.call("erase", number_of(data), "--yes").stdout
        assert not (is_said and holders(data, stand.root))
        return is_said

    earlier = stand.state
    stand.configure(STATE_DIR=stand.root / "new-state")
    stand.start(wait=False)
    stand.until(lambda: stand.process.poll() is not None or is_said_to_be_deleted())
    if stand.process.poll() is not None:  # it will not start until the earlier folder is empty
        assert str(earlier) in stand.log()
        stand.configure(STATE_DIR=earlier)
        stand.start()
        stand.until(is_said_to_be_deleted)


@pytest.mark.slow
def test_the_replacement_of_a_stolen_stand_cannot_confirm_an_erasure_for_it(stand, office):
    stand.configure(EVENT="smith", HEARTBEAT_S=0.5)
    stand.start()
    stand.drop("a.jpg", data := photos.jpeg())
    stand.until(lambda: stand.logged("photo stored") and stand.objects("status/"))
    stand.kill()

    (root := stand.root / "replacement").mkdir()
    with Stand(root, stand.server, stand.bucket, EVENT="smith", HEARTBEAT_S=0.5) as replacement:
        replacement.start()
        office.succeed("erase", number_of(data), "--yes")
        office.until_followed(replacement)
    said = office.call("erase", number_of(data), "--yes")
    assert (DELETED in said.stdout, "earlier machine" in said.stdout + said.stderr) == (False, True)


@pytest.mark.slow
def test_the_office_takes_originals_off_guests_pages_while_the_stand_is_off(stand, office, booth):
    office.book("smith", "s1", -1, 1, "--guests-get", "originals")
    shot = booth.start().shoot_and_store("a.jpg")
    original = shot.key.replace(".jpg", ".original.jpg")
    stand.until(lambda: manifest(shot.link)["photos"][0]["original"])
    stand.kill()
    assert beside(shot.link, original).data == shot.data

    office.succeed("event", "edit", "smith", "--guests-get", "previews")
    shown = manifest(shot.link)
    assert (shown["originals"], [each["original"] for each in shown["photos"]]) == (False, [None])
    assert [name for name, data in office.versions() if data == shot.data] == [f"smith/full/{shot.key}"]


def test_a_retouched_file_whose_photo_is_moved_is_kept_outside_the_client_s_folder(bare_office):
    office, moved, stays = bare_office, photos.jpeg(1, (64, 48)), photos.jpeg(2, (64, 48))
    photo = office.put_with_preview(moved, event="smith")
    office.put_with_preview(stays, event="smith")
    assert handed_over(office, "smith") == {moved, stays}
    [file] = (folder := office.root / "export of smith").glob(f"*{number_of(moved)}*.jpg")
    file.write_bytes(retouched := photos.jpeg(3, (64, 48)))

    office.succeed("event", "move", "smith", "jones", "--photo", photo.key)
    assert handed_over(office, "smith") == {stays}
    assert (holders(retouched, folder), len(holders(retouched, office.root))) == ([], 1)


def test_a_booked_stand_that_is_silent_all_evening_is_missing(bare_office):
    office = bare_office
    office.send_heartbeat("s1", stopped=True, machine="a")
    begins = datetime.now(UTC) + timedelta(seconds=2)
    times = "--from", begins.isoformat(), "--until", (begins + timedelta(hours=5)).isoformat()
    office.succeed("event", "add", "smith", "--stands", "s1", *times)
    office.until(lambda: time.time() > begins.timestamp() + 1)

    fleet = office.until(lambda: "missing" in (said := office.call("fleet", "--json")).stdout and said, timeout=10)
    assert (fleet.returncode, "missing" in json.loads(fleet.stdout)[0]["flags"]) == (1, True)
    export = office.call("export", office.root / "album", "--event", "smith")
    assert (export.returncode, "missing" in export.stdout + export.stderr) == (1, True)
    typo = office.call("export", office.root / "typo", "--event", "smyth")
    assert (typo.returncode, "missing" in typo.stdout + typo.stderr) == (1, False)


@pytest.mark.slow
def test_a_command_s_requests_do_not_grow_with_earlier_events_and_erasures(bare_office):
    office = bare_office

    def add_history(days):
        for day in days:
            office.book(name := f"client-{day}", "s1", -24 * day, -24 * day + 5)
            taken_ms = int(office.opened.timestamp() * 1000) - (24 * day - 1) * HOUR_MS
            _, erased = (office.put_with_preview(b"%d %d" % (day, n), event=name, taken_ms=taken_ms) for n in (0, 1))
            office.succeed("erase", erased.key, "--yes")

    def requests(seed):
        by_key, by_number = (office.put_with_preview(b"%d/%d" % (seed, n), event="smith") for n in (0, 1))
        office.events()  # the index is warm
        counts = []
        for command in (
            ("event", "list"),
            ("erase", by_key.key, "--yes"),
            ("erase", by_number.stem[-6:], "--yes"),
            ("export", office.root / f"album-{seed}", "--event", "smith"),
        ):
            proxy.seen.clear()
            office.succeed(*command)
            counts.append(len(proxy.seen))
        return counts

    with Proxy(office.server.port) as proxy:
        office.configure(MINIO_ENDPOINT=proxy.url)
        office.put_with_preview(photos.jpeg(1, (64, 48)), event="smith", taken_ms=NOON_MS)
        add_history(range(10, 20))  # a command also lists up to ten folders in turn
        early = requests(1)
        add_history(range(20, 30))
        late = requests(2)
    assert all(after <= before + 3 for before, after in zip(early, late, strict=True)), (early, late)
