"""`export`: one event's originals in a folder, under readable names, with a contact sheet."""

import warnings
from argparse import Namespace
from multiprocessing.pool import ThreadPool
from pathlib import Path

from stand_uploader.cli.options import event_option, photo_filter
from stand_uploader.cli.progress_bar import ProgressBar
from stand_uploader.cli.table import remark
from stand_uploader.errors import BadFileError
from stand_uploader.office import schedule
from stand_uploader.office.album import Album, Saved, exported_in, locked, remove
from stand_uploader.office.catalog import Catalog, Item
from stand_uploader.office.handover import Handover
from stand_uploader.office.names import extension_of
from stand_uploader.office.sheet import ContactSheet
from stand_uploader.s3.objects import Objects
from stand_uploader.settings import Source
from stand_uploader.settings.values import EXTENSIONS
from stand_uploader.text import count, printable

DOWNLOADS = 8

Outcomes = dict[Item, Saved | BadFileError]


def main(arguments: Namespace, source: Source) -> int:
    office, only = source.office(), photo_filter(arguments)
    folder: Path = arguments.folder
    event = office.layout.event if arguments.event is None else event_option("--event", arguments.event)
    warnings.filterwarnings("ignore", module=r"PIL\.")  # odd EXIF is no concern of a thumbnail's
    objects = Objects(office.store)
    handover = Handover(Catalog(objects, office.layout), office.layout, event)
    handover.choose(folder, only, all_days=arguments.all_days)  # a refusal leaves not even an empty folder
    with locked(folder):
        label, chosen, left_out, already_there = handover.choose(folder, only, all_days=arguments.all_days)
        label.write(folder)
        removed = remove(folder, handover.is_gone)
        album, sheet = Album(folder, objects.reader, label), ContactSheet(folder)
        title, logo = handover.booking and handover.booking.title, schedule.logo_of(objects, handover.booking)
        try:
            for original in handover.in_bucket:
                album.update_names(original)
            outcomes = _export([each for each in chosen if extension_of(each) in EXTENSIONS], album, sheet)
        finally:
            sheet.write(title or event or "Photos", logo, label.utc_offset)
        lost = sorted(each.name for each in exported_in(folder) if not handover.original_of(each))

    saved = [outcome for outcome in outcomes.values() if isinstance(outcome, Saved)]
    failed = [f"{each.name}: {why} {why.hint}" for each, why in outcomes.items() if isinstance(why, BadFileError)]
    shortfalls = handover.shortfalls(only.stand_id)
    remark("Skipped", *(f"{each.name}: It is not a photo or a video." for each in chosen if each not in outcomes))
    remark("Note", *sorted(f"{each.path.name}: {each.note}" for each in saved if each.note))
    remark("Kept", *(f"{name}: It has left the bucket unerased. If that was meant, run `erase`." for name in lost))
    remark("Check", *already_there, *handover.doubts(chosen, only.stand_id))
    remark("Not exported", *sorted(failed), *left_out)
    remark("Incomplete", *shortfalls)
    new = sum(each.is_new for each in saved)
    print(f"{count(new, 'photo')} downloaded, {len(saved) - new:,} already here, {len(failed):,} failed.")
    if removed:
        print(f"{count(removed, 'photo')} removed from the folder: erased, withdrawn or moved away.")
    print(f"Contact sheet: {printable(sheet.path)}")
    return 1 if failed or left_out or already_there or shortfalls else 0


def _export(originals: list[Item], album: Album, sheet: ContactSheet) -> Outcomes:
    def export_one(original: Item) -> tuple[Item, Saved | BadFileError]:
        try:
            saved = album.save(original)
        except BadFileError as error:
            return original, error
        sheet.add_thumbnail(saved.path, afresh=saved.is_new)
        return original, saved

    outcomes: Outcomes = {}
    try:
        # Unlike an executor, this pool does not wait for a stalled download after Ctrl-C.
        with ProgressBar("Exporting", len(originals)) as progress, ThreadPool(DOWNLOADS) as pool:
            for original, outcome in pool.imap_unordered(export_one, originals):
                outcomes[original] = outcome
                progress.tick()
    finally:
        album.remove_unfinished()
    return outcomes
