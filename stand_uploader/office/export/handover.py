"""Compares an export's folder with the rule's verdicts, and finds what the office should know about it."""

import math
import shlex
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from stand_uploader.errors import CommandCause, UploaderError
from stand_uploader.office import events, fleet, reading, times
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.export.album import Gone, Label, exported_in
from stand_uploader.office.export.names import Exported, tag_of, utc_offset_of
from stand_uploader.office.export.stretches import as_options, stretches, stretches_by_stand
from stand_uploader.office.finding import Filter
from stand_uploader.office.index.photos import Judged, PhotoIndex
from stand_uploader.office.photo import Photo, PhotoId
from stand_uploader.office.rule import Reason, State
from stand_uploader.office.work import grouped
from stand_uploader.protocol import layout
from stand_uploader.text import MOST_NAMED, count, listed, printable

NEAR_S = 12 * 3600
ANY_TAG = ""  # for a barred photo whose key is not known, so that only its number identifies its file
ANOTHER_FOLDER = "A folder holds one client's photos. Export into a new one."


class Handover:
    """For an event that the index has just read."""

    def __init__(self, office: BackOffice, event: str, stand_id: str) -> None:
        self._office, self._event, self._stand_id = office, event, stand_id
        self.booked = office.schedule.events.get(event)
        self.in_bucket = [each for each in office.index.photos.of_event(event) if each.photo.original]
        self._stands = [each for each in fleet.survey(office) if stand_id in ("", each.stand_id)]
        self._by_tag = grouped(self.in_bucket, lambda each: tag_of(each.photo.main.name))
        self._gone_by_number: dict[str | None, dict[str, Gone]] = {}

    def choose(self, folder: Path, only: Filter, *, all_days: bool) -> tuple[Label, list[Photo]]:
        """The folder's label from now on, and its photos. Raises UploaderError, and writes nothing."""
        old = Label.read(folder)
        self._refuse_other_event(folder, old)
        is_remembered = bool(old and not only.has_times and not all_days)
        if old and is_remembered:
            only = only._replace(since=-math.inf if old.since is None else old.since, until=old.until or math.inf)
        handed_over = (each.photo for each in self.in_bucket if each.verdict.state is State.HANDED_OVER)
        chosen = list(filter(only.admits, handed_over))
        if not chosen and not (old or exported_in(folder)):
            raise self._no_photos(only)
        took_all_days = bool(old and is_remembered and old.all_days)
        if not (self.booked or all_days):
            self._refuse_several_days(folder, chosen, only, took_all_days=took_all_days)
        middle = chosen[len(chosen) // 2].own_date if chosen else 0
        utc_offset = old.utc_offset if old else utc_offset_of(self.booked) if self.booked else times.utc_offset(middle)
        since, until = (each if math.isfinite(each) else None for each in (only.since, only.until))
        all_days = all_days or took_all_days
        return Label(event=self._event, utc_offset=utc_offset, since=since, until=until, all_days=all_days), chosen

    def why_gone(self, file: Exported) -> Gone | None:
        """None for a photo that is the client's, or that the bucket has merely lost: that may be the last copy."""
        if found := self.photo_of(file):
            return None if found.verdict.state is State.HANDED_OVER else Gone(found.photo.id, found.verdict.is_barred)
        decided = self._decided(file.number or None)
        return decided.get(file.tag) or (decided.get(ANY_TAG) if file.number else None) or self._elsewhere(file)

    def photo_of(self, file: Exported) -> Judged | None:
        return next((each for each in self._by_tag.get(file.tag, ()) if file.is_of(each.photo)), None)

    def held(self, only: Filter) -> tuple[list[str], list[str]]:
        """A line for each kind of held photo that waits for a decision, and one for those that are held back."""
        held = [each for each in self.in_bucket if each.verdict.state is State.HELD and only.admits(each.photo)]
        event, waiting, held_back = shlex.quote(self._event), [], []
        for (stand_id, verdict), these in grouped(held, lambda each: (each.photo.id.stand_id, each.verdict)).items():
            numbers = _numbers(each.photo for each in these)
            text = f"{count(len(these), 'photo')} of stand {stand_id} held, because {verdict.reason}: {numbers}."
            if verdict.reason is Reason.HELD_BACK:
                held_back.append(text)
                continue
            other = shlex.quote(verdict.belongs_to) if verdict.belongs_to else "OTHER"
            whose = f"By the bookings they belong to {verdict.belongs_to}" if verdict.belongs_to else "Otherwise"
            waiting.append(
                f"{text} If they are this client's: event accept {event} PHOTO..."
                f" {whose}: event move {event} {other} --photo PHOTO..."
            )
        return waiting, held_back

    def shortfalls(self) -> list[str]:
        """Why the export is known to be incomplete."""
        return events.shortfalls(self._office, self._event, self._stands)

    def doubts(self, chosen: list[Photo]) -> list[str]:
        moments = [each.own_date for each in chosen if each.id.stand_id]
        found = [
            f"Stand {stand.stand_id}'s heartbeat cannot be read, so what it still holds is not known."
            for stand in self._stands
            if "unreadable" in stand.flags
        ]
        if not self.booked:
            return found + (self._unsorted_near(min(moments), max(moments)) if moments else [])
        booking = self.booked.booking
        found += [*self._held_elsewhere(), *self._unsorted_near(booking.starts_at, booking.ends_at)]
        for stand in (stand for stand in self._stands if booking in stand.bookings):
            if stand.has_missed(booking) or ("quiet" in stand.flags and (stand.last_seen or 0) < booking.ends_at):
                found.append(f"Stand {stand.stand_id} has been silent since before the event ended, and may hold more.")
            elif stand.beat and (number := stand.beat.holds(layout.UNSORTED)):
                found.append(f"Stand {stand.stand_id} still holds {count(number, 'unsorted photo')}.")
        return found

    def _decided(self, number: str | None) -> dict[str, Gone]:
        """By their tags in this event, the photos with that number that were withdrawn, erased or moved away."""
        if number not in self._gone_by_number:
            decisions = self._office.index.decisions
            found = {}
            for photo in (each for each in decisions.withdrawn() if each.number == number):
                found[ANY_TAG] = Gone(photo, is_barred=True)
            for photo, _, key, *_ in decisions.places_numbered(number):
                if self._is_barred(photo):
                    found[self._tag_here(key) if key else ANY_TAG] = Gone(photo, is_barred=True)
                elif decisions.is_moved_out(photo, self._event):
                    found[self._tag_here(key)] = Gone(photo, is_barred=False)
            self._gone_by_number[number] = found
        return self._gone_by_number[number]

    def _elsewhere(self, file: Exported) -> Gone | None:
        """An earlier release's record of a move has no keys, so the photo is looked for in the other events."""
        photos = (each.photo for each in self._anywhere(file) if each.photo.event != self._event)
        moved = next((each for each in photos if self._tag_here(each.key) == file.tag), None)
        return Gone(moved.id, self._is_barred(moved.id)) if moved else None

    def _anywhere(self, file: Exported) -> list[Judged]:
        return self._whole_index.numbered(file.number) if file.number else self._everything

    def _is_barred(self, photo: PhotoId) -> bool:
        decisions = self._office.index.decisions
        return decisions.is_erased(photo, self._event) or decisions.is_withdrawn(photo)

    def _tag_here(self, key: str) -> str:
        return tag_of(self._office.folders.of_originals(self._event) + key)

    def _held_elsewhere(self) -> list[str]:
        held = (
            each for each in self._office.index.photos.in_state(State.HELD) if each.verdict.belongs_to == self._event
        )
        photos = (each.photo for each in held if Filter(self._stand_id).admits(each.photo))
        return [
            f"{source} has {count(len(these), 'held photo')} from the time of this booking. If they are this client's:"
            f" event move {shlex.quote(source)} {shlex.quote(self._event)}"
            f" --photo {' '.join(each.id.number for each in these[:MOST_NAMED])}"
            for source, these in grouped(photos, lambda each: each.event).items()
        ]

    def _unsorted_near(self, start: float, end: float) -> list[str]:
        """By the time of the upload too, since a stand's wrong clock is the usual reason for an unsorted photo."""
        if self._event == layout.UNSORTED:
            return []
        near = [
            photo
            for photo, verdict, _ in self._office.index.photos.of_event(layout.UNSORTED)
            if verdict.state is State.HANDED_OVER and photo.original and Filter(self._stand_id).admits(photo)
            if any(start - NEAR_S <= moment <= end + NEAR_S for moment in (photo.time, photo.uploaded_at))
        ]
        return list(map(self._about_unsorted, stretches_by_stand(near)))

    def _about_unsorted(self, stretch: list[Photo]) -> str:
        stand_id = stretch[0].id.stand_id
        text = f"{count(len(stretch), 'unsorted photo')} of stand {stand_id} near these dates: {_numbers(stretch)}."
        if stand_id not in events.summary(self._office, self._event).stands:
            return f"{text} That stand did not serve this event."
        move = f"event move {layout.UNSORTED} {shlex.quote(self._event)} --stand {stand_id} {as_options(stretch)}"
        return f"{text} If they are this client's: {move}"

    def _no_photos(self, only: Filter) -> UploaderError:
        whose = f" of stand {self._stand_id}" if self._stand_id else ""
        text = f"There are no photos{whose} to export in {self._office.folders.of_originals(self._event)}."
        hints = [*self.shortfalls(), *(line for lines in self.held(only) for line in lines)]
        if not (self.in_bucket or self.booked):
            others = sorted({each.event or "''" for each in self._whole_index.counts() if each.originals})
            hints += [f"Folders for --event: {', '.join(others[:MOST_NAMED])}."] if others else []
        return UploaderError(CommandCause.NO_PHOTOS, text, "\n".join(map(printable, hints or ["Check the options."])))

    def _refuse_other_event(self, folder: Path, label: Label | None) -> None:
        if label:
            held = label.event
        else:  # from release 0.1: the files' tags tell
            files = exported_in(folder)
            strangers = {each.tag for each in files if not self.photo_of(each) and not self.why_gone(each)}
            if not strangers:
                return
            homes = (each.photo.event for each in self._everything if tag_of(each.photo.main.name) in strangers)
            held = next(homes, self._event if len(strangers) < len({each.tag for each in files}) else "another event")
        if held != self._event:
            text = f"{folder} holds the photos of {held or 'no event'}, not of {self._event or 'no event'}."
            raise UploaderError(OfficeCause.OTHER_EVENT, text, ANOTHER_FOLDER)

    def _refuse_several_days(self, folder: Path, chosen: list[Photo], only: Filter, *, took_all_days: bool) -> None:
        """With no booking, a long gap may be the only sign of a second client.

        Only a range with both its ends answers that, or `--all-days` for the days that it took at the time.
        """
        there = [judged.photo for judged in map(self.photo_of, exported_in(folder)) if judged]
        found, stems = stretches(chosen), {each.stem for each in there}
        is_answered = took_all_days and all(stems.intersection(each.stem for each in stretch) for stretch in found)
        if len(found) > 1 and not math.isfinite(only.until - only.since) and not is_answered:
            text = f"{self._event or 'The bucket'} has no booking, and its photos may be of several clients."
            lines = [f"  {count(len(each), 'photo'):>14}: {as_options(each)}" for each in found[: 5 * MOST_NAMED]]
            hint = "\n".join([*lines, "Choose a stretch with --from and --until, or take all with --all-days."])
            raise UploaderError(OfficeCause.SEVERAL_DAYS, text, hint)
        left_out = [each for each in there if not only.since <= each.own_date < only.until]
        if len(stretches([*chosen, *left_out])) > max(len(found), 1):
            text = f"{folder} holds photos of another day, which may be another client's."
            raise UploaderError(OfficeCause.OTHER_EVENT, text, f"{ANOTHER_FOLDER} Or add --all-days.")

    @cached_property
    def _whole_index(self) -> PhotoIndex:
        reading.read_bucket(self._office)
        return self._office.index.photos

    @cached_property
    def _everything(self) -> list[Judged]:
        return self._whole_index.where("p.original IS NOT NULL")


def _numbers(photos: Iterable[Photo]) -> str:
    return listed([each.id.number or each.key for each in photos], most=MOST_NAMED)
