"""The routes. They only read, and none turns anything in a request into a path."""

import io
import os
from typing import Any
from urllib.parse import parse_qs

from flask import Flask, Response, abort, make_response, render_template, request
from markupsafe import Markup
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from werkzeug.exceptions import HTTPException

from stand_uploader.errors import UploaderError
from stand_uploader.guests.finding import NOT_YET, USUAL_WAIT_S, find
from stand_uploader.guests.making import GuestLink, make, qr_code
from stand_uploader.logs import log
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.links import UNREADABLE
from stand_uploader.settings import Settings, values
from stand_uploader.storage.database import lookup
from stand_uploader.storage.database.lookup import PhotoView
from stand_uploader.storage.state_dir import StateDir
from stand_uploader.text import printable
from stand_uploader.web import wording
from stand_uploader.web.gate import Gate, add_headers
from stand_uploader.web.metrics import Metrics
from stand_uploader.web.snapshot import MOST_RECENT
from stand_uploader.web.subscriber import ON_SCREEN_S, Subscriber
from stand_uploader.web.verdicts import COUNTING, SILENT, Verdicts

# A page gives up on an answer after 4 s, so it gets one well before. Programs would rather wait for exact numbers.
PAGE_PATIENCE_S, PROGRAM_PATIENCE_S = 1.5, 8.0
LONGEST_WAIT_S = 30
QR_PIXELS = 8  # to a square


def create_app(settings: Settings, subscriber: Subscriber) -> Flask:
    app, site = Flask(__name__), Site(settings, subscriber)
    app.jinja_env.filters["printable"] = printable
    app.jinja_env.globals.update(wording=wording, SILENT=SILENT)
    app.before_request(Gate(settings).check)
    app.after_request(add_headers)
    app.register_error_handler(Exception, _explain)
    app.get("/")(site.attendant)
    app.get("/guest")(site.guest)
    app.get("/photo/<key>")(site.photo)
    app.get("/preview/<key>")(site.preview)
    app.get("/status.json")(site.status)
    app.get("/metrics")(site.metrics)
    app.get("/link.json")(site.link)
    app.get("/link.png")(site.link_image)
    return app


class Site:
    def __init__(self, settings: Settings, subscriber: Subscriber) -> None:
        self._settings, self._subscriber = settings, subscriber
        self._verdicts = Verdicts(settings, subscriber)
        self._bucket = Bucket(settings.store)  # it only signs: this process connects to nothing

    def attendant(self) -> str:
        status = self._verdicts.current(PAGE_PATIENCE_S)
        recent = {each.photo.key: each for each in self._subscriber.recent()}
        for earlier in lookup.newest(StateDir(self._settings.state_dir), MOST_RECENT):  # from before a restart
            if earlier.photo.event == status.event and len(recent) < MOST_RECENT:
                recent.setdefault(earlier.photo.key, earlier)
        problems = [each for each in status.problems if each not in (COUNTING, SILENT)]
        previews = self._subscriber.news.previews
        return render_template(
            "attendant.html", status=status, problems=problems, recent=recent.values(), previews=previews
        )

    def guest(self) -> str:
        """Asked with the `version` that it already shows, it answers at the next change."""

        def version() -> str:
            shown = self._subscriber.for_guest()
            return f"{shown.code}-{shown.is_online}-{self._subscriber.news.link}" if shown else "none"

        self._subscriber.wait_until(lambda: version() != request.args.get("version"), PAGE_PATIENCE_S)
        return self._show("guest.html", version=version(), shown=self._subscriber.for_guest())

    def photo(self, key: str) -> str:
        """For a guest who comes back to the attendant."""
        return self._show("photo.html", shown=self._find(key, wait_s=0), seconds=ON_SCREEN_S)

    def preview(self, key: str) -> Response:
        return Response(self._subscriber.news.previews.get(key) or abort(404), mimetype="image/jpeg")

    def status(self) -> dict[str, Any]:
        return self._verdicts.current(PROGRAM_PATIENCE_S).to_json()

    def metrics(self) -> Response:
        metrics = Metrics(self._verdicts.current(PROGRAM_PATIENCE_S), self._subscriber.news)
        return Response(generate_latest(metrics), content_type=CONTENT_TYPE_PLAIN_0_0_4)

    def link(self) -> dict[str, Any]:
        found, link = self._asked_for()
        return link._asdict() | {
            "qr": f"/link.png?name={found.photo.key}",
            "name": printable(found.name),
            "key": found.photo.key,
            "code": found.code,
            "online": found.is_online,
        }

    def link_image(self) -> Response:
        image = io.BytesIO()
        qr_code(self._asked_for()[1].url).save(image, kind="png", scale=QR_PIXELS)
        return Response(image.getvalue(), mimetype="image/png")

    def _asked_for(self) -> tuple[PhotoView, GuestLink]:
        # Flask's own parser would lose the bytes of a name that is not UTF-8.
        query = parse_qs(os.fsdecode(request.query_string), keep_blank_values=True, errors="surrogateescape")
        name = query.get("name", [None])[0]
        if name == "":
            abort(400, "name: must be a file name or a key; leave it out for the newest photo")
        try:
            wait_s = values.number(0, LONGEST_WAIT_S)(request.args.get("wait", str(USUAL_WAIT_S)))
        except ValueError as wanted:
            abort(400, f"wait: {wanted}")
        found = self._find(name, wait_s)
        if not (link := self._link(found)):
            raise UploaderError.of(UNREADABLE)
        return found, link

    def _find(self, name: str | None, wait_s: float) -> PhotoView:
        return find(self._settings, name, wait_s=wait_s, recent=self._subscriber.recent)

    def _link(self, found: PhotoView) -> GuestLink | None:
        news = self._subscriber.news
        return make(self._settings, self._bucket, found.photo, news.clock_skew_s) if news.links_open else None

    def _show(self, template: str, shown: PhotoView | None, **context: object) -> str:
        news, link = self._subscriber.news, self._link(shown) if shown else None
        return render_template(
            template,
            shown=shown,
            qr=link and Markup(qr_code(link.url).svg_inline(omitsize=True, light="#fff")),
            has_picture=shown and shown.photo.key in news.previews,
            is_offline=news.link in ("down", "refused"),
            **context,
        )


def _explain(error: Exception) -> Response:
    if isinstance(error, UploaderError):
        status = 404 if error.cause == NOT_YET else 409
        return make_response({"error": error.cause, "text": str(error), "fix": error.hint}, status)
    if isinstance(error, HTTPException):
        return make_response({"error": error.name.lower().replace(" ", "-"), "text": error.description}, error.code)
    log.error("a page failed", page=request.endpoint, exc_info=error)
    return make_response({"error": "server", "text": "The stand's log says more."}, 500)
