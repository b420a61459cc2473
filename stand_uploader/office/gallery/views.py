"""The addresses under a link. Each request is checked first, and each photo is judged by the rule as it is sent."""

import re
import threading
import time
from functools import lru_cache
from typing import Any

from flask import Blueprint, Response, abort, g, request
from werkzeug.exceptions import HTTPException, NotFound, ServiceUnavailable

from stand_uploader.errors import CommandCause, UploaderError
from stand_uploader.logs import log
from stand_uploader.office import browsing, events, finding, fleet
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.gallery import access, downloads, links, pictures
from stand_uploader.office.gallery.archive import Archive
from stand_uploader.office.gallery.contents import Part, contents_of, handed_over
from stand_uploader.office.gallery.links import Link
from stand_uploader.office.gallery.rendering import as_json, day_of, notice, page, words_in
from stand_uploader.office.pages.site import site
from stand_uploader.office.photo import Photo

PAGE = ["GET", "POST"]  # the password's form is sent to whichever page asked for it
SHAPE_SAMPLES = 3
STANDS_EVERY_S = 2  # how often the stands' reports are looked at, for all viewers together
RETRY_AFTER_S = 5
MOST_POLLS_WAITING = 16
LONGEST_ZIP_NAME = 80

blueprint = Blueprint("gallery", __name__, url_prefix=f"{links.PATH}/<token>", template_folder="templates")
_polls_waiting = threading.BoundedSemaphore(MOST_POLLS_WAITING)


@blueprint.url_value_preprocessor
def _take_token(_endpoint: str | None, values: dict[str, Any] | None) -> None:
    g.token = (values or {}).pop("token")


@blueprint.before_request
def _open() -> None:
    """While the bucket is slow, the polls of many phones must not take every thread from the office's own pages."""
    is_poll = request.endpoint == "gallery.now"
    if is_poll and not _polls_waiting.acquire(blocking=False):
        raise ServiceUnavailable(retry_after=1)
    try:
        g.link = access.opened(g.token)
        if "photo_hash" not in (request.view_args or {}):  # a photo that a page has named needs no new listing
            site().fresh.event(g.link.event)
    finally:
        if is_poll:
            _polls_waiting.release()


@blueprint.after_request
def _keep_private(answer: Response) -> Response:
    answer.headers["Referrer-Policy"] = "no-referrer"
    return answer


@blueprint.route("", methods=PAGE)
@blueprint.route("/", methods=PAGE)
def gallery() -> Response:
    link, office = g.link, site().office
    first = next(iter(_parts(link).values()), Part("", "", []))
    samples = (handed_over(office, link.event, stem=each.stem) for each in first.items[:SHAPE_SAMPLES])
    shape = pictures.usual_proportion(office, filter(None, samples))
    day = day_of(link, link.booked.booking.starts_at)
    return page("gallery", link, now=_now(link), parts={first.id: _rows(first)}, shape=shape, day=day)


@blueprint.route("/slideshow", methods=PAGE)
def slideshow() -> Response:
    return page("slideshow", g.link, now=_now(g.link))


@blueprint.route("/all.zip", methods=PAGE)
def all_zip() -> Response:
    link, shared_by_pages = g.link, site()
    if not link.has_zip:
        raise NotFound
    with downloads.place_for(g.token):
        archive = Archive(site().office, link.booked, words_in(link.booked.booking.language)["missing"])
    name = "-".join(re.findall(r"\w+", link.title))[:LONGEST_ZIP_NAME] or "photos"
    return downloads.download(
        archive.stream,
        size=archive.size,
        etag=archive.etag,
        name=f"{name}.zip",
        content_type="application/zip",
        who=g.token,
        is_allowed=lambda: access.is_still_open(shared_by_pages, link) and archive.is_still_allowed(),
    )


@blueprint.get("/now.json")
def now() -> Response:
    return as_json(_now(g.link))


@blueprint.get("/parts/<part_id>.json")
def part(part_id: str) -> Response:
    return as_json(_rows(_parts(g.link).get(part_id) or abort(404)))


@blueprint.get("/find.json")
def find() -> Response:
    """By a photo's number, however it is typed, or by the name of a saved file. A page that has its `id` gives that."""
    ending = request.args.get("id") or finding.number_in(request.args.get("text", "").strip()) or abort(404)
    parts = _parts(g.link).values()
    found = ({"part": each.id, "id": item.hash} for each in parts for item in each.items if item.hash.endswith(ending))
    return as_json(next(found, None) or abort(404))


