"""The first page: what needs a person, the events of these days, and every stand in a line."""

from typing import NamedTuple

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from stand_uploader.office import browsing, concerns, events, stands
from stand_uploader.office.alerts.sender import services
from stand_uploader.office.concerns import Kind
from stand_uploader.office.events import Summary
from stand_uploader.office.index.photos import Judged
from stand_uploader.office.pages.forms import flashing_errors
from stand_uploader.office.pages.site import site
from stand_uploader.office.rule import State
from stand_uploader.protocol.bookings import DAY_S

blueprint = Blueprint("today", __name__)

LATEST_PHOTOS, NEXT_EVENTS = 6, 4
JUST_ENDED_S = 2 * DAY_S


class Shown(NamedTuple):
    about: Summary
    photos: list[Judged]


@blueprint.get("/")
def show() -> str:
    office, now = site().office, site().office.now()
    site().fresh.running_events()
    summaries, all_stands = events.summaries(office), stands.everyone(office)
    found = concerns.concerns(office, all_stands, summaries)
    booked = [(each, each.booked.booking) for each in summaries if each.booked]

    def shown(about: Summary) -> Shown:
        return Shown(about, browsing.newest(office, about.name, LATEST_PHOTOS, [State.HANDED_OVER]))

    return render_template(
        "today.html",
        concerns=[each for each in found if each.kind is not Kind.ALL_IN],
        all_in={each.subject for each in found if each.kind is Kind.ALL_IN},
        running=[shown(each) for each, booking in booked if booking.covers(now)],
        coming=[shown(each) for each in [each for each, at in booked if now < at.starts_at][:NEXT_EVENTS]],
        ended=[each for each, booking in reversed(booked) if 0 <= now - booking.ends_at < JUST_ENDED_S],
        stands=[each for each in all_stands if not each.retired],
        services=services(office.settings),
        backed_up_at=concerns.backed_up_at(office),
    )


@blueprint.post("/alerts/test")
def send_test() -> ResponseReturnValue:
    if site().office.settings.office_notify:
        with flashing_errors():
            site().background.alerts.send_test()
            flash("The test was sent. Check that it has arrived.")
    return redirect(url_for(".show"), 303)


@blueprint.post("/read-everything")
def read_everything() -> ResponseReturnValue:
    site().background.read_everything()
    flash("The office is reading the whole bucket again. Search again when it has finished.")
    return redirect(url_for("search.show", q=request.form.get("q", "")[:500] or None), 303)
