"""The core's rules, one at a time. test_simulator.py tries them together."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from stand_uploader.errors import RefusedError, RetryableError, ServerCause
from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.orders import MoveOrder
from stand_uploader.protocol.origin import Origin
from stand_uploader.protocol.photo import Photo, PreviewStyle, Transfer, short_hash
from stand_uploader.settings import Source
from stand_uploader.stand.core import connection
from stand_uploader.stand.core import effects as e
from stand_uploader.stand.core import messages as m
from stand_uploader.stand.core.addresses import Address, AddressBook
from stand_uploader.stand.core.bookings import Arrival, Calendar, Choice, ClockReading
from stand_uploader.stand.core.engine import Engine
from stand_uploader.stand.core.messages import Job
from stand_uploader.stand.core.model import FileStat, SourceFile, new_photo
from stand_uploader.stand.core.state import TRANSITIONS, Phase

HOUR = 3600
FRIDAY = Booking(event="friday", starts_at=18 * HOUR, ends_at=24 * HOUR, logo="f" * 64)
SATURDAY = Booking(event="saturday", starts_at=40 * HOUR, ends_at=48 * HOUR, logo="5" * 64)


def drawing(heading):
    page = (Path(__file__).parents[2] / "docs/how-it-works.md").read_text()
    page = page.split(f"## {heading}\n")[1].split("\n## ")[0]
    return page, {(old, new): why for old, new, why in re.findall(r"^ +(\w+) --> (\w+): (.+)$", page, re.MULTILINE)}


def test_the_manual_draws_every_way_through_an_outage():
    ways = {(old.name.lower(), new.name.lower()): why for (old, new), why in connection.TRANSITIONS.items()}
    assert drawing("Outages")[1] == ways


def test_the_manual_draws_every_way_between_phases():
    page, drawn = drawing("A photo's phases")
    grouped = re.findall(r"^ {8}(\w+) -->", page, re.MULTILINE)
    for (old, new), why in list(drawn.items()):
        if old == "wanted":
            del drawn[old, new]
            drawn |= {(phase, new): why for phase in grouped}
    assert drawn == {(old.name.lower(), new.name.lower()): why for (old, new), why in TRANSITIONS.items()}
    assert {phase for way in drawn for phase in way} == {phase.name.lower() for phase in Phase}


@pytest.mark.parametrize(
    ("booted_at", "choice", "arrival", "event"),
    [
        (17 * HOUR, None, Arrival("now", 2 * HOUR), "friday"),
        (17 * HOUR, None, Arrival("now", 7 * HOUR), None),
        (None, None, Arrival("now", 19 * HOUR), None),  # the server has not told the time
        (17 * HOUR, None, Arrival("an earlier boot", 2 * HOUR), None),
        (None, None, Arrival("now", -5, own_date=41 * HOUR), None),  # nor has the clock been measured
        (None, Choice("saturday", "now", 60), Arrival("now", HOUR), "saturday"),
        (None, Choice("saturday", "now", 60), Arrival("now", 30), None),  # it came before the choice
        (None, Choice("saturday", "now", 60), Arrival("now", 13 * HOUR), None),
        (None, Choice("friday", "an earlier boot", 60), Arrival("now", HOUR), None),
        (None, Choice("cancelled", "now", 60), Arrival("now", HOUR), None),
        (17 * HOUR, Choice("friday", "now", 6 * HOUR), Arrival("now", 9 * HOUR), "friday"),  # it runs late
        (35 * HOUR, Choice("friday", "now", 0), Arrival("now", 6 * HOUR), "saturday"),  # until the next begins
    ],
)
def test_which_event_a_file_belongs_to(booted_at, choice, arrival, event):
    calendar = Calendar((FRIDAY, SATURDAY), choice, {} if booted_at is None else {"now": booted_at})
    booking = calendar.booking_for(calendar.noted(arrival, None))
    assert (booking and booking.event) == event


WEEK = 168 * HOUR


@pytest.mark.parametrize(
    ("made", "error_then", "error_now", "last_run", "origin", "event"),
    [
        (42 * HOUR, 0, 0, None, Origin(42 * HOUR), "saturday"),
        (19 * HOUR, 0, 0, None, Origin(19 * HOUR), "friday"),
        (42 * HOUR, WEEK, WEEK, None, Origin(42 * HOUR), "saturday"),
        (42 * HOUR, 23 * HOUR, 23 * HOUR, "now", Origin(42 * HOUR), "saturday"),
        (19 * HOUR, -WEEK, -WEEK, "friday", Origin(19 * HOUR), "friday"),
        (42 * HOUR, 0, 0, "never online", Origin(42 * HOUR), "saturday"),  # the file is of this boot
        # The clock was put right while the service was stopped.
        (42 * HOUR, 23 * HOUR, 0, "now", Origin(arrived_after=19 * HOUR), None),
        (42 * HOUR, 600, 0, "now", Origin(arrived_after=42 * HOUR - 600), "saturday"),
        # The clock stands still while the stand is off.
        (23 * HOUR, 0, 17.5 * HOUR, "friday", Origin(arrived_after=23 * HOUR), None),
        (23 * HOUR, 0, 17.5 * HOUR, None, Origin(arrived_after=23 * HOUR), None),
        (30 * HOUR, 11 * HOUR, 0, "never online", Origin(arrived_after=0), None),
        # A share gave the date, and the stand's clock is far behind it.
        (19 * HOUR, 0, WEEK, None, Origin(arrived_after=19 * HOUR), None),
    ],
)
def test_when_a_file_that_is_found_at_start_up_arrived(made, error_then, error_now, last_run, origin, event):
    """An error is how far the stand's clock is behind. This boot began at hour 41, and the file is found at 43."""
    boot_times, own_date = {"friday": 17 * HOUR, "now": 41 * HOUR}, made - error_then
    former_clock = last_run and ClockReading(last_run, 0, boot_times.get(last_run, 29 * HOUR) - error_then)
    calendar = Calendar((FRIDAY, SATURDAY), None, boot_times)
    found = Arrival("now", own_date + error_now - 41 * HOUR, own_date, found_at_s=2 * HOUR)
    arrival = calendar.noted(found, former_clock)
    booking = calendar.booking_for(arrival)
    assert (calendar.origin_of(arrival, ""), booking and booking.event) == (origin, event)


