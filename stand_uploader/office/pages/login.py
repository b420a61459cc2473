"""Logging in and out, and the check that stands before every page that is not public."""

import os
import re
from contextlib import suppress

from flask import Blueprint, Flask, Request, abort, g, redirect, render_template, request, session, url_for
from flask.sessions import SecureCookieSession, SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import validate_csrf
from werkzeug.exceptions import TooManyRequests
from wtforms import PasswordField, StringField, ValidationError

from stand_uploader.errors import UploaderError
from stand_uploader.logs import log
from stand_uploader.office import users
from stand_uploader.office.pages.forms import Form
from stand_uploader.office.pages.site import acting, site

blueprint = Blueprint("login", __name__)

OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")  # a browser reads //host and /\host as another site


class LoginForm(Form):
    name = StringField("Name", render_kw={"autocomplete": "username", "autocapitalize": "none", "required": True})
    password = PasswordField("Password", render_kw={"autocomplete": "current-password", "required": True})


class Sessions(SecureCookieSessionInterface):
    """Signs cookies with a secret from the bucket, so that logins outlast the office's disk."""

    def __init__(self) -> None:
        self._until_there_is_a_user = os.urandom(32)

    def open_session(self, app: Flask, request: Request) -> SecureCookieSession | None:
        secret = None
        if request.cookies or request.path == "/login":
            with suppress(UploaderError):  # the page meets the same error, and explains it
                if not (secret := users.signing_secret(site().office)):
                    site().fresh.decisions()
                    secret = users.signing_secret(site().office)
        app.secret_key = secret or app.secret_key or self._until_there_is_a_user
        return super().open_session(app, request)


def require_user() -> ResponseReturnValue | None:
    """Sets `g.login`, with the decisions fresh. A stranger costs the bucket nothing."""
    if "login" in session or request.cookies:
        site().fresh.decisions()
    if "login" not in session or not users.is_valid(site().office, login := users.Login(*session["login"])):
        wanted = request.full_path.removesuffix("?")
        return redirect(url_for("login.form", next=wanted if request.method == "GET" and wanted != "/" else None), 303)
    g.login = login
    return None


def require_own_form() -> None:
    """SameSite is not enough: a stand can put a page into the bucket, whose name is a sibling of the office's."""
    if request.method in ("GET", "HEAD", "OPTIONS"):
        return
    with suppress(ValidationError):
        validate_csrf(request.form.get("csrf_token"))
        if request.headers.get("Sec-Fetch-Site", "none") in ("same-origin", "none"):
            return
    abort(400, "The form has expired, or came from another site. Nothing was changed. Go back and reload the page.")


def remember(login: users.Login) -> None:
    session.clear()
    session.permanent = True
    session.update(login=list(login), known_as=login.name.casefold())


@blueprint.route("/login", methods=["GET", "POST"])
def form() -> ResponseReturnValue:
    site().fresh.decisions()
    office, typed, fault, status = site().office, LoginForm(), "", 200
    if request.method == "POST":
        require_own_form()
        try:
            if login := _check(typed.name.data or "", typed.password.data or ""):
                remember(login)
                wanted = request.args.get("next", "")
                return redirect(wanted if OWN_PATH.fullmatch(wanted) else "/", 303)
            fault, status = "The name or the password is wrong.", 401
        except TooManyRequests as refusal:
            fault, status = str(refusal.description), refusal.code
    return render_template("login.html", form=typed, fault=fault, has_users=bool(users.names(office))), status


def _check(name: str, password: str) -> users.Login | None:
    # A browser in which this user has logged in before is counted apart from guessers on the same network.
    is_known = session.get("known_as") == name.strip().casefold()
    with site().guesses.attempt(f"login of {session['known_as']}" if is_known else "login") as attempt:
        login = users.log_in(site().office, name, password)
        attempt.is_right = bool(login)
    log.info("logged in" if login else "login refused", user=login and login.name, address=request.remote_addr)
    return login


def log_out() -> ResponseReturnValue:
    del session["login"]
    users.log_out(acting(), g.login)
    return redirect(url_for("login.form"), 303)
