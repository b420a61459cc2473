"""Alerts and keep-days: the real `office`, with a real mail server and a webhook on loopback."""

import email
import email.policy
import json
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller

from stand_uploader.office import decisions
from stand_uploader.office.decisions import Decision, Warned
from stand_uploader.protocol.bookings import DAY_S, Instruction, instruction_object
from tests.support import clocks
from tests.support.office import Office
from tests.support.waiting import free_port
from tests.support.web_office import WebOffice, shoot, withdraw

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]
SECRET = "hook-secret-4711"


class Inbox:
    """What has come by mail and by webhook."""

    def __init__(self):
        self.mails, self.hooks, self.refused, self.is_down = [], [], 0, False
        inbox = self

        class Hook(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if is_down := inbox.is_down:
                    inbox.refused += 1
                else:
                    inbox.hooks.append(message)
                self.send_response(500 if is_down else 200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Hook)
        self.smtp = Controller(self, hostname="127.0.0.1", port=free_port(), ready_timeout=60)
        self.hook = f"json://127.0.0.1:{self.http.server_port}/{SECRET}"
        self.mail = f"mailto://127.0.0.1:{self.smtp.port}?from=office@example.com&to=owner@example.com&mode=insecure"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    titles = property(lambda self: [each["title"] for each in self.hooks])


@pytest.fixture
def inbox():
    inbox = Inbox()
    inbox.smtp.start()
    threading.Thread(target=inbox.http.serve_forever, daemon=True).start()
    yield inbox
    inbox.smtp.stop()
    inbox.http.shutdown()
    inbox.http.server_close()


@pytest.fixture
def office(tmp_path, minio):
    return Office(tmp_path, minio, minio.new_bucket())


def until(web, condition, what=str):
    """Somebody who looks at a page makes the office go round at once, where an idle one would wait half a minute."""

    def is_met():
        time.sleep(1)  # each look costs the server several requests
        return web.visitor().get("/login").ok and condition()

    try:
        return web.until(is_met, timeout=120)
    except AssertionError as error:
        raise AssertionError(what()) from error


def report(office, stand_id, **changes):
    """A heartbeat of a stand that has received its bookings."""
    revision = Instruction.decode(office.get(instruction_object(stand_id)).data).revision
    usual = {"bookings_revision": revision, "orders_done": 0, "last_photo_at": time.time()}
    office.send_heartbeat(stand_id, **usual | changes)


@pytest.mark.slow
def test_each_alert_comes_once_and_again_when_it_is_over(office, inbox):
    def expect(*titles):
        told.extend(titles)
        until(web, lambda: len(inbox.hooks) >= len(told), lambda: inbox.titles)
        assert sorted(inbox.titles) == sorted(told)

    office.book("smith", "away,quiet,jammed,idle", -3, 3, "--title", "<i>Smith</i>")
    office.book("past", "done", -30, -20)
    office.book("soon", "depot", 3, 8)
    report(office, "quiet", interval_s=0.1)
    report(office, "jammed", problem="The disk is full.\nBcc: x@example.com")
    report(office, "idle", last_photo_at=time.time() - 4000)
    report(office, "done", event="past", unstored={"past": 1}, problem="A page is behind.", problem_passes=True)
    office.send_heartbeat("depot", stopped=True)
    shoot(office, "past", 1, hours=-25, stand_id="done")
    shoot(office, "smith", 2, hours=-5, stand_id="idle")
    withdraw(office, shoot(office, "smith", 3, stand_id="jammed"))
    told = []
    with WebOffice(office, OFFICE_NOTIFY=f"{inbox.mail} {inbox.hook}") as web:
        first = (
            "Stand away is missing",
            "Stand quiet has gone quiet",
            "Stand jammed needs a person",
            "Stand idle has made no photo for an hour",
            "Stand depot has not received its booking",
            "1 photo held at <i>Smith</i>",
            "1 photo withdrawn",
        )
        expect(*first)
        report(office, "done", event="past")
        expect("All photos of past are in")

        assert web.stop() == 0
        shutil.rmtree(web.cache)
        web.start()
        for stand_id in ("away", "quiet", "jammed", "idle", "depot"):
            report(office, stand_id)
        office.succeed("event", "accept", "smith")
        office.succeed("erase", "--requested", "--yes")
        expect(*(f"Over: {each}" for each in first))

        web.add_user()
        owner = web.visitor().log_in()
        assert "The test was sent" in owner.submit("/alerts/test").text
        expect("A test from the office")
        assert sorted(each["Subject"] for each in inbox.mails) == sorted(told)
        assert not [each for each in inbox.mails if each["Bcc"] or each.get_content_type() != "text/plain"]
        for each in inbox.hooks:
            link = each["message"].split()[-1]
            assert link.startswith(web.url) and owner.get(link).ok
        inbox.is_down = True
        page = owner.submit("/alerts/test").text
        assert "could not be sent to address 2 (json)" in page and SECRET not in page + web.log()


def test_an_address_that_cannot_work_is_refused_without_being_shown(office, inbox):
    office.configure(OFFICE_NOTIFY=f"{inbox.hook} pigeon://{SECRET}")
    result = office.call("office")
    assert result.returncode == 2 and "OFFICE_NOTIFY: address 2 (pigeon)" in result.stderr
    assert SECRET not in result.stderr


@pytest.mark.needs("faketime")
def test_keep_days_erases_only_a_week_after_a_warning_that_arrived(office, inbox):
    def warn(event, days_ago):
        """As an office would have done then."""
        due_at = office.opened.timestamp() + (days[event] + 1) * DAY_S + 3600
        number = len(office.objects("office/v1/decisions/")) + 1
        decision = Decision(at=time.time() - days_ago * DAY_S, by="the office", what=Warned(event, due_at))
        office.put(decisions.object_name(f"{number:010}-00000000"), decisions.encode(decision))

    def decided(kind):
        found = (json.loads(office.get(name).data)["what"] for name in office.objects("office/v1/decisions/"))
        return sorted(each["event"] for each in found if each["kind"] == kind)

    office.opened = office.opened.replace(microsecond=0)
    days = {"due": -20, "warned-lately": -21, "unwarned": -22, "extended": -23, "for-good": -24, "far": 20}
    for seed, (event, day) in enumerate(days.items()):
        office.book(event, "s1", day * 24, day * 24 + 1, *(("--keep-days", 1) if event != "for-good" else ()))
        shoot(office, event, seed, hours=day * 24 + 0.5)
    held = shoot(office, "due", 9, hours=-100)
    for event, days_ago in (("due", 7.01), ("warned-lately", 6.9), ("extended", 8)):
        warn(event, days_ago)
    office.succeed("event", "edit", "extended", "--keep-days", 2)
    before = office.objects()

    inbox.is_down = True
    next_year = dict(each.split("=") for each in clocks.wrong_clock("+400d")[1:])
    with WebOffice(office, env=next_year, OFFICE_NOTIFY=inbox.hook) as web:
        until(web, lambda: inbox.refused and "could not be sent" in web.log())
        assert (decided("erased"), decided("warned")) == (["due"], ["due", "extended", "warned-lately"])
        assert web.stop() == 0
        inbox.is_down, web.env = False, {}
        web.start()
        until(web, lambda: len(office.objects("due/")) == 2 and len(inbox.hooks) >= 3)
        until(web, lambda: decided("warned") == ["due", "extended", "extended", "unwarned", "warned-lately"])
        warned = {each.split()[3] for each in inbox.titles if "will be erased on" in each}
        assert warned == {"extended", "unwarned", "warned-lately"}
    assert office.objects("due/") == [held.photo.full_object, held.photo.low_object]
    assert {name.partition("/")[0] for name in set(before) - set(office.objects())} == {"due"}
