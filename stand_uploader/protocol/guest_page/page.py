"""Builds the phone's page: one static file, with its style, script and catalogues inside."""

import json
import re
from pathlib import Path
from string import Template

from stand_uploader.protocol.guest_page import catalogues

SOURCES = Path(__file__).with_name("phone")
CONTENT_TYPE = "text/html; charset=utf-8"
CACHE_CONTROL = "public, max-age=300"
HEAD_BYTES = 256  # the page names itself within these


def build(days: int, languages: Path | None = None) -> bytes:
    """`days` is how long guests' copies last. Raises UploaderError for a bad catalogue in the folder `languages`."""
    words = json.dumps(catalogues.load(languages).for_phone(), ensure_ascii=False, separators=(",", ":"))
    page = Template(_source("page.html")).substitute(
        days=days,
        style=_source("page.css"),
        script=_source("page.js"),
        catalogues=words.replace("<", "\\u003c"),  # so that no text can close its element
    )
    return page.encode(errors="backslashreplace")


def days_in(head: bytes) -> int | None:
    """How long guests' copies last, read from the start of the page. None if this is some other page."""
    match = re.search(rb'<meta name="stand-uploader-v1" content="(\d{1,6})">', head)
    return int(match[1]) if match else None


def _source(name: str) -> str:
    return (SOURCES / name).read_text(encoding="utf-8")
