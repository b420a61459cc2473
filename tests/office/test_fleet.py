import json
import re
import threading
from dataclasses import asdict, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stand_uploader import __version__
from stand_uploader.cli.fleet import describe
from stand_uploader.office.fleet import Stand as Row
from stand_uploader.office.schedule import Schedule
from stand_uploader.protocol.bookings import Instruction, instruction_object
from stand_uploader.protocol.heartbeat import Heartbeat
from stand_uploader.stand.tasks.heartbeat import CloneDetector
from tests.support import photos
from tests.support.clocks import wrong_clock
from tests.support.office import BEAT, Office
from tests.support.proxy import Proxy, held_until, page, s3_error
from tests.support.rigged import rigged
from tests.support.stand import Stand


@pytest.fixture
def office(stand):
    return Office(stand.root / "office", stand.server, stand.bucket)


def until_beat(stand, **wanted):
    def beat():
        return json.loads(stand.get("status/s1.json").data) if stand.objects("status/") else {}

    return stand.until(lambda: (found := beat()).items() >= wanted.items() and found)


def test_the_office_sees_a_backlog_then_its_end_at_once_then_the_last_heartbeat(stand, proxy, office):
    stand.configure(HEARTBEAT_S=600, EVENT="smith")
    proxy.set(held_until(released := threading.Event()), only="/full/")
    stand.drop("a.jpg", photos.jpeg())
    stand.start(under=rigged("with_seconds", "tasks.heartbeat.LAST_BEAT_S", 30))
    until_beat(stand, format=1)
    line = office.fleet()["s1"]
    wanted = {"event": "smith", "version": __version__, "waiting": 1, "failed": 0, "safe_to_pack_up": False}
    assert line.items() >= (wanted | {"flags": []}).items()
    assert line["disk_free_bytes"] > 0 <= line["oldest_waiting_s"]
    assert office.call("fleet").returncode == 1

    released.set()
    until_beat(stand, safe_to_pack_up=True, stored=1, stopped=False)
    stand.stop()
    result = office.call("fleet")
    assert result.returncode == 0
    _, row, facts, *_ = result.stdout.splitlines()
    assert (row.split()[-1], facts.split()[-1], row.count("second")) == ("safe", "stopped", 2)


def test_a_heartbeat_that_was_lost_in_an_outage_is_made_up_for(stand, proxy):
    stand.configure(HEARTBEAT_S=600, LOG_LEVEL="debug")
    proxy.down()
    stand.drop("a.jpg", photos.jpeg())
    stand.start()
    stand.until_logged("heartbeat not sent")
    proxy.up()
    until_beat(stand, safe_to_pack_up=True, stored=1)


def test_heartbeats_that_fail_or_hang_touch_neither_uploads_nor_the_exit(stand, proxy):
    stand.configure(HEARTBEAT_S=0.1)
    proxy.set(s3_error(403, "AccessDenied"), only="/status/")
    stand.start()
    stand.until_problem("The office gets no heartbeats")
    proxy.set(page(502), only="/status/")
    stand.until(lambda: any(each.status == 502 for each in proxy.seen))
    proxy.set(None)
    stand.until_status(problems=[])

    hanging, released = threading.Event(), threading.Event()
    proxy.set(lambda exchange: (hanging.set(), released.wait(), exchange.reset()), only="/status/")
    stand.until(hanging.is_set)
    stand.drop("a.jpg", data := photos.jpeg())
    stand.assert_delivered([data])
    assert stand.stop(timeout=20) == 0  # less than a stall takes
    released.set()
    assert "connection lost" not in stand.log()
    assert len(stand.logged("problem")) == 1


@pytest.mark.slow
def test_a_restart_is_no_clone_but_a_copied_card_is_until_it_goes(stand, proxy, office):
    def beats(more):
        wanted = len(proxy.puts("/status/")) + more
        stand.until(lambda: len(proxy.puts("/status/")) >= wanted)

    stand.configure(HEARTBEAT_S=0.2)
    stand.start()
    beats(2)
    stand.kill()
    stand.start()
    beats(4)
    assert "Another machine" not in stand.log()

    (clone_root := stand.root / "clone").mkdir()
    with Stand(clone_root, stand.server, stand.bucket, HEARTBEAT_S=0.2) as clone:
        clone.start()
        stand.until(lambda: "Another machine" in stand.log() and "Another machine" in clone.log())
        line = stand.until(lambda: "twin" in (line := office.fleet()["s1"])["flags"] and line)
        assert not line["safe_to_pack_up"]
    until_beat(stand, twin_host=None)


def test_a_last_heartbeat_that_lands_late_is_no_clone():
    watch = CloneDetector()
    watch.overwritten(BEAT, replace(BEAT, host="before"))
    assert watch.twin_host is None
    watch.overwritten(BEAT, replace(BEAT, host="clone"))
    assert watch.twin_host == "clone"


@pytest.mark.needs("faketime")
def test_flags_go_by_the_server_s_clock_and_by_the_stands_that_run(office):
    office.send_heartbeat("quiet", interval_s=0.1, event="jones")
    office.send_heartbeat("packed", interval_s=0.1, event="jones", stopped=True)
    office.send_heartbeat(
        "unplugged", event="jones", stopped=True, waiting=3, oldest_waiting_s=600, safe_to_pack_up=False
    )
    office.send_heartbeat("forgot", event="jones")
    office.send_heartbeat("s1", interval_s=100)
    office.send_heartbeat("s2", full_prefix="originals")
    office.until(lambda: office.fleet()["quiet"]["flags"])

    fleet = office.fleet(under=wrong_clock("+10m"))
    assert {name: (line["flags"], line["safe_to_pack_up"]) for name, line in fleet.items()} == {
        "quiet": (["quiet"], False),
        "packed": ([], True),
        "unplugged": (["stopped"], False),
        "forgot": (["other-event"], True),
        "s1": ([], True),
        "s2": (["other-prefix"], True),
    }
    lines = [" ".join(line.split()) for line in office.call("fleet").stdout.splitlines()]
    said = " | ".join(lines)
    assert "jones - 1,234 0 - unknown | ! gone quiet | release 1.0, 12.0 GB free" in said
    assert (
        "1,234 3 - not safe | ! stopped before it was done | release 1.0, 12.0 GB free, the oldest has waited 10 min"
        in said
    )
    assert lines[-1] == "6 stands: 4 safe to pack up, 4 flagged."


