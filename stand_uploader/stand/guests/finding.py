"""Finds the photo that a name means. In doubt it finds none, so that nobody gets another guest's photo."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from stand_uploader.errors import CommandCause, FileCause, UploaderError
from stand_uploader.settings import Settings
from stand_uploader.stand.guests import access, namesakes
from stand_uploader.stand.guests.namesakes import ANSWER_S
from stand_uploader.stand.storage import failure_files
from stand_uploader.stand.storage.database import lookup
from stand_uploader.stand.storage.database.lookup import Evening, PhotoView
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.text import printable
from stand_uploader.threads import pause, within

USUAL_WAIT_S = 3.0  # a booth program asks as soon as it has written the file
LOOK_AGAIN_S = 0.05
NOT_YET = CommandCause.NOT_TAKEN


def find(
    settings: Settings,
    name: str | None,
    *,
    evening: Evening,
    wait_s: float,
    recent: Callable[[], Iterable[PhotoView]] = tuple,
) -> PhotoView:
    """The newest photo of that name, or of all. Raises UploaderError if there is none that a guest could open.

    Only a key or a photo number reaches beyond `evening`. `recent` gives the running service's photos, newest first,
    which the records may not hold yet. If the bucket has the guests' page, which fills in later, a file that is
    waiting out its WATCH_STABLE_MS counts too.
    """
    deadline = time.monotonic() + wait_s
    while True:
        try:
            return _usable(settings, _find(settings, name, evening, recent()))
        except UploaderError as error:
            if error.cause != NOT_YET:
                raise
            can_wait = access.remembered(settings).has_page
            if name and can_wait and (arriving := namesakes.arriving(settings, name, USUAL_WAIT_S)):
                return arriving
            if time.monotonic() >= deadline:
                raise
        pause(LOOK_AGAIN_S)


def read_number(text: str) -> str:
    """A photo number as a guest may write it, such as `DBE E97` or `no-dbee97`, in its plain form."""
    return re.sub(r"^\W*(no|nr|n°|photo|foto)(?![a-z])|[\W_]", "", text.lower())


def _find(settings: Settings, name: str | None, evening: Evening, recent: Iterable[PhotoView]) -> PhotoView:
    state = StateDir(settings.state_dir)
    if name:
        just_now, on_record = [each for each in recent if each.answers_to(name)], [lookup.named(state, name)]
    else:
        just_now = [each for each in recent if each.photo.has_preview and evening.offers(each)]
        on_record = [lookup.newest(state, evening)]
    found = max(filter(None, [*just_now[:1], *on_record]), key=lambda each: each.seen_at, default=None)
    is_outdated = bool(name and found and _has_newer_namesake(settings, name, found))
    if name:
        _check_failed_namesakes(settings, name, found)
    if found and name and found.has_key(name) and not lookup.ends_with(found.source, name):
        return found  # whoever has a key or a number was given it, so it may be an earlier event's
    if not found or not evening.offers(found):
        text = f"No photo called {printable(name)} has been picked up" if name else "No photo has been picked up yet"
        if found:
            hint = "An earlier event's photo is asked for by its key or its photo number."
            raise UploaderError(NOT_YET, f"{text} at this event.", hint)
        hint = "`stand-uploader status` shows what waits, and whether the records can be read."
        raise UploaderError(NOT_YET, f"{text}.", hint)
    if is_outdated:
        text = f"A newer {printable(found.name)} has not been picked up yet."
        raise UploaderError(NOT_YET, text, "Ask again in a moment, and check that the service is running.")
    return found


def _usable(settings: Settings, found: PhotoView) -> PhotoView:
    name = printable(found.name)
    if not found.photo.has_preview:
        raise UploaderError(CommandCause.VIDEO, f"{name} is a video, and has no preview.", "Guests get previews only.")
    if found.withdrawn:
        raise UploaderError(FileCause.WITHDRAWN, f"{name} has been withdrawn or erased.", "It has no link any more.")
    if found.state != "failed":
        return found
    if any(each.reason.photo == found.photo and each.reason.kind == "refused" for each in _failures(settings)):
        return replace(found, state="refused")
    raise UploaderError(CommandCause.FAILED, f"{name} failed, and has no preview.", "`stand-uploader status` says why.")


def _has_newer_namesake(settings: Settings, name: str, found: PhotoView) -> bool:
    """Whether another file of this name has come since. The watched folders are searched before the records,
    because a file that leaves them meanwhile is by then on record, or in failed/."""
    if not lookup.ends_with(found.source, name):
        return False
    if namesakes.is_outdated(settings, name, found):
        return True
    latest = lookup.named(StateDir(settings.state_dir), name)
    return bool(latest and latest.seen_at > found.seen_at and latest.photo.key != found.photo.key)


def _check_failed_namesakes(settings: Settings, name: str, found: PhotoView | None) -> None:
    """Raises if the newest file of this name is a broken one, which no record holds."""
    for failure in _failures(settings):
        reason = failure.reason
        if failure.file and not reason.photo and lookup.ends_with(f"{failure.folder.dir}/{reason.name}", name):
            with suppress(FileNotFoundError):
                # A time in the future is from before the clock was set back.
                if not found or found.seen_at < failure.file.stat().st_ctime <= time.time():
                    text = f"{printable(reason.name)} failed: {reason.reason}"
                    raise UploaderError(CommandCause.FAILED, text, reason.hint)


def _failures(settings: Settings) -> list[failure_files.Failure]:
    found, state = [], StateDir(settings.state_dir)
    for folder in settings.folders:
        with suppress(OSError):
            found += within(ANSWER_S, partial(failure_files.failures, state, folder, settings.folders), about=folder)
    return found
