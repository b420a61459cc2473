"""Decides whether a request may see what a link shows: the link must exist, be in date, and have had its password."""

import hmac
import math

from flask import Response, abort, make_response, redirect, request
from werkzeug.exceptions import TooManyRequests

from stand_uploader.office import passwords
from stand_uploader.office.gallery import links
from stand_uploader.office.gallery.links import Link
from stand_uploader.office.gallery.rendering import day_of, notice, page
from stand_uploader.office.pages.site import Site, site

COOKIE = "link"


def opened(token: str) -> Link:
    """Otherwise it aborts the request, with a page that says why."""
    site().fresh.decisions()
    office = site().office
    if not (link := links.with_token(office, token)):
        abort(notice("revoked", 410) if token in office.schedule.ever_shared else notice("unknown", 404))
    if office.now() >= link.expires_at:
        abort(notice("expired", 410, link, date=day_of(link, link.expires_at)))
    if link.shared.password_hash and not hmac.compare_digest(request.cookies.get(COOKIE, "").encode(), _pass(link)):
        abort(_ask_for_password(link))
    return link


def is_still_open(shared_by_pages: Site, link: Link) -> bool:
    """For a download that is under way. A new password shuts out whoever came in with the old one."""
    shared_by_pages.fresh.decisions()
    now = links.with_token(shared_by_pages.office, link.shared.token)
    is_same = now and now.has_originals and now.shared.password_hash in ("", link.shared.password_hash)
    return bool(now and is_same and shared_by_pages.office.now() < now.expires_at)


def _ask_for_password(link: Link) -> Response:
    if request.method != "POST":
        return page("password", link, 401)
    try:
        with site().guesses.attempt(f"link {link.shared.token}") as attempt:
            attempt.is_right = passwords.is_right(link.shared.password_hash, request.form.get("password", ""))
    except TooManyRequests as refusal:
        answer = page("password", link, 429, problem="too_many_tries")
        answer.headers["Retry-After"] = str(refusal.retry_after)
        return answer
    if not attempt.is_right:
        return page("password", link, 401, problem="wrong_password")
    office, answer = site().office, make_response(redirect(request.full_path.removesuffix("?"), 303))
    answer.set_cookie(
        COOKIE,
        _pass(link).decode(),
        max_age=math.ceil(link.expires_at - office.now()),
        path=link.path,
        secure=office.settings.office_address.startswith("https:"),
        httponly=True,
        samesite="Lax",
    )
    return answer


def _pass(link: Link) -> bytes:
    """Only who knows the password's salted hash can make it, and the office need remember nothing."""
    return hmac.new(link.shared.password_hash.encode(), link.shared.token.encode(), "sha256").hexdigest().encode()
