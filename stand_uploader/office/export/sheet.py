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
from stand_uploader.office.export.album import THUMBNAILS, exported_in, thumbnail_of
from stand_uploader.protocol.guest_page.catalogues import Catalogues
from stand_uploader.settings import PreviewSettings

PAGE = "contact-sheet.html"
THUMBNAIL = PreviewSettings(max_width=400, max_height=400, quality=75)


class ContactSheet:
    def __init__(self, folder: Path, catalogues: Catalogues, language: str | None) -> None:
        self._language, self._words = catalogues.language(language), catalogues.words(language, "sheet")
        self.path = folder / PAGE
        self._folder = folder
        self._renderer = PreviewRenderer(THUMBNAIL)
        (folder / THUMBNAILS).mkdir(exist_ok=True)

    def add_thumbnail(self, photo: Path, *, afresh: bool) -> None:
        """A video, or a picture that cannot be decoded, is shown by its name alone."""
        thumbnail = self._folder / thumbnail_of(photo.name)
        if afresh or not thumbnail.exists() or not thumbnail.stat().st_size:
            with suppress(BadFileError), photo.open("rb") as content:
                disk.replace_file(thumbnail, self._renderer.preview(content, photo.stat().st_size))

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
            title=title or self._words["title"],
            language=self._language,
            words=self._words,
            logo=logo and base64.b64encode(logo).decode(),
            about=self._words["about"].replace("{photos}", str(len(photos))).replace("{offset}", utc_offset),
            hours=hours,
            thumbnails=thumbnails,
        )
        disk.replace_file(self.path, page.encode())
