"""The guest's screen. Nothing on it leads to the attendant's pages."""

import time
import zlib
from typing import Any

from flask import Flask, Response, redirect, render_template, request
from werkzeug.wrappers import Response as AnyResponse

from stand_uploader.stand.core.messages import EndSeries
from stand_uploader.stand.screens.scene import Scene, scene
from stand_uploader.stand.screens.site import PAGE_PATIENCE_S, Site, Ticket


class GuestScreen:
    def __init__(self, app: Flask, site: Site) -> None:
        self._site, self._subscriber = site, site.subscriber
        self._done_with = ""
        self._ready: dict[Scene, tuple[Scene, Ticket]] = {}  # the latest only
        app.get("/guest", strict_slashes=False)(self.guest)
        app.post("/guest/done/<key>")(self.done)

    def guest(self) -> str | Response:
        """Asked with the `version` that it already shows, it answers at the next change, or with 204."""
        context: dict[str, Any] = {}

        def has_changed() -> bool:
            context.update(self._context())
            return bool(context["version"] != request.args.get("version"))

        if self._subscriber.wait_until(has_changed, PAGE_PATIENCE_S):
            return render_template("guest.html", **context)
        return Response(status=204)

    def done(self, key: str) -> AnyResponse:
        self._done_with = key
        if any(view.photo.key == key for view in self._subscriber.state.views[:1]):  # no later photo has come
            self._subscriber.send(EndSeries())
        self._subscriber.wake()
        return redirect("/guest", 303)

    def _context(self) -> dict[str, Any]:
        shown, branding = Scene("paused"), self._site.branding()
        if self._subscriber.service_answers:
            series_s = self._site.settings.guest_series_s
            shown = scene(self._subscriber.state, now=time.monotonic(), series_s=series_s, done_with=self._done_with)
        shown, ticket = self._with_ticket(shown)
        # A page from before a restart is out of date too: its form's token no longer counts.
        facts = shown.kind, [view.photo.key for view in shown.photos], ticket, branding, self._site.started_at
        version = str(zlib.crc32(ascii(facts).encode()))
        return {"scene": shown, "ticket": ticket, "branding": branding, "version": version}

    def _with_ticket(self, wanted: Scene) -> tuple[Scene, Ticket | None]:
        """A ticket that is ready stays so. It is kept, since making one reads the records several times."""
        if not wanted.photos:
            return wanted, None
        if known := self._ready.get(wanted):
            return known
        shown, link = wanted, self._site.show_link(wanted.photos[-1])
        if link and not link.is_page:  # it opens one photo only, so there is no series to show
            if wanted.kind != "photos":
                return Scene(wanted.kind), None
            shown = Scene("photos", wanted.photos[-1:])
        ticket = self._site.ticket(shown.photos, link)
        if link and shown.kind == "broken":
            ticket = ticket._replace(note="broken_title")
        if ticket.note == "ready":
            self._ready = {wanted: (shown, ticket)}
        return shown, ticket
