"""Decides what belongs in one client's folder, and what the office should know before handing it over."""

import math
import shlex
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from stand_uploader.errors import CommandCause, UploaderError
from stand_uploader.office import erased, fleet, schedule, times
from stand_uploader.office.album import Label, exported_in
from stand_uploader.office.catalog import Catalog, Filter, Item, grouped
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.names import Exported, tag_of
from stand_uploader.office.stale_event import OutsideBooking
from stand_uploader.office.stretches import as_options, stretches, stretches_by_stand
from stand_uploader.protocol import layout
from stand_uploader.settings import Layout
from stand_uploader.text import MOST_NAMED, count, printable

NEAR_S = 12 * 3600
ANOTHER_FOLDER = "A folder holds one client's photos. Export into a new one."


class Selection(NamedTuple):
    label: Label  # the folder's, from now on
    originals: list[Item]
    # For people, about photos that may be another client's.
    left_out: list[str]
    already_there: list[str]


class Handover:
    def __init__(self, catalog: Catalog, prefixes: Layout, event: str) -> None:
        self._catalog, self._event = catalog, event
        self.in_bucket = catalog.originals(event)
        events = schedule.read(catalog.objects)
        self.booking = events[event].booking if event in events else None
        self._stands = fleet.survey(catalog.objects, prefixes, events)
        self._erased = erased.read(catalog.objects)
        self._withdrawn = {photo for stand in self._stands for photo in stand.withdrawn}
        barred = self._erased.photos | self._withdrawn
        self._originals = [each for each in self.in_bucket if each.photo not in barred]
        self._outside = OutsideBooking(catalog.objects, events[event], self._originals) if event in events else None
        self._its_stands = events[event].stands if event in events else {each.stand_id for each in self._originals}
        self._by_tag = grouped(self.in_bucket, lambda each: tag_of(each.name))

    def choose(self, folder: Path, only: Filter, *, all_days: bool) -> Selection:
        """Raises UploaderError, and writes nothing."""
        old = Label.read(folder)
        self._refuse_other_event(folder, old)
        any_gap = all_days  # the folder remembers this, but a booking's dates yield only to the option itself
        if old and not only.has_times and not all_days:
            only = only._replace(since=-math.inf if old.since is None else old.since, until=old.until or math.inf)
            any_gap = old.all_days
        chosen, left_out, already_there = list(filter(only.admits, self._originals)), [], []
        taken_in = set(old.taken_in if old else ())
        if self._outside:
            taken_in |= {tag_of(each.name) for each in self._outside.asked_for(only, all_days=all_days)}
            doubtful = {each for each in self._outside.photos if tag_of(each.name) not in taken_in}
            exported = doubtful.intersection(map(self.original_of, exported_in(folder)))
            left_out = self._outside.describe(doubtful.intersection(chosen) - exported, are_exported=False)
            already_there = self._outside.describe(exported, are_exported=True)
            chosen = [each for each in chosen if each not in doubtful]
        if not chosen and not (old or exported_in(folder)):
            raise self._no_photos(only.stand_id, left_out)
        if not (self.booking or any_gap):
            self._refuse_several_days(folder, chosen, only)
        middle = sorted(each.time for each in chosen)[len(chosen) // 2] if chosen else 0
        since, until = (each if math.isfinite(each) else None for each in (only.since, only.until))
        utc_offset = old.utc_offset if old else times.utc_offset(middle)
        label = Label(self._event, utc_offset, since, until, any_gap, tuple(sorted(taken_in)))
        return Selection(label, chosen, left_out, already_there)

    def is_gone(self, file: Exported) -> bool:
        """Erased, withdrawn or moved away. A photo that the bucket has merely lost may be the last copy, and stays."""
        if original := self.original_of(file):
            return original.photo in self._withdrawn or original.photo in self._erased.photos
        return file.tag in self._erased_tags or file.tag in self._moved_tags

    def original_of(self, file: Exported) -> Item | None:
        return next((each for each in self._by_tag.get(file.tag, ()) if file.is_of(each)), None)

    def shortfalls(self, stand_id: str) -> list[str]:
        """Why the export is known to be incomplete."""
        found = []
        for stand in self._stands:
            if not stand.beat or stand_id not in ("", stand.stand_id):
                continue
            if number := stand.beat.holds(self._event):
                found.append(f"Stand {stand.stand_id} still holds {count(number, 'photo')} of this event.")
            if stand.has_unnamed_withdrawals:
                found.append(f"Stand {stand.stand_id} has withdrawn more than it can name. Run `erase --requested`.")
        return found

    def doubts(self, chosen: list[Item], stand_id: str) -> list[str]:
        moments = [each.time for each in chosen if each.photo]
        found = [
            f"Stand {stand.stand_id}'s heartbeat cannot be read, so what it holds or has withdrawn is not known."
            for stand in self._stands
            if "unreadable" in stand.flags
        ]
        if not self.booking:
            if moments:
                found += self._unsorted_near(min(moments), max(moments), stand_id)
            return found
        start, end = self.booking.starts_at, self.booking.ends_at
        found += self._unsorted_near(start, end, stand_id)
        if far := sum(not start - NEAR_S <= moment <= end + NEAR_S for moment in moments):
            found.append(f"{count(far, 'photo')} dated far from the booking: a wrong clock, or another client's.")
        for stand in (stand for stand in self._stands if self.booking in stand.bookings):
            if (stand.last_seen or 0) < start or ("quiet" in stand.flags and (stand.last_seen or 0) < end):
                found.append(f"Stand {stand.stand_id} has been silent since before the event ended, and may hold more.")
            elif stand.beat and (number := stand.beat.holds(layout.UNSORTED)):
                found.append(f"Stand {stand.stand_id} still holds {count(number, 'unsorted photo')}.")
        return found

    def _unsorted_near(self, start: float, end: float, stand_id: str) -> list[str]:
        """By the time of the upload too, since a stand's wrong clock is the usual reason for an unsorted photo."""
        if self._event == layout.UNSORTED:
            return []
        near = [
            each
            for each in filter(Filter(stand_id).admits, self._catalog.originals(layout.UNSORTED))
            if each.photo and each.photo not in self._erased.photos and each.photo not in self._withdrawn
            if any(start - NEAR_S <= moment <= end + NEAR_S for moment in (each.time, each.version.modified))
        ]
        return list(map(self._about_unsorted, stretches_by_stand(near)))

    def _about_unsorted(self, stretch: list[Item]) -> str:
        stand_id = stretch[0].stand_id
        text = f"{count(len(stretch), 'unsorted photo')} of stand {stand_id} near these dates: {_numbers(stretch)}."
        if stand_id not in self._its_stands:
            return f"{text} That stand did not serve this event."
        move = f"event move {layout.UNSORTED} {shlex.quote(self._event)} --stand {stand_id} {as_options(stretch)}"
        return f"{text} If they are this client's: {move}"

    def _no_photos(self, stand_id: str, left_out: list[str]) -> UploaderError:
        whose = f" of stand {stand_id}" if stand_id else ""
        text = f"There are no photos{whose} to export in {self._catalog.folder(self._event)}."
        others = [] if self.in_bucket else [each or "''" for each in sorted(self._everywhere)]
        hint = f"Folders for --event: {', '.join(others[:MOST_NAMED])}." if others else "Check the options."
        hints = [*self.shortfalls(stand_id), *(left_out or [hint])]
        return UploaderError(CommandCause.NO_PHOTOS, text, "\n".join(map(printable, hints)))

    def _refuse_other_event(self, folder: Path, label: Label | None) -> None:
        if label:
            held = label.event
        else:  # from release 1: the files' tags tell
            files = exported_in(folder)
            strangers = {each.tag for each in files if not self.original_of(each) and not self.is_gone(each)}
            if not strangers:
                return
            homes = (
                name for name, found in self._everywhere.items() if strangers & {tag_of(each.name) for each in found}
            )
            held = next(homes, self._event if len(strangers) < len({each.tag for each in files}) else "another event")
        if held != self._event:
            text = f"{folder} holds the photos of {held or 'no event'}, not of {self._event or 'no event'}."
            raise UploaderError(OfficeCause.OTHER_EVENT, text, ANOTHER_FOLDER)

    def _refuse_several_days(self, folder: Path, chosen: list[Item], only: Filter) -> None:
        """With no booking, a long gap may be the only sign of a second client."""
        if not only.has_times and len(found := stretches(chosen)) > 1:
            text = f"{self._event or 'The bucket'} has no booking, and its photos may be of several clients."
            lines = [f"  {count(len(each), 'photo'):>14}: {as_options(each)}" for each in found[: 5 * MOST_NAMED]]
            hint = "\n".join([*lines, "Choose a stretch with --from and --until, or take all with --all-days."])
            raise UploaderError(OfficeCause.SEVERAL_DAYS, text, hint)
        held = [original for each in exported_in(folder) if (original := self.original_of(each))]
        left_out = [each for each in held if not only.since <= each.time < only.until]
        if len(stretches([*chosen, *left_out])) > max(len(stretches(chosen)), 1):
            text = f"{folder} holds photos of another day, which may be another client's."
            raise UploaderError(OfficeCause.OTHER_EVENT, text, f"{ANOTHER_FOLDER} Or add --all-days.")

    @cached_property
    def _everywhere(self) -> dict[str, list[Item]]:
        return self._catalog.all_originals()

    @cached_property
    def _erased_tags(self) -> set[str]:
        return {tag_of(self._catalog.folder(self._event) + key) for key in self._erased.keys}

    @cached_property
    def _moved_tags(self) -> set[str]:
        elsewhere = (each for event, found in self._everywhere.items() if event != self._event for each in found)
        return {tag_of(self._catalog.folder(self._event) + each.key) for each in elsewhere}


def _numbers(photos: list[Item]) -> str:
    numbers = [each.photo.number for each in photos[:MOST_NAMED] if each.photo]
    return ", ".join(numbers) + (" and more" if len(photos) > MOST_NAMED else "")
