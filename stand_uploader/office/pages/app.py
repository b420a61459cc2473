"""Puts the pages together. Whatever is not listed as public needs a user."""

from datetime import timedelta

from flask import Blueprint, Flask, Response, g, make_response, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException, NotFound, RequestEntityTooLarge

from stand_uploader.errors import UploaderError, WrongInput
from stand_uploader.logs import log
from stand_uploader.office import users
from stand_uploader.office.concerns import Kind
from stand_uploader.office.gallery import sharing
from stand_uploader.office.gallery import views as gallery
from stand_uploader.office.pages import bookings, events, forms, login, people, photos, search, stands, today, wording
from stand_uploader.office.pages.site import Site
from stand_uploader.office.rule import State
from stand_uploader.text import count, printable

FORM_BYTES, PUBLIC_FORM_BYTES = 2 * 10**6, 16_000
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex, nofollow",
}


def create_app(site: Site) -> Flask:
    for_users: list[Blueprint] = [each.blueprint for each in (today, events, bookings, photos, search, stands, people)]
    for_users.append(sharing.blueprint)
    public: list[Blueprint] = [login.blueprint, gallery.blueprint]
    public_names = {each.name for each in public}

    app = Flask(__name__)
    app.extensions["site"] = site
    _configure(app, is_https=site.office.settings.office_address.startswith("https:"))
    for blueprint in (*for_users, *public):
        app.register_blueprint(blueprint)
    app.add_url_rule("/logout", view_func=login.log_out, methods=["POST"])

    @app.before_request
    def guard() -> ResponseReturnValue | None:
        if request.routing_exception or request.endpoint == "static" or request.blueprint in public_names:
            return None
        if refusal := login.require_user():
            return refusal
        view = app.view_functions[str(request.endpoint)]
        request.max_content_length = request.max_form_memory_size = getattr(view, "most_bytes", FORM_BYTES)
        login.require_own_form()
        return None

    @app.teardown_request
    def free_memory(_error: BaseException | None) -> None:
        site.office.index.database.free_memory()

    app.context_processor(lambda: {"background": site.background, "now": site.office.now()})
    app.after_request(_add_headers)
    app.register_error_handler(Exception, _explain)
    return app


def _configure(app: Flask, *, is_https: bool) -> None:
    app.session_interface = login.Sessions()
    app.config.update(
        MAX_CONTENT_LENGTH=PUBLIC_FORM_BYTES,
        PERMANENT_SESSION_LIFETIME=timedelta(days=users.LOGIN_DAYS),
        SESSION_COOKIE_NAME="__Host-office" if is_https else "office",  # no sibling name can set a __Host- cookie
        SESSION_COOKIE_SECURE=is_https,
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
        WTF_CSRF_TIME_LIMIT=None,
    )
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.globals.update(csrf=forms.csrf_field, say=wording, count=count, State=State, Kind=Kind)
    app.jinja_env.filters["printable"] = printable


def _add_headers(response: Response) -> Response:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _explain(error: Exception) -> Response:
    heading, hint = "That did not work", ""
    if isinstance(error, UploaderError):
        status, text, hint = forms.status_of(error), str(error), error.hint
        heading = "The office cannot use the bucket" if status == 503 else heading
    elif isinstance(error, WrongInput):
        status, text = 400, f"The {error}."
    elif isinstance(error, RequestEntityTooLarge):
        status, text = error.code, f"That is too large. This form takes {request.max_content_length:,} bytes at most."
    elif isinstance(error, HTTPException):
        status, text = error.code or 500, str(error.description)
        if status == NotFound.code:
            heading, text = "Nothing here", "There is no such page." if text == NotFound.description else text
    else:
        log.error("a page failed", page=request.endpoint, exc_info=error)  # not the path, which may hold a link
        status, text = 500, "The office met a fault of its own. Its log says more."
    is_unsent = status == 503 and request.method == "POST" and "login" not in g  # it did not get past the guard
    return make_response(
        render_template("error.html", heading=heading, text=text, hint=hint, is_unsent=is_unsent), status
    )
