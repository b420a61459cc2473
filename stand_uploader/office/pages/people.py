"""Who may log in, and who decided what."""

from flask import Blueprint, abort, flash, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import PasswordField, StringField

from stand_uploader.errors import WrongInput
from stand_uploader.office import activity, passwords, users
from stand_uploader.office.pages.forms import Form
from stand_uploader.office.pages.login import remember
from stand_uploader.office.pages.site import acting, site

blueprint = Blueprint("people", __name__)

ENTRIES_A_PAGE = 30
NEW_PASSWORD = {"required": True, "autocomplete": "new-password", "minlength": passwords.SHORTEST}
LONG_ENOUGH = f"At least {passwords.SHORTEST} characters."


class UserForm(Form):
    name = StringField("Name", render_kw={"required": True, "autocomplete": "off", "autocapitalize": "none"})
    password = PasswordField("Password", description=LONG_ENOUGH, render_kw=NEW_PASSWORD)


class PasswordForm(Form):
    present = PasswordField("Your present password", render_kw={"required": True, "autocomplete": "current-password"})
    password = PasswordField("New password", description=LONG_ENOUGH, render_kw=NEW_PASSWORD)


@blueprint.get("/people")
def index() -> str:
    entries, older = activity.latest(site().office, ENTRIES_A_PAGE, request.args.get("before", "~"))
    return render_template("people.html", users=users.names(site().office), entries=entries, older=older)


@blueprint.route("/people/new", methods=["GET", "POST"])
def add() -> ResponseReturnValue:
    if (form := UserForm()).is_submitted():
        with form.catching_faults():
            users.add(acting(), name := (form.name.data or "").strip(), form.password.data or "")
            flash(f"{name} can log in now.")
            return redirect(url_for(".index"), 303)
    return render_template("user.html", form=form, heading="Add a user", button="Add the user"), form.status


@blueprint.route("/people/password", methods=["GET", "POST"])
def change_password() -> ResponseReturnValue:
    """One's own or a colleague's. Asking for the present one keeps out whoever finds a phone unlocked."""
    office, name, me = acting(), _named_user(), g.login.name
    if (form := PasswordForm()).is_submitted():
        with form.catching_faults():
            with site().guesses.attempt(f"password of {me}") as attempt:
                attempt.is_right = bool(users.log_in(office, me, form.present.data or ""))
            if not attempt.is_right:
                raise WrongInput({"present": "is not your password"})
            users.set_password(office, name, password := form.password.data or "")
            if name == me and (login := users.log_in(office, me, password)):
                remember(login)
            flash(f"{name} has a new password, and is logged out everywhere{' else' if name == me else ''}.")
            return redirect(url_for(".index"), 303)
    page = render_template("user.html", form=form, heading=f"A new password for {name}", button="Change the password")
    return page, form.status


@blueprint.route("/people/remove", methods=["GET", "POST"])
def remove() -> ResponseReturnValue:
    if (name := _named_user()) == g.login.name:
        abort(409, "You cannot remove yourself, so that somebody can always log in. Ask another user to.")
    if request.method == "GET":
        return render_template("remove_user.html", user=name)
    users.remove(acting(), name)
    flash(f"{name} is removed, and is logged out everywhere.")
    return redirect(url_for(".index"), 303)


def _named_user() -> str:
    name = request.args.get("user", "")
    return name if name in users.names(site().office) else abort(404, "There is no such user.")