@blueprint.get("/photos/<photo_hash>/<any(tile, large):size>.jpg")
def picture(photo_hash: str, size: pictures.Size) -> Response:
    return pictures.picture(site().office, _photo(photo_hash), size)


@blueprint.get("/photos/<photo_hash>/original")
def original(photo_hash: str) -> Response:
    link, shared_by_pages, photo = g.link, site(), _photo(photo_hash)
    if not (link.has_originals and photo.original):
        raise NotFound

    def is_allowed() -> bool:
        is_open = access.is_still_open(shared_by_pages, link)
        return is_open and bool(handed_over(shared_by_pages.office, link.event, stem=photo.stem))

    return downloads.original(site().office, photo, g.token, is_allowed)


@blueprint.get("/logo.png")
def logo() -> Response:
    sha256 = g.link.booked.booking.logo or abort(404)
    small = pictures.logo_for_pages(site().office, sha256) or abort(404)
    return Response(small.png, content_type="image/png", headers={"Cache-Control": pictures.KEPT_BY_BROWSERS})


@blueprint.get("/code.svg")
def code() -> Response:
    """Always the guests' link, so that a slideshow on the client's link gives that one to nobody."""
    return Response(links.code_of(site().office, _guests_link(g.link) or abort(404)), content_type="image/svg+xml")


@blueprint.get("/<path:_rest>")
def nothing(_rest: str) -> Response:
    raise NotFound


@blueprint.errorhandler(HTTPException)
def _refusal(error: HTTPException) -> Response | HTTPException:
    if error.code == 404:
        return notice("not_here", 404, g.get("link"))
    if error.code != 503:
        return error
    answer = notice("busy", 503, g.get("link"))
    answer.headers["Retry-After"] = dict(error.get_headers())["Retry-After"]
    return answer


@blueprint.errorhandler(UploaderError)
def _failure(error: UploaderError) -> Response:
    """The error's own words are for the office: they name its server and its objects."""
    if error.cause == CommandCause.HASH:
        log.warning("an original cannot be passed on", reason=str(error), fix=error.hint)
        return notice("damaged", 502, g.get("link"))
    answer = notice("unreachable", 503, g.get("link"))
    answer.headers["Retry-After"] = str(RETRY_AFTER_S)
    return answer


def _photo(photo_hash: str) -> Photo:
    if photo := handed_over(site().office, g.link.event, hash=photo_hash):
        return photo
    site().fresh.event(g.link.event)  # the cache may have been wiped
    return handed_over(site().office, g.link.event, hash=photo_hash) or abort(404)


def _parts(link: Link) -> dict[str, Part]:
    """A video has no preview, so only a link with originals shows it."""
    return contents_of(site().office, link.booked).parts(with_videos=link.has_originals)


def _rows(part: Part) -> list[tuple[str, str, bool]]:
    return [(each.hash, each.extension if each.etag else "", each.is_video) for each in part.items]


def _now(link: Link) -> dict[str, object]:
    """All that a page needs to follow the event. Every viewer asks for it every few seconds."""
    office, guests = site().office, _guests_link(link)
    contents = contents_of(office, link.booked)
    if office.now() < link.booked.booking.ends_at:
        coming = "live"
    else:
        coming = "coming" if _lacks_photos(office, link.event, time.monotonic() // STANDS_EVERY_S) else ""
    return {
        "parts": [(each.id, each.hour, len(each.items)) for each in _parts(link).values()],
        "coming": coming,
        "until": day_of(link, link.expires_at),
        "originals": link.has_originals,
        "zip_bytes": contents.bytes if link.has_zip else 0,
        "code": guests and guests.shared.token[:4],  # changes with the guests' link
    }


@lru_cache(8)
def _lacks_photos(office: BackOffice, event: str, _period: float) -> bool:
    return bool(browsing.still_to_come(office, events.summary(office, event), fleet.survey(office)))


def _guests_link(link: Link) -> Link | None:
    guests = links.link_of(site().office, link.event, "guests")
    return guests if guests and site().office.now() < guests.expires_at else None
