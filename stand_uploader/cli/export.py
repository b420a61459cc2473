"""`export`: one event's originals in a folder, under readable names, with a contact sheet."""

from argparse import Namespace

from stand_uploader.cli.options import event_option, open_office, photo_filter
from stand_uploader.cli.table import remark
from stand_uploader.office.export.folder import export
from stand_uploader.settings import Source
from stand_uploader.text import count, printable


def main(arguments: Namespace, source: Source) -> int:
    event = source.office().layout.event if arguments.event is None else event_option("event", arguments.event)
    office = open_office(source)
    report = export(
        office, arguments.folder, event, photo_filter(arguments, office, event), all_days=arguments.all_days
    )
    remark("Skipped", *report.skipped)
    remark("Note", *report.notes)
    remark("Kept", *report.kept)
    remark("Check", *report.doubts)
    remark("Not exported", *report.failed, *report.held)
    remark("Incomplete", *report.shortfalls)
    downloaded = count(report.downloaded, "photo")
    print(f"{downloaded} downloaded, {report.already_here:,} already here, {len(report.failed):,} failed.")
    if report.removed:
        print(f"{count(report.removed, 'photo')} removed from the folder: erased, withdrawn, held or moved away.")
    print(f"Contact sheet: {printable(report.sheet)}")
    return 0 if report.is_complete else 1
