"""Pictures for the pages. They are made from the photo's own file and never saved, so erasing it leaves none."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import suppress

from flask import Flask, Response, abort, send_file

from stand_uploader.errors import BadFileError
from stand_uploader.hashing import digest
from stand_uploader.protocol.photo import PreviewStyle
from stand_uploader.stand.screens.site import Site
from stand_uploader.stand.storage import copies, failure_files, moves
from stand_uploader.stand.storage.database.lookup import PhotoView

THUMBNAIL, PREVIEW = PreviewStyle(240, 240, quality=75), PreviewStyle()
MOST_THUMBNAILS = 300  # in memory, at about 10 kB each


class Pictures:
    def __init__(self, app: Flask, site: Site) -> None:
        self._site = site
        self._one_at_a_time = threading.Lock()  # a stand may have 512 MB
        self._thumbnail = functools.lru_cache(MOST_THUMBNAILS)(functools.partial(self._render, style=THUMBNAIL))
        site.subscriber.on_erasure.append(self._thumbnail.cache_clear)
        app.get("/preview/<key>")(self.preview)
        app.get("/thumbnail/<key>")(self.thumbnail)
        app.get("/logo/<sha256>")(self.logo)

    def preview(self, key: str) -> Response:
        state = self._site.subscriber.state
        is_recent = any(view.photo.key == key and state.evening.offers(view) for view in state.views)
        if is_recent and key in state.previews:
            return _jpeg(state.previews[key])
        with suppress(FileNotFoundError):
            return _jpeg(self._render(key, PREVIEW))
        return _placeholder()

    def thumbnail(self, key: str) -> Response:
        if self._site.files_of(key)[0].withdrawn:  # this also answers 404 for another event's photo, even a cached one
            return _placeholder()
        with suppress(FileNotFoundError):
            return _jpeg(self._thumbnail(key))
        return _placeholder()

    def logo(self, sha256: str) -> Response:
        if sha256 != (logo := self._site.branding().logo):
            abort(404)
        return send_file(self._site.state_dir.logo(logo), "image/png")

    def _render(self, key: str, style: PreviewStyle) -> bytes:
        """The hash is checked, because a camera may have reused the name for another guest's photo."""
        # Imported only now: the guest's screen gets its pictures from the service.
        from stand_uploader.media.preview import PreviewRenderer
        from stand_uploader.settings import PreviewSettings

        with self._one_at_a_time:
            views = self._site.files_of(key)
            photo = views[0].photo
            for path in () if views[0].withdrawn else self._places(views):
                with suppress(OSError, BadFileError), moves.open_plain(path) as file:
                    if os.fstat(file.fileno()).st_size >= photo.size and digest(file, photo.size) == photo.sha256:
                        return PreviewRenderer(PreviewSettings()).preview(file, photo.size, style)
        raise FileNotFoundError(key)

    def _places(self, views: list[PhotoView]) -> Iterator[str]:
        """Where the photo's bytes may be, the likeliest first."""
        for view in views:
            yield from filter(None, (view.filed, view.source))
        if views[0].state == "stored":
            return
        for _, path in copies.listed(self._site.state_dir.copies):
            with suppress(OSError, ValueError, KeyError):
                if copies.describe(path).photo["sha256"] == views[0].photo.sha256:
                    yield path
        with suppress(OSError):
            for failure in failure_files.every_failure(self._site.settings):
                if failure.file and failure.reason.photo and failure.reason.photo.sha256 == views[0].photo.sha256:
                    yield str(failure.file)


def _jpeg(data: bytes) -> Response:
    return Response(data, mimetype="image/jpeg")


def _placeholder() -> Response:
    """For a photo that is withdrawn, or whose file has been cleaned up or cannot be decoded."""
    return send_file("static/no-picture.svg")
