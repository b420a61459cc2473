"""What a page should show, and whether the bucket is behind that."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing

from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.series import Entry, Manifest
from stand_uploader.stand.storage.database.guests import GuestRecords, Look, Member, Page
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.state_dir import StateDir


def published(page: Page) -> Manifest:
    return Manifest.from_bytes(page.manifest) if page.manifest else Manifest()


def look_of(booking: Booking) -> Look:
    return Look(booking.event, booking.title, booking.logo, booking.guests_get == "originals")


def look_for(page: Page, members: Sequence[Member], bookings: Iterable[Booking]) -> Look:
    """Once it shows a photo, a page stays with its event, even if the photos are moved or the booking ends."""
    event = page.look.event
    if not published(page).photos:
        event = next((member.photo.event for member in members if member.photo), event)
    if booking := next((each for each in bookings if each.event == event), None):
        return look_of(booking)
    return page.look if event == page.look.event else Look(event)


def wanted(page: Page, members: Sequence[Member], look: Look) -> Manifest:
    """The manifest once all that is stored so far has been copied."""
    listed = {entry.stem: entry for entry in published(page).photos}
    photos, coming, removed = [], 0, 0
    for member in members:
        photo, entry = member.photo, listed.get(member.stem)
        if member.removed or (photo and not entry and photo.low_object in page.missing):
            removed += 1
        elif entry or member.preview_stored:
            is_copied = entry is not None and entry.original is not None
            can_be_copied = member.stored and photo is not None and photo.full_object not in page.missing
            has_original = look.originals and (is_copied or can_be_copied)
            photos.append(Entry(member.stem, member.extension if has_original else None))
        elif not member.failed:
            coming += 1
    if removed and not photos and not coming:
        return Manifest(removed=removed)
    return Manifest(
        title=look.title,
        logo=bool(look.logo) and look.logo not in page.missing,
        originals=look.originals,
        photos=tuple(sorted(photos, key=_shot_at)),
        coming=coming,
        removed=removed,
    )


def next_step(page: Page, manifest: Manifest) -> Manifest:
    """A page's first picture is published alone, so that it takes one copy and one manifest."""
    before = published(page)
    if before.photos or not manifest.photos:
        return manifest
    first, *later = manifest.photos
    return manifest._replace(
        photos=(Entry(first.stem),), coming=manifest.coming + len(later), logo=manifest.logo and before.logo
    )


def is_behind(page: Page, members: Sequence[Member]) -> bool:
    """Whether a guest lacks a stored photo, or has not been told of a removed one."""
    goal, online = wanted(page, members, page.look), published(page)
    return (goal.photos, goal.removed) != (online.photos, online.removed)


def is_complete(members: Sequence[Member]) -> bool:
    """Whether none of its photos is still on its way."""
    return all(member.stored or member.failed or member.removed for member in members)


def unpublished(state: StateDir) -> int:
    """How many links that guests were shown do not yet open all that they should. It needs no service."""
    try:
        with closing(GuestRecords.open(state)) as guests:
            if not (pages := guests.open_pages()):
                return 0
            with closing(Records.open(state.records)) as records:
                return sum(is_behind(page, guests.members(page, records)) for page in pages)
    except sqlite3.Error:
        return 0  # no link has been shown, or the service reports what is wrong with the file


def _shot_at(entry: Entry) -> str:
    """A stem ends in a UUID, whose first two groups are the time. A burst may be picked up in another order."""
    return entry.stem.rsplit("-", 3)[0]
