"""Accepts photos into an event, holds them back, or moves them to another. Choose, show, then decide."""

from collections.abc import Collection

from stand_uploader.errors import CommandCause, UploaderError, WrongInput
from stand_uploader.office import reading
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.booking import event_name
from stand_uploader.office.causes import OfficeCause, checked
from stand_uploader.office.decisions import Accepted, HeldBack, Moved, Named, named
from stand_uploader.office.finding import Filter, find_in
from stand_uploader.office.index.photos import Judged
from stand_uploader.office.rule import State
from stand_uploader.office.schedule import Schedule
from stand_uploader.protocol import layout


def choose(office: BackOffice, event: str, texts: Collection[str], only: Filter) -> list[Judged]:
    """The photos that `texts` stand for, or with none all of the event's, as far as the filter admits them."""
    reading.read_event(office, event)
    found = find_in(office, event, texts) if texts else office.index.photos.of_event(event)
    gone = (State.ERASED, State.MOVED)
    return [each for each in found if only.admits(each.photo) and each.verdict.state not in gone]


def accept(office: BackOffice, event: str, photos: Collection[Judged]) -> None:
    """A withdrawn photo stays withdrawn."""
    office.decide(lambda: Accepted(event, _still_in(office, event, photos)))


def hold(office: BackOffice, event: str, photos: Collection[Judged]) -> None:
    office.decide(lambda: HeldBack(event, _still_in(office, event, photos)))


def move(office: BackOffice, source: str, target: str, photos: Collection[Judged]) -> None:
    """They are the target's from now on. `reconcile` copies them there."""
    target = target_name(source, target)

    def moved() -> Moved:
        still_there = _still_in(office, source, photos)
        for each in still_there:
            if office.index.decisions.is_erased(each.id, target):  # it would be deleted on arrival
                text = f"Photo {each.id.number or each.key} was erased in {target}, and cannot be moved there."
                raise UploaderError(OfficeCause.CHANGED, text, "Nothing was changed.")
        return Moved(source, target, still_there, new_logo(office.schedule, source, target))

    office.decide(moved)


def target_name(source: str, typed: str) -> str:
    """Raises WrongInput."""
    if (target := checked("target", event_name, typed)) == source:
        raise WrongInput({"target": "must be another event than the one that the photos are in"})
    return target


def new_logo(schedule: Schedule, source: str, target: str) -> str | None:
    """The logo that previews must be made again with, "" for none. None if they can stay as they are."""
    old, new = schedule.logo_of(source), schedule.logo_of(target)
    # With no booking, they may carry any client's logo: a LOW_WATERMARK, or that of a cancelled booking.
    is_old_unknown = source not in schedule.events and source != layout.UNSORTED
    return new if old != new or (is_old_unknown and target in schedule.events) else None


def no_photos(event: str) -> UploaderError:
    text = f"There are no such photos in {event or 'the top of the bucket'}."
    return UploaderError(CommandCause.NO_PHOTOS, text, "Check the names in `event list`, and the options.")


def _still_in(office: BackOffice, event: str, photos: Collection[Judged]) -> tuple[Named, ...]:
    """Another office may have moved some since they were chosen."""
    if not photos:
        raise no_photos(event)
    for each in photos:
        if each.photo.event != event or office.index.decisions.is_moved_out(each.photo.id, event):
            text = f"Photo {each.photo.id.number or each.photo.key} is no longer in that event."
            raise UploaderError(CommandCause.NO_PHOTOS, text, "Nothing was changed. Look again.")
    return tuple(named(each.photo) for each in photos)
