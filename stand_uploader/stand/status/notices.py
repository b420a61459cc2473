"""What a person should know, though it does not make packing up unsafe."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import unquote

from stand_uploader.errors import MAKE_ROOM, Problem, ServerCause, StandCause, StatusCause
from stand_uploader.hashing import digest
from stand_uploader.settings import Settings
from stand_uploader.stand.ingest import file_systems, mounts
from stand_uploader.stand.status.pairing import SAME_PHOTO_S, LonePictures
from stand_uploader.stand.status.watched import Contents
from stand_uploader.stand.storage import moves, runtime_status
from stand_uploader.stand.storage.database import accounts
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.text import count, listed, printable


def in_memory(settings: Settings) -> Problem | None:
    """A problem if the state folder or a watched folder lies in memory, so that switching off would empty it."""
    folders = [settings.state_dir]
    for folder in settings.folders:
        folders += [folder.dir] if folder.keep else [folder.dir, folder.failed]
    volatile = [folder for folder in folders if file_systems.mount_of(folder).is_in_memory]
    if not volatile:
        return None
    text = f"{printable(volatile[0])} is kept in memory, so switching off loses the photos that are not stored."
    fix = "Keep the stand on until it is safe to pack up. Then move that folder to a disk."
    return Problem(StatusCause.IN_MEMORY, text, fix, (str(volatile[0]),))


def delayed_folders(settings: Settings) -> dict[str, float]:
    """By folder, the seconds before a new file is picked up. A photo that is overwritten sooner is lost unseen."""
    delays = {}
    for folder in settings.folders:
        strategy = mounts.strategy(folder)
        if seconds := strategy.stable_s + (folder.poll_ms / 1000 if strategy.polled else 0):
            delays[printable(folder.dir)] = seconds
    return delays


def low_disk(free_bytes: int | None, min_free_mb: int) -> Iterator[Problem]:
    if free_bytes is not None and free_bytes < min_free_mb * 10**6:
        yield Problem(StandCause.LOW_DISK, f"The disk is nearly full: {free_bytes / 1e6:,.0f} MB free.", MAKE_ROOM)


def wrong_clock(skew_s: int | None) -> Iterator[Problem]:
    if off := runtime_status.clock_error(skew_s):
        fix = "Set the clock when you can. Uploads use the server's time meanwhile."
        yield Problem(ServerCause.CLOCK, f"The stand's clock is {off}.", fix)


def repeats(records: Records, event: str) -> Iterator[Problem]:
    for own_event, encoded in accounts.repeats(records, event).items():
        names = tuple(sorted(map(unquote, encoded)))
        where = f"under the event {printable(own_event)}" if own_event else "under no event"
        text = f"This event did not get {count(len(names), 'photo')} already on record {where}: {listed(names)}."
        fix = "If they belong to this event, the office can move them with `stand-uploader event move`."
        yield Problem(StatusCause.REPEATS, text, fix, names)


def erased_but_kept(records: Records, found: Sequence[Contents]) -> Iterator[Problem]:
    """Names the erased photos' files that the service may not delete: those in a kept folder, and RAW files."""
    if not (erased := accounts.erased_files(records)):
        return
    kept = {path: at for contents in found if contents.folder.keep for path, at in contents.photos()}
    paths = {file.path for file in erased if file.path in kept and _still_holds(file, kept[file.path])}
    others = LonePictures([file for contents in found for file in contents.unsent], newer_by_s=SAME_PHOTO_S)
    paths.update(file.path for file in others.pair((file.path, file.modified_s) for file in erased))
    if names := tuple(sorted(paths)):
        text = f"Erased photos are still on this stand, in {count(len(names), 'file')}: {listed(names)}."
        yield Problem(StatusCause.ERASED_KEPT, text, "Delete them by hand. `status --json` lists them all.", names)


def _still_holds(file: accounts.ErasedFile, modified_s: float) -> bool:
    """A camera may have used the name again, and nobody must be told to delete that photo."""
    with suppress(OSError), moves.open_plain(file.path) as content:
        if os.fstat(content.fileno()).st_size == file.size:
            return modified_s == file.modified_s or digest(content, file.size) == file.sha256
    return False