def test_a_photo_keeps_the_choice_that_it_was_shot_under_and_the_last_time_that_was_known():
    calendar = Calendar((FRIDAY, SATURDAY), Choice("friday", "now", 0), last_known_time=30 * HOUR)
    arrival = calendar.noted(Arrival("now", 6 * HOUR), None)
    assert calendar.origin_of(arrival, "m") == Origin(arrived_after=36 * HOUR, chosen=True, machine="m")
    calendar = calendar.with_boot_time("now", 35 * HOUR)
    assert calendar.origin_of(arrival, "m") == Origin(arrived_at=41 * HOUR, chosen=True, machine="m")
    assert (calendar.booking_for(arrival), calendar.present("now", 6 * HOUR)) == (FRIDAY, SATURDAY)


OLD, NEW = Address("old", "s1"), Address("new", "s2")


@pytest.mark.parametrize(
    ("facts", "goes_to"),
    [
        ({}, OLD),
        ({"turned_down": {OLD}}, NEW),
        ({"stuck": {OLD}}, OLD),
        ({"turned_down": {OLD}, "accepted": {OLD}}, OLD),
        ({"turned_down": {OLD}, "accepted": {Address("old", "s0")}}, Address("old", "s2")),
        ({"accepted": {OLD}, "given_up": {OLD}}, NEW),
    ],
)
def test_only_an_address_that_was_turned_down_and_never_accepted_is_corrected(facts, goes_to):
    photo = Photo("0" * 64, 1, "jpg", 0, "a.jpg", "", OLD.stand_id, OLD.bucket, "", "full", "low")
    assert Address.of(AddressBook(NEW, **facts).corrected(photo)) == goes_to


