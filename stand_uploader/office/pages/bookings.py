"""The form that books a new event, and the one that changes a booking."""

import base64
import hashlib
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any
from zoneinfo import available_timezones

import msgspec
from flask import Blueprint, flash, render_template, request
from flask.typing import ResponseReturnValue
from flask_wtf.file import FileField
from wtforms import BooleanField, HiddenField, RadioField, SelectField, SelectMultipleField, StringField

from stand_uploader.errors import UploaderError, WrongInput
from stand_uploader.office import booking, stands, times
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.decisions import Booked
from stand_uploader.office.pages.events import named_event, to_event
from stand_uploader.office.pages.forms import Form, takes_bytes
from stand_uploader.office.pages.site import acting, decided, site
from stand_uploader.protocol.bookings import MAX_TITLE, Booking
from stand_uploader.protocol.guest_page import catalogues

blueprint = Blueprint("bookings", __name__)

LANGUAGES = {"en": "English", "de": "German", "fr": "French", "es": "Spanish"}
REGIONS = ("Africa", "America", "Antarctica", "Asia", "Atlantic", "Australia", "Europe", "Indian", "Pacific", "UTC")
MOST_BYTES = booking.MAX_LOGO_BYTES + 10**6


class BookingForm(Form):
    title = StringField("Title", description="Guests and the client see it.", render_kw={"maxlength": MAX_TITLE})
    since = StringField("Begins", render_kw={"required": True})
    until = StringField("Ends", render_kw={"required": True})
    zone = SelectField("Time zone of the venue")
    stands = SelectMultipleField("Stands")
    other_stand = StringField("Another stand", description="One that is not listed yet, by its name.")
    language = SelectField("Language for guests")
    logo = FileField(
        "Logo", description=f"A PNG or JPEG of up to {booking.MAX_LOGO_BYTES // 10**6} MB, for the previews."
    )
    no_logo = BooleanField("Remove the logo")
    guests_get = RadioField(
        "What guests get", choices=[("previews", "Small previews"), ("originals", "The originals")], default="previews"
    )
    keep_days = StringField(
        "Erase the photos after this many days",
        description="Counted from the end. You are warned a week before. Leave it empty to keep them.",
        render_kw={"inputmode": "numeric"},
    )
    sent_logo = HiddenField()  # a browser forgets the chosen file when the form comes back, so the form carries it
    edits = HiddenField()  # a digest of the booking that the form was filled from


@blueprint.route("/events/new", methods=["GET", "POST"])
@takes_bytes(MOST_BYTES)
def new() -> ResponseReturnValue:
    last = next(reversed(site().office.schedule.events.values()), None)
    usual = {"zone": (last and last.zone) or times.own_zone() or "UTC", "language": last and last.booking.language}
    return _handle(_form(usual), None)


@blueprint.route("/event/edit", methods=["GET", "POST"])
@takes_bytes(MOST_BYTES)
def edit() -> ResponseReturnValue:
    old = booking.booked(site().office, named_event())
    return _handle(_form(_filled_from(old)), old)


@blueprint.get("/events/clashes")
def clashes() -> str:
    """The stand picker alone, for the times that are typed so far."""
    form = BookingForm(request.args)
    return render_template("stand_picker.html", form=form, clashes=_clashes(form, request.args.get("name", "")))


def _handle(form: BookingForm, old: Booked | None) -> ResponseReturnValue:
    office, name, plan = acting(), old.booking.event if old else "", None
    if form.is_submitted():
        with form.catching_faults():
            plan = _plan(form, old)
            needs_a_look = plan.warnings or plan.newly_held
            if not needs_a_look or plan.new == plan.old or request.form.get("confirmed") == _digest_of_plan(plan):
                booking.confirm(office, plan)
                decided()
                flash(f"{'Saved' if old else 'Booked'}. A stand receives it as soon as it is online.")
                return to_event(plan.new.booking.event)
    page = render_template(
        "booking.html",
        form=form,
        name=name,
        old=old,
        plan=None if form.problem else plan,
        digest=plan and _digest_of_plan(plan),
        whose=Counter(each.verdict.belongs_to for each in plan.newly_held) if plan else {},
        clashes=_clashes(form, name),
        is_first=not (office.schedule.events or form.is_submitted()),
        most_logo_bytes=booking.MAX_LOGO_BYTES,
    )
    return page, form.status


