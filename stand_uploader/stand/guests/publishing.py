"""Brings a guest's page up to date. Pictures are copied on the server, so none is sent twice."""

from collections.abc import Sequence
from contextlib import suppress

from stand_uploader.errors import RefusedError
from stand_uploader.protocol.bookings import logo_object
from stand_uploader.protocol.series import LOGO, MANIFEST, MANIFEST_TYPE, Manifest, Series
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.guest_objects import copy_if_there, put_uncached
from stand_uploader.stand.guests import plan
from stand_uploader.stand.storage.database.guests import GuestRecords, Look, Member, Page


def advance(bucket: Bucket, guests: GuestRecords, page: Page, members: Sequence[Member], look: Look) -> bool:
    """Takes the page one step on, and says whether there was one to take. Raises UploaderError.

    Copies come before the manifest that lists them, and the record comes last. So any step can be repeated.
    """
    before, goal = plan.published(page), plan.wanted(page, members, look)
    if page.manifest and goal == before and look == page.look:
        return False
    step, series = plan.next_step(page, goal), Series(page.stand_id, page.token)
    for name in _to_delete(series, page, members, step):
        bucket.delete(page.bucket, name)
    if missing := _copy_photos(bucket, series, page, members, step) or _copy_logo(bucket, series, page, step, look):
        guests.save(page._replace(missing=page.missing | {missing}), members)
        return True
    data = step.to_bytes()
    put_uncached(bucket, page.bucket, series.folder + MANIFEST, data, MANIFEST_TYPE)
    guests.save(page._replace(look=look, manifest=data, published_at=page.published_at or bucket.clock.now()), members)
    return True


def _to_delete(series: Series, page: Page, members: Sequence[Member], step: Manifest) -> list[str]:
    """A copy may exist that no manifest lists, if the stand lost power between the two."""
    before, names = plan.published(page), []
    for member in members:
        if member.removed:
            names.append(series.preview(member.stem))
        if member.removed or (before.originals and not step.originals):
            names.append(series.original(member.stem, member.extension))
    if before.logo and not step.logo:
        names.append(series.folder + LOGO)
    return names


def _copy_photos(bucket: Bucket, series: Series, page: Page, members: Sequence[Member], step: Manifest) -> str | None:
    """Stops at an object that the bucket no longer has, and gives its name."""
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
    """Gives the logo's hash if it cannot be had. The page then does without."""
    if not step.logo or (plan.published(page).logo and look.logo == page.look.logo):
        return None
    with suppress(RefusedError):
        if copy_if_there(bucket, page.bucket, logo_object(page.stand_id, look.logo), series.folder + LOGO, "image/png"):
            return None
    return look.logo
