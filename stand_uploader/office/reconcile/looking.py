"""Lists every version of the photos that were erased or moved, in each folder where they have been."""

from collections import defaultdict
from dataclasses import dataclass, field

from stand_uploader.office import reading
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.index.decided import Unchecked
from stand_uploader.office.index.photos import Judged
from stand_uploader.office.photo import PhotoId, id_of, photo_id, stem_of
from stand_uploader.office.rule import State
from stand_uploader.office.work import HEAVY_AT_ONCE, in_parallel, shown
from stand_uploader.protocol import layout
from stand_uploader.s3.listing import Version
from stand_uploader.s3.pieces import piece_name

FEW = 5  # photos of an event, for which a listing each costs less than one of the whole folder
PREVIEWED = ("jpg", "png", "gif")  # what the original of a preview may be


@dataclass
class Found:
    office: BackOffice
    unchecked: list[Unchecked]
    photos: list[Judged] = field(default_factory=list)  # as the bucket has them now
    versions: dict[tuple[str, str], list[Version]] = field(default_factory=dict)  # by event and stem, the newest first
    erased: list[Version] = field(default_factory=list)  # pieces and old versions too
    erased_uploads: list[Version] = field(default_factory=list)  # unfinished, so no listing of objects shows them

    @property
    def stands_with_work(self) -> set[str]:
        return {each.photo.id.stand_id for each in self.photos if each.verdict.state in (State.ERASED, State.MOVED)}

    def note_checked(self) -> None:
        """A photo of which an object may still be on its way is looked at again next time."""
        now, whole = self.office.now(), {each.photo.id for each in self.photos if each.photo.is_whole}
        done = [each for each in self.unchecked if each.watch_until < now or each.photo in whole]
        if done:
            self.office.index.decisions.note_checked(done)


def look(office: BackOffice) -> Found:
    index = office.index
    found = Found(office, index.decisions.unchecked())
    if not (ids := {*(each.photo for each in found.unchecked), *index.photos.leftovers()}):
        return found
    places = [place for each in ids for place in index.decisions.places_of(each) if place.event is not None]
    stems: dict[str, set[str]] = defaultdict(set)  # by event; an empty stem stands for the whole folder
    for place in places:
        stems[str(place.event)].add(stem_of(place.key) if place.photo.stand_id else place.key)
    before = index.photos.with_ids(ids)
    for each in before:
        for event in (each.photo.event, each.home):
            stems[event].add(each.photo.stem)
    prefixes = [
        folder + start
        for event, starts in stems.items()
        for start in ({""} if len(starts) > FEW or "" in starts else starts)
        for folder in office.folders.both(event)
    ]
    listings = in_parallel(lambda each: reading.read_prefix(office, each, versions=True), prefixes, HEAVY_AT_ONCE)
    for listing in shown(office.show, "Checking", len(prefixes), listings):
        for version in listing:
            at = office.folders.place_of(version.name)
            if at and version not in (known := found.versions.setdefault(at[:2], [])):
                known.append(version)
    found.photos = index.photos.with_ids(ids)
    _find_erased(found, ids, {each.photo.id for each in before} | {each.photo for each in places if not each.is_whole})
    return found


def _find_erased(found: Found, ids: set[PhotoId], maybe_sending: set[PhotoId]) -> None:
    office, decisions = found.office, found.office.index.decisions
    # Only what a decision names is deleted: `name_late_photos` comes first, so that the photo's stand is told too.
    current = {each.photo[:2] for each in found.photos if each.decided.erased}
    for (event, stem), versions in found.versions.items():
        named = (each for each in versions if (photo := id_of(each)) in ids and decisions.is_erased(photo, event))
        found.erased += versions if (event, stem) in current else named
    erased = {each for each in ids if each.stand_id and decisions.is_erased(each)}
    folders = {layout.pieces_of(each.stand_id) for each in erased}
    listings = in_parallel(lambda each: office.objects.listing(each, versions=True), folders, HEAVY_AT_ONCE)
    pieces = [each for listing in listings for each in listing if photo_id(each.name) in erased]
    found.erased += pieces
    if not (sending := erased & maybe_sending):
        return
    # MinIO lists an upload from before its last start only by its whole name.
    names = {"", *(each.name for each in pieces)}
    for place in (place for photo in sending for place in decisions.places_of(photo)):
        if place.key and place.event is not None and (not place.is_whole or len(sending) <= FEW):
            stem = stem_of(place.key)
            keys = {place.key} if place.is_whole else {place.key, *(f"{stem}.{each}" for each in PREVIEWED)}
            names.update(office.folders.of_originals(place.event) + key for key in keys)
            names.add(piece_name(place.photo.stand_id, stem))
    uploads = {each.id: each for listing in in_parallel(office.objects.unfinished_uploads, names) for each in listing}
    found.erased_uploads = [each for each in uploads.values() if photo_id(each.name) in erased]
