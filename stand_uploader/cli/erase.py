"""`erase` and `event erase`: show what was found, ask, erase, and say which stands have yet to follow."""

import sys
from argparse import Namespace
from collections.abc import Collection

from stand_uploader.cli.progress_bar import ProgressBar
from stand_uploader.cli.table import remark, table
from stand_uploader.errors import CommandCause, UploaderError
from stand_uploader.office import fleet, schedule, times
from stand_uploader.office.catalog import Catalog, PhotoId
from stand_uploader.office.erasing import Eraser
from stand_uploader.office.fleet import Stand
from stand_uploader.s3.objects import Objects
from stand_uploader.settings import Office, Source, WrongSettings
from stand_uploader.text import MOST_NAMED, count, duration, printable


def main(arguments: Namespace, source: Source) -> int:
    if bool(arguments.photos) == arguments.requested:
        raise WrongSettings(["erase: give either photos or --requested"])
    erasure = Erasure(source.office(), arguments.photos)
    eraser, stands = erasure.eraser, erasure.stands
    withdrawn = {photo for stand in stands for photo in stand.withdrawn}
    if arguments.requested:
        # A stand goes on naming a photo until it has heard of the erasure.
        unheard = {stand.stand_id for stand in stands if stand.has_orders_left}
        photos = new = {each for each in withdrawn if each not in eraser.erased.photos or each.stand_id not in unheard}
    else:
        photos = {photo for text in arguments.photos for photo in eraser.find(text, withdrawn)}
        new = photos - eraser.erased.photos
    if new:
        erasure.describe(new)
        if not _is_confirmed(f"Erase {count(len({photo.hash for photo in new}), 'photo')}", arguments):
            return 1
    else:
        print("That was erased before." if arguments.photos else "No stand asks for a photo to be erased.")
    also_tell = [] if arguments.requested else [stand.stand_id for stand in stands if stand.beat]
    unknown = {photo for photo in new - withdrawn if not eraser.has(photo)}
    _report(len({photo.hash for photo in new - unknown}), eraser.erase(new, also_tell=also_tell))
    erasure.report_stands({photo.stand_id for photo in photos or eraser.erased.photos})
    shortfalls = []
    if arguments.requested and any(stand.has_unnamed_withdrawals for stand in stands):
        shortfalls.append("More photos were withdrawn than a heartbeat names. Run this again after the next one.")
    if coming := sum(map(eraser.still_coming, arguments.photos)):
        shortfalls.append(f"The page's stand has yet to send {count(coming, 'photo')}. Run this again when it has.")
    remark("Incomplete", *shortfalls)
    for photo in unknown:
        remark("Not found", f"The bucket had nothing of {photo.number}. If the key is right, its stand erases it too.")
    return 1 if unknown or shortfalls else 0


def erase_event(event: str, arguments: Namespace, office: Office) -> int:
    erasure = Erasure(office)
    eraser = erasure.eraser
    photos, others = eraser.of_event(event)
    if photos or others:
        shared = {item.photo for item in others if item.photo}
        total = len(photos) + len(shared) + len({item.name for item in others if not item.photo})
        print(printable(f"{event} holds {count(total, 'photo')}."))
        if shared:
            print(f"Another event holds {len(shared):,} of them too, and keeps them.")
        if not _is_confirmed(printable(f"Erase all of {event}"), arguments):
            return 1
        _report(total, eraser.erase(photos, others))
    elif deleted := eraser.erase(set()):
        _report(0, deleted)
    elif event in erasure.events or eraser.was_erased(event):
        print(printable(f"The bucket holds no photos of {event}."))
    else:
        raise UploaderError(CommandCause.NO_PHOTOS, f"There are no photos of {event}.", "See `event list`.")
    erasure.report_stands({photo.stand_id for photo in photos or eraser.erased.photos})
    holding = [
        f"{stand.stand_id} has yet to send {count(number, 'photo')} of it. Run this again when it has."
        for stand in erasure.stands
        if stand.beat and (number := stand.beat.holds(event))
    ]
    remark("Incomplete", *holding)
    return 1 if holding else 0


class Erasure:
    def __init__(self, office: Office, texts: Collection[str] = ()) -> None:
        objects = Objects(office.store)
        self.events = schedule.read(objects)
        # Before the listing, so that it shows all that a stand stored before it confirmed an erasure.
        self.stands = fleet.survey(objects, office.layout, self.events)
        self.eraser = Eraser(Catalog(objects, office.layout), ProgressBar, texts)

    def describe(self, photos: Collection[PhotoId]) -> None:
        rows = []
        for photo in sorted(photos):
            item = max(self.eraser.items_of(photo), key=lambda item: item.is_original, default=None)
            where = [item.event or "-", times.local(item.time), item.key] if item else ["-", "-", "not in the bucket"]
            rows.append([photo.number, photo.stand_id, *where])
        print("\n".join(table(("NUMBER", "STAND", "EVENT", "TIME", "KEY"), rows[: 10 * MOST_NAMED])))

    def report_stands(self, stand_ids: Collection[str]) -> None:
        known = {stand.stand_id: stand for stand in self.stands}
        unconfirmed = self.eraser.told | {stand.stand_id for stand in self.stands if stand.has_orders_left}
        for stand_id in sorted(stand_ids):
            print(f"Stand {stand_id} {_state(known.get(stand_id, Stand(stand_id)), stand_id not in unconfirmed)}")
        if unconfirmed.intersection(stand_ids):
            print(
                "This is not final: until a stand hears of the erasure, it can finish an upload."
                " Run the command again after its next contact, which deletes any such photo."
            )


def _state(stand: Stand, has_confirmed: bool) -> str:
    if has_confirmed:
        if stand.beat and stand.beat.erased_files_kept:
            return "has copies that it may not delete. Its `status` names them for a person to delete."
        return "has deleted its copies."
    if not stand.beat:
        return "has yet to delete its copies. It sends no heartbeats, so set HEARTBEAT_S on it."
    if stand.beat.orders_done is None:
        return "has yet to delete its copies. Its release cannot, so upgrade it."
    return (
        f"has yet to delete its copies, at its next contact. It was last seen {duration(stand.last_seen_s or 0)} ago."
    )


def _is_confirmed(question: str, arguments: Namespace) -> bool:
    if arguments.yes:
        return True
    print(f"{question} for good? This cannot be undone. [y/N] ", end="", flush=True)
    if sys.stdin and sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    print("\nNothing was erased. To erase with no question, add --yes.", file=sys.stderr)
    return False


def _report(photos: int, deleted: int) -> None:
    if photos or deleted:
        print(
            f"{count(photos, 'photo')} erased. {count(deleted, 'object')} left the bucket:"
            " originals, previews, old versions, guests' copies and pieces."
        )
        print("Export again to take them out of an export folder.")
