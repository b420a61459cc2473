"""Builds the pages that a link opens. Each holds its style, script and words, so that it takes one request."""

import gzip
import hashlib
import secrets
from functools import cache
from pathlib import Path

import msgspec
from flask import Response, render_template, request
from markupsafe import Markup

from stand_uploader.office import times
from stand_uploader.office.gallery import pictures
from stand_uploader.office.gallery.links import Link
from stand_uploader.office.pages.site import site
from stand_uploader.protocol.guest_page import catalogues
from stand_uploader.protocol.guest_page import page as phone_page

SOURCES = Path(__file__).with_name("browser")
CONTENT_POLICY = (
    "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; img-src 'self' blob: data:; media-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
WORTH_COMPRESSING_BYTES = 1000

_catalogues = cache(catalogues.load)


def page(name: str, link: Link | None, status: int = 200, **facts: object) -> Response:
    nonce, language = secrets.token_urlsafe(12), language_of(link)
    logo = link.booked.booking.logo if link and status == 200 else ""
    html = render_template(
        f"gallery/{name}.html",
        link=link,
        language=language,
        words=words_in(language),
        logo=logo and pictures.logo_for_pages(site().office, logo),
        nonce=nonce,
        source=_source,
        **facts,
    )
    return _compressed(Response(html, status, {"Content-Security-Policy": CONTENT_POLICY.format(nonce)}))


def notice(name: str, status: int, link: Link | None = None, **facts: str) -> Response:
    """A page with the texts `name` and `name_note`."""
    words = words_in(language_of(link))
    return page("notice", link, status, heading=words[name], text=words[f"{name}_note"].format(**facts), code=status)


def as_json(facts: object) -> Response:
    """A browser that has these facts already gets 304."""
    body = msgspec.json.encode(facts)
    answer = Response(body, content_type="application/json", headers={"Cache-Control": "private, no-cache"})
    answer.set_etag(hashlib.sha256(body).hexdigest()[:16], weak=True)
    answer.make_conditional(request)
    return _compressed(answer) if answer.status_code == 200 else answer


def language_of(link: Link | None) -> str:
    """The event's, or else the browser's."""
    known = _catalogues(site().office.settings.guest_languages_dir)
    return known.language(
        (link and link.booked.booking.language) or request.accept_languages.best_match(known.by_language)
    )


def words_in(language: str) -> dict[str, str]:
    known = _catalogues(site().office.settings.guest_languages_dir)
    return known.words(language, "phone") | known.words(language, "gallery")


def day_of(link: Link, moment: float) -> str:
    """At the venue, such as 2027-06-19."""
    return times.in_zone(moment, link.booked.zone).date().isoformat()


@cache
def _source(name: str) -> Markup:
    folder = phone_page.SOURCES if name == "save.js" else SOURCES
    return Markup(phone_page.compact(folder / name))


def _compressed(answer: Response) -> Response:
    answer.vary.add("Accept-Encoding")
    if request.accept_encodings["gzip"] and len(body := answer.get_data()) > WORTH_COMPRESSING_BYTES:
        answer.set_data(gzip.compress(body, 6))
        answer.content_encoding = "gzip"
    return answer
