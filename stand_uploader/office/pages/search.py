"""Finds a photo in any event, by its number, a file name or a guest's link."""

from flask import Blueprint, render_template, request

from stand_uploader.office import finding
from stand_uploader.office.pages.site import site

blueprint = Blueprint("search", __name__)

LONGEST = 500


@blueprint.get("/search")
def show() -> str:
    office, words = site().office, request.args.get("q", "").strip()[:LONGEST]
    match = finding.search(office, words) if words else None
    if match and not match.photos:  # it may have been shot a moment ago
        site().fresh.running_events()
        match = finding.search(office, words)
    absent = match.ids - {each.photo.id for each in match.photos} if match else set()
    return render_template(
        "search.html",
        words=words,
        longest=LONGEST,
        match=match,
        erased=sorted(filter(office.index.decisions.is_erased, absent)),
        withdrawn=sorted(absent & office.index.decisions.withdrawn().keys()),
    )