class Driver:
    """An engine whose database is empty and answers at once, and whose jobs the test ends."""

    def __init__(self, bookings=None, is_heard=True, **settings):
        given = dict.fromkeys(["STAND_ID", "MINIO_ENDPOINT", "MINIO_ACCESS_KEY", "MINIO_SECRET_KEY"], "x")
        given |= {"WATCH_DIR": "/inbox", "STATE_DIR": "/state"}
        self.settings = Source(Path("/dev/null"), given | settings).stand()
        addresses = AddressBook(Address("photos", "x"))
        self.engine = Engine(
            self.settings,
            Calendar(bookings, None, {"now": 0} if bookings is None else {}),
            addresses,
            boot_id="now",
            cores=2,
        )
        self.now, self.running, self.photos = 0.0, {}, {}
        self.send(m.Recovered({}))
        if is_heard:
            self.send(m.Contacted(self.now))

    def send(self, message):
        effects = self.engine.handle(message, self.now)
        for effect in effects:
            if isinstance(effect, e.Run):
                self.running[effect.state.photo.original_name, effect.job] = effect.state.photo
            elif isinstance(effect, e.Step) and effect.state:
                self.photos[effect.state.photo.original_name] = effect.state.photo
        for effect in effects:
            if isinstance(effect, e.Load):
                self.send(m.Loaded(effect.sha256, None, []))
            elif isinstance(effect, e.Save):
                self.send(m.Saved(effect.state.photo.sha256))

    def shoot(self, name, *, after_s=1, fresh=True, date=None):
        self.now += after_s
        stat = FileStat(len(self.photos), 100, round((self.now if date is None else date) * 1e9), 0)
        photo = new_photo(self.settings, name=name, stat=stat, sha256=f"{len(self.photos):064x}", extension="jpg")
        photo = replace(photo, series=photo.sha256, style=PreviewStyle())
        source = SourceFile(name, self.settings.folders[0], name, stat, 0)
        self.send(m.PickedUp(photo.sha256, source, photo, Arrival("now", self.now), None, fresh, self.now, {}))
        self.send(m.Copied(photo.sha256, name))

    def finish(self, name, job, cause=None):
        photo = self.running.pop((name, job))
        done = m.JobDone(photo.sha256, job, photo, self.now, preview=b"preview")
        self.send(m.JobFailed(*done[:4], RetryableError(cause, "", "")) if cause else done)


def test_a_new_preview_has_a_slot_while_the_oldest_originals_fill_the_others():
    stand = Driver(MAX_CONCURRENT_UPLOADS="3")
    for name, date in (("a", 1), ("b", 2), ("young", 9), ("old", 3)):
        stand.shoot(name, fresh=False, date=date)
    stand.shoot("guest")
    stand.finish("guest", Job.RENDER)
    stand.finish("a", Job.ORIGINAL)
    uploads = {key for key in stand.running if key[1] is not Job.RENDER}
    assert uploads == {("guest", Job.PREVIEW), ("b", Job.ORIGINAL), ("old", Job.ORIGINAL)}


@pytest.mark.parametrize(("cause", "event"), [(ServerCause.NO_ROUTE, "saturday"), (ServerCause.BROKEN, "unsorted")])
def test_a_photo_takes_its_true_event_unless_part_of_it_may_have_left(cause, event):
    stand = Driver((FRIDAY,), is_heard=False)
    stand.shoot("a")
    stand.send(m.TimeTold(41 * HOUR))
    stand.send(m.Contacted(stand.now))
    stand.finish("a", Job.ORIGINAL, cause)
    stand.send(m.BookingsChanged((FRIDAY, SATURDAY)))
    assert (stand.photos["a"].event, stand.photos["a"].style.logo) == (event, SATURDAY.logo * (event == "saturday"))


def test_the_next_photos_have_their_event_made_final_ahead_of_their_upload_and_an_outage_undoes_that():
    stand = Driver((FRIDAY,), MAX_CONCURRENT_UPLOADS="1")
    stand.send(m.TimeTold(41 * HOUR))
    for name in "abc":
        stand.shoot(name, fresh=False)

    def may_change():
        return [bool(state.saved.arrival) for state in stand.engine.photos.states.values()]

    assert may_change() == [False, False, False]
    stand.finish("a", Job.ORIGINAL, ServerCause.BROKEN)
    assert may_change() == [False, True, True]
    stand.send(m.BookingsChanged((FRIDAY, SATURDAY)))
    assert [stand.photos[name].event for name in "abc"] == ["unsorted", "saturday", "saturday"]


