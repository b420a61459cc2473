"""The list of events, one event with its photos, and cancelling or erasing one."""

from datetime import timedelta
from math import isfinite

from flask import Blueprint, Response, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from stand_uploader.office import booking, browsing, erasing, events, fleet, keeping, schedule, times
from stand_uploader.office.events import Summary
from stand_uploader.office.pages import wording
from stand_uploader.office.pages.site import acting, decided, site
from stand_uploader.office.rule import State
from stand_uploader.office.work import grouped
from stand_uploader.protocol import layout
from stand_uploader.text import count

blueprint = Blueprint("events", __name__)

EVENTS_A_PAGE, PHOTOS_A_PAGE, SAMPLES = 30, 180, 12
FILTERS = {"held": [State.HELD], "withdrawn": [State.WITHDRAWN]}


def named_event() -> str:
    """From the address's `name`, since an event's name may hold slashes, or be empty."""
    office, name = site().office, request.args.get("name")
    known = office.schedule.events, office.schedule.cancelled, office.schedule.erased_at, [layout.UNSORTED]
    if name is None or not (any(name in each for each in known) or office.index.photos.counts(name)):
        abort(404, "There is no such event.")
    return name


def to_event(name: str) -> ResponseReturnValue:
    """Moving the last photo out of an event that has no booking ends it."""
    office = site().office
    is_left = name in office.schedule.events or events.summary(office, name).counts
    return redirect(url_for("events.show", name=name) if is_left else url_for("today.show"), 303)


@blueprint.get("/events")
def index() -> str:
    now, words = site().office.now(), request.args.get("q", "").strip()[:200]
    found = [each for each in events.summaries(site().office) if each.dates and _fits(each, words)]
    coming = [each for each in found if each.booked and now < each.booked.booking.ends_at]
    past = [each for each in reversed(found) if not (each.booked and now < each.booked.booking.ends_at)]
    skipped = max(request.args.get("skip", 0, int), 0)
    return render_template(
        "events.html",
        words=words,
        weeks={} if skipped else grouped(coming, lambda each: _week_of(each, now)),
        past=past[skipped : skipped + EVENTS_A_PAGE],
        next_skip=skipped + EVENTS_A_PAGE if len(past) > skipped + EVENTS_A_PAGE else None,
    )


@blueprint.get("/event")
def show() -> str:
    office, name = site().office, named_event()
    site().fresh.event(name)
    about, only = events.summary(office, name), request.args.get("show", "")
    states, before = FILTERS.get(only, browsing.PRESENT), request.args.get("before", type=float)
    after = browsing.Position(before, request.args.get("stem", "")) if before and isfinite(before) else None
    photos = browsing.newest(office, name, PHOTOS_A_PAGE + 1, states, after)
    return render_template(
        "event.html",
        name=name,
        about=about,
        booked=about.booked,
        only=only if only in FILTERS else None,
        hours=browsing.hours(office, name, about.zone, states),
        by_hour=grouped(photos[:PHOTOS_A_PAGE], lambda each: browsing.hour_of(each.photo.time, about.zone)),
        last=photos[PHOTOS_A_PAGE - 1].photo if len(photos) > PHOTOS_A_PAGE else None,
        to_come=browsing.still_to_come(office, about, fleet.survey(office)),
        term=keeping.terms(office).get(name),
        erased_at=office.schedule.erased_at.get(name),
    )


@blueprint.get("/event/logo")
def logo() -> Response:
    office = site().office
    sha256 = office.schedule.logo_of(named_event())
    return Response((sha256 and office.objects.get(schedule.logo_object(sha256))) or abort(404), mimetype="image/png")


@blueprint.route("/event/cancel", methods=["GET", "POST"])
def cancel() -> ResponseReturnValue:
    office, name = acting(), named_event()
    booking.booked(office, name)
    if request.method == "GET":
        return render_template("cancel.html", name=name, about=events.summary(office, name))
    title = wording.title(name)
    booking.cancel(office, name)
    decided()
    flash(f"The booking of {title} is cancelled.")
    return redirect(url_for(".index"), 303)


@blueprint.route("/event/erase", methods=["GET", "POST"])
def erase() -> ResponseReturnValue:
    office, name = acting(), named_event() or abort(404, "These photos have no event. Select them to erase them.")
    plan = erasing.plan_event(office, name)
    if request.form.get("total") == str(plan.total):
        erasing.confirm(office, plan)
        decided()
        flash(f"{count(plan.total, 'photo')} erased. Nobody gets them from now on.")
        return to_event(name)
    return render_template(
        "erase_event.html",
        name=name,
        plan=plan,
        has_changed=request.method == "POST",
        samples=plan.photos[:: max(len(plan.photos) // SAMPLES, 1)][:SAMPLES],
        held=sum(each.verdict.state is State.HELD for each in plan.photos),
    )


def _fits(about: Summary, words: str) -> bool:
    if not (words and about.dates):
        return True
    title = about.booked.booking.title if about.booked else ""
    dates = f"{times.in_zone(about.dates[0], about.zone):%Y-%m-%d %B}"
    text = " ".join((about.name, title, dates, *about.stands)).casefold()
    return all(word in text for word in words.casefold().split())


def _week_of(about: Summary, now: float) -> str:
    assert about.dates
    days = (times.in_zone(each, about.zone).date() for each in (max(about.dates[0], now), now))
    monday, this_monday = (day - timedelta(days=day.weekday()) for day in days)
    return {0: "This week", 7: "Next week"}.get((monday - this_monday).days, f"Week of {monday.day} {monday:%B %Y}")
