"""Erases photos: plan, show, confirm. The erasure holds from then on, and `reconcile` does the deleting."""

from collections.abc import Collection, Iterable
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace

from stand_uploader.errors import CommandCause, UploaderError
from stand_uploader.office import fleet, reading
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.decisions import Erased, Named, Recorded, named
from stand_uploader.office.finding import deleted_in, find
from stand_uploader.office.fleet import Stand
from stand_uploader.office.guest_pages import manifest_of
from stand_uploader.office.index.photos import Judged
from stand_uploader.office.photo import PhotoId, photo_id
from stand_uploader.office.rule import State
from stand_uploader.protocol import layout


class Plan(NamedTuple):
    erasure: Erased | None  # None if all of it was erased before
    ids: set[PhotoId]  # that were asked for, erased before or not
    photos: list[Judged]  # those that the bucket has
    coming: int = 0  # photos that guests' pages are waiting for

    @property
    def total(self) -> int:
        return len({each.hash for each in self.erasure.photos}) if self.erasure else 0


class Copies(StrEnum):
    """What has become of a stand's own copies of erased photos. Each follows the stand's name in a sentence."""

    DELETED = "has deleted its copies."
    KEPT = "has copies that it may not delete. Its `status` names them for a person to delete."
    OTHER_MACHINE = (
        "is not the machine that stored them. The earlier machine never confirmed, and may still have copies."
    )
    RETIRED = "is out of service and never confirmed, so it may still have copies."
    NO_HEARTBEATS = "has yet to delete its copies. It sends no heartbeats, so set HEARTBEAT_S on it."
    TOO_OLD = "has yet to delete its copies. Its release cannot, so upgrade it."
    NOT_HEARD = "has yet to delete its copies, at its next contact."


def plan_texts(office: BackOffice, texts: Iterable[str]) -> Plan:
    """For numbers, keys, file names and guests' links. Raises UploaderError unless each leads to its photos."""
    reading.read_bucket(office, only_changes=True)
    matches = [find(office, text) for text in texts]
    pages = [each.page for each in matches if each.page]
    coming = sum(manifest.coming for page in pages if (manifest := manifest_of(office, page)))
    ids = {photo for each in matches for photo in each.ids}
    deleted = [photo for each in matches for photo in each.deleted]
    return plan_photos(office, ids, [page.folder for page in pages], deleted=deleted)._replace(coming=coming)


def plan_withdrawn(office: BackOffice, only: Collection[PhotoId] | None = None) -> Plan:
    """`only` is for a person who has been shown some, while more may have been withdrawn since."""
    if withdrawn := {each for each in office.index.decisions.withdrawn() if only is None or each in only}:
        reading.read_bucket(office, only_changes=True)
    unseen = withdrawn - {each.photo.id for each in office.index.photos.with_ids(withdrawn)}
    prefixes = {prefix for stand_id in {each.stand_id for each in unseen} for prefix in _prefixes_of(office, stand_id)}
    if "" in prefixes:
        reading.sweep_all(office)
    deleted = [each for each in deleted_in(office, *prefixes) if each.id in unseen]
    return plan_photos(office, withdrawn, any_stand=False, deleted=deleted)


def plan_photos(
    office: BackOffice,
    ids: set[PhotoId],
    pages: Collection[str] = (),
    *,
    any_stand: bool = True,
    deleted: Collection[Named] = (),
) -> Plan:
    """With `any_stand`, the same bytes are erased whichever stand has them. `deleted` are from `deleted_in`."""
    index = office.index

    def look() -> list[Judged]:
        return index.photos.with_hashes({each.hash for each in ids}) if any_stand else index.photos.with_ids(ids)

    # The index may know only the preview of a photo whose original has come since.
    prefixes = {
        folder + each.photo.stem
        for each in look()
        for folder in office.folders.both(each.photo.event)
        if not each.photo.is_whole
    }
    reading.read_prefixes(office, prefixes)
    photos = [each for each in look() if not index.decisions.is_erased(each.photo.id, by_name=True)]
    unseen = ids - {each.photo.id for each in photos} - {each.id for each in deleted}
    names = [
        *deleted,
        *(named(each.photo) for each in photos),
        *(Named(*each) for each in sorted(unseen) if not index.decisions.is_erased(each)),
    ]
    pages = [each for each in pages if not index.decisions.is_page_erased(each)]
    also_tell = tuple(sorted(index.stands.heartbeats())) if any_stand else ()
    erasure = Erased(tuple(names), pages=tuple(pages), any_stand=any_stand, also_tell=also_tell)
    return Plan(erasure if names or pages else None, ids | {each.id for each in names}, photos)


