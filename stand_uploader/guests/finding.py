"""Finds the photo that a name means. No link is better than a link to the guest before."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from stand_uploader.errors import CommandCause, UploaderError
from stand_uploader.ingest.scanner import Scanner
from stand_uploader.settings import Folder, Settings
from stand_uploader.storage import failure_files, moves
from stand_uploader.storage.database import lookup
from stand_uploader.storage.database.lookup import PhotoView
from stand_uploader.storage.state_dir import StateDir
from stand_uploader.text import printable
from stand_uploader.threads import pause, within

USUAL_WAIT_S = 3.0  # a booth program asks as soon as it has written the file
LOOK_AGAIN_S = 0.05
ANSWER_S = 5
NOT_YET = CommandCause.NOT_TAKEN


def find(
    settings: Settings, name: str | None, *, wait_s: float, recent: Callable[[], Iterable[PhotoView]] = tuple
) -> PhotoView:
    """The newest photo of that name, or of all. Raises UploaderError if there is none that a guest could open.

    `recent` gives what the running service has taken, newest first, which the records may not hold yet.
    """
    deadline = time.monotonic() + wait_s
    while True:
        try:
            return _find(settings, name, recent())
        except UploaderError as error:
            if error.cause != NOT_YET or time.monotonic() >= deadline:
                raise
        pause(LOOK_AGAIN_S)


def _find(settings: Settings, name: str | None, recent: Iterable[PhotoView]) -> PhotoView:
    state = StateDir(settings.state_dir)
    just_now = [each for each in recent if (each.answers_to(name) if name else each.photo.has_preview)][:1]
    on_record = [lookup.named(state, name)] if name else lookup.newest(state, 1)
    found = max(filter(None, [*just_now, *on_record]), key=lambda each: each.seen_at, default=None)
    if name:
        _check_failed_namesakes(settings, name, found)
    if not found:
        text = f"No photo called {printable(name)} has been taken." if name else "No photo has been taken yet."
        raise UploaderError(
            NOT_YET, text, "`stand-uploader status` shows what waits, and whether the records can be read."
        )
    if not found.photo.has_preview:
        raise UploaderError(
            CommandCause.VIDEO, f"{printable(found.name)} is a video, and has no preview.", "Guests get previews only."
        )
    if name and lookup.ends_with(found.source, name) and _is_outdated(settings, name, found):
        text = f"A newer {printable(found.name)} has not been taken yet."
        raise UploaderError(NOT_YET, text, "Ask again in a moment, and check that the service is running.")
    return _unless_failed(settings, found) if found.state == "failed" else found


def _is_outdated(settings: Settings, name: str, found: PhotoView) -> bool:
    """The next file of that name may lie in the same place or, with a subfolder for each guest, in another."""
    elsewhere = (each for each in settings.folders if each.recursive or os.path.dirname(found.source) != str(each.dir))
    return _is_overwritten(found) or any(_has_later_namesake(folder, name, found) for folder in elsewhere)


def _has_later_namesake(folder: Folder, name: str, found: PhotoView) -> bool:
    def look() -> bool:
        files = ((f"{folder.dir}/{inside}", stamp) for _, inside, stamp in Scanner(folder).scan())
        return any(
            # Both times, since a camera may set the one wrong and a chmod moves the other.
            found.seen_at < min(stamp.modified_ns, stamp.changed_ns) / 1e9 <= time.time()
            for path, stamp in files
            if stamp and path != found.source and lookup.ends_with(path, name)
        )

    with suppress(OSError):
        return within(ANSWER_S, look, about=folder)
    return False


def _is_overwritten(found: PhotoView) -> bool:
    def look() -> bool:
        return not moves.holds(found.source, found.photo) and os.path.exists(found.source)

    try:
        return within(ANSWER_S, look, about=os.path.dirname(found.source))
    except TimeoutError:
        return True


def _check_failed_namesakes(settings: Settings, name: str, found: PhotoView | None) -> None:
    """A file that never became a photo is in no record, and may be the newest of its name."""
    for failure in _failures(settings):
        reason = failure.reason
        if failure.file and not reason.photo and lookup.ends_with(f"{failure.folder.dir}/{reason.name}", name):
            with suppress(FileNotFoundError):
                # A time in the future is from before the clock was set back.
                if not found or found.seen_at < failure.file.stat().st_ctime <= time.time():
                    raise UploaderError(
                        CommandCause.FAILED, f"{printable(reason.name)} failed: {reason.reason}", reason.hint
                    )


def _unless_failed(settings: Settings, found: PhotoView) -> PhotoView:
    for failure in _failures(settings):
        if failure.reason.photo == found.photo and failure.reason.kind == "refused":
            return replace(found, state="refused")
    raise UploaderError(
        CommandCause.FAILED, f"{printable(found.name)} failed, and has no preview.", "`stand-uploader status` says why."
    )


def _failures(settings: Settings) -> list[failure_files.Failure]:
    found = []
    for folder in settings.folders:
        with suppress(OSError):
            found += within(
                ANSWER_S,
                partial(failure_files.failures, StateDir(settings.state_dir), folder, settings.folders),
                about=folder,
            )
    return found
