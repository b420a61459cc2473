"""Guests' pages as the office finds and writes them."""

import secrets
from collections.abc import Collection, Mapping
from typing import NamedTuple

from stand_uploader.errors import CommandCause, UploaderError
from stand_uploader.office import schedule
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.index.photos import Judged
from stand_uploader.office.photo import PhotoId, photo_id, stem_of
from stand_uploader.office.rule import State
from stand_uploader.office.work import grouped
from stand_uploader.protocol import layout, series
from stand_uploader.protocol.bookings import DAY_S
from stand_uploader.protocol.guest_page import page as phone_page
from stand_uploader.protocol.photo import CONTENT_TYPES
from stand_uploader.protocol.series import LOGO, MANIFEST, MANIFEST_TYPE, Entry, Manifest, Series
from stand_uploader.s3.listing import Version

MANIFEST_BYTES = 2**20


class GuestPage(NamedTuple):
    series: Series
    objects: list[Version]  # with their old versions

    @property
    def folder(self) -> str:
        return self.series.folder

    @property
    def photos(self) -> dict[str, PhotoId]:
        """By stem. A stand can put anything on its pages, but only its own photos count."""
        found = {stem_of(each.name): photo_id(each.name) for each in self.objects if not each.is_delete_marker}
        return {stem: photo for stem, photo in found.items() if photo and photo.stand_id == self.series.stand_id}

    def current(self, name: str) -> Version | None:
        return next((each for each in self.objects if each.name == name and each.is_current), None)


def pages_of(office: BackOffice, stand_id: str, token: str = "") -> list[GuestPage]:
    """All of a stand's, or the one with this token."""
    top = layout.guests_of(stand_id)
    listed = office.objects.listing(Series(stand_id, token).folder if token else top, versions=True)
    by_token = grouped(listed, lambda each: each.name.removeprefix(top).partition("/")[0])
    return [GuestPage(Series(stand_id, each), objects) for each, objects in by_token.items()]


def manifest_of(office: BackOffice, page: GuestPage) -> Manifest | None:
    """None if it has none yet. One that cannot be read lists nothing."""
    if (data := office.objects.get(page.folder + MANIFEST, MANIFEST_BYTES)) is None:
        return None
    return Manifest.from_bytes(series.without(data, ()))


def link_for(office: BackOffice, judged: Judged) -> str:
    """A page for a guest who has lost theirs: the same one if it is still there, and otherwise a new one."""
    photo, now = judged.photo, office.now()
    if judged.verdict.is_barred:
        raise UploaderError(CommandCause.FAILED, f"That photo was {judged.verdict.state}.", "It has no link.")
    if not (photo.preview and photo.id.stand_id):
        raise UploaderError(CommandCause.VIDEO, f"{photo.key} has no preview to show.", "Send the original instead.")
    if not (days := phone_page.days_in(office.objects.get(layout.GUEST_PAGE) or b"")):
        text, hint = "The bucket has no guests' page.", "Run `stand-uploader provision --update`."
        raise UploaderError(OfficeCause.NO_GUEST_PAGE, text, hint)
    for page in pages_of(office, photo.id.stand_id):
        copy = page.current(page.series.preview(photo.stem))
        if copy and page.current(page.folder + MANIFEST) and now - copy.modified < days * DAY_S / 2:
            return page.series.link(_page_url(office), int(copy.modified // DAY_S))
    page = GuestPage(Series(photo.id.stand_id, secrets.token_urlsafe(16)), [])
    event = photo.event if judged.verdict.state is State.HANDED_OVER else layout.UNSORTED
    manifest = _restyled(office, page, Manifest(photos=(Entry(photo.stem),)), {photo.stem: judged}, event)
    office.objects.put(page.folder + MANIFEST, manifest.to_bytes(), MANIFEST_TYPE)
    # An erasure that looked at the pages before this one was there has missed it.
    office.index.database.set_note(f"pages of {photo.id.stand_id}", None)
    return page.series.link(_page_url(office), int(now // DAY_S))


def publish(
    office: BackOffice, page: GuestPage, members: Mapping[str, Judged], barred: Collection[str], event: str | None
) -> None:
    """Takes the `barred` stems off the page, and gives it the look of `event` unless that is None.

    Copies come before the manifest that lists them. What must go is deleted last, so that a later look still finds it.
    """
    unwanted = {each for each in page.objects if stem_of(each.name) in barred}

    def changed(data: bytes) -> bytes:
        manifest = Manifest.from_bytes(series.without(data, barred))
        if event is not None and (manifest.photos or manifest.coming):
            manifest = _restyled(office, page, manifest, members, event)
            unwanted.update(
                each for each in page.objects if _is_left_out(each.name.removeprefix(page.folder), manifest)
            )
        return manifest.to_bytes()

    office.objects.rewrite(page.folder + MANIFEST, changed, MANIFEST_TYPE, MANIFEST_BYTES)
    if unwanted:
        office.objects.delete(list(unwanted))


def _is_left_out(name: str, manifest: Manifest) -> bool:
    """Whether a file on a page must go. An original that is not listed yet may stay: its stand is about to list it."""
    if name == LOGO:
        return not manifest.logo
    is_denied = any(each.stem == stem_of(name) and not each.original for each in manifest.photos)
    return ".original." in name and (not manifest.originals or is_denied)


def _restyled(
    office: BackOffice, page: GuestPage, manifest: Manifest, members: Mapping[str, Judged], event: str
) -> Manifest:
    """Copies onto the page what the event's look calls for, and returns the manifest that lists it."""

    def copy(source: Version, name: str, content_type: str) -> None:
        is_joined = "-" in source.etag  # then a copy's ETag differs, though its bytes do not
        if not (there := page.current(name)) or (there.etag != source.etag and not is_joined):
            office.objects.copy_for_guests(source.name, name, content_type)

    title, logo, originals = office.schedule.look_of(event)
    logos = office.objects.listing(schedule.logo_object(logo)) if logo else []
    for each in logos:
        copy(each, page.folder + LOGO, "image/png")
    entries = []
    for entry in manifest.photos:
        if not (member := members.get(entry.stem)):
            entries.append(entry if originals else entry._replace(original=None))
            continue
        photo, is_offered = member.photo, originals and office.schedule.look_of(member.home).originals
        if photo.preview and photo.event == member.home:  # a move may have made it again, with another logo
            copy(photo.preview, page.series.preview(entry.stem), "image/jpeg")
        extension = entry.original if is_offered else None
        if is_offered and photo.original and photo.extension in CONTENT_TYPES:
            extension = photo.extension
            copy(photo.original, page.series.original(entry.stem, extension), CONTENT_TYPES[extension])
        entries.append(entry._replace(original=extension))
    return manifest._replace(title=title, logo=bool(logos), originals=originals, photos=tuple(entries))


def _page_url(office: BackOffice) -> str:
    if base_url := office.settings.guest_base_url:
        return base_url + layout.GUEST_PAGE
    return office.objects.bucket.url(office.settings.store.bucket, layout.GUEST_PAGE).geturl()
