"""Builds the phone's page: one static file with its style, script and words inside, so that it takes one request.

A copy of the script lies beside it, for proxies that add a content policy that forbids inline scripts.
"""

import hashlib
import json
import re
from pathlib import Path
from string import Template
from typing import NamedTuple

from stand_uploader.protocol import layout
from stand_uploader.protocol.guest_page import catalogues

SOURCES = Path(__file__).with_name("phone")
CACHE_CONTROL = "public, max-age=300"
HEAD_BYTES = 256  # the tag that `days_in` reads lies within these


class PageFile(NamedTuple):
    name: str  # in the bucket
    data: bytes
    content_type: str


def build(days: int, languages: Path | None = None) -> list[PageFile]:
    """In the order in which to store them. `days` is how long guests' copies last.

    Raises UploaderError for a bad catalogue in the folder `languages`.
    """
    words = json.dumps(catalogues.load(languages).for_phone(), ensure_ascii=False, separators=(",", ":"))
    script = f'"use strict";\n{{\n{_source("save.js")}{_source("page.js")}}}\n'.encode()
    page = Template(_source("page.html")).substitute(
        days=days,
        style=_source("page.css"),
        script=script.decode(),
        # With the hash in its address, no cache gives a new page an old script.
        copy_of_script=f"{layout.GUEST_SCRIPT.rpartition('/')[2]}?v={hashlib.sha256(script).hexdigest()[:8]}",
        catalogues=words.replace("<", "\\u003c"),  # so that no text can close its element
    )
    return [
        PageFile(layout.GUEST_SCRIPT, script, "text/javascript; charset=utf-8"),
        PageFile(layout.GUEST_PAGE, page.encode(errors="backslashreplace"), "text/html; charset=utf-8"),
    ]


def days_in(head: bytes) -> int | None:
    """How long guests' copies last, read from the start of the page. None if this is some other page."""
    match = re.search(rb'<meta name="stand-uploader-v1" content="(\d{1,6})">', head)
    return int(match[1]) if match else None


def _source(name: str) -> str:
    return compact(SOURCES / name)


def compact(source: Path) -> str:
    """Without indentation, empty lines and lines of comment, which a guest on a slow connection has no use for."""
    lines = (line.strip() for line in source.read_text(encoding="utf-8").splitlines())
    return "".join(f"{line}\n" for line in lines if line and not line.startswith("//"))
