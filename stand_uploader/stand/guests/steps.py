"""Takes a guest's page one step towards what it should show. The server copies the pictures, so none is sent twice.

The office writes to published pages too: it takes photos off them, and changes their title, logo and rights. So the
stand reads a page before it changes it, adopts what the office did, and replaces only the manifest that it read.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

from stand_uploader.errors import RefusedError
from stand_uploader.protocol.bookings import logo_object
from stand_uploader.protocol.series import LOGO, MANIFEST, MANIFEST_TYPE, Manifest, Series
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.guest_objects import copy_if_there, get_with_etag, put_uncached
from stand_uploader.stand.guests import plan
from stand_uploader.stand.storage.database.guests import GuestRecords, Look, Member, Page

MAX_MANIFEST_BYTES = 2**20


def advance(
    bucket: Bucket,
    guests: GuestRecords,
    page: Page,
    members: Sequence[Member],
    look: Look,
    is_plan_current: Callable[[bool], bool],
) -> bool:
    """Says whether there was a step to take. Raises UploaderError.

    Copies come before the manifest that lists them, and the record comes last, so any step can be repeated.
    `is_plan_current` is asked first, and told whether the step offers an original. After a no, nothing is done.
    """
    before, goal = plan.published(page), plan.wanted(page, members, look)
    if page.manifest and goal == before and look == page.look:
        return False
    step, series, etag = plan.next_step(page, goal), Series(page.stand_id, page.token), None
    if not is_plan_current(plan.adds_originals(before, step)):
        return True
    if before.photos:  # the office can take nothing off an empty page, so the first picture needs no extra request
        found, etag = _read(bucket, series, page)
        if found != page.manifest:
            adopted, members = plan.adopt(page, members, found)
            _delete(bucket, page, members, plan.published(adopted))
            guests.save(adopted, members)
            return True
    _delete(bucket, page, members, step)
    if missing := _copy_photos(bucket, series, page, members, step) or _copy_logo(bucket, series, page, step, look):
        guests.save(page._replace(missing=page.missing | {missing}), members)
        return True
    data = step.to_bytes()
    if put_uncached(bucket, page.bucket, series.folder + MANIFEST, data, MANIFEST_TYPE, replacing=etag):
        published_at = page.published_at or bucket.clock.now()
        guests.save(page._replace(look=look, manifest=data, published_at=published_at), members)
    return True


def _read(bucket: Bucket, series: Series, page: Page) -> tuple[bytes | None, str | None]:
    """The manifest in the bucket, and its ETag. A refusal says nothing about the page, so it counts as unchanged."""
    with suppress(RefusedError):
        return get_with_etag(bucket, page.bucket, series.folder + MANIFEST, MAX_MANIFEST_BYTES)
    return page.manifest, None


def _delete(bucket: Bucket, page: Page, members: Sequence[Member], step: Manifest) -> None:
    """Goes by the members, not the manifest: a step that was cut short leaves copies that no manifest lists."""
    before, series = plan.published(page), Series(page.stand_id, page.token)
    for member in members:
        if member.removed:
            bucket.delete(page.bucket, series.preview(member.stem))
        if member.removed or (before.originals and not step.originals):
            bucket.delete(page.bucket, series.original(member.stem, member.extension))
    if before.logo and not step.logo:
        bucket.delete(page.bucket, series.folder + LOGO)


def _copy_photos(bucket: Bucket, series: Series, page: Page, members: Sequence[Member], step: Manifest) -> str | None:
    """Stops at the first source that the bucket no longer has, and returns its name."""
    listed = {entry.stem: entry for entry in plan.published(page).photos}
    photos = {member.stem: member.photo for member in members if member.photo}
    copies = []
    for entry in step.photos:
        if entry == listed.get(entry.stem) or not (photo := photos.get(entry.stem)):
            continue
        if entry.stem not in listed:
            copies.append((photo.low_object, series.preview(entry.stem), "image/jpeg", photo))
        if entry.original:
            copies.append((photo.full_object, series.original(entry.stem, entry.original), photo.content_type, photo))
    for source, target, content_type, photo in copies:
        if not copy_if_there(bucket, page.bucket, source, target, content_type, photo):
            return source
    return None


def _copy_logo(bucket: Bucket, series: Series, page: Page, step: Manifest, look: Look) -> str | None:
    """Returns the logo's hash if it cannot be copied. The page is then published without it."""
    if not step.logo or look.is_from_office or (plan.published(page).logo and look.logo == page.look.logo):
        return None
    with suppress(RefusedError):
        if copy_if_there(bucket, page.bucket, logo_object(page.stand_id, look.logo), series.folder + LOGO, "image/png"):
            return None
    return look.logo
