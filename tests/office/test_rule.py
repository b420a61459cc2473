"""Whose a photo is, with no bucket."""

import pytest

from stand_uploader.office.decisions import Booked, Cancelled, Decision, Erased
from stand_uploader.office.photo import Photo, photo_id
from stand_uploader.office.rule import Decided, Reason, State, Verdict, judge
from stand_uploader.office.schedule import Schedule
from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.origin import Origin
from stand_uploader.s3.listing import Version
from tests.support.office import photo_of

HANDED_OVER = Verdict(State.HANDED_OVER)


def booked(event, starts_at, ends_at, stands=("s1",)):
    return Booked(Booking(event=event, starts_at=starts_at, ends_at=ends_at), stands)


def verdict(event="smith", *, dated=150, uploaded=900, stand_id="s1", decided=None, then=(), **origin):
    """Smith has s1 from 100 to 200, and Jones from 300 to 400. `then` are further decisions, made at 500."""
    whats = [booked("smith", 100, 200), booked("jones", 300, 400), *then]
    stored = photo_of(b"photo", event=event, stand_id=stand_id, taken_ms=dated * 1000)
    original = Version(stored.full_object, modified=uploaded)
    photo = Photo(event, stored.stem, photo_id(stored.key), original, None, Origin(**origin).to_metadata())
    return judge(photo, Decided(**decided or {}), Schedule(Decision(at=500, by="", what=each) for each in whats))


def held(reason, belongs_to=None):
    return Verdict(State.HELD, reason, belongs_to)


@pytest.mark.parametrize(
    ("facts", "wanted"),
    [
        ({"arrived_at": 100, "dated": 350}, HANDED_OVER),
        ({"arrived_at": 99}, held(Reason.OTHER_TIME)),
        ({"arrived_at": 200}, held(Reason.OTHER_TIME)),
        ({"arrived_at": 350}, held(Reason.OTHER_BOOKING, "jones")),
        ({"arrived_at": 150, "stand_id": "s2"}, held(Reason.OTHER_STAND)),
        ({"dated": 150}, HANDED_OVER),
        ({"dated": 350}, held(Reason.OTHER_BOOKING, "jones")),
        ({"arrived_after": 110, "uploaded": 190}, HANDED_OVER),
        ({"arrived_after": 110, "uploaded": 210}, held(Reason.UNKNOWN_TIME)),
        ({"arrived_after": 0, "uploaded": 190}, held(Reason.UNKNOWN_TIME)),
        ({"arrived_at": 150, "then": [booked("smith", 100, 140)]}, held(Reason.OTHER_TIME)),
        ({"arrived_at": 150, "then": [booked("smith", 100, 200, ("s2",))]}, held(Reason.OTHER_STAND)),
        ({"event": "unbooked", "arrived_at": 350}, HANDED_OVER),
        ({"arrived_at": 250, "then": [Cancelled("smith")]}, HANDED_OVER),
    ],
)
def test_the_bookings_as_they_stand_decide_by_the_time_of_arrival(facts, wanted):
    assert verdict(**facts) == wanted


@pytest.mark.parametrize(
    ("facts", "wanted"),
    [
        ({"arrived_at": 299}, HANDED_OVER),
        ({"arrived_at": 300}, held(Reason.OTHER_BOOKING, "jones")),
        ({"arrived_at": 400}, HANDED_OVER),
        ({"arrived_after": 0, "uploaded": 290}, HANDED_OVER),
        ({"arrived_after": 0, "uploaded": 450}, held(Reason.UNKNOWN_TIME)),
        ({"arrived_at": 250, "then": [booked("miller", 240, 260)]}, held(Reason.OTHER_BOOKING, "miller")),
        ({"arrived_at": 250, "then": [booked("miller", 240, 260, ("s2",))]}, HANDED_OVER),
    ],
)
def test_the_attendant_s_choice_counts_unless_another_booking_may_cover_the_photo(facts, wanted):
    assert verdict(chosen=True, **facts) == wanted


@pytest.mark.parametrize(
    ("decided", "arrived_at", "wanted"),
    [
        ({"accepted_into": "smith"}, 350, HANDED_OVER),
        ({"accepted_into": "jones"}, 350, held(Reason.OTHER_BOOKING, "jones")),
        ({"moved_to": "smith"}, 350, HANDED_OVER),
        ({"moved_to": "jones", "accepted_into": "smith"}, 150, Verdict(State.MOVED, belongs_to="jones")),
        ({"held_back": True, "accepted_into": "smith"}, 150, held(Reason.HELD_BACK)),
        ({"withdrawn": True, "accepted_into": "smith"}, 150, Verdict(State.WITHDRAWN)),
        ({"erased": True, "withdrawn": True, "moved_to": "smith"}, 150, Verdict(State.ERASED)),
    ],
)
def test_a_decision_outweighs_the_bookings(decided, arrived_at, wanted):
    assert verdict(decided=decided, arrived_at=arrived_at) == wanted


@pytest.mark.parametrize(
    ("facts", "wanted"),
    [
        ({"arrived_at": 150}, Verdict(State.ERASED)),
        ({"dated": 150, "uploaded": 160}, Verdict(State.ERASED)),
        ({"dated": 150}, held(Reason.ERASED_EVENT)),
        ({"arrived_at": 350}, held(Reason.OTHER_BOOKING, "jones")),
        ({"arrived_at": 501, "chosen": True}, HANDED_OVER),
    ],
)
def test_an_event_s_erasure_covers_its_late_uploads_and_no_other_photo(facts, wanted):
    assert verdict(then=[Erased((), "smith")], **facts) == wanted


@pytest.mark.parametrize("change", [Cancelled("smith"), booked("smith", 100, 260)])
def test_a_changed_booking_erases_no_photo_that_the_erasure_spared(change):
    assert verdict(arrived_at=250, then=[Erased((), "smith"), change]) == held(Reason.ERASED_EVENT)


def test_a_new_title_does_not_save_a_late_upload_from_its_event_s_erasure():
    retitled = Booked(Booking(event="smith", starts_at=100, ends_at=200, title="Smith"), ("s1",))
    assert verdict(arrived_at=150, then=[Erased((), "smith"), retitled]) == Verdict(State.ERASED)


def test_cancelling_another_booking_erases_no_chosen_photo_that_the_erasure_spared():
    then = [Erased((), "smith"), Cancelled("jones")]
    assert verdict(arrived_at=350, uploaded=360, chosen=True, then=then) == held(Reason.ERASED_EVENT)


def test_an_erasure_covers_nothing_of_unsorted_or_of_a_later_client_with_the_same_name():
    assert verdict("unsorted", arrived_at=150, then=[Erased((), "unsorted")]) == HANDED_OVER
    assert (
        verdict(arrived_at=150, then=[Erased((), "smith"), Cancelled("smith"), booked("smith", 100, 200)])
        == HANDED_OVER
    )
