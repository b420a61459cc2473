"""The event and the origin that a stand gives a photo, when the network or its clock is against it."""

import json
import os
import threading
import time

import pytest

from stand_uploader.protocol import orders
from stand_uploader.protocol.bookings import DAY_S, Booking, Instruction, instruction_object
from stand_uploader.protocol.origin import Origin
from stand_uploader.protocol.photo import short_hash
from stand_uploader.stand.storage import calendar
from stand_uploader.stand.storage.state_dir import StateDir
from tests.support import photos
from tests.support.clocks import wrong_clock
from tests.support.office import Office
from tests.support.proxy import held_until, page, s3_error
from tests.support.screens import Screens
from tests.support.stand import sha256

ONE, TWO = (photos.jpeg(seed, size=(160, 120)) for seed in range(2))


def booking(event, starts_at, hours=4):
    return Booking(event=event, starts_at=starts_at, ends_at=starts_at + hours * 3600)


def instruct(stand, booked=None, ordered=()):
    office = Office(stand.root / "office", stand.server, stand.bucket)
    for number, order in enumerate(ordered, 1):
        office.put(orders.object_name("s1", number), orders.encode(order))
    office.put(instruction_object("s1"), Instruction(log_id="1", last_order=len(ordered), bookings=booked).encode())


def origin_in(stand, event):
    """Of the event's one photo. Its two objects must agree."""
    headers = [stand.get(name).headers for name in stand.objects(f"{event}/")]
    metadata = [{name.lower().removeprefix("x-amz-meta-"): each[name] for name in each} for each in headers]
    original, preview = map(Origin.from_metadata, metadata)
    assert original == preview
    return original


def cut_short(exchange):
    """The answer keeps the server's own headers, and its length fits what is left of it."""
    answer = exchange.answer
    exchange.answer = lambda status, body, headers: answer(
        status, body[:20], {**headers, "Content-Length": len(body[:20])}
    )
    exchange.forward()


def test_nothing_is_sent_until_the_office_s_word_has_really_been_read(stand, proxy):
    began = time.time()
    instruct(stand, (booking("jones", began - 3600),), [orders.EraseOrder({sha256(TWO): len(TWO)})])
    stand.configure(EVENT="last-week", HEARTBEAT_S=600, RETRY_MAX_DELAY_MS=50)
    stand.drop("erased.jpg", TWO)
    proxy.set(page(502), only="/office/")
    stand.start()
    stand.drop("tonight.jpg", ONE)
    stand.until_logged("photo detected", 2)
    for fault, only in [
        (page(502), "/office/"),
        (page(200), "/office/"),
        (cut_short, "/instruction.json"),
        (s3_error(503, "SlowDown"), "/orders/"),
        (cut_short, "/orders/"),
    ]:
        proxy.set(fault, only)
        before = len(proxy.seen)
        stand.until(lambda before=before, only=only: sum(only in each.path for each in proxy.seen[before:]) >= 5)
    assert proxy.puts("/s1-") == []

    proxy.up()
    stand.assert_delivered([ONE], "jones")
    assert len(proxy.puts("/s1-")) == 2
    origin = origin_in(stand, "jones")
    assert began - 5 < origin.arrived_at <= time.time() and not origin.chosen

    def beat():
        return json.loads(stand.get("status/s1.json").data)

    stand.until(lambda: stand.objects("status/") and beat()["last_photo_at"])
    assert began - 5 < beat()["last_photo_at"] < time.time() + 1
    assert beat()["machine"] == origin.machine != ""


def test_an_order_that_is_damaged_in_the_bucket_holds_up_no_upload_and_no_later_erasure(stand):
    instruct(stand, None, [orders.EraseOrder({sha256(data): len(data)}) for data in (b"other", TWO)])
    Office(stand.root / "office", stand.server, stand.bucket).put(orders.object_name("s1", 1), b'{"format": 1, "ki')
    stand.configure(HEARTBEAT_S=600)
    stand.drop("a.jpg", ONE)
    stand.drop("erased.jpg", TWO)
    stand.start()
    stand.assert_delivered([ONE])
    assert len(stand.objects("low/")) == 1
    stand.until_problem("order 1")
    stand.until(lambda: stand.objects("status/"))
    assert json.loads(stand.get("status/s1.json").data)["orders_done"] == 0


