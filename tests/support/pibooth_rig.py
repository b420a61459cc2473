"""A pibooth plugin for tests: a camera, a printer, and a guest.

A file `press` in the home folder presses the capture button. `screen.png` and `state` there show what the booth does.
"""

import os
import time
from pathlib import Path

import pibooth
import pygame
from pibooth.camera.base import BaseCamera
from PIL import Image

FOLDER = Path.home()
shown = {"state": None, "since": 0.0, "saved_at": 0.0}


class Camera(BaseCamera):
    def capture(self, effect=None):
        self._captures.append(Image.frombytes("RGB", (2, 2), os.urandom(12)).resize((600, 400)))

    def _post_process_capture(self, capture_data):
        return capture_data

    def preview(self, *_):
        pass

    preview_countdown = preview_wait = stop_preview = quit = preview


@pibooth.hookimpl
def pibooth_setup_camera():
    return Camera(None)


@pibooth.hookimpl
def pibooth_startup(app):
    app.printer.is_ready = lambda: True  # only with a printer does pibooth offer to forget a picture


def on_frame(state, win):
    now = time.monotonic()
    if shown["state"] != state:
        shown.update(state=state, since=now)
    if now - shown["saved_at"] > 0.3:
        shown["saved_at"] = now
        pygame.image.save(win.surface, FOLDER / "next.png")
        (FOLDER / "next.png").rename(FOLDER / "screen.png")
        (FOLDER / "state").write_text(f"{state} {now - shown['since']}")
    if (FOLDER / "press").exists():
        (FOLDER / "press").unlink()
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_p))


# Validation comes after every plugin has drawn.
@pibooth.hookimpl
def state_wait_validate(win):
    on_frame("wait", win)


@pibooth.hookimpl
def state_print_validate(win):
    on_frame("print", win)