def test_a_refused_photo_takes_its_true_event_once_the_bookings_can_be_read():
    stand = Driver(HEARTBEAT_S="60", EVENT="stale")
    stand.shoot("a", after_s=19 * HOUR)
    photo = stand.running["a", Job.ORIGINAL]
    stand.send(m.JobFailed(photo.sha256, Job.ORIGINAL, photo, stand.now, RefusedError(ServerCause.KEY, "", "")))
    stand.send(m.BookingsChanged((FRIDAY,)))
    source = SourceFile("again", stand.settings.folders[0], "a", FileStat(0, 100, 0, 0), 0, failed_at=Path("/a"))
    stand.send(m.Resend(photo.sha256, source, photo, was_asked=False))
    assert (photo.event, stand.running["a", Job.ORIGINAL].event) == ("stale", "friday")


def test_a_moved_photo_starts_afresh_with_its_new_logo():
    stand = Driver(EVENT="smith")
    stand.shoot("a")
    sha256 = stand.photos["a"].sha256
    stand.finish("a", Job.RENDER)
    stand.send(m.Kept(sha256, Transfer(50, "pieces")))
    stand.send(m.OrderRead(MoveOrder("smith", "jones", [short_hash(sha256)], FRIDAY.logo), frozenset()))
    stand.finish("a", Job.PREVIEW)
    stand.finish("a", Job.ORIGINAL)
    assert {job: (photo.event, photo.style.logo) for (_, job), photo in stand.running.items()} == {
        Job.RENDER: ("jones", FRIDAY.logo),
        Job.ORIGINAL: ("jones", FRIDAY.logo),
    }
    assert stand.engine.photos.states[sha256].record.transfer == Transfer()


def test_a_contact_that_began_before_an_outage_does_not_end_it():
    stand = Driver(HEARTBEAT_S="60")
    stand.shoot("a", after_s=60)
    stand.send(m.CheckConnection())
    began, stand.now = stand.now, stand.now + 1
    stand.finish("a", Job.ORIGINAL, ServerCause.STALLED)
    stand.send(m.ReconnectDue())
    stand.send(m.Contacted(began))
    assert ("a", Job.ORIGINAL) not in stand.running
    stand.send(m.Contacted(stand.now))
    assert ("a", Job.ORIGINAL) in stand.running


def test_photos_that_fail_by_themselves_do_not_use_up_an_outage_s_tries():
    stand = Driver(MAX_CONCURRENT_UPLOADS="1")
    for name in "abc":
        stand.shoot(name, fresh=False)
    tried = []
    for cause in (ServerCause.NO_ROUTE, ServerCause.TOO_LARGE, ServerCause.TOO_LARGE):
        tried += [name for name, job in stand.running if job is Job.ORIGINAL]
        stand.finish(tried[-1], Job.ORIGINAL, cause)
        if cause is ServerCause.NO_ROUTE:
            stand.send(m.ReconnectDue())
    assert tried == ["a", "b", "c"]


def test_nothing_is_uploaded_before_the_office_has_been_heard():
    stand = Driver(HEARTBEAT_S="60", is_heard=False)
    stand.shoot("a")
    stand.finish("a", Job.RENDER)
    for cause in (ServerCause.SERVER, ServerCause.PORTAL, ServerCause.STALLED):
        stand.send(m.Contacted(stand.now, RetryableError(cause, "", "")))
        stand.send(m.ReconnectDue())
        assert not stand.running and not stand.engine.snapshot(stand.now).has_heard_office
    stand.send(m.Contacted(stand.now))
    assert set(stand.running) == {("a", Job.PREVIEW)}
    stand.finish("a", Job.PREVIEW)
    assert set(stand.running) == {("a", Job.ORIGINAL)} and stand.engine.snapshot(stand.now).has_heard_office
