"""Puts the routes together behind the gate, and explains errors."""

from flask import Flask, Response, make_response, render_template, request
from werkzeug.exceptions import HTTPException, InternalServerError, NotFound

from stand_uploader.errors import CommandCause, UploaderError
from stand_uploader.logs import log
from stand_uploader.settings import Settings
from stand_uploader.stand.screens import actions, advice, api, wording
from stand_uploader.stand.screens.attendant import AttendantPages
from stand_uploader.stand.screens.gate import Gate, add_headers
from stand_uploader.stand.screens.guest import GuestScreen
from stand_uploader.stand.screens.pictures import Pictures
from stand_uploader.stand.screens.site import Site
from stand_uploader.stand.screens.subscriber import Subscriber
from stand_uploader.text import printable

RETURN_HOME_S = 120  # other pages then lead back to the verdict, in case the attendant has left one open


def create_app(settings: Settings, subscriber: Subscriber) -> Flask:
    app, site, gate = Flask(__name__), Site(settings, subscriber), Gate(settings)
    app.jinja_env.filters["printable"] = printable
    app.jinja_env.globals.update(
        RETURN_HOME_S=RETURN_HOME_S,
        wording=wording,
        clock=site.clock,
        token_for=gate.token_for,
        failure_id=actions.failure_id,
        may_give_up=advice.may_give_up,
        no_answer_advice=lambda: advice.SILENT if gate.is_from_the_stand() else advice.UNREACHABLE,
    )
    app.before_request(gate.check)
    app.after_request(add_headers)
    app.register_error_handler(Exception, _explain)
    for routes in (GuestScreen, AttendantPages, actions.Actions, Pictures, api.Api):
        routes(app, site)
    return app


def _explain(error: Exception) -> Response:
    if isinstance(error, UploaderError):
        status = 404 if error.cause == CommandCause.NOT_TAKEN else 409
        return _error(status, {"error": error.cause, "text": str(error), "fix": error.hint})
    if isinstance(error, HTTPException):
        text = "There is no such page." if error.description == NotFound.description else str(error.description)
        return _error(error.code or 500, {"error": error.name.lower().replace(" ", "-"), "text": text})
    log.error("a page failed", page=request.endpoint, exc_info=error)
    return _error(InternalServerError.code, {"error": "server", "text": "The stand's log says more."})


def _error(status: int, facts: dict[str, str]) -> Response:
    """JSON for programs, and a page for people. On a guest's error page, Back leads to the guest's screen."""
    if request.path.endswith((".json", "/link.png", "/metrics")):
        return make_response(facts, status)
    heading = "Nothing here" if status == 404 else "That did not work"
    home = "/guest" if request.path.startswith("/guest") else "/"
    return make_response(render_template("error.html", heading=heading, text=facts["text"], home=home), status)
