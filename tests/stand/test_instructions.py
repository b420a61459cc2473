"""A stand that follows the office: its instruction, and orders to move and erase."""

import json
import threading

import pytest

from stand_uploader.protocol import orders
from stand_uploader.protocol.bookings import instruction_object
from tests.support import photos
from tests.support.office import Office, holders, logo_file, logo_on, number_of
from tests.support.proxy import held_until, page, s3_error
from tests.support.screens import preview_of


@pytest.fixture
def office(stand):
    stand.configure(HEARTBEAT_S=0.3)
    return Office(stand.root / "office", stand.server, stand.bucket)


def test_an_unchanged_instruction_costs_one_small_request_and_a_bad_one_changes_nothing(stand, proxy, office):
    office.book("smith", "s1", -1, 1, "--logo", logo_file(stand.root, "red"))
    stand.configure(EVENT="stale", LOW_WATERMARK=logo_file(stand.root, "blue"))
    stand.start()
    office.until_followed(stand)
    proxy.seen.clear()
    stand.until(lambda: len(proxy.puts("/status/")) >= 3)
    reads = [each.status for each in proxy.seen if "/office/" in each.path and each.status]
    assert set(reads) == {304} and len(reads) <= len(proxy.puts("/status/")) + 1

    sound = json.loads(office.get(instruction_object("s1")).data)
    [booking] = sound["bookings"]
    office.put(orders.object_name("s1", 1), b'{"format": 1, "kind": "erase", "photos": {"../../stand.env": 1}}')
    for changes, words in [
        ({"format": 2, "bookings": []}, "format is unknown"),
        ({"bookings": [], "padding": "x" * 10**7}, "larger than"),
        ({"bookings": [booking | {"event": "../guests"}]}, "bookings is wrong"),
        ({"last_order": 1}, "other than a hash"),
    ]:
        office.put(instruction_object("s1"), json.dumps(sound | changes).encode())
        stand.until(lambda words=words: words in stand.get("status/s1.json").data.decode())
    proxy.set(lambda exchange: exchange.reset(), only="/office/")  # nor does one that cannot be fetched
    stand.drop("a.jpg", data := photos.jpeg())
    stand.assert_delivered([data], "smith")
    assert logo_on(preview_of(stand, "a.jpg", "smith")) == "red"
    assert stand.get(*stand.objects("smith/full/")).headers["x-amz-meta-booked"] == "true"


def test_the_first_heartbeat_already_tells_the_booked_event_and_each_change_follows_soon(stand, proxy, office):
    office.book("smith", "s1", -1, 1)
    stand.configure(HEARTBEAT_S=600)
    proxy.set(held_until(released := threading.Event()), only="/full/")
    stand.drop("a.jpg", photos.jpeg())
    stand.start()
    stand.until(lambda: stand.objects("status/"))
    assert office.fleet()["s1"].items() >= {"event": "smith", "received": True, "flags": []}.items()

    def heartbeat():
        return json.loads(stand.get("status/s1.json").data)

    stand.until(lambda: heartbeat()["log_id"])  # it has caught up with the office's orders
    released.set()
    stand.until(lambda: heartbeat()["safe_to_pack_up"])


def test_an_idle_stand_announces_fewer_heartbeats_until_a_photo_or_a_booking_comes(stand, proxy, office):
    def announces(interval_s):
        return stand.until(lambda: json.loads(stand.get("status/s1.json").data)["interval_s"] == interval_s)

    stand.configure(HEARTBEAT_S=0.125)
    proxy.set(held_until(released := threading.Event()), only="/full/")
    stand.start()
    stand.until(lambda: stand.objects("status/"))
    assert announces(0.375)
    assert len(proxy.puts("/status/")) > 15
    stand.drop("a.jpg", photos.jpeg())
    assert announces(0.125)
    released.set()
    assert announces(0.375)
    office.book("smith", "s1", -1, 1)
    assert announces(0.125)


def test_a_logo_that_the_network_does_not_let_through_holds_up_no_photo_for_long(stand, proxy, office):
    office.book("smith", "s1", -1, 1, "--logo", logo_file(stand.root, "red"))
    proxy.set(page(403), only="/logos/")
    stand.start()
    stand.drop("a.jpg", data := photos.jpeg())
    stand.assert_delivered([data], "smith")
    stand.until_problem("logo cannot be downloaded")
    proxy.set(None)
    office.until_followed(stand)


def test_a_key_that_may_not_read_instructions_works_as_before(stand, office):
    office.book("smith", "s1", -1, 1)
    stand.configure(EVENT="own", **stand.server.put_only_user())
    stand.drop("a.jpg", data := photos.jpeg())
    assert stand.run("run", "--once").returncode == 0
    stand.assert_in_bucket([data], "own")
    assert "x-amz-meta-booked" not in stand.get(*stand.objects("own/full/")).headers
    assert not stand.logged("problem")


