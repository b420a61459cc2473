"""Shows stand-uploader's QR code on pibooth's screen, and holds a picture back while it can still be forgotten.

It runs inside pibooth, so it imports nothing from stand_uploader. Requests and file access stay on their own threads.
"""

from __future__ import annotations

import io
import json
import logging
import os
import threading
import time
import urllib.error
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.parse import urlencode

import pibooth
import pygame

__version__ = "1.0.0"

SECTION = "STAND_UPLOADER"
TOUCH_S = 0.5
ASK_AGAIN_S = 1
ANSWER_S = 10
MODULE_PIXELS = 8  # of one square in /link.png
MARGIN = 10

log = logging.getLogger("pibooth")
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # the stand is never behind a proxy


class Picture:
    """One guest's picture, from processing until its code leaves the screen."""

    def __init__(self, paths: list[str]) -> None:
        self.name = os.path.basename(paths[0])
        self.code: tuple[pygame.Surface, str] | None = None  # the QR code and the photo number
        self.decided = threading.Event()  # the guest can no longer forget it
        self.dismissed = threading.Event()
        self.waiting_since = 0.0
        threading.Thread(target=self._hold, args=(paths,), daemon=True).start()

    def _hold(self, paths: list[str]) -> None:
        """Keeps touching the files, since the uploader takes none until it has been unchanged for WATCH_STABLE_MS."""
        while not self.decided.wait(TOUCH_S):
            for path in paths:
                with suppress(OSError):  # not saved yet, or forgotten
                    os.utime(path)

    def fetch_code(self, address: str) -> None:
        last_error = ""
        while not self.dismissed.is_set():
            try:
                link = json.loads(_get(f"{address}/link.json?{urlencode({'name': self.name})}"))
                self.code = pygame.image.load(io.BytesIO(_get(address + link["qr"]))), str(link["code"])
                return
            except (OSError, HTTPException, ValueError, LookupError, TypeError, pygame.error) as error:
                if str(error) != last_error:
                    log.warning("stand-uploader at %s has no code for %s yet: %s", address, self.name, error)
                last_error = str(error)
            self.dismissed.wait(ASK_AGAIN_S)


picture: Picture | None = None


def _get(url: str) -> bytes:
    try:
        with opener.open(url, timeout=ANSWER_S) as answer:
            return bytes(answer.read())
    except urllib.error.HTTPError as error:
        raise OSError(error.read(500).decode(errors="replace").strip()) from error


def _dismiss() -> None:
    global picture
    if picture:
        picture.decided.set()
        picture.dismissed.set()
    picture = None


def _draw(win: Any, corner: str) -> None:
    """pibooth keeps its prompts out of the half of the screen that shows the picture, so the code goes there."""
    if not picture or not picture.code:
        return
    (image, number), screen = picture.code, win.surface.get_rect()
    modules = image.get_width() // MODULE_PIXELS
    side = modules * max(int(min(screen.height * 0.42, screen.width * 0.36)) // modules, 1)
    label = pygame.font.Font(None, side // 7).render(number, True, "black")
    card = pygame.Rect(0, 0, side, side + label.get_height())
    setattr(card, corner, getattr(screen.inflate(-2 * MARGIN, -2 * MARGIN), corner))
    win.surface.fill("white", card)
    win.surface.blit(pygame.transform.scale(image, (side, side)), card)
    win.surface.blit(label, label.get_rect(midbottom=(card.centerx, card.bottom - 2)))


@pibooth.hookimpl
def pibooth_configure(cfg: Any) -> None:
    cfg.add_option(SECTION, "address", "http://127.0.0.1:8750", "Where stand-uploader serves its pages (HTTP_LISTEN)")
    cfg.add_option(SECTION, "code_seconds", 60, "How long the QR code stays on the wait screen")


@pibooth.hookimpl
def state_processing_enter(cfg: Any, app: Any) -> None:
    global picture
    _dismiss()
    picture = Picture(
        [os.path.join(each, app.picture_filename) for each in cfg.gettuple("GENERAL", "directory", "path")]
    )


@pibooth.hookimpl
def state_processing_exit(cfg: Any) -> None:
    if picture:
        address = cfg.get(SECTION, "address").strip("\"'").rstrip("/")
        threading.Thread(target=picture.fetch_code, args=(address,), daemon=True).start()


@pibooth.hookimpl(trylast=True)
def state_print_do(win: Any) -> None:
    _draw(win, "topleft")


@pibooth.hookimpl
def state_finish_enter(app: Any) -> None:
    if not app.previous_picture_file:  # the guest has had pibooth forget it
        _dismiss()
    elif picture:
        picture.decided.set()


@pibooth.hookimpl
def state_wait_enter() -> None:
    if picture:
        picture.decided.set()  # the settings menu leads here from any state
        picture.waiting_since = time.monotonic()


@pibooth.hookimpl(trylast=True)
def state_wait_do(cfg: Any, win: Any) -> None:
    if picture and time.monotonic() - picture.waiting_since > cfg.getfloat(SECTION, "code_seconds"):
        _dismiss()
        win.update()
    _draw(win, "topright")


@pibooth.hookimpl
def state_wait_exit() -> None:
    _dismiss()


@pibooth.hookimpl
def state_failsafe_enter() -> None:
    _dismiss()
