"""Asks the server which kinds of link would open."""

from urllib.parse import quote

from stand_uploader.errors import RefusedError, ServerCause
from stand_uploader.protocol import layout
from stand_uploader.protocol.guest_page import page
from stand_uploader.protocol.photo import Photo
from stand_uploader.protocol.series import MANIFEST, Series
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.guest_objects import get_as_guest
from stand_uploader.s3.inspection import is_there
from stand_uploader.s3.probe import try_writing
from stand_uploader.settings import Settings
from stand_uploader.stand.core.model import made_up_photo
from stand_uploader.stand.guests.access import Access, Reading, remembered


def check_access(settings: Settings, bucket: Bucket, stored: Photo | None) -> Access:
    """Writes nothing to the bucket. `stored` is a photo whose preview is there. Raises RetryableError.

    The signed request goes first: until S3 has answered one, a refusal might come from the Wi-Fi's login page.
    """
    before = remembered(settings)
    photo = stored or made_up_photo(settings)
    try:
        reading, exists = Reading.ALLOWED, is_there(bucket, photo.bucket, photo.low_object, photo)
    except RefusedError as error:
        reading, exists = _refused(error, before.reading, is_stored=stored is not None), False
    access = before._replace(reading=reading)

    page_url = _page_url(settings, bucket)
    if answer := get_as_guest(bucket, page_url, page.HEAD_BYTES):
        if not (days := page.days_in(answer.body)):
            access = access._replace(page_days=0)
        elif reading == Reading.ALLOWED:  # otherwise nothing can be proven, so what was known stays
            access = access._replace(page_url=page_url, page_days=days if _may_publish(settings, bucket) else 0)
    base_url = settings.guest_base_url
    if base_url and (answer := get_as_guest(bucket, base_url + quote(photo.low_object), 2)):
        is_open = answer.body == b"\xff\xd8" or (answer.status == 404 and not exists)
        access = access._replace(previews_closed=not is_open)
    elif base_url:
        access = access.after_silence()
    return access


def _page_url(settings: Settings, bucket: Bucket) -> str:
    if settings.guest_base_url:
        return settings.guest_base_url + layout.GUEST_PAGE
    return bucket.url(settings.store.bucket, layout.GUEST_PAGE).geturl()


def _refused(error: RefusedError, before: Reading, *, is_stored: bool) -> Reading:
    if error.cause != ServerCause.NO_READ:
        return Reading.REFUSED
    if is_stored:
        return Reading.DENIED
    return before if before in (Reading.ALLOWED, Reading.DENIED) else Reading.UNPROVEN


def _may_publish(settings: Settings, bucket: Bucket) -> bool:
    try:
        try_writing(bucket, settings.store.bucket, Series(settings.stand_id, "probe").folder + MANIFEST)
    except RefusedError:
        return False
    return True
