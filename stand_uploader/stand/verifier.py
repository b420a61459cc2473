"""Compares the bucket with a stand's records, and repairs it from the stand's files."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from stand_uploader.errors import FileCause, Problem, UploaderError
from stand_uploader.protocol.orders import MoveOrder
from stand_uploader.protocol.photo import SHORT_HASH, Photo, PreviewStyle, short_hash
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.inspection import Inspector
from stand_uploader.s3.upload import Upload
from stand_uploader.settings import Settings
from stand_uploader.stand.storage import calendar, order_log, stored_files
from stand_uploader.stand.storage.database import erasures as sql
from stand_uploader.stand.storage.database import history
from stand_uploader.stand.storage.database.ledger import Entry, Ledger
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.stand.tasks.instruction_reader import InstructionReader

if TYPE_CHECKING:
    from stand_uploader.media.preview import PreviewRenderer

SIDE_BY_SIDE = 8
FORGOTTEN = Entry("forgotten", frozenset[str], frozenset[str]())  # photos that were deleted on purpose, by hash
GONE = Problem(
    FileCause.LOST, "The stand has no intact file of it.", "Copy it from the camera's card into the watched folder."
)


class Result(NamedTuple):
    photo: Photo
    outcome: Literal["fine", "repaired", "wrong", "unchecked", "forgotten"]
    faults: str = ""
    obstacle: Problem | None = None
    is_missing: bool = False  # the bucket lacks the original


class Verifier:
    def __init__(self, settings: Settings, records: Records, *, repair: bool, forget: str | None) -> None:
        """`forget` is the event whose missing photos were deleted on purpose."""
        self._records, self._state, self._forget = records, StateDir(settings.state_dir), forget
        self._bucket = Bucket(settings.store, connections=SIDE_BY_SIDE)
        self._inspector = Inspector(self._bucket)
        self._reader = InstructionReader(self._bucket, settings.stand_id)
        self._left_out = {short_hash(each) for each in (*Ledger(self._state).get(FORGOTTEN), *sql.withdrawn(records))}
        self._moves: dict[str, list[MoveOrder]] = {}
        self._orders_problem: Problem | None = None  # why the office's latest orders are not known
        try:
            self._read_new_orders()
        except UploaderError as error:
            self._orders_problem = error.problem
        self._watermarked_event = settings.layout.event if calendar.load(self._state).bookings is None else None
        self._renderer = None
        if repair:
            from stand_uploader.media.preview import PreviewRenderer

            self._renderer = PreviewRenderer(settings.preview, self._state.logos)

    def results(self) -> Iterator[Result]:
        pool = ThreadPoolExecutor(SIDE_BY_SIDE)
        try:
            for page in history.stored(self._records):
                wanted = (self._as_moved(each) for each in page if short_hash(each.sha256) not in self._left_out)
                yield from pool.map(self._check, wanted)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # or Ctrl-C would wait for the whole page

    def _read_new_orders(self) -> None:
        """The service may be stopped, or not have heard yet, and a repair must not undo an erasure or a move."""
        if not (instruction := self._reader.instruction()):
            return
        done = order_log.load(self._state, self._records).under(instruction.log_id).done
        for number in range(done + 1, instruction.last_order + 1):
            order = self._reader.order(number)
            if isinstance(order, MoveOrder):
                for photo in order.photos:
                    self._moves.setdefault(photo, []).append(order)
            else:
                self._left_out |= {each if SHORT_HASH.fullmatch(each) else short_hash(each) for each in order.photos}

    def _as_moved(self, photo: Photo) -> Photo:
        for move in self._moves.get(short_hash(photo.sha256), ()):
            if move.source == photo.event:
                style = photo.style if move.logo is None else (photo.style or PreviewStyle())._replace(logo=move.logo)
                photo = replace(photo, event=move.target, style=style)
        return photo

    def _check(self, photo: Photo) -> Result:
        try:
            findings = {
                "original": self._inspector.original(photo, partial(stored_files.file_of, self._records, photo))
            }
            findings |= {"preview": self._inspector.preview(photo)} if photo.has_preview else {}
        except UploaderError as error:
            return Result(photo, "unchecked", obstacle=error.problem)
        if not (faults := {part: finding for part, finding in findings.items() if finding != "fine"}):
            return Result(photo, "fine")
        text = ", ".join(f"{part} {finding}" for part, finding in faults.items())
        result = Result(photo, "wrong", text, is_missing=findings["original"] == "missing")
        if result.is_missing and photo.event == self._forget:
            return result._replace(outcome="forgotten")
        if not self._renderer:
            return result
        obstacle = self._orders_problem or self._repair(photo, self._renderer, set(faults))
        return result._replace(obstacle=obstacle) if obstacle else result._replace(outcome="repaired")

    def _repair(self, photo: Photo, renderer: "PreviewRenderer", parts: set[str]) -> Problem | None:
        try:
            with stored_files.file_of(self._records, photo) as content:
                if content is None:
                    return GONE
                if "original" in parts:
                    self._bucket.put(Upload.original(photo, content))
                if "preview" in parts:
                    preview = renderer.preview(content, photo.size, self._style(photo, renderer))
                    self._bucket.put(Upload.preview(photo, preview))
        except UploaderError as error:
            return error.problem
        return None

    def _style(self, photo: Photo, renderer: "PreviewRenderer") -> PreviewStyle:
        """Release 1 did not record a photo's logo. Today's is right only for today's event."""
        if photo.style:
            return photo.style
        return renderer.style if photo.event == self._watermarked_event else renderer.style._replace(logo="")