def _plan(form: BookingForm, old: Booked | None) -> booking.Plan:
    logo, faults = _logo(form)
    typed = booking.Typed(
        stands=",".join([*(form.stands.data or ()), form.other_stand.data or ""]),
        logo=logo,
        **{
            each: (form[each].data or "").strip()
            for each in ("title", "since", "until", "zone", "language", "keep_days")
        },
        guests_get=form.guests_get.data or "",
    )
    if old and form.edits.data != _digest(old):
        form.edits.data = _digest(old)
        text = "Somebody else has changed this booking since you opened the form."
        raise UploaderError(OfficeCause.CHANGED, text, "Nothing was saved. Saving again replaces their changes.")
    try:
        plan = _plan_edit(old, typed) if old else booking.plan_new(site().office, typed)
    except WrongInput as wrong:
        faults = wrong.faults | faults
    if "stands" in faults and not (typed.stands or "").strip(", "):
        faults["stands"] = "needs at least one stand"
    if faults:
        raise WrongInput(faults)
    return plan


def _plan_edit(old: Booked, typed: booking.Typed) -> booking.Plan:
    """The form shows whole minutes, so a time that was not touched stays as it is."""
    shown = _filled_from(old)
    same = [each for each in ("since", "until") if (getattr(typed, each), typed.zone) == (shown[each], shown["zone"])]
    return booking.plan_edit(site().office, old.booking.event, replace(typed, **dict.fromkeys(same)))


def _logo(form: BookingForm) -> tuple[bytes | None, dict[str, str]]:
    """As `Typed` wants it, or what is wrong with it."""
    try:
        if form.logo.data:
            png = booking.read_logo(form.logo.data.read(booking.MAX_LOGO_BYTES + 1) or b"an empty file")
            form.sent_logo.data = base64.b64encode(png).decode()
            return png, {}
        return b"" if form.no_logo.data else base64.b64decode(form.sent_logo.data or "") or None, {}
    except ValueError as wanted:
        return None, {"logo": str(wanted)}


def _form(data: dict[str, Any]) -> BookingForm:
    form = BookingForm() if request.method == "POST" else BookingForm(data=data)
    known = catalogues.load(site().office.settings.guest_languages_dir).by_language
    languages = sorted({*known, form.language.data or ""} - {""})
    form.language.choices = [("", "The usual (English)"), *((each, LANGUAGES.get(each, each)) for each in languages)]
    form.zone.choices = [(each, each.replace("_", " ")) for each in sorted({*_zones(), form.zone.data or "UTC"})]
    return form


def _filled_from(old: Booked) -> dict[str, Any]:
    zone = old.zone or times.own_zone() or "UTC"
    return {
        "title": old.booking.title,
        "since": times.as_typed(old.booking.starts_at, zone),
        "until": times.as_typed(old.booking.ends_at, zone),
        "zone": zone,
        "stands": old.stands,
        "language": old.booking.language,
        "guests_get": old.booking.guests_get,
        "keep_days": old.keep_days or "",
        "edits": _digest(old),
    }


def _clashes(form: BookingForm, but: str) -> dict[str, list[Booking] | None]:
    """By each stand that can be chosen. None until the times can be read."""
    office = site().office
    names = sorted(
        {*(each.stand_id for each in stands.everyone(office) if not each.retired), *(form.stands.data or ())}
    )
    with suppress(ValueError):
        zone = times.read_zone(form.zone.data or "")
        since, until = (times.parse(each.data or "", zone) for each in (form.since, form.until))
        return {each: booking.clashes(office, each, since, until, but) for each in names}
    return dict.fromkeys(names)


def _digest(thing: object) -> str:
    return hashlib.sha256(msgspec.json.encode(thing)).hexdigest()[:16]


def _digest_of_plan(plan: booking.Plan) -> str:
    """So that "save anyway" counts only for what was pointed out."""
    return _digest((plan.new, bool(plan.newly_held)))


@cache
def _zones() -> list[str]:
    return [each for each in available_timezones() if each.split("/")[0] in REGIONS]
