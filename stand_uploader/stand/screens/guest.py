"""The guest's screen. Nothing on it leads to the attendant's pages."""

import zlib
from typing import Any, NamedTuple

from flask import Flask, Response, redirect, render_template, request
from werkzeug.wrappers import Response as AnyResponse

from stand_uploader.stand.screens.scene import MOST_TILES, Scene, scene
from stand_uploader.stand.screens.site import PAGE_PATIENCE_S, Site, Ticket
from stand_uploader.stand.screens.state import Done
from stand_uploader.stand.storage.database import lookup
from stand_uploader.stand.storage.database.lookup import PhotoView
from stand_uploader.uptime import uptime_s


class Showing(NamedTuple):
    scene: Scene
    ticket: Ticket | None = None
    earlier: int = 0  # photos of the series that have no tile


class GuestScreen:
    def __init__(self, app: Flask, site: Site) -> None:
        self._site, self._subscriber = site, site.subscriber
        self._ready: dict[Scene, Showing] = {}  # the latest only
        app.get("/guest", strict_slashes=False)(self.guest)
        app.post("/guest/done/<series>")(self.done)

    def guest(self) -> str | Response:
        """A browser that names the `version` that it shows gets its answer at the next change, or else 204."""
        context: dict[str, Any] = {}

        def has_changed() -> bool:
            context.update(self._context())
            return bool(context["version"] != request.args.get("version"))

        if self._subscriber.wait_until(has_changed, PAGE_PATIENCE_S):
            return render_template("guest.html", **context)
        return Response(status=204)

    def done(self, series: str) -> AnyResponse:
        self._subscriber.send(Done(series, uptime_s()))
        self._subscriber.wait_until(lambda: series in self._subscriber.state.taps, PAGE_PATIENCE_S)
        return redirect("/guest", 303)

    def _context(self) -> dict[str, Any]:
        shown, branding = Scene("paused"), self._site.branding()
        if self._subscriber.service_answers:
            shown = scene(self._subscriber.state, uptime_s())
        shown, ticket, earlier = self._showing(shown)
        # A page from before a restart is out of date too: its form's token no longer counts.
        facts = shown.kind, [view.photo.key for view in shown.photos], ticket, earlier, branding, self._site.started_at
        version = str(zlib.crc32(ascii(facts).encode()))
        return {"scene": shown, "ticket": ticket, "earlier": earlier, "branding": branding, "version": version}

    def _showing(self, wanted: Scene) -> Showing:
        """Once its page is ready, the answer is kept, since working it out reads the records several times."""
        if not wanted.photos:
            return Showing(wanted)
        if known := self._ready.get(wanted):
            return known
        link = self._site.show_link(wanted.photos[-1])
        if link and not link.is_page:  # it opens one photo only, so there is no series to show
            if wanted.kind != "photos":
                return Showing(Scene(wanted.kind))
            photos, earlier = wanted.photos[-1:], 0
        else:
            photos, earlier = self._on_tiles(wanted)
        showing = Showing(wanted._replace(photos=photos), self._site.ticket(photos, link, earlier), earlier)
        if showing.ticket and showing.ticket.note == "ready":
            self._ready = {wanted: showing}
        return showing

    def _on_tiles(self, wanted: Scene) -> tuple[tuple[PhotoView, ...], int]:
        """The photos that fit, and how many earlier ones the code opens too, as after a restart or in a long series."""
        room = MOST_TILES - (wanted.kind != "photos")
        series, recent = wanted.photos[-1].series, self._subscriber.state.views
        earlier = lookup.count_series(self._site.state_dir, series, [view.photo.sha256 for view in recent])
        photos = wanted.photos[1 - room :] if earlier or len(wanted.photos) > room else wanted.photos
        return photos, earlier + len(wanted.photos) - len(photos)
