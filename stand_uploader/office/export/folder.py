"""Downloads one event's originals into a folder, under readable names, with a contact sheet."""

import warnings
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple

from stand_uploader import disk
from stand_uploader.errors import BadFileError, UploaderError
from stand_uploader.office import reading, schedule
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.export.album import Album, Removed, Saved, exported_in, locked, remove, require_room
from stand_uploader.office.export.handover import Handover
from stand_uploader.office.export.sheet import ContactSheet
from stand_uploader.office.finding import Filter
from stand_uploader.office.photo import Photo
from stand_uploader.office.reconcile import reconcile_if_allowed
from stand_uploader.office.work import shown
from stand_uploader.protocol import layout
from stand_uploader.protocol.guest_page import catalogues
from stand_uploader.settings.values import EXTENSIONS

DOWNLOADS = 8


class Report(NamedTuple):
    """Each list has lines for people."""

    sheet: Path
    downloaded: int
    already_here: int
    removed: int
    failed: list[str]
    held: list[str]  # that wait for the office's decision
    shortfalls: list[str]
    skipped: list[str]
    notes: list[str]
    kept: list[str]
    doubts: list[str]

    @property
    def is_complete(self) -> bool:
        return not (self.failed or self.held or self.shortfalls)


def export(office: BackOffice, folder: Path, event: str, only: Filter, *, all_days: bool) -> Report:
    """Raises UploaderError. A refusal leaves not even an empty folder."""
    warnings.filterwarnings("ignore", module=r"PIL\.")  # odd EXIF is no concern of a thumbnail's
    # These others may have photos that are this client's.
    others = {layout.UNSORTED, *office.schedule.served_before(event), *office.index.decisions.awaited_from(event)}
    reading.read_event(office, event, *others - {event})
    unfinished = []
    try:
        reconcile_if_allowed(office)
    except UploaderError as error:  # the rule does not depend on it
        unfinished.append(f"Earlier decisions are not all carried out: {error}")
    handover = Handover(office, event, only.stand_id)
    require_room(folder, handover.choose(folder, only, all_days=all_days)[1])
    with locked(folder):
        label, chosen = handover.choose(folder, only, all_days=all_days)
        label.write(folder)
        remove(folder, handover.why_gone, removed := Removed())
        booking = handover.booked.booking if handover.booked else None
        album = Album(folder, office.objects.reader, label)
        sheet = ContactSheet(
            folder, catalogues.load(office.settings.guest_languages_dir), booking.language if booking else None
        )
        logo = office.objects.get(schedule.logo_object(booking.logo)) if booking and booking.logo else None
        try:
            for each in handover.in_bucket:
                album.update_names(each.photo)
            outcomes = _download(office, [each for each in chosen if each.extension in EXTENSIONS], album, sheet)
            if any(isinstance(each, Saved) and each.is_new for _, each in outcomes):
                # Downloading takes a while, and a photo may have been withdrawn meanwhile.
                reading.catch_up(office)
                handover = Handover(office, event, only.stand_id)
                remove(folder, handover.why_gone, removed)
        finally:
            sheet.write((booking and booking.title) or event, logo, label.utc_offset)
            disk.flush(folder)
        lost = sorted(each.name for each in exported_in(folder) if not handover.photo_of(each))

    saved = [each for _, each in outcomes if isinstance(each, Saved)]
    held, held_back = handover.held(only)
    return Report(
        sheet=sheet.path,
        downloaded=sum(each.is_new for each in saved),
        already_here=sum(not each.is_new for each in saved),
        removed=removed.photos,
        failed=sorted(f"{each.main.name}: {why} {why.hint}" for each, why in outcomes if isinstance(why, BadFileError)),
        held=held,
        shortfalls=handover.shortfalls(),
        skipped=[
            f"{each.main.name}: It is not a photo or a video." for each in chosen if each.extension not in EXTENSIONS
        ],
        notes=[*sorted(f"{each.path.name}: {each.note}" for each in saved if each.note), *held_back, *unfinished],
        kept=[
            *(f"{name}: It has left the bucket unerased. If that was meant, run `erase`." for name in lost),
            *(f"{path}: Someone had changed it, and it is no longer this client's." for path in removed.kept),
        ],
        doubts=handover.doubts(chosen),
    )


def _download(
    office: BackOffice, photos: list[Photo], album: Album, sheet: ContactSheet
) -> list[tuple[Photo, Saved | BadFileError]]:
    def download_one(photo: Photo) -> tuple[Photo, Saved | BadFileError]:
        try:
            saved = album.save(photo)
        except BadFileError as error:
            return photo, error
        sheet.add_thumbnail(saved.path, afresh=saved.is_new)
        return photo, saved

    try:
        # Unlike an executor, this pool does not wait for a stalled download after Ctrl-C.
        with ThreadPool(DOWNLOADS) as pool:
            return list(shown(office.show, "Exporting", len(photos), pool.imap_unordered(download_one, photos)))
    finally:
        album.remove_unfinished()
