"""The addresses for programs: the status, metrics, and guests' links."""

import io
import os
import time
from typing import Any
from urllib.parse import parse_qs, quote

from flask import Flask, Response, abort, request

from stand_uploader.protocol.qr import qr_code
from stand_uploader.settings import values
from stand_uploader.stand.guests.finding import USUAL_WAIT_S, find
from stand_uploader.stand.guests.guest_links import GuestLink
from stand_uploader.stand.screens.site import Site
from stand_uploader.stand.storage.database.lookup import PhotoView
from stand_uploader.text import printable

PATIENCE_S = 8.0  # for a survey of the disk; a program would rather wait than get old numbers
LONGEST_WAIT_S = 30
QR_PIXELS = 8  # for each square of the code


class Api:
    def __init__(self, app: Flask, site: Site) -> None:
        self._site, self._subscriber = site, site.subscriber
        app.get("/status.json")(self.status)
        app.get("/metrics")(self.metrics)
        app.get("/link.json")(self.link)
        app.get("/link.png")(self.link_image)

    def status(self) -> dict[str, Any]:
        return self._site.verdicts.current(PATIENCE_S).to_json()

    def metrics(self) -> Response:
        # Imported only now, since few stands are scraped.
        from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

        from stand_uploader.stand.screens.metrics import Metrics

        metrics = Metrics(self._site.verdicts.current(PATIENCE_S), self._subscriber.state)
        return Response(generate_latest(metrics), content_type=CONTENT_TYPE_PLAIN_0_0_4)

    def link(self) -> dict[str, Any]:
        view, link = self._asked_for()
        # Until a file has been picked up, it can be found only by its path.
        name = quote(os.fsencode(view.source)) if view.state == "arriving" else view.photo.key
        return {
            "url": link.url,
            "picture": self._site.links.picture(view) if link.is_page else link.url,
            "qr": f"/link.png?name={name}",
            "name": printable(view.name),
            "key": view.photo.key,
            "code": view.code,
            "online": self._site.links.is_ready(view),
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
        settings, state = self._site.settings, self._subscriber.state
        deadline = time.monotonic() + wait_s
        view = find(settings, name, evening=state.evening, wait_s=wait_s, recent=lambda: self._subscriber.state.views)
        return view, self._site.links.show(view, wait_s=deadline - time.monotonic())
