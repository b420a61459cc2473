"""Brings guests' pages into line with the decisions, whether their stands are on or off.

A page loses its withdrawn and erased photos. It shows the title and logo of its photos' event, and offers their
originals only if that event does.
"""

import hashlib
from collections.abc import Collection

from stand_uploader.errors import UploaderError
from stand_uploader.office import reading
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.decisions import Erased, Named, named
from stand_uploader.office.guest_pages import GuestPage, pages_of, publish
from stand_uploader.office.index.photos import Judged
from stand_uploader.office.photo import PhotoId
from stand_uploader.office.reconcile.deleting import BY
from stand_uploader.office.rule import State
from stand_uploader.office.work import in_parallel, shown


def update(office: BackOffice, also: Collection[str] = ()) -> bool:
    """Looks at the pages of the stands in `also`, and of any for which something has changed since the last look.

    Says whether it erased further photos, which had reached a page after that page was erased.
    """
    has_erased, errors = False, []
    for stand_id, reasons in _reasons(office).items():
        if stand_id in also or office.index.database.note(f"pages of {stand_id}") != reasons:
            try:
                has_erased |= _update_stand(office, stand_id)
                office.index.database.set_note(f"pages of {stand_id}", reasons)
            except UploaderError as error:  # what one stand has written must not hold up another's pages
                errors.append(error)
    if errors:
        raise errors[0]
    return has_erased


def _reasons(office: BackOffice) -> dict[str, str]:
    """For each stand, a digest of all that can make its pages wrong.

    A stand may publish by its old knowledge until it has heard the office, so its confirmations count too.
    """
    reasons: dict[str, list[object]] = {name: [each] for name, each in office.index.decisions.latest_by_stand().items()}
    for event in _restyled(office):
        stand_ids = {
            *office.schedule.stands_ever[event],
            *(each.stand_id for each in office.index.photos.counts(event)),
        }
        for stand_id in stand_ids - {""}:
            reasons.setdefault(stand_id, []).append((event, office.schedule.look_of(event)))
    for stand_id, last in office.index.stands.heartbeats().items():
        if stand_id in reasons and (beat := reading.heartbeat_in(stand_id, last)):
            reasons[stand_id].append((beat.log_id, beat.orders_done, beat.bookings_revision, beat.stopped))
    return {name: _digest(each) for name, each in reasons.items()}


def _update_stand(office: BackOffice, stand_id: str) -> bool:
    pages = pages_of(office, stand_id)
    photos = _photos_on(office, stand_id, pages)
    has_erased = _erase_late_photos(office, pages, photos)
    checked, restyled = office.index.stands.checked_pages(stand_id), set(_restyled(office))

    def update_one(page: GuestPage) -> tuple[str, str]:
        barred = {stem for stem, photo in page.photos.items() if _is_barred(office, photo, photos.get(photo))}
        members = {stem: photos[photo] for stem, photo in page.photos.items() if photo in photos and stem not in barred}
        event = _event_of(office, members.values(), restyled)
        looks = list(map(office.schedule.look_of, sorted({event or "", *(each.home for each in members.values())})))
        sources = [each.photo.objects for each in members.values()]
        fingerprint = _digest((page.objects, sorted(barred), event, looks, sources))
        if (barred or event is not None) and checked.get(page.folder) != fingerprint:
            publish(office, page, members, barred, event)
        return page.folder, fingerprint

    done = shown(office.show, "Checking guests' pages", len(pages), in_parallel(update_one, pages))
    office.index.stands.set_checked_pages(stand_id, dict(done))
    return has_erased


def _photos_on(office: BackOffice, stand_id: str, pages: list[GuestPage]) -> dict[PhotoId, Judged]:
    index, ids = office.index, {photo for page in pages for photo in page.photos.values()}
    unknown = ids - {each.photo.id for each in index.photos.with_ids(ids)}
    if not all(map(index.decisions.is_erased, unknown)):
        served = (event for event in _restyled(office) if stand_id in office.schedule.stands_ever[event])
        reading.read_event(office, *served)

    def rank(judged: Judged) -> tuple[bool, bool]:
        """Of a photo that lies in two folders, the copy that is there to stay comes last, and so counts."""
        return not judged.verdict.is_barred, judged.verdict.state is not State.MOVED

    return {each.photo.id: each for each in sorted(index.photos.with_ids(ids), key=rank)}


def _erase_late_photos(office: BackOffice, pages: list[GuestPage], photos: dict[PhotoId, Judged]) -> bool:
    decisions = office.index.decisions
    late = [
        named(photos[photo].photo) if photo in photos else Named(*photo, key=f"{stem}.jpg")
        for page in pages
        if decisions.is_page_erased(page.folder)
        for stem, photo in page.photos.items()
        if not decisions.is_erased(photo)
    ]
    return bool(late and office.acting_for(BY).decide(Erased(tuple(late))))


def _event_of(office: BackOffice, members: Collection[Judged], restyled: set[str]) -> str | None:
    """The event whose look the page must have. None if it can only have the one that its stand gave it."""
    moves = [move for each in members if (move := office.index.decisions.move_of(each.photo.id, each.photo.event))]
    if moves:
        return max(moves, key=lambda move: move.decision).target
    return next((each.photo.event for each in members if each.photo.event in restyled), None)


def _restyled(office: BackOffice) -> list[str]:
    return sorted(office.schedule.restyled & office.schedule.events.keys())


def _is_barred(office: BackOffice, photo: PhotoId, judged: Judged | None) -> bool:
    decisions = office.index.decisions
    return judged.verdict.is_barred if judged else decisions.is_erased(photo) or decisions.is_withdrawn(photo)


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
