"""The one way in for the office's word: reads the stand's instruction, and hands its bookings and orders on."""

import threading
import time
from contextlib import suppress
from dataclasses import replace

from stand_uploader.errors import Problem, RetryableError, StandCause
from stand_uploader.logs import log
from stand_uploader.protocol.bookings import Instruction
from stand_uploader.protocol.orders import MoveOrder
from stand_uploader.s3.client import Bucket
from stand_uploader.stand.core.messages import BookingsChanged
from stand_uploader.stand.service import Service
from stand_uploader.stand.storage import calendar
from stand_uploader.stand.tasks.instruction_reader import BadInstructionError, InstructionReader
from stand_uploader.stand.tasks.order_follower import OrderFollower

TOPIC = "instruction"
MOST_LOGO_FAILURES = 3  # in a row; then photos stop waiting for a logo that this network does not let through
MOST_DAMAGED_ORDERS = 5  # then the number of orders is probably wrong itself
LOGOS_S = 3  # photos wait while logos are fetched, so any that are left come with the next heartbeat


def attach(service: Service) -> None:
    """For `run --once`, which sends no heartbeats and still follows the office."""
    Instructions(service, service.bucket)


class Instructions:
    def __init__(self, service: Service, bucket: Bucket) -> None:
        self._service, self._bucket, self._state = service, bucket, service.state
        self._reader = InstructionReader(bucket, service.settings.stand_id)
        self._lock = threading.Lock()
        self._logo_failures = 0
        self.saved = calendar.saved_instruction(service.state)
        self.orders = OrderFollower(service)
        service.follow_office(self.read)

    def read(self) -> None:
        """Raises RetryableError if the server gives no clear answer."""
        with self._lock:
            try:
                if instruction := self._reader.instruction():
                    self._follow(instruction)
            except BadInstructionError as error:
                self._service.report(TOPIC, error.problem)
            except OSError as error:
                text = f"The office's instruction cannot be saved: {error.strerror}."
                self._service.report(TOPIC, Problem(StandCause.CANNOT_OBEY, text, "Make room on the stand's disk."))
            else:
                self._service.clear(TOPIC)

    def _follow(self, instruction: Instruction) -> None:
        """Bookings and orders are applied even if a logo cannot be fetched or saved."""
        if instruction.bookings is None and self.saved:  # once booked, a stand never goes back to EVENT
            instruction = replace(instruction, bookings=self.saved.bookings)
        try:
            try:
                self._fetch_logos(instruction)
            finally:
                self._apply_bookings(instruction)
        finally:
            self._apply_orders(instruction)

    def _fetch_logos(self, instruction: Instruction) -> None:
        now, deadline = self._bucket.clock.now(), time.monotonic() + LOGOS_S
        nearest = sorted(instruction.bookings or (), key=lambda each: each.distance_s(now))
        for booking in nearest:
            if time.monotonic() < deadline:
                self._fetch_logo(booking.logo)

    def _fetch_logo(self, sha256: str | None) -> None:
        if not sha256 or calendar.has_logo(self._state, sha256):
            return
        if self._state.logo(sha256).exists():
            log.warning("a damaged logo is fetched again", path=str(self._state.logo(sha256)))
        try:
            calendar.save_logo(self._state, self._reader.logo(sha256))
        except RetryableError:
            self._logo_failures += 1
            if self._logo_failures < MOST_LOGO_FAILURES:
                raise
            text = "The office's logo cannot be downloaded, so previews go without it."
            hint = "It is tried again with each heartbeat. If this lasts, ask the office for a smaller logo."
            raise BadInstructionError(StandCause.BAD_INSTRUCTION, text, hint) from None
        self._logo_failures = 0

    def _apply_bookings(self, instruction: Instruction) -> None:
        if instruction == self.saved:
            return
        is_changed = instruction.bookings != (self.saved.bookings if self.saved else None)
        if instruction.bookings is not None and is_changed:
            self._service.send(BookingsChanged(instruction.bookings))
        calendar.save_instruction(self._state, instruction)
        self.saved = instruction
        if is_changed:
            log.info("bookings received", bookings=len(instruction.bookings or ()))

    def _apply_orders(self, instruction: Instruction) -> None:
        """Erasures after a damaged order are still applied. Moves are not, since each builds on those before it."""
        damaged: list[BadInstructionError] = []
        try:
            for number in range(self.orders.last_applied(instruction.log_id) + 1, instruction.last_order + 1):
                try:
                    order = self._reader.order(number)
                except BadInstructionError as error:
                    damaged.append(error)
                    if len(damaged) == MOST_DAMAGED_ORDERS:
                        break
                    continue
                if isinstance(order, MoveOrder):
                    if damaged:
                        continue
                    with suppress(BadInstructionError):  # the photos are moved even without their new logo
                        self._fetch_logo(order.logo)
                self.orders.apply(order, counts_as_done=not damaged)
        finally:
            self.orders.finish_soon()
        if damaged:
            raise damaged[0]

    @property
    def revision(self) -> str | None:
        """Names the bookings that the stand has saved. None until it has their logos too."""
        if not (saved := self.saved):
            return None
        logos = {each.logo for each in saved.bookings or () if each.logo}
        return saved.revision if all(calendar.has_logo(self._state, logo) for logo in logos) else None
