"""The attendant's pages: the verdict, and the evening's photos."""

import math
import time
from contextlib import suppress

from flask import Flask, render_template, request

from stand_uploader.errors import UploaderError
from stand_uploader.protocol.photo import NUMBER_LENGTH
from stand_uploader.stand.core.messages import CheckConnection
from stand_uploader.stand.guests.finding import find, read_number
from stand_uploader.stand.screens import wording
from stand_uploader.stand.screens.advice import advise, notes
from stand_uploader.stand.screens.site import PAGE_PATIENCE_S, Site
from stand_uploader.stand.screens.wording import Fact
from stand_uploader.stand.storage.database.gallery import LAST_PLACE

NEWEST, PER_PAGE = 8, 24
CHECK_CONNECTION_S = 6


class AttendantPages:
    def __init__(self, app: Flask, site: Site) -> None:
        self._site, self._subscriber = site, site.subscriber
        self._checked_at = -math.inf
        app.get("/")(self.attendant)
        app.get("/photos")(self.photos)
        app.get("/photo/<key>")(self.photo)

    def attendant(self) -> str:
        self._check_connection()
        status = self._site.verdicts.current(PAGE_PATIENCE_S)
        bookings = self._subscriber.state.calendar.bookings
        return render_template(
            "attendant.html",
            status=status,
            advice=advise(status),
            event=self._event(),
            has_bookings=bool(bookings),
            is_undecided=bool(bookings) and not self._site.booking,
            notes=notes(status),
            notice=self._site.notice.text(status),
            photos=self._site.gallery.batch(NEWEST).photos,
        )

    def photos(self) -> str:
        gallery, number = self._site.gallery, request.args.get("number")
        number = number and read_number(number)[:NUMBER_LENGTH]
        start = min(max(request.args.get("from", LAST_PLACE, int), 0), LAST_PLACE)
        batch = gallery.batch(PER_PAGE, place=start, number=number or "")
        offset_s = time.localtime().tm_gmtoff + (self._subscriber.state.clock_skew_s or 0)
        hours = gallery.hours(offset_s) if number is None else []
        return render_template("photos.html", batch=batch, number=number, start=start, hours=hours)

    def photo(self, key: str) -> str:
        """One photo with its code, for a guest who comes back. A withdrawn or failed photo has no code."""
        view, ticket = self._site.files_of(key)[0], None
        with suppress(UploaderError):
            found = find(self._site.settings, key, evening=self._subscriber.state.evening, wait_s=0)
            ticket = self._site.ticket([found], self._site.show_link(found))
        return render_template("photo.html", view=view, ticket=ticket, branding=self._site.branding())

    def _check_connection(self) -> None:
        """Asks the service to try the server: an idle stand sends nothing, so it would not notice an outage."""
        if time.monotonic() - self._checked_at > CHECK_CONNECTION_S:
            self._checked_at = time.monotonic()
            self._subscriber.send(CheckConnection())

    def _event(self) -> Fact:
        state, booking = self._subscriber.state, self._site.booking
        if booking:
            is_chosen = booking.event == self._site.chosen_event
            note = "chosen here" if is_chosen else f"until {wording.clock(booking.ends_at, '%a %H:%M')}"
            return Fact("Event", booking.title or booking.event, note)
        if state.calendar.bookings is None:
            return Fact("Event", state.event or "None set")
        if self._site.server_time is None:
            return Fact("Event", "Not known offline", "Please choose it")
        return Fact("Event", "No event is running", "Photos stay unsorted")
