"""Decisions in awkward circumstances: shared photos, stale listings, a deleted index, and an office of release 0.2."""

import json
import shutil
from unittest.mock import patch

import pytest
from minio.versioningconfig import VersioningConfig

from stand_uploader.office import erasing, reading, sorting
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.finding import Filter
from stand_uploader.office.reconcile import reconcile
from stand_uploader.office.reconcile.looking import look
from stand_uploader.office.reconcile.moving import Mover
from stand_uploader.protocol import layout
from stand_uploader.protocol.bookings import Instruction, instruction_object
from stand_uploader.protocol.photo import short_hash
from stand_uploader.protocol.series import Series
from stand_uploader.settings import Source
from tests.support import photos
from tests.support.office import HOUR_MS, Office, holders, logo_file, logo_on, photo_of
from tests.support.proxy import Proxy


@pytest.fixture
def office(tmp_path, minio):
    office = Office(tmp_path / "office", minio, minio.new_bucket())
    minio.client.set_bucket_versioning(office.bucket, VersioningConfig("Enabled"))
    return office


def opened(office):
    """It shares the commands' index, as a running `office` does."""
    with patch.dict("os.environ", office.environment(), clear=True):
        back_office = BackOffice(Source(office.env_file).office(), "a test")
    reading.catch_up(back_office)
    return back_office


def events_with(office, data):
    return sorted(name.partition("/")[0] for name, stored in office.versions() if stored == data)


def delete_in_console(office, *names):
    for name in names:
        office.server.client.remove_object(office.bucket, name)


def test_a_hold_or_a_move_leaves_the_same_photo_in_another_event_alone(office):
    for event in ("smith", "jones"):
        photo = office.put_photo(b"shared", event=event)
    office.succeed("event", "hold", "smith", photo.key)
    assert [office.events()[name]["held"] for name in ("smith", "jones")] == [1, 0]
    office.succeed("event", "move", "smith", "miller")
    office.succeed("event", "move", "miller", "brown")
    office.put(f"smith/low/{photo.key}", b"late preview")
    office.succeed("event", "list")
    assert (events_with(office, b"shared"), events_with(office, b"late preview")) == (["brown", "jones"], ["brown"])

    office.succeed("event", "erase", "brown", "--yes")
    assert "was erased in brown" in office.call("event", "move", "jones", "brown").stderr
    assert events_with(office, b"shared") == ["jones"]


def test_erasing_an_event_spares_a_photo_that_is_moved_out_while_it_asks(office):
    rescued, _ = (office.put_with_preview(data, event="smith") for data in (b"rescued", b"erased"))
    plan = erasing.plan_event(back_office := opened(office), "smith")
    office.succeed("event", "move", "smith", "jones", "--photo", rescued.key)
    erasing.confirm(back_office, plan)
    reconcile(back_office)
    assert (events_with(office, b"rescued"), events_with(office, b"erased")) == (["jones"], [])


def test_an_erasure_reaches_the_old_versions_and_exported_files_of_photos_deleted_in_the_console(office, tmp_path):
    first, second, withdrawn = (office.put_photo(b"secret %d" % each, event="smith") for each in range(3))
    office.put("smith/full/by-hand.jpg", b"secret by hand")
    export = "export", tmp_path / "album", "--event", "smith"
    office.succeed(*export)
    delete_in_console(office, first.full_object, second.full_object, withdrawn.full_object, "smith/full/by-hand.jpg")
    office.put(layout.withdrawal_of("s1", short_hash(withdrawn.sha256)), b"{}")
    assert office.call(*export).stderr.count("If that was meant, run `erase`") == 3
    office.succeed("erase", first.stem[-6:], "--yes")
    assert (events_with(office, b"secret 0"), events_with(office, b"secret 1")) == ([], ["smith"])
    office.succeed("event", "erase", "smith", "--yes")
    office.succeed(*export)
    assert ([name for name, data in office.versions() if b"secret" in data], holders(b"secret", export[1])) == ([], [])


