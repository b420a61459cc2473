"""The stands: adding one, a new access key, and taking one out of service."""

import base64

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import StringField

from stand_uploader.office import erasing, stands
from stand_uploader.office.pages.forms import Form
from stand_uploader.office.pages.site import acting, site
from stand_uploader.office.provisioning import NewKey

blueprint = Blueprint("stands", __name__)


class StandForm(Form):
    name = StringField(
        "Name of the new stand",
        description="Letters, digits, - and _, such as booth-4.",
        render_kw={"required": True, "maxlength": 64, "autocapitalize": "none"},
    )


@blueprint.route("/stands", methods=["GET", "POST"])
def index() -> ResponseReturnValue:
    if (form := StandForm()).is_submitted():
        with form.catching_faults():
            name = (form.name.data or "").strip()
            return _hand_out(name, stands.add(acting(), name))
    return render_template("stands.html", stands=stands.everyone(site().office), form=form), form.status


@blueprint.get("/stands/<stand_id>")
def show(stand_id: str) -> str:
    stand = stands.called(site().office, stand_id)
    erasures = [recorded.decision for _, recorded in erasing.unconfirmed(site().office, [stand])]
    return render_template("stand.html", stand=stand, erasures=erasures)


@blueprint.route("/stands/<stand_id>/key", methods=["GET", "POST"])
def renew(stand_id: str) -> str:
    office, stand = acting(), stands.called(site().office, stand_id)
    if request.method == "GET":
        return render_template("renew.html", stand=stand, after=stands.last_change(office, stand_id))
    return _hand_out(stand_id, stands.renew(office, stand_id, request.form.get("after", "")))


@blueprint.route("/stands/<stand_id>/retire", methods=["GET", "POST"])
def retire(stand_id: str) -> ResponseReturnValue:
    office, stand = acting(), stands.called(site().office, stand_id)
    if is_stolen := "stolen" in request.args:
        site().fresh.running_events()
    plan = stands.plan_retirement(office, stand, is_stolen=is_stolen)
    if request.method == "GET":
        return render_template("retire.html", stand=stand, plan=plan)
    if stands.retire(office, plan):
        flash(f"Stand {stand_id} is out of service, and its access key is revoked.")
    else:
        text = "its access key was not made by this office, and still works. Revoke it with the server's own tools."
        flash(f"Stand {stand_id} is listed as out of service, but {text}", "bad")
    return redirect(url_for(".show", stand_id=stand_id), 303)


def _hand_out(stand_id: str, key: NewKey) -> str:
    """The file is part of the page, since the office keeps the secret nowhere."""
    data = base64.b64encode(key.env_file.encode()).decode()
    return render_template("env_file.html", stand_id=stand_id, key=key, data=data)
