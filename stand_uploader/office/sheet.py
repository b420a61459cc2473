"""The contact sheet: one static page of all that the folder holds, with thumbnails made from the checked originals."""

import base64
from contextlib import suppress
from importlib import resources
from itertools import groupby
from pathlib import Path

import jinja2

from stand_uploader import disk
from stand_uploader.errors import BadFileError
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.office.album import THUMBNAILS, exported_in, thumbnail_of
from stand_uploader.settings import PreviewSettings
from stand_uploader.text import count

PAGE = "contact-sheet.html"
THUMBNAIL = PreviewSettings(max_width=400, max_height=400, quality=75)


class ContactSheet:
    def __init__(self, folder: Path) -> None:
        self.path = folder / PAGE
        self._folder = folder
        self._renderer = PreviewRenderer(THUMBNAIL)
        (folder / THUMBNAILS).mkdir(exist_ok=True)

    def add_thumbnail(self, photo: Path, *, afresh: bool) -> None:
        """A video, or a picture that cannot be decoded, is shown by its name alone."""
        thumbnail = self._folder / thumbnail_of(photo.name)
        if afresh or not thumbnail.exists() or not thumbnail.stat().st_size:
            with suppress(BadFileError), photo.open("rb") as content:
                disk.replace_file(thumbnail, self._renderer.preview(content, photo.stat().st_size), durably=False)

    def write(self, title: str, logo: bytes | None, utc_offset: str) -> None:
        photos = sorted(
            exported_in(self._folder),
            key=lambda each: (each.day, each.time, (self._folder / each.name).lstat().st_mtime_ns, each.name),
        )
        hours = [(hour, list(group)) for hour, group in groupby(photos, lambda each: (each.day, each.time[:2]))]
        thumbnails = {each.name: name for each in photos if (self._folder / (name := thumbnail_of(each.name))).exists()}
        source = resources.files(__package__).joinpath("sheet.html").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
        page = template.render(
            title=title,
            logo=logo and base64.b64encode(logo).decode(),
            total=count(len(photos), "photo"),
            utc_offset=utc_offset,
            hours=hours,
            thumbnails=thumbnails,
        )
        disk.replace_file(self.path, page.encode())