@pytest.mark.parametrize("has_heartbeat", [False, True])
def test_a_withdrawn_photo_that_was_deleted_in_the_console_is_erased_on_request(office, has_heartbeat):
    photo = office.put_with_preview(b"secret", event="smith")
    if has_heartbeat:
        office.send_heartbeat("s1", event="smith")
    office.put(layout.withdrawal_of("s1", short_hash(photo.sha256)), b"{}")
    delete_in_console(office, photo.full_object, photo.low_object)
    office.succeed("erase", "--requested", "--yes")
    assert [name for name, data in office.versions() if b"secret" in data] == []


def test_erasing_an_event_names_no_unfinished_upload_of_another_bucket(office):
    own, foreign = office.put_with_preview(b"own", event="smith"), photo_of(b"foreign", event="smith")
    office.server.client._create_multipart_upload(office.server.new_bucket(), foreign.full_object, {})
    assert [each.key for each in erasing.plan_event(opened(office), "smith").erasure.photos] == [own.key]


def test_a_camera_s_name_that_looks_like_another_photo_s_number_erases_neither(office):
    other = office.put_photo(b"other")
    office.put_photo(b"meant", name := f"20270619-{other.stem[-6:]}.jpg")
    assert "fits more than one photo" in office.call("erase", name, "--yes").stderr


def test_nothing_that_a_stand_writes_holds_up_an_erasure(office):
    photo, page = office.put_with_preview(b"secret"), Series("s1", "t" * 22)
    for name in (page.preview(photo.stem), f"{page.folder}{photo.stem}.\x01", f"pieces/v1/s1/\x02/{photo.stem}.part"):
        office.put(name, b"secret")
    office.put(f"{page.folder}series.json", b'{"version": 1, "photos": [], "removed": 0, "coming": "many"}')
    office.succeed("erase", page.link("https://photos.example/guests/index.html", None), "--yes")
    listed = opened(office).objects.listing("", versions=True)
    assert [each.name for each in listed if photo.stem in each.name] == []


def test_a_move_goes_ahead_without_a_logo_that_the_bucket_has_lost(office, tmp_path):
    photo = office.put_photo(photos.jpeg(), event="unsorted")
    office.put(photo.low_object, photos.jpeg(), photo.metadata)
    office.book("smith", "s1", -1, 1, "--logo", logo_file(tmp_path, "red"))
    delete_in_console(office, *office.objects("office/v1/logos/"))
    office.succeed("event", "move", "unsorted", "smith")
    assert (office.objects("unsorted/"), logo_on(office.get(f"smith/low/{photo.key}").data)) == ([], None)


def test_a_slow_listing_takes_nothing_newer_out_of_the_index(office):
    def store_and_read_meanwhile(exchange):
        proxy.set(None)
        office.put_photo(b"new", event="smith")
        reading.read_event(back_office, "smith")
        exchange.answer(200, b"<ListBucketResult/>")

    with Proxy(office.server.port) as proxy:
        office.configure(MINIO_ENDPOINT=proxy.url)
        back_office = opened(office)
        proxy.set(store_and_read_meanwhile, only="prefix=smith%2Ffull")
        reading.read_event(back_office, "smith")
    assert len(back_office.index.photos.of_event("smith")) == 1


def test_a_move_deletes_only_what_it_has_copied(office):
    office.put_with_preview(b"original", event="smith")
    back_office = opened(office)
    sorting.move(back_office, "smith", "jones", sorting.choose(back_office, "smith", (), Filter()))
    found = look(back_office)
    # The index, which other threads write to, need not agree with the listing.
    found.photos = [each._replace(photo=each.photo._replace(original=None)) for each in found.photos]
    mover = Mover(back_office, found)
    mover.copy()
    mover.delete_sources()
    assert events_with(office, b"original") == ["smith"]


def test_a_move_that_another_office_finishes_first_is_no_error(office):
    office.put_with_preview(b"original", event="smith")
    back_office = opened(office)
    sorting.move(back_office, "smith", "jones", sorting.choose(back_office, "smith", (), Filter()))
    mover = Mover(back_office, look(back_office))
    office.succeed("event", "list")
    mover.copy()
    assert events_with(office, b"original") == ["jones"]


