"""Finds photos by whatever a guest, a client or the office has of them."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self
from urllib.parse import unquote

from stand_uploader.errors import CommandCause, UploaderError, WrongInput
from stand_uploader.office import reading, times
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.causes import OfficeCause, checked
from stand_uploader.office.decisions import Named
from stand_uploader.office.export.names import Exported
from stand_uploader.office.guest_pages import GuestPage, pages_of
from stand_uploader.office.index.photos import Judged
from stand_uploader.office.photo import STEM, Photo, PhotoId, id_of, photo_id
from stand_uploader.protocol import series
from stand_uploader.protocol.photo import NUMBER_LENGTH
from stand_uploader.settings import values
from stand_uploader.text import MOST_LISTED

NUMBER = f"[0-9a-f]{{{NUMBER_LENGTH}}}"
# As a phone or a computer saves them: TITLE-NUMBER.jpg or an exported name, perhaps as a second copy.
SAVED_NAME = re.compile(rf"(?:^|-)({NUMBER})(?:_[0-9a-f]{{8}})?(?:[ _-]?\(\d+\)|[ -]\d| copy| - copy)?\.\w{{3,4}}$")


class Filter(NamedTuple):
    stand_id: str = ""
    since: float = -math.inf
    until: float = math.inf

    @classmethod
    def typed(cls, stand: str | None, since: str | None, until: str | None, zone: str = "") -> Self:
        """Raises WrongInput."""
        only = cls(
            "" if stand is None else checked("stand", values.stand_id, stand),
            -math.inf if since is None else checked("since", lambda text: times.parse(text, zone), since),
            math.inf if until is None else checked("until", lambda text: times.parse_end(text, zone), until),
        )
        if only.since >= only.until:
            raise WrongInput({"until": "must be later than the start"})
        return only

    @property
    def has_times(self) -> bool:
        return (self.since, self.until) != (-math.inf, math.inf)

    def admits(self, photo: Photo) -> bool:
        return self.stand_id in ("", photo.id.stand_id) and self.since <= photo.own_date < self.until


class Match(NamedTuple):
    ids: set[PhotoId]  # including any that the bucket no longer has, or does not have yet
    photos: list[Judged]
    page: GuestPage | None = None  # that a guest's link opens
    is_by_camera_name: bool = False
    deleted: Sequence[Named] = ()  # those of which the bucket has only old versions


def search(office: BackOffice, text: str) -> Match:
    """For a number, a key, a file name or a link. Only a guest's link costs a request; the rest is in the index."""
    photos, decisions = office.index.photos, office.index.decisions
    if link := series.parse_link(text):
        page = next(iter(pages_of(office, *link)), GuestPage(link, []))
        ids = set(page.photos.values())
        return Match(ids, photos.with_ids(ids), page)
    name = re.split(r"[/\\]", unquote(text.strip().partition("?")[0]) if "://" in text else text.strip())[-1]
    if (stem := STEM.match(name)) and (photo := photo_id(stem[0])):
        return Match({photo}, photos.with_ids({photo}))
    if number := number_in(name):
        found = photos.numbered(number)
        if (file := Exported.parse(name)) and (exact := [each for each in found if file.is_of(each.photo)]):
            return Match({each.photo.id for each in exact}, exact)
        if number != name:  # a camera's name, such as 20270619-183012.jpg, can look as if it held a number
            found += [each for each in photos.called(name) if each not in found]
        gone = {*(each.photo for each in decisions.places_numbered(number)), *decisions.withdrawn()}
        if ids := {*(each.photo.id for each in found), *(each for each in gone if each.number == number)}:
            return Match(ids, found)
    found = photos.called(name)
    return Match({each.photo.id for each in found}, found, is_by_camera_name=True)


def number_in(name: str) -> str | None:
    if re.fullmatch(NUMBER, bare := re.sub(r"^no[-.]|[\s#-]", "", name.lower())):
        return bare
    found = SAVED_NAME.search(name.lower())
    return found[1] if found else None


def find(office: BackOffice, text: str, event: str | None = None) -> Match:
    """As `search`, but it stands for one photo or one guest's page, or raises UploaderError.

    With no `event` it looks everywhere, and lists the whole bucket before it gives up.
    """
    match = _within(search(office, text), event)
    if event is None and not match.photos and not any(map(office.index.decisions.is_erased, match.ids)):
        reading.sweep_all(office)
        match = search(office, text)
        if not match.photos and (match.ids or number_in(text)):
            match = _with_deleted(office, match, number_in(text))
    if not match.ids and not (match.page and office.index.decisions.is_page_erased(match.page.folder)):
        raise _not_found(text, match, event)
    if not match.page and len({each.hash for each in match.ids}) > 1:
        names = {each.photo.id: each.photo.main.name for each in match.photos}
        fitting = sorted(names.get(each, f"one of stand {each.stand_id}") for each in match.ids)[:MOST_LISTED]
        text = f"{text[:200]} fits more than one photo: {', '.join(fitting)}."
        raise UploaderError(OfficeCause.AMBIGUOUS, text, "Give the key instead. Nothing was changed.")
    return match


def find_in(office: BackOffice, event: str, texts: Iterable[str]) -> list[Judged]:
    return list({each.photo.stem: each for text in texts for each in find(office, text, event).photos}.values())


def deleted_in(office: BackOffice, *prefixes: str) -> list[Named]:
    """Photos that were deleted in a server's console. No index has them, but their old versions are still there."""
    listed = [each for prefix in prefixes for each in office.objects.listing(prefix, versions=True)]
    placed = [(place, each) for each in listed if (place := office.folders.place_of(each.name))]
    current = {place[:2] for place, each in placed if each.is_current}
    found = {
        (place.event, id_of(each)): each.name.rpartition("/")[2]
        for place, each in sorted(placed, key=lambda pair: pair[0].is_original)  # so that an original's key wins
        if not each.is_delete_marker and place[:2] not in current
    }
    return [Named(*photo, event, key, is_whole=True) for (event, photo), key in found.items()]


def _with_deleted(office: BackOffice, match: Match, number: str | None) -> Match:
    deleted = [each for each in deleted_in(office, "") if each.id in match.ids or each.id.number == number]
    return match._replace(ids=match.ids | {each.id for each in deleted}, deleted=deleted)


def _within(match: Match, event: str | None) -> Match:
    if event is None:
        return match
    photos = [each for each in match.photos if each.photo.event == event]
    return match._replace(ids={each.photo.id for each in photos}, photos=photos)


def _not_found(text: str, match: Match, event: str | None) -> UploaderError:
    where = "" if event is None else f" in {event or 'the top of the bucket'}"
    if match.is_by_camera_name and not number_in(text):
        hint = f"A photo number has {NUMBER_LENGTH} characters, 0 to 9 and a to f. Nothing was changed."
        text = f"{text[:200]} is no photo number, key, file name or guest's link of a photo{where}."
        return UploaderError(CommandCause.NAME, text, hint)
    hint = "If it has not left its stand, have it withdrawn there, or give its key. Nothing was changed."
    if event is not None:
        hint = "It may be in another event. Nothing was changed."
    elif match.page:
        hint = f"If the page has expired, give the photo's number. {hint}"
    return UploaderError(CommandCause.NO_PHOTOS, f"No photo was found for {text[:200]}{where}.", hint)
