"""The attendant's buttons. A GET asks, and the POST of its form acts. The gate has checked the POST's token."""

import hashlib
import threading
import time
from collections.abc import Callable
from urllib.parse import quote

from flask import Flask, abort, redirect, render_template, request
from werkzeug.wrappers import Response

from stand_uploader.stand.core.bookings import CHOICE_LASTS_S
from stand_uploader.stand.core.messages import EventChosen, Withdraw
from stand_uploader.stand.screens import wording
from stand_uploader.stand.screens.advice import may_give_up
from stand_uploader.stand.screens.site import Site
from stand_uploader.stand.storage import failure_files, runtime_status
from stand_uploader.stand.storage.database.ledger import Ledger
from stand_uploader.stand.storage.failure_files import Failure
from stand_uploader.text import duration, printable
from stand_uploader.uptime import uptime_s

ANSWER_S = 5
SECOND_TAP_S = 60  # choosing the same event again within this time changes nothing
NO_LONGER_FAILED = "That file no longer counts as failed."
ASK_THEN_ACT = ["GET", "POST"]


def failure_id(failure: Failure) -> str:
    """Names a failure in a button's address, so that nothing from a request is ever used as a path."""
    return hashlib.sha256(bytes(failure.place) + failure.reason.at.encode(errors="replace")).hexdigest()[:16]


class Actions:
    def __init__(self, app: Flask, site: Site) -> None:
        self._site, self._subscriber = site, site.subscriber
        self._writing = threading.Lock()
        app.get("/event")(self.events)
        app.route("/event/choose/<path:event>", methods=ASK_THEN_ACT)(self.choose)
        app.route("/event/by-dates", methods=ASK_THEN_ACT)(self.go_by_dates)
        app.route("/photo/<key>/withdraw", methods=ASK_THEN_ACT)(self.withdraw)
        app.route("/failed/<wanted>/give-up", methods=ASK_THEN_ACT)(self.give_up)
        app.post("/failed/<wanted>/retry")(self.retry)

    def events(self) -> str:
        """The bookings, nearest first. The stand's own clock may give the order, since a person chooses."""
        state, now = self._subscriber.state, self._site.server_time or time.time()
        bookings = sorted(state.calendar.bookings or (), key=lambda each: each.distance_s(now))
        ended = [each.event for each in bookings if 0 < now - each.ends_at < CHOICE_LASTS_S]
        return render_template(
            "events.html",
            bookings=bookings,
            current=state.event,
            just_ended=next(iter(ended), None),
            is_chosen=bool(self._site.chosen_event),
        )

    def choose(self, event: str) -> str | Response:
        if not (booking := self._site.booking_of(event)):
            abort(404, "This stand is not booked for that event.")
        if request.method != "POST":
            effect = (
                f"It is booked for {wording.dates(booking)}. That client gets each new photo until the next booking"
                f" begins or the stand is switched off, and for {duration(CHOICE_LASTS_S)} at most."
            )
            return _ask(f"Send new photos to {booking.title or event}?", effect, "Yes, send them there", back="/event")
        before, done = self._subscriber.state.calendar.choice, f"New photos now go to {booking.title or event}."
        if before and self._site.chosen_event == event and uptime_s() - before.uptime_s < SECOND_TAP_S:
            return self._say(done)
        return self._tell(
            EventChosen(event, uptime_s()), lambda: self._subscriber.state.calendar.choice != before, done
        )

    def go_by_dates(self) -> str | Response:
        if request.method != "POST":
            effect = "New photos go to the event that is booked now. If there is none, they stay unsorted."
            return _ask("Go by the bookings' dates again?", effect, "Yes, go by the dates", back="/event")
        return self._tell(
            EventChosen(None, uptime_s()),
            lambda: not self._subscriber.state.calendar.choice,
            "New photos now go by the bookings' dates.",
        )

    def withdraw(self, key: str) -> str | Response:
        view = self._site.files_of(key)[0]
        if request.method != "POST":
            effect = "It leaves the guest's page and the client's export. This cannot be undone."
            question = f"Withdraw photo {view.code}?"
            return _ask(
                question, effect, "Yes, withdraw it", back=f"/photo/{key}", picture=f"/preview/{key}", is_final=True
            )
        try:
            Ledger(self._site.state_dir).withdraw(view.photo)
        except OSError:
            self._subscriber.send(Withdraw(view.photo.sha256))  # the service still acts on it while it runs
            abort(503, "The stand's disk did not save that. Leave the stand on, and call the office.")
        return self._tell(
            Withdraw(view.photo.sha256),
            lambda: self._site.files_of(key)[0].withdrawn,
            f"Photo {view.code} is withdrawn.",
        )

    def give_up(self, wanted: str) -> str | Response:
        if not (failure := self._failure(wanted)):
            return self._say(NO_LONGER_FAILED)
        name = printable(failure.reason.name)
        if not failure.counts:
            return self._say(f"{name} is given up." if failure.reason.state == "dismissed" else NO_LONGER_FAILED)
        if not may_give_up(failure):
            abort(409, "That photo is sound, and goes once the server accepts it. Call the office.")
        if request.method != "POST":
            effect = "The stand stops trying to send it. Nothing is deleted, and the office can still look at it."
            return _ask(f"Give up {name}?", effect, "Yes, give it up", back="/", is_final=True)
        self._set_state(failure, "dismissed")
        return self._say(f"{name} is given up.")

    def retry(self, wanted: str) -> Response:
        if not (failure := self._failure(wanted)):
            return redirect("/", 303)  # the first tap has taken it out of failed/, and its notice still shows
        if not (failure.counts and failure.file):
            return self._say(NO_LONGER_FAILED)
        self._set_state(failure, "retry")
        return self._say(f"{printable(failure.reason.name)} is being tried again.", retried=failure.reason.name)

    def _failure(self, wanted: str) -> Failure | None:
        failures = failure_files.every_failure(self._site.settings)
        return next((each for each in failures if failure_id(each) == wanted), None)

    def _set_state(self, failure: Failure, state: failure_files.State) -> None:
        with self._writing:  # the two requests of a double tap would share one temporary file
            failure.set_state(state)
        runtime_status.ask_for_rescan(self._site.state_dir)
        self._site.verdicts.refresh_soon()

    def _tell(self, message: object, has_happened: Callable[[], bool], done: str) -> Response:
        """Sends the service a message, and says `done` once it has taken effect."""
        self._subscriber.send(message)
        if not self._subscriber.wait_until(has_happened, ANSWER_S):
            abort(503, "The stand has not confirmed that yet. Go back, and see whether it was done.")
        return self._say(done)

    def _say(self, text: str, *, retried: str = "") -> Response:
        self._site.notice.say(text, retried=retried)
        return redirect("/", 303)


def _ask(question: str, effect: str, answer: str, *, back: str, picture: str = "", is_final: bool = False) -> str:
    words = {"question": question, "effect": effect, "answer": answer, "style": "danger" if is_final else "main"}
    return render_template("confirm.html", **words, action=quote(request.path), back=back, picture=picture)