def test_a_stand_that_was_off_sends_nothing_erased_and_follows_a_move(stand, proxy, office):
    stored, waiting, kept, moved = (photos.jpeg(seed) for seed in range(4))
    (kept_folder := stand.root / "kept").mkdir()
    stand.configure(EVENT="smith", WATCH2_DIR=kept_folder, WATCH2_KEEP="true")
    stand.start()
    stand.drop("stored.jpg", stored)
    stand.drop("kept.jpg", kept, kept_folder)
    stand.until_logged("photo stored", 2)
    proxy.set(s3_error(503, "SlowDown"), only="/full/")
    stand.drop("waiting.jpg", waiting)
    stand.drop("moved.jpg", moved)
    stand.until(lambda: len(stand.objects("smith/low/")) == 4)
    stand.kill()
    stand.drop("2025/renamed.bak", stored, stand.processed)
    stand.drop("same-size.jpg", other := stored[:-3] + b"abc", stand.processed)

    office.book("jones", "s2", -1, 1)
    assert "Stand s1 has yet to delete" in office.succeed("erase", *map(number_of, (stored, waiting, kept)), "--yes")
    office.succeed("event", "move", "smith", "jones")
    proxy.set(None)
    stand.start()
    office.until_followed(stand)
    stand.assert_in_bucket([moved], "jones")
    assert stand.objects("smith/") == []
    assert [holders(data, stand.root) for data in (stored, waiting, kept)] == [[], [], ["kept/kept.jpg"]]
    assert (stand.processed / "same-size.jpg").read_bytes() == other
    stand.until_problem("kept.jpg")
    stand.until(lambda: "erased-kept" in office.fleet()["s1"]["flags"])

    (kept_folder / "kept.jpg").unlink()
    stand.until(lambda: not office.fleet()["s1"]["erased_files_kept"])
    assert stand.run("verify", "--repair").returncode == 0

    killed_run = office.fleet()["s1"]["run_id"]
    stand.kill()
    for file in stand.state.glob("records.db*"):
        file.unlink()
    again = stand.drop("again.jpg", stored)
    stand.start()
    stand.until(lambda: not again.exists() and not holders(stored, stand.root))
    office.until_fleet_shows(stand, lambda row: row["run_id"] != killed_run and not row["orders_left"])
    assert "Stand s1 has deleted its copies" in office.succeed("erase", number_of(stored))
    assert len(stand.objects("jones/") + stand.objects("smith/")) == 2


def test_a_failed_photo_is_erased_and_so_are_bytes_that_another_stand_had_too(stand, proxy, office):
    failed, shared = photos.jpeg(1), photos.jpeg(2)
    stand.configure(EVENT="smith")
    stand.start()
    stand.drop("shared.jpg", shared)
    stand.until_logged("photo stored")
    proxy.set(s3_error(403, "AccessDenied"), only="/full/")
    stand.drop("failed.jpg", failed)
    stand.until(lambda: (stand.failed / "failed.jpg").exists() and stand.objects("status/"))
    stand.until(lambda: not any("/low/" in each.path for each in list(proxy.in_flight)))

    office.call("erase", stand.logged("photo detected")[-1]["key"], "--yes")  # its preview may not have been sent
    office.succeed("erase", office.put_with_preview(shared, event="jones", stand_id="s2").key, "--yes")
    office.until_followed(stand)
    assert (holders(failed, stand.root), holders(shared, stand.root), stand.reasons()) == ([], [], {})
    assert stand.objects("smith/") + stand.objects("jones/") == []
    assert "withdrawn" not in office.fleet()["s1"]["flags"]
    assert "not final" not in office.succeed("erase", number_of(failed))


@pytest.mark.slow
def test_a_photo_that_is_stored_just_after_its_erasure_is_never_exported_and_goes_too(stand, proxy, office):
    is_erased, hears = threading.Event(), threading.Event()

    def network(exchange):
        if "/office/" in exchange.path and not hears.is_set():
            return s3_error(404, "NoSuchKey")(exchange)
        if "/full/" in exchange.path and not is_erased.is_set():
            return s3_error(503, "SlowDown")(exchange)
        return exchange.forward()

    proxy.set(network)
    stand.start()
    stand.drop("a.jpg", data := photos.jpeg())
    stand.until(lambda: stand.objects("low/"))
    office.succeed("erase", number_of(data), "--yes")
    is_erased.set()
    stand.until_logged("photo stored")
    assert office.call("export", stand.root / "album").returncode == 1 and not holders(data, stand.root / "album")

    office.succeed("erase", "--requested", "--yes")
    assert stand.objects("full/") == []
    hears.set()
    office.until_followed(stand)
    assert not holders(data, stand.root)
