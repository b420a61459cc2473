"""Lists every version of the photos that were erased or moved, in each folder where they have been."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain

from stand_uploader.office import reading
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.index.decided import KnownPlace, Unchecked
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
    """What one look at the bucket has shown."""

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
    """It makes no request if no photo is unchecked, and the index has no erased or moved one left."""
    index = office.index
    found = Found(office, index.decisions.unchecked())
    if not (ids := {*(each.photo for each in found.unchecked), *index.photos.leftovers()}):
        return found
    places = [place for each in ids for place in index.decisions.places_of(each)]
    indexed = index.photos.with_ids(ids)
    found.versions = _versions_under(office, _prefixes(office, places, indexed))
    found.photos = index.photos.with_ids(ids)

    erased = {each for each in ids if each.stand_id and index.decisions.is_erased(each)}
    pieces = _pieces_of(office, erased)
    found.erased = _erased_versions(found, ids) + pieces
    maybe_sending = {*(each.photo.id for each in indexed), *(each.photo for each in places if not each.is_whole)}
    if sending := erased & maybe_sending:
        uploads = _unfinished_uploads(office, [each for each in places if each.photo in sending], pieces)
        found.erased_uploads = [each for each in uploads if photo_id(each.name) in erased]
    return found


def _prefixes(office: BackOffice, places: list[KnownPlace], indexed: list[Judged]) -> list[str]:
    stems: dict[str, set[str]] = defaultdict(set)  # by event; an empty stem stands for the whole folder
    for place in places:
        if place.event is not None:
            stems[place.event].add(stem_of(place.key) if place.photo.stand_id else place.key)
    for each in indexed:
        for event in (each.photo.event, each.home):
            stems[event].add(each.photo.stem)
    return [
        folder + start
        for event, starts in stems.items()
        for start in ({""} if len(starts) > FEW or "" in starts else starts)
        for folder in office.folders.both(event)
    ]


def _versions_under(office: BackOffice, prefixes: list[str]) -> dict[tuple[str, str], list[Version]]:
    versions: dict[tuple[str, str], list[Version]] = {}
    listings = in_parallel(lambda each: reading.read_versions(office, each), prefixes, HEAVY_AT_ONCE)
    for version in chain.from_iterable(shown(office.show, "Checking", len(prefixes), listings)):
        place = office.folders.place_of(version.name)
        if place and version not in (known := versions.setdefault((place.event, place.stem), [])):
            known.append(version)
    return versions


def _erased_versions(found: Found, ids: set[PhotoId]) -> list[Version]:
    """Only of photos that a decision names. `name_late_photos` comes first, so that each one's stand is told too."""
    is_erased = found.office.index.decisions.is_erased
    current = {(each.photo.event, each.photo.stem) for each in found.photos if each.decided.erased}
    return [
        version
        for (event, stem), versions in found.versions.items()
        for version in versions
        if (event, stem) in current or ((photo := id_of(version)) in ids and is_erased(photo, event))
    ]


def _pieces_of(office: BackOffice, photos: set[PhotoId]) -> list[Version]:
    folders = {layout.pieces_of(each.stand_id) for each in photos}
    listings = in_parallel(lambda each: office.objects.listing(each, versions=True), folders, HEAVY_AT_ONCE)
    return [each for each in chain.from_iterable(listings) if photo_id(each.name) in photos]


def _unfinished_uploads(office: BackOffice, places: list[KnownPlace], pieces: list[Version]) -> list[Version]:
    """MinIO lists an upload from before its last start only by its whole name, so each likely name is asked for."""
    names, are_few = {"", *(each.name for each in pieces)}, len({each.photo for each in places}) <= FEW
    for place in places:
        if place.key and place.event is not None and (are_few or not place.is_whole):
            stem = stem_of(place.key)
            keys = {place.key} if place.is_whole else {place.key, *(f"{stem}.{each}" for each in PREVIEWED)}
            names.update(office.folders.of_originals(place.event) + key for key in keys)
            names.add(piece_name(place.photo.stand_id, stem))
    listed = chain.from_iterable(in_parallel(office.objects.unfinished_uploads, names))
    return list({each.id: each for each in listed}.values())
