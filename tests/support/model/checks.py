"""What must be true in a model run. The first words of each assertion's message name the promise that was broken."""

import copy

from tests.support.booth import handed_over
from tests.support.guests import manifest
from tests.support.office import holders
from tests.support.waiting import until

AFTER_A_STEP, ONCE_QUIET = [], []
TIME_ERROR_S = 15  # a stand learns the time from answers that a busy machine delays
SETTLE_S = 90


def after_each_step(check):
    AFTER_A_STEP.append(check)
    return check


def when_quiet(check):
    ONCE_QUIET.append(check)
    return check


def after_a_step(world):
    for check in AFTER_A_STEP:
        check(world)


def once_quiet(world):
    """No command is given a second time. The office only goes on with its rounds, as it does while it runs."""
    failures = []

    def all_hold():
        world.office.call("event", "list")
        try:
            for check in ONCE_QUIET:
                check(world)
        except AssertionError as failure:
            failures.append(failure)
            return False
        return True

    until(all_hold, SETTLE_S, lambda: failures[-1])
    after_a_step(world)


def _names(photos):
    return sorted(each.name for each in photos)


@after_each_step
def no_client_gets_a_photo_that_is_not_theirs(world):
    for event in world.oracle.bookings:
        # The stands go on meanwhile: a withdrawal counts if it came before the export, an upload if before its end.
        before = [copy.copy(each) for each in world.oracle.photos]
        given = handed_over(world.office, event)
        wrong = [each for each in before if each.data in given and not world.oracle.may_hand_over(each, event)]
        assert not wrong, f"a client gets a wrong photo: {event} has {_names(wrong)}"


@after_each_step
def a_green_page_means_that_the_bucket_has_every_withdrawal(world):
    for venue in world.venues.values():
        withdrawn = [each for each in world.oracle.photos if each.stand_id == venue.id and each.is_withdrawn]
        if withdrawn and venue.is_running and venue.booth.is_green():
            unknown = [each for each in withdrawn if not (each.is_withdrawal_stored or each.is_erased)]
            unknown = [each for each in unknown if not each.may_be_erased]
            assert not unknown, f"a stand is green too soon: the bucket lacks the withdrawal of {_names(unknown)}"


@after_each_step
def a_stand_tells_the_truth_about_each_photo(world):
    for photo in world.oracle.photos:
        for event, sent in list(photo.sent.items()):
            latest = photo.picked_up_by or photo.shot_at
            is_timely = sent.earliest < latest + TIME_ERROR_S and photo.shot_at - TIME_ERROR_S < sent.latest
            assert is_timely, f"a photo has a wrong time: {photo.name} is off by {sent.earliest - photo.shot_at:.0f} s"
            is_choice_true = not sent.is_chosen or (photo.stand_id, event) in world.oracle.choices
            assert is_choice_true, f"a photo claims a choice that nobody made: {photo.name} in {event}"
            assert event != "last-week", f"a stand did not wait for the office's word: {photo.name} is in {event}"


@when_quiet
def each_stand_is_done_and_follows_the_office(world):
    fleet = world.office.fleet()
    for venue in world.venues.values():
        assert venue.booth.is_green(), f"a stand never finishes: {venue.booth.text('/status.json')}"
        line = fleet.get(venue.id, {})
        assert line.get("received") and not line["orders_left"], f"a stand never hears of a decision: {line}"
        assert "Traceback" not in venue.stand.log()


@when_quiet
def each_photo_lies_in_its_event_and_an_erased_one_nowhere(world):
    versions = world.server.client.list_objects(world.office.bucket, recursive=True, include_version=True)
    names = {each.object_name for each in versions if not each.is_delete_marker}
    for photo in world.oracle.photos:
        found = {name for name in names if photo.stem in name}
        in_events = {name for name in found if not name.startswith("guests/")}
        whole = {f"{photo.event}/{prefix}/{photo.key}" for prefix in ("full", "low")}
        if photo.is_erased:
            found |= {*holders(photo.data, world.folder / photo.stand_id)}
            assert not found, f"an erased photo remains: {photo.name} is in {found}"
        elif not (photo.is_withdrawn or photo.may_be_erased):
            assert in_events == whole, f"a photo is not where it belongs: {photo.name} is in {in_events}"


@when_quiet
def each_client_gets_all_their_photos(world):
    for event in world.oracle.bookings:
        given = handed_over(world.office, event)
        missing = [each for each in world.oracle.photos if world.oracle.must_hand_over(each, event)]
        missing = [each for each in missing if each.data not in given]
        assert not missing, f"a client lacks a photo: {event} lacks {_names(missing)}"


@when_quiet
def each_guest_s_page_matches_its_photo_s_event(world):
    for photo in world.oracle.photos:
        if not photo.link or "#" not in photo.link or photo.may_be_erased:
            continue
        shown, booking = manifest(photo.link), world.oracle.bookings.get(photo.event)
        original = "jpg" if booking and booking.guests_get == "originals" else None
        wanted = [] if photo.is_barred else [{"stem": photo.stem, "original": original}]
        assert shown["photos"] == wanted, f"a guest's page is wrong: that of {photo.name} has {shown}"
        if wanted and booking:
            assert shown["title"] == booking.title, f"a guest's page is wrong: that of {photo.name} has {shown}"
