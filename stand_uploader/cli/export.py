"""`export`: an event's originals in a folder, under readable names, with a contact sheet."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from multiprocessing.pool import ThreadPool

from stand_uploader.cli.progress import Progress
from stand_uploader.errors import BadFileError, CommandCause, UploaderError
from stand_uploader.office import heartbeat
from stand_uploader.office.album import Album, Saved
from stand_uploader.office.names import EXTENSIONS, Original
from stand_uploader.office.sheet import ContactSheet
from stand_uploader.s3.reader import Reader
from stand_uploader.settings import Layout, Source, WrongSettings, values
from stand_uploader.text import count, printable

CONNECTIONS = 8
MOST_LISTED = 20

Outcomes = dict[Original, Saved | BadFileError]


def main(arguments: Namespace, source: Source) -> int:
    office = source.office()
    event = office.layout.event if arguments.event is None else _option("--event", values.prefix, arguments.event)
    stand_id = _option("--stand", values.stand_id, arguments.stand)
    warnings.filterwarnings("ignore", module=r"PIL\.")  # odd EXIF is no concern of a thumbnail's
    reader = Reader(office.store, connections=CONNECTIONS)
    found = _find(reader, office.layout, event, stand_id)
    album, sheet = Album(arguments.folder, reader), ContactSheet(arguments.folder)
    outcomes = _export([each for each in found if each.extension in EXTENSIONS], album, sheet)
    sheet.write(event or "Photos")

    saved = {original: outcome for original, outcome in outcomes.items() if isinstance(outcome, Saved)}
    failed = {original: outcome for original, outcome in outcomes.items() if isinstance(outcome, BadFileError)}
    _list("Skipped", [f"{each.name}: It is not a photo or a video." for each in found if each not in outcomes])
    _list("Note", [f"{each.path.name}: {each.note}" for each in saved.values() if each.note])
    _list("Not exported", [f"{each.name}: {why} {why.hint}" for each, why in failed.items()])
    new = sum(each.is_new for each in saved.values())
    print(f"{count(new, 'photo')} downloaded, {len(saved) - new:,} already here, {len(failed):,} failed.")
    print(f"Contact sheet: {printable(sheet.path)}")
    return 1 if failed else 0


def _option(name: str, read: Callable[[str], str], given: str | None) -> str:
    try:
        return read(given) if given else ""
    except ValueError as wanted:
        raise WrongSettings([f"{name}: {wanted}"]) from None


def _find(reader: Reader, layout: Layout, event: str, stand_id: str) -> list[Original]:
    above = f"{event}/".lstrip("/")
    folder = f"{above}{layout.full_prefix}/"
    found = [Original(name) for name in reader.names(folder + stand_id) if not name.endswith("/")]
    if found := [each for each in found if not stand_id or each.stand_id == stand_id]:
        return found
    ours = (heartbeat.FOLDER, folder, f"{above}{layout.low_prefix}/")
    events = [name[:-1] for name in reader.names(above) or reader.names("") if name.endswith("/") and name not in ours]
    hint = f"Folders for --event: {', '.join(events[:MOST_LISTED])}." if events else "Check --event and --stand."
    whose = f" of stand {stand_id}" if stand_id else ""
    raise UploaderError(CommandCause.NO_PHOTOS, f"There are no photos{whose} in {folder}.", printable(hint))


def _export(originals: list[Original], album: Album, sheet: ContactSheet) -> Outcomes:
    def export_one(original: Original) -> tuple[Original, Saved | BadFileError]:
        try:
            saved = album.save(original)
        except BadFileError as error:
            return original, error
        sheet.add_thumbnail(saved.path, afresh=saved.is_new)
        return original, saved

    outcomes: Outcomes = {}
    try:
        # Unlike an executor, this pool does not wait for a stalled download after Ctrl-C.
        with Progress("Exporting", len(originals)) as progress, ThreadPool(CONNECTIONS) as pool:
            for original, outcome in pool.imap_unordered(export_one, originals):
                outcomes[original] = outcome
                progress.show(len(outcomes), len(originals))
    finally:
        album.remove_unfinished()
    return outcomes


def _list(label: str, lines: list[str]) -> None:
    for line in sorted(lines)[:MOST_LISTED]:
        print(f"{label}: {printable(line)}", file=sys.stderr)
    if len(lines) > MOST_LISTED:
        print(f"{label}: {len(lines) - MOST_LISTED:,} more.", file=sys.stderr)
