"""One photo, its pictures, and the pages that show what will happen to chosen photos before it does."""

from collections import Counter

from flask import Blueprint, Response, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from markupsafe import Markup

from stand_uploader.office import browsing, erasing, events, guest_pages, rule, sorting
from stand_uploader.office.events import Summary
from stand_uploader.office.export.names import title_of
from stand_uploader.office.gallery import downloads, pictures
from stand_uploader.office.index.photos import Judged
from stand_uploader.office.pages import wording
from stand_uploader.office.pages.events import FILTERS, named_event, to_event
from stand_uploader.office.pages.site import acting, decided, site
from stand_uploader.office.photo import Photo, PhotoId
from stand_uploader.office.rule import State
from stand_uploader.protocol import layout
from stand_uploader.protocol.photo import SHORT_HASH
from stand_uploader.protocol.qr import qr_code
from stand_uploader.text import count

blueprint = Blueprint("photos", __name__)

MOST_SHOWN = 120  # before a decision; the rest are counted
# Which photos each action can change. A withdrawn photo stays withdrawn.
APPLIES_TO = {
    "accept": [State.HELD],
    "hold": [State.HANDED_OVER, State.HELD],
    "move": [State.HANDED_OVER, State.HELD],
    "erase": list(browsing.PRESENT),
}


@blueprint.app_template_global()
def photo_ref(photo: Photo | PhotoId) -> str:
    """How addresses and forms name a photo."""
    return ".".join(photo.id if isinstance(photo, Photo) else photo)


@blueprint.get("/photo")
def show() -> str:
    judged = _named_photo()
    photo = judged.photo
    suggested = rule.booked_event(photo, site().office.schedule)
    return render_template("photo.html", judged=judged, photo=photo, file_name=title_of(photo), suggested=suggested)


@blueprint.get("/photo/picture")
def picture() -> Response:
    size: pictures.Size = "large" if "large" in request.args else "tile"
    return pictures.picture(site().office, _visible_photo(), size)


@blueprint.get("/photo/original")
def original() -> Response:
    if not (photo := _visible_photo()).original:
        abort(404, "The original has not come yet.")
    return downloads.original(site().office, photo)


@blueprint.post("/photo/link")
def link() -> str:
    judged = _named_photo()
    address = guest_pages.link_for(acting(), judged)
    decided()  # the photo may have been erased while its page was written
    code = Markup(qr_code(address).svg_inline(omitsize=True, light="#fff"))
    return render_template("guest_link.html", judged=judged, address=address, code=code)


@blueprint.route("/photos/review", methods=["GET", "POST"])
def review() -> ResponseReturnValue:
    """Changes nothing. `all` stands for every photo of the event that a filter shows."""
    office, name, action = site().office, named_event(), _action()
    site().fresh.event(name)
    if "all" in request.values:
        chosen = browsing.newest(office, name, states=FILTERS.get(request.values["all"], browsing.PRESENT))[::-1]
    else:
        chosen = browsing.in_event(office, name, _ids())
    if not (photos := [each for each in chosen if each.verdict.state in APPLIES_TO[action]]):
        why = "Only held photos need accepting." if action == "accept" else "A withdrawn photo can only be erased."
        flash(why if chosen else "Select some photos first.", "bad")
        return to_event(name)
    ids = {each.photo.id for each in photos}
    suggestions = Counter(rule.booked_event(each.photo, office.schedule) for each in photos)
    others = {event: number for event, number in suggestions.most_common() if event not in (None, name)}
    return render_template(
        "review.html",
        name=name,
        action=action,
        ids=ids,
        photos=(erasing.plan_photos(office, ids).photos if action == "erase" else photos),
        most=MOST_SHOWN,
        left_out=len(chosen) - len(photos),
        others=others,
        targets=_targets(name, photos[0].photo.time) if action == "move" else [],
    )


@blueprint.post("/photos/decide")
def decide() -> ResponseReturnValue:
    office, name, action, ids = acting(), named_event(), _action(), _ids()
    photos = [each for each in browsing.in_event(office, name, ids) if each.verdict.state in APPLIES_TO[action]]
    if not ids or (action != "erase" and {each.photo.id for each in photos} != ids):
        flash("These photos have changed since you saw them, so nothing was done now. Look again.", "bad")
        return to_event(name)
    these = count(len(ids), "photo")
    if action == "accept":
        sorting.accept(office, name, photos)
        flash(f"{these} accepted into {wording.title(name)}.")
    elif action == "hold":
        sorting.hold(office, name, photos)
        flash(f"{these} held back. The client does not get them until you accept them.")
    elif action == "move":
        if (target := request.form.get("target", "")) not in {each.name for each in _targets(name, 0)}:
            abort(400, "Choose the event to move them to. Nothing was changed.")
        sorting.move(office, name, target, photos)
        flash(f"{these} moved to {wording.title(target)}.")
    else:
        _erase(erasing.plan_photos(office, ids))
    decided()
    return to_event(name)


@blueprint.route("/withdrawn", methods=["GET", "POST"])
def withdrawn() -> ResponseReturnValue:
    office = acting()
    ids = set(office.index.decisions.withdrawn())
    if request.method == "GET":
        photos = office.index.photos.with_ids(ids)
        unseen = sorted(ids - {each.photo.id for each in photos})
        return render_template("withdrawn.html", ids=ids, photos=photos, unseen=unseen)
    _erase(erasing.plan_withdrawn(office, only=_ids()))
    decided()
    return redirect(url_for("today.show"), 303)


@blueprint.route("/guest-page/erase", methods=["GET", "POST"])
def erase_guest_page() -> ResponseReturnValue:
    """All that a guest's link shows, and whatever its stand has yet to add to it."""
    plan = erasing.plan_texts(acting(), [request.args["link"][:500]])
    if request.method == "GET":
        return render_template(
            "review.html", name=None, action="erase", ids=plan.ids, photos=plan.photos, most=MOST_SHOWN
        )
    _erase(plan)
    decided()
    return redirect(url_for("today.show"), 303)


def _erase(plan: erasing.Plan) -> None:
    erasing.confirm(acting(), plan)
    flash(f"{count(plan.total, 'photo')} erased. Nobody gets them from now on." if plan.erasure else "Erased already.")


def _action() -> str:
    return action if (action := request.values.get("action", "")) in APPLIES_TO else abort(400)


def _ids() -> set[PhotoId]:
    refs = (ref.partition(".") for field in request.values.getlist("photo") for ref in field.split())
    ids = {PhotoId(stand_id, digits) for stand_id, _, digits in refs}
    if not all(SHORT_HASH.fullmatch(each.hash) and layout.STAND_ID.fullmatch(each.stand_id or "-") for each in ids):
        abort(400, "That is no photo's address.")
    return ids


def _named_photo() -> Judged:
    found = browsing.in_event(site().office, request.args.get("name", ""), _ids())
    return found[0] if found else abort(404, "This event has no such photo. It may have been moved or erased.")


def _visible_photo() -> Photo:
    """Whoever withdrew a photo did not want it seen."""
    judged = _named_photo()
    return abort(404, "That photo was withdrawn.") if judged.verdict.is_barred else judged.photo


def _targets(source: str, moment: float) -> list[Summary]:
    """The nearest in time first."""
    found = [each for each in events.summaries(site().office) if each.name not in (source, "")]
    return sorted(found, key=lambda each: (not each.booked, abs(each.dates[0] - moment) if each.dates else 0))