def test_with_no_majority_the_office_s_event_decides(office):
    office.send_heartbeat("s1")
    office.send_heartbeat("s2", event="jones")
    assert [line["flags"] for line in office.fleet().values()] == [[], []]
    assert [line["flags"] for line in office.fleet(env={"EVENT": "jones"}).values()] == [["other-event"], []]


def test_booked_stands_are_judged_by_their_bookings(office):
    office.book("smith", "right,stale,silent", -1, 1)
    office.book("jones", "elsewhere", -1, 1)
    office.book("friday", "late,right", -9, -1)
    office.book("sunday", "right", 24, 30)
    for stand_id, event in {"right": "smith", "stale": "friday", "elsewhere": "jones", "late": "friday"}.items():
        revision = Instruction.decode(office.get(instruction_object(stand_id)).data).revision
        office.send_heartbeat(stand_id, event=event, bookings_revision=revision)
    office.send_heartbeat("unbooked", event="jones")
    office.book("jones", "elsewhere", -1, 2, action="edit")

    fleet = office.fleet()
    assert {name: (line["flags"], line["received"]) for name, line in fleet.items()} == {
        "right": ([], True),
        "late": ([], True),
        "stale": (["other-event"], True),
        "elsewhere": (["not-received"], False),
        "silent": (["missing", "not-received"], False),
        "unbooked": (["other-event"], None),
    }
    assert (fleet["right"]["booking"]["event"], fleet["right"]["next_booking"]["event"]) == ("smith", "sunday")
    assert re.search(
        r"^right .* yes +safe\n  booked now: smith\n  next: sunday, ", office.call("fleet").stdout, re.MULTILINE
    )


def test_the_fullest_heartbeat_can_still_be_read():
    texts = dict.fromkeys(("verdict", "problem"), "\U0001f4f7" * 9999) | {"event": '"' * 200, "full_prefix": '"' * 200}
    withdrawn, unstored = [f"{n:020x}" for n in range(5000)], {f"{n}" + '"' * 196: 10**6 for n in range(150)}
    beat = replace(BEAT, withdrawn=withdrawn, withdrawn_count=5000, unstored=unstored, **texts)
    assert Heartbeat.decode(beat.encode()).withdrawn == withdrawn[:200]


def test_a_bad_heartbeat_spoils_only_its_own_line(office):
    def altered(stand_id, **changes):
        return json.dumps({"format": 1} | asdict(BEAT) | {"stand_id": stand_id} | changes).encode()

    bad = {
        "binary": b"\xff\xfe\x00",
        "cut-off": BEAT.encode(),
        "deep": b"[" * 9000,
        "empty": b"",
        "huge": altered("huge") + b" " * 10**6,
        "impostor": BEAT.encode(),
        "list": b"[]",
        "nan": altered("nan", interval_s=float("nan")),
        "newer": altered("newer", format=2),
        "typed": altered("typed", waiting="many"),
    }
    for stand_id, data in bad.items():
        office.put(f"status/{stand_id}.json", data)
    office.put("status/rude.json", altered("rude", version="\x1b[2J\ns9\ud800" + "x" * 400, added_later=1))
    office.put("status/full/s1-photo.jpg", b"an event called status")
    office.send_heartbeat("s1")

    with Proxy(office.server.port) as proxy:
        proxy.set(lambda exchange: exchange.reset(), only="/status/cut-off")
        fleet = office.fleet(env={"MINIO_ENDPOINT": proxy.url})
    assert {name: line["flags"] for name, line in fleet.items()} == {"s1": [], "rude": []} | {
        name: ["unreadable"] for name in bad
    }
    assert "larger than" in fleet["huge"]["notes"][0]
    lines = office.call("fleet").stdout.splitlines()
    assert len([line for line in lines if not line.startswith(" ")]) == len(fleet) + 3
    assert all(line.isprintable() and len(line) <= 100 for line in lines)


@given(st.sampled_from(list(asdict(BEAT))), st.none() | st.booleans() | st.integers() | st.floats() | st.text())
def test_any_field_is_either_refused_or_can_be_shown(name, value):
    try:
        beat = Heartbeat.decode(json.dumps({"format": 1} | asdict(BEAT) | {name: value}).encode())
    except ValueError as why:
        assert name in str(why)
    else:
        lines = describe([Row("s" * 64, beat)], Schedule()).splitlines()
        assert len([line for line in lines if not line.startswith(" ")]) == 4
        assert max(map(len, lines)) <= 100


def test_no_heartbeats_and_no_server_are_told_apart(office):
    result = office.call("fleet")
    assert (result.returncode, "HEARTBEAT_S" in result.stdout) == (1, True)
    with Proxy(office.server.port) as proxy:
        proxy.set(page(200, b"<html><body>Please log in.</body></html>"))
        result = office.run("fleet", env={"MINIO_ENDPOINT": proxy.url})
    assert (result.returncode, result.stdout, "login page" in result.stderr) == (1, "", True)
