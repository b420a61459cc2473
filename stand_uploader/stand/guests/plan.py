"""What a page should show, and whether the bucket is behind that."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.series import Entry, Manifest
from stand_uploader.stand.guests import shown_links
from stand_uploader.stand.storage.database.guests import GuestRecords, Look, Member, Page
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.state_dir import StateDir


def published(page: Page) -> Manifest:
    return Manifest.from_bytes(page.manifest) if page.manifest else Manifest()


def look_for(page: Page, members: Sequence[Member], bookings: Iterable[Booking]) -> Look:
    """The look of the event that the page's first photo has now. Originals need the consent of each photo's event."""
    events = [member.photo.event for member in members if member.photo and not member.removed] or [page.look.event]
    booked, is_from_office = {each.event: each for each in bookings}, page.look.is_from_office
    if not (booking := booked.get(events[0])):
        return page.look if set(events) == {page.look.event} else Look(events[0], is_from_office=is_from_office)
    originals = all(event in booked and booked[event].guests_get == "originals" for event in events)
    return Look(booking.event, booking.title, booking.logo, originals, is_from_office)


def adopt(page: Page, members: Sequence[Member], found: bytes | None) -> tuple[Page, list[Member]]:
    """Takes over what the office did to a page. `found` is the bucket's manifest, which is not the stand's last."""
    ours = published(page)
    listed = {entry.stem for entry in ours.photos}
    try:
        theirs = Manifest.from_bytes(found or b"")
    except ValueError:
        # The page has expired. Its photos count as missing, so they return only if its link is shown again.
        gone = {member.photo.low_object for member in members if member.photo and member.stem in listed}
        return page._replace(manifest=None, missing=page.missing | gone), list(members)
    look = page.look
    if theirs.photos and (theirs.title, theirs.logo, theirs.originals) != (ours.title, ours.logo, ours.originals):
        look = look._replace(is_from_office=True)
    taken_off = listed - {entry.stem for entry in theirs.photos}
    members = [each._replace(removed=True, taken_off=True) if each.stem in taken_off else each for each in members]
    return page._replace(look=look, manifest=found), members


def wanted(page: Page, members: Sequence[Member], look: Look) -> Manifest:
    """The manifest that the page should have once every photo that is stored so far has been copied to it."""
    before, has_logo = published(page), bool(look.logo) and look.logo not in page.missing
    head = before if look.is_from_office else Manifest(look.title, has_logo, look.originals)
    listed = {entry.stem: entry for entry in before.photos}
    photos, coming, removed = [], 0, 0
    for member in members:
        photo, entry = member.photo, listed.get(member.stem)
        if member.removed or (photo and not entry and photo.low_object in page.missing):
            removed += 1
        elif entry or member.preview_stored:
            is_copied = entry is not None and entry.original is not None
            can_be_copied = member.stored and photo is not None and photo.full_object not in page.missing
            has_original = head.originals and (is_copied or (look.originals and can_be_copied))
            photos.append(Entry(member.stem, member.extension if has_original else None))
        elif not member.failed:
            coming += 1
    if removed and not photos and not coming:
        return Manifest(removed=removed)
    return head._replace(photos=tuple(sorted(photos, key=_shot_at)), coming=coming, removed=removed)


def next_step(page: Page, manifest: Manifest) -> Manifest:
    """The next manifest to put. The first picture goes alone, so that the guest waits for only two requests."""
    before = published(page)
    if before.photos or not manifest.photos:
        return manifest
    first, *later = manifest.photos
    return manifest._replace(
        photos=(Entry(first.stem),), coming=manifest.coming + len(later), logo=manifest.logo and before.logo
    )


def adds_originals(before: Manifest, step: Manifest) -> bool:
    return any(entry.original for entry in set(step.photos) - set(before.photos))


def is_behind(page: Page, members: Sequence[Member]) -> bool:
    """Whether the published page lacks a stored photo, or still shows a removed one."""
    goal, online = wanted(page, members, page.look), published(page)
    return (goal.photos, goal.removed) != (online.photos, online.removed)


def is_complete(members: Sequence[Member]) -> bool:
    """Whether none of a page's photos is still on its way to the bucket."""
    return all(member.stored or member.failed or member.removed for member in members)


def unpublished(state: StateDir) -> int:
    """How many links that guests were shown do not yet open what they should. The service need not be running."""
    lost = {token for token, _ in shown_links.listed(state)}
    with suppress(sqlite3.Error), closing(GuestRecords.open(state)) as guests:
        lost = guests.unknown(lost)
        if guests.has_pages():
            with closing(Records.open(state.records)) as records:
                pages = guests.open_pages() + guests.closed_before_removals(records)
                return len(lost) + sum(is_behind(page, guests.members(page, records)) for page in pages)
    return len(lost)


def _shot_at(entry: Entry) -> str:
    """Sorts photos by their own time, which begins the stem's UUID. A burst may be picked up in another order."""
    return entry.stem.rsplit("-", 3)[0]
