"""What can happen in a model run. A step acts through a command or a stand's page, and then tells the oracle.

A step that finds nothing to act on does nothing.
"""

import shutil
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from tests.support import photos
from tests.support.booth import dated, set_up_bucket
from tests.support.model.oracle import Booking, Photo
from tests.support.model.world import works
from tests.support.office import photo_of
from tests.support.proxy import answer_lost, page
from tests.support.waiting import until

CLIENTS = ("smith", "jones", "miller", "garcia")
HOUR_S = 3600
ERASURE_BLUR_S = 10  # a stand knows the time only roughly, so a photo this soon after an event's erasure may go too


class Kind(NamedTuple):
    take: Callable
    weight: int


KINDS = {}


def step(weight):
    def register(take):
        KINDS[take.__name__] = Kind(take, weight)
        return take

    return register


def open_the_evening(world):
    set_up_bucket(world.office)
    now, both = int(time.time()), frozenset(world.venues)
    _book(world, "add", "smith", Booking(both, now - 6 * HOUR_S, now - 3 * HOUR_S, "Smith", "previews"))
    _book(world, "add", "jones", Booking(both, now - HOUR_S, now + 5 * HOUR_S, "Jones", "originals"))
    for venue in world.venues.values():
        venue.start()
        for _ in range(2):
            shoot(world, venue)


def let_things_settle(world):
    world.tell("everything is switched on and connected")
    for venue in world.venues.values():
        venue.mend()
        if not venue.is_running:
            venue.start()


# At a stand


@step(9)
def shoot(world, venue=None):
    """The camera works while the service is down, too."""
    venue, number = venue or world.any_of(world.venues.values()), len(world.oracle.photos)
    data, now = photos.jpeg(number, (64, 48)), time.time()
    own_date = int(now + venue.clock_error_s)
    key = photo_of(data, stand_id=venue.id, taken_ms=own_date * 1000).key
    photo = Photo(f"{number}.jpg", venue.id, data, key, now, may_be_erased=now < world.event_erased_at + ERASURE_BLUR_S)
    world.oracle.photos.append(photo)
    world.tell(f"{venue.id} shoots {photo.name}, {key}")
    dated(venue.stand.drop(".draft", data), own_date).rename(venue.stand.inbox / photo.name)
    if venue.is_running:
        photo.link, photo.picked_up_by = venue.booth.link(photo.name).get("url"), time.time()


@step(2)
def choose(world):
    if venue := world.any_of(each for each in world.venues.values() if each.is_running):
        event = world.any_of([None, *(name for name, each in world.oracle.bookings.items() if venue.id in each.stands)])
        world.oracle.choices.add((venue.id, event))
        if _press(venue, f"/event/choose/{event}" if event else "/event/by-dates"):
            world.tell(f"{venue.id} chooses {event or 'to go by the dates'}")


@step(2)
def withdraw(world):
    shown = (each for each in world.oracle.photos if world.venues[each.stand_id].is_running)
    photo = world.any_of(each for each in shown if not each.is_barred and not each.may_be_erased)
    if photo and _press(world.venues[photo.stand_id], f"/photo/{photo.key}/withdraw"):
        photo.is_withdrawn = True
        world.tell(f"{photo.stand_id} withdraws {photo.name}")


def _press(venue, path):
    """False if the page does not offer that. An attendant who gets no confirmation presses again."""
    if venue.booth.get(path).status != 200:
        return False
    token = venue.booth.token_on(path)
    return venue.stand.until(lambda: (status := venue.booth.post(path, token)) != 503 and status) == 303


def _cut(world, how, fault, venue=None):
    venue = venue or world.any_of(world.venues.values())
    world.tell(f"at {venue.id}, {how}")
    venue.mend()
    venue.fault = fault
    return venue


@step(1)
def hold_up_originals(world):
    fault = page(503)
    _cut(world, "originals do not get through", lambda each: (fault if "/full/" in each.path else works)(each))


@step(1)
def delay_originals(world):
    """They reach the server when the connection next changes, whatever their stand has heard since."""

    def delay(exchange):
        if exchange.method == "PUT" and "/full/" in exchange.path:
            exchange.swallow()
            until(lambda: venue.fault is not delay, HOUR_S)
        works(exchange)

    venue = world.any_of(world.venues.values())
    _cut(world, "originals are delayed", delay, venue)


@step(0.5)
def hide_the_office_s_word(world):
    fault = page(502)
    _cut(world, "the office's folder is out of reach", lambda each: (fault if "/office/" in each.path else works)(each))


@step(0.5)
def lose_answers(world):
    _cut(world, "answers to writes are lost", lambda each: (answer_lost if each.method == "PUT" else works)(each))


