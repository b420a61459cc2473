"""An event's links in the office's own pages: making, changing and revoking them, and the guests' printed card."""

import base64

from flask import Blueprint, Response, abort, flash, render_template, request
from flask.typing import ResponseReturnValue
from wtforms import BooleanField, PasswordField, StringField

from stand_uploader.office.decisions import Audience
from stand_uploader.office.gallery import links, pictures
from stand_uploader.office.gallery.links import Link
from stand_uploader.office.gallery.rendering import page
from stand_uploader.office.pages.events import named_event, to_event
from stand_uploader.office.pages.forms import Form
from stand_uploader.office.pages.site import acting, site

AUDIENCES: tuple[Audience, ...] = "client", "guests"

blueprint = Blueprint("sharing", __name__, template_folder="templates")


class LinkForm(Form):
    days = StringField(
        "Days that it stays open",
        description="They count from the end of the event. More days also open an expired link again.",
        render_kw={"required": True, "inputmode": "numeric"},
    )
    password = PasswordField(
        "New password",
        description="At least 8 characters. Left empty, it stays as it is. Pass it on yourself.",
        render_kw={"autocomplete": "new-password"},
    )
    without_password = BooleanField("Remove the password")


@blueprint.app_template_global()
def links_of(event: str) -> list[tuple[Audience, Link | None, str]]:
    """With their addresses."""
    office = site().office
    found = ((each, links.link_of(office, event, each)) for each in AUDIENCES)
    return [(audience, link, links.address(office, link) if link else "") for audience, link in found]


@blueprint.post("/event/link")
def make() -> ResponseReturnValue:
    return _back_to(links.share(acting(), named_event(), _audience()), "The link is ready.")


@blueprint.route("/event/link/change", methods=["GET", "POST"])
def change() -> ResponseReturnValue:
    link = _link(_audience())
    if (form := LinkForm(days=link.shared.days)).is_submitted():
        with form.catching_faults():
            links.share(
                acting(),
                link.event,
                link.shared.audience,
                days=str(form.days.data or ""),
                password=form.password.data or None,
                without_password=form.without_password.data and not form.password.data,
            )
            return _back_to(link, "The link is changed. Its address stays the same.")
    return render_template("sharing/change.html", link=link, form=form), form.status


@blueprint.route("/event/link/revoke", methods=["GET", "POST"])
def revoke() -> ResponseReturnValue:
    link = _link(_audience())
    if request.method == "GET":
        return render_template("sharing/revoke.html", link=link)
    links.revoke(acting(), link.event, link.shared.audience)
    return _back_to(link, "The link is revoked.")


@blueprint.get("/event/card")
def card() -> Response:
    """Its pictures are part of the page, since the link's own addresses may want its password."""
    office, link = site().office, _link("guests")
    logo = link.booked.booking.logo and pictures.logo_for_pages(office, link.booked.booking.logo)
    code = base64.b64encode(links.code_of(office, link)).decode()
    return page("card", link, code=code, logo_data=logo and base64.b64encode(logo.png).decode())


def _audience() -> Audience:
    return next((each for each in AUDIENCES if each == request.args.get("audience")), None) or abort(404)


def _link(audience: Audience) -> Link:
    return links.link_of(site().office, named_event(), audience) or abort(404, "This event has no such link.")


def _back_to(link: Link, message: str) -> ResponseReturnValue:
    flash(message)
    return to_event(link.event)