def test_a_stand_with_no_office_needs_only_to_put_even_behind_a_proxy_that_allows_nothing_else(stand, proxy):
    stand.configure(**stand.server.put_only_user())
    stand.drop("a.jpg", ONE)
    assert stand.run("run", "--once").returncode == 0
    proxy.set(lambda exchange: exchange.forward() if exchange.method == "PUT" else page(405)(exchange))
    stand.configure(EVENT="second", STATE_DIR=stand.root / "new-state")  # so that it does not know the time
    stand.drop("b.jpg", TWO)
    assert stand.run("run", "--once").returncode == 0
    stand.assert_in_bucket([ONE])
    stand.assert_in_bucket([TWO], "second")
    assert origin_in(stand, "second").arrived_at


@pytest.mark.needs("faketime")
def test_a_photo_made_during_a_restart_is_dated_by_the_measured_error_of_the_clock(stand):
    now = time.time()
    instruct(stand, (booking("last-week", now - 7 * DAY_S - 3600), booking("tonight", now - 3600)))
    stand.configure(HEARTBEAT_S=600)
    assert stand.run("run", "--once", under=wrong_clock("-7d")).returncode == 0
    made_at = time.time()
    os.utime(stand.drop("a.jpg", ONE), (0, made_at - 7 * DAY_S))
    assert stand.run("run", "--once", under=wrong_clock("-7d")).returncode == 0
    assert origin_in(stand, "tonight").arrived_at == pytest.approx(made_at, abs=10)

    os.utime(stand.drop("b.jpg", TWO), (0, time.time() - 7 * DAY_S))  # and then the clock is put right
    assert stand.run("run", "--once").returncode == 0
    assert origin_in(stand, "unsorted").arrived_after < time.time()
    assert stand.objects("last-week/") == []


def test_a_photo_shot_offline_stays_in_the_chosen_event_though_the_next_booking_has_begun(stand, proxy):
    jones = booking("jones", time.time() - 5 * 3600)
    stand.state.mkdir()
    calendar.save_instruction(StateDir(stand.state), Instruction(log_id="1", bookings=(jones,)))
    proxy.down()
    screens = Screens(stand, HEARTBEAT_S=600)
    screens.start()
    assert screens.post("/event/choose/jones", screens.token_on("/event/choose/jones")) == 303
    miller = booking("miller", time.time() + 0.1)
    instruct(stand, (jones, miller))
    stand.until(lambda: time.time() > miller.starts_at + 2)  # the server tells the time in whole seconds
    stand.drop("a.jpg", ONE)
    stand.until_logged("photo detected")
    proxy.up()
    stand.assert_delivered([ONE], "jones")
    origin = origin_in(stand, "jones")
    assert origin.chosen and origin.arrived_at == pytest.approx(miller.starts_at, abs=30)


def test_a_move_catches_a_photo_whose_original_is_on_its_way(stand, proxy):
    stand.configure(EVENT="smith", HEARTBEAT_S=0.2)
    proxy.set(held_until(released := threading.Event()), only="/smith/full/")
    stand.start()
    stand.drop("a.jpg", data := photos.jpeg())
    stand.until(lambda: stand.objects("smith/low/") and proxy.puts("/smith/full/"))
    photo = [short_hash(sha256(data))]
    instruct(stand, None, [orders.MoveOrder("smith", "brown", photo), orders.MoveOrder("brown", "jones", photo)])
    stand.until_logged("photo reassigned", 2)
    released.set()
    stand.assert_delivered([data], "jones")
    assert origin_in(stand, "jones").arrived_at