@step(1)
def cut_a_connection(world):
    _cut(world, "there is no connection", works).proxy.down()


@step(3)
def mend(world):
    venue = world.any_of(world.venues.values())
    world.tell(f"at {venue.id}, the connection works")
    venue.mend()


@step(1)
def kill_a_stand(world):
    if venue := world.any_of(each for each in world.venues.values() if each.is_running):
        world.tell(f"{venue.id} is killed")
        venue.stand.kill()


@step(2)
def start_a_stand(world):
    if venue := world.any_of(each for each in world.venues.values() if not each.is_running):
        world.tell(f"{venue.id} starts")
        venue.start()


# In the office


@step(1)
def book(world):
    """The next client's party begins now, so whatever its stands were booked for ends."""
    bookings, now = world.oracle.bookings, int(time.time())
    if name := next((each for each in CLIENTS if each not in bookings), None):
        booking = Booking(_some_stands(world), now, now + 5 * HOUR_S, name.title(), "previews")
        for other, each in list(bookings.items()):
            if each.clashes_with(booking) and each.starts_at < now:
                _book(world, "edit", other, each._replace(ends_at=now))
        if world.oracle.is_free(name, booking):
            _book(world, "add", name, booking)


@step(3)
def edit(world):
    moments = [int(each.shot_at) + offset for each in world.oracle.photos for offset in (-1, 2, HOUR_S)]
    changes = [{end: world.any_of(moments)} for end in ("starts_at", "ends_at", "ends_at")]
    changes += [{"stands": _some_stands(world)}, {"title": f"Title {len(world.story)}"}]
    changes += [{"guests_get": each} for each in ("previews", "originals")]
    bookings = world.oracle.bookings
    edits = [(name, each._replace(**change)) for name, each in bookings.items() for change in changes]
    edits = [(name, each) for name, each in edits if each != bookings[name] and world.oracle.is_free(name, each)]
    _book(world, "edit", *world.any_of(edits))


def _some_stands(world):
    return frozenset(world.rng.sample(list(world.venues), world.rng.randint(1, len(world.venues))))


def _book(world, action, name, booking):
    since, to = (datetime.fromtimestamp(each, UTC).isoformat() for each in (booking.starts_at, booking.ends_at))
    options = "--stands", ",".join(sorted(booking.stands)), "--from", since, "--until", to
    if world.decide("event", action, name, *options, "--title", booking.title, "--guests-get", booking.guests_get):
        world.oracle.bookings[name] = booking


def _in_the_bucket(world):
    return [each for each in world.oracle.photos if each.event and not each.is_barred and not each.may_be_erased]


@step(3)
def move(world):
    if photo := world.any_of(_in_the_bucket(world)):
        target = world.any_of(each for each in world.oracle.bookings if each != photo.event)
        if world.decide("event", "move", photo.event, target, "--photo", photo.key):
            photo.moved_to, photo.accepted_into, photo.is_held_back = target, None, False


@step(1)
def hold(world):
    photo = world.any_of(each for each in _in_the_bucket(world) if each.event in world.oracle.bookings)
    if photo and world.decide("event", "hold", photo.event, photo.key):
        photo.is_held_back = True


@step(2)
def accept(world):
    booked = (each for each in _in_the_bucket(world) if each.event in world.oracle.bookings)
    photo = world.any_of(each for each in booked if not world.oracle.may_hand_over(each, each.event))
    if photo and world.decide("event", "accept", photo.event, photo.key):
        photo.accepted_into, photo.is_held_back = photo.event, False


@step(2)
def erase(world):
    """By its key, which also reaches a photo that is still on its stand."""
    photo = world.any_of(each for each in world.oracle.photos if not each.is_erased and not each.may_be_erased)
    if photo and world.decide("erase", photo.key, "--yes"):
        photo.is_erased = True


@step(0.3)
def erase_an_event(world):
    if event := world.any_of(sorted({each.event for each in _in_the_bucket(world)})):
        inside = [each for each in world.oracle.photos if each.event == event]
        on_their_way = [each for each in world.oracle.photos if not each.event]
        if world.decide("event", "erase", event, "--yes"):
            world.event_erased_at = time.time()
            world.oracle.note_erasure_of(event, world.event_erased_at)
            for photo in inside:
                photo.is_erased = True
            for photo in on_their_way:
                photo.may_be_erased = True


@step(2)
def kill_the_office(world):
    """In the middle of its next command."""
    world.dies_after = world.rng.choice((0, 1, 1, 2, 3, 5))
    world.any_of([move, move, erase, edit])(world)


@step(0.5)
def wipe_the_office_s_disk(world):
    world.tell("the office's cache is deleted")
    shutil.rmtree(world.office.environment()["XDG_CACHE_HOME"])