def test_an_index_that_is_deleted_during_a_decision_forgets_no_earlier_one(office):
    def delete_the_index(exchange):
        proxy.set(None)
        shutil.rmtree(next(office.root.glob("cache/*/*")))
        exchange.forward()

    with Proxy(office.server.port) as proxy:
        office.configure(MINIO_ENDPOINT=proxy.url)
        office.book("smith", "s1", 0, 1)
        photo = office.put_photo(b"held back", event="jones")
        proxy.set(delete_the_index, only="/decisions/")
        office.call("event", "hold", "jones", photo.key)
        events = office.events()
    assert (events["smith"]["booked"], events["jones"]["held"]) == (True, 1)


def test_an_office_of_release_2_is_followed_until_the_first_decision_and_then_shut_out(office):
    def book_as_release_2(*names):
        look = {"title": "", "language": "", "logo": "", "guests_get": "previews", "stands": ["s1"]}
        events = [look | {"event": name, "starts_at": len(name), "ends_at": len(name) + 1} for name in names]
        office.put(bookings, json.dumps({"format": 1, "events": events}).encode())

    bookings = "office/v1/bookings.json"
    book_as_release_2("cancelled", "kept")
    assert office.events().keys() == {"cancelled", "kept", "unsorted"}
    book_as_release_2("kept", "added")
    photo = office.put_photo(b"secret", event="other")
    record = {"format": 1, "photos": [f"s1/{short_hash(photo.sha256)}"], "keys": [photo.key], "folders": []}
    office.put("office/v1/erased/a.json", json.dumps(record).encode())
    assert (office.events().keys(), events_with(office, b"secret")) == ({"kept", "added", "unsorted"}, [])

    office.book("smith", "s1", 0, 1)
    assert json.loads(office.get(bookings).data)["format"] == 2
    shutil.rmtree(office.root / "cache")
    office.fleet()
    sent = Instruction.decode(office.get(instruction_object("s1")).data)
    assert [each.event for each in sent.bookings] == ["kept", "added", "smith"]


def test_the_office_is_told_of_held_photos_that_an_export_lacks_or_a_cancellation_releases(office, tmp_path):
    now_ms = int(office.opened.timestamp() * 1000)
    office.book("smith", "s1", -4, -2)
    office.book("jones", "s1", -2, 1)
    office.put_photo(b"jones's", event="jones", taken_ms=now_ms - HOUR_MS)
    held = office.put_photo(b"held", event="smith", taken_ms=now_ms - HOUR_MS)
    said = office.call("export", tmp_path / "album", "--event", "jones").stderr
    assert f"event move smith jones --photo {held.stem[-6:]}" in said
    assert "now takes 1 held photo" in office.call("event", "cancel", "smith").stderr


@pytest.mark.slow
def test_an_access_key_that_may_only_list_and_read_runs_the_commands_that_change_nothing(office, tmp_path):
    _, erased, withdrawn = (office.put_with_preview(data, event="smith") for data in (b"1", b"2", b"3"))
    office.succeed("erase", erased.key, "--yes")
    office.put_with_preview(b"2", event="smith")  # work that this access key cannot do
    office.send_heartbeat("s1", withdrawn=[short_hash(withdrawn.sha256)], withdrawn_count=1)
    reader = Office(tmp_path / "reader", office.server, office.bucket)
    reader.configure(**office.server.new_user(office.bucket, "s3:ListBucket", "s3:GetObject"))
    assert (reader.fleet()["s1"]["flags"], reader.events()["smith"]["photos"]) == (["withdrawn"], 2)
    result = reader.call("export", tmp_path / "album", "--event", "smith")
    assert (result.returncode, result.stderr) == (0, "")
    assert [path.read_bytes() for path in (tmp_path / "album").glob("*.jpg")] == [b"1"]