def plan_event(office: BackOffice, event: str, *, spare_held: bool = False) -> Plan:
    """Its booking stays. A photo that another event has too is erased here only. Raises UploaderError for a typo."""
    reading.read_bucket(office, only_changes=True)
    reading.read_event(office, event)
    index, schedule = office.index, office.schedule
    inside = index.photos.of_event(event)
    spared = (State.MOVED, State.HELD) if spare_held else (State.MOVED,)
    coming = [each for each in index.photos.in_state(State.MOVED) if each.home == event]
    photos = [*(each for each in inside if each.verdict.state not in spared), *coming]
    listed = {each.photo.id for each in (*inside, *coming)}
    names = [
        *(named(each.photo) for each in photos),
        *(each for each in _unlisted(office, event) if each.id not in listed),
    ]
    if not (names or event in schedule.events or event in schedule.erased_at):
        raise UploaderError(CommandCause.NO_PHOTOS, f"There are no photos of {event}.", "See `event list`.")
    shared = index.photos.kept_outside(event, {each.id for each in names})
    erasure = Erased(tuple(replace(each, is_shared=each.id in shared) for each in names), event)
    erased_before = {each.photo for each in index.decisions.places_in(event) if index.decisions.is_erased(each.photo)}
    ids = erased_before | ({each.id for each in names} - shared)
    return Plan(erasure if names or event not in schedule.erased_at else None, ids, photos)


def confirm(office: BackOffice, plan: Plan) -> Plan:
    """Returns the plan as it was decided. An event's erasure spares photos that have been moved out meanwhile."""
    decisions = office.index.decisions
    if not (planned := plan.erasure):
        decisions.check_again(plan.ids)  # a repeated command makes `reconcile` look for leftovers again
        return plan

    def is_still_meant(photo: Named) -> bool:
        move = decisions.move_of(photo.id, photo.event) if planned.event and photo.event is not None else None
        return not move or move.target == planned.event

    def erasure() -> Erased:
        return replace(planned, photos=tuple(filter(is_still_meant, planned.photos)))

    office.decide(erasure)
    return plan._replace(erasure=erasure())


def copies_on_stands(office: BackOffice, photos: Iterable[PhotoId]) -> dict[str, Copies]:
    """By stand, for erased photos."""
    machines: dict[str, set[str]] = {}
    for photo in (each for each in photos if each.stand_id):
        known = (place.machine for place in office.index.decisions.places_of(photo))
        machines.setdefault(photo.stand_id, set()).update(each for each in known if each is not None)
    stands = {each.stand_id: each for each in fleet.survey(office)}
    return {name: _copies(stands.get(name, Stand(name)), machines[name]) for name in sorted(machines)}


def unconfirmed(office: BackOffice, stands: Iterable[Stand]) -> list[tuple[Stand, Recorded]]:
    """The erasures that a stand has yet to carry out on photos of its own."""
    found = []
    for stand in (each for each in stands if each.has_orders_left):
        left = office.index.stands.decisions_after(stand.stand_id, stand.orders_done)
        for recorded in office.index.decisions.with_ids(left):
            what = recorded.decision.what
            if isinstance(what, Erased) and any(each.stand_id == stand.stand_id for each in what.photos):
                found.append((stand, recorded))
    return found


def _copies(stand: Stand, machines: set[str]) -> Copies:
    if stand.retired and stand.has_orders_left:
        return Copies.RETIRED
    if not (beat := stand.beat):
        return Copies.NO_HEARTBEATS
    if machines - {beat.machine or ""}:
        return Copies.OTHER_MACHINE
    if beat.orders_done is None:
        return Copies.TOO_OLD
    if stand.has_orders_left:
        return Copies.NOT_HEARD
    return Copies.KEPT if beat.erased_files_kept else Copies.DELETED


def _prefixes_of(office: BackOffice, stand_id: str) -> list[str]:
    """Where the stand may have stored photos. With no heartbeat to tell its event, that is the whole bucket."""
    last = office.index.stands.heartbeats().get(stand_id)
    if not (beat := last and reading.heartbeat_in(stand_id, last)):
        return [""]
    booked = (event for event, stands in office.schedule.stands_ever.items() if stand_id in stands)
    with_photos = (each.event for each in office.index.photos.counts() if each.stand_id == stand_id)
    events = {layout.UNSORTED, *filter(reading.is_event_name, [beat.event]), *booked, *with_photos}
    return [f"{folder}{stand_id}-" for event in events for folder in office.folders.both(event)]


def _unlisted(office: BackOffice, event: str) -> list[Named]:
    """Photos that no plain listing shows: those that were deleted in a console, and unfinished uploads."""
    found = deleted_in(office, *office.folders.both(event))
    originals = office.folders.of_originals(event)
    # Asked with no prefix, MinIO also names the uploads of its other buckets. So each is asked for again by its name.
    maybe_ours = {each.name for each in office.objects.unfinished_uploads("") if each.name.startswith(originals)}
    for prefix in (originals, *maybe_ours):
        for upload in office.objects.unfinished_uploads(prefix):
            if (place := office.folders.place_of(upload.name)) and (photo := photo_id(upload.name)):
                found.append(Named(*photo, place.event, upload.name.rpartition("/")[2]))
    return list({each.id: each for each in found if each.event == event}.values())
