"""Writes each stand's instruction and orders into its own folder of the bucket."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from stand_uploader.errors import UploaderError
from stand_uploader.office import schedule
from stand_uploader.office.catalog import in_parallel
from stand_uploader.office.causes import OfficeCause
from stand_uploader.protocol import bookings, layout, orders
from stand_uploader.protocol.bookings import Booking, Instruction, instruction_object
from stand_uploader.protocol.documents import NewerFormat
from stand_uploader.s3.objects import Objects, Version

PAST_BOOKINGS = 20
STANDS = f"{layout.OFFICE}stands/"


def instructed_stands(objects: Objects) -> list[str]:
    names = (folder.name.removeprefix(STANDS).rstrip("/") for folder in objects.listing(STANDS, recursive=False))
    return [name for name in names if schedule.STAND_ID.fullmatch(name)]


def instruction_of(objects: Objects, stand_id: str) -> Instruction | None:
    found = objects.get(instruction_object(stand_id))
    return _decode(stand_id, found[0]) if found else None


def needed(all_bookings: list[Booking]) -> tuple[Booking, ...]:
    """A stand needs past bookings only for files that it finds late, so the instruction stays small."""
    past = [booking for booking in all_bookings if booking.ends_at < time.time()]
    return tuple(all_bookings[max(len(past) - PAST_BOOKINGS, 0) :])


def is_up_to_date(instruction: Instruction, all_bookings: list[Booking]) -> bool:
    """Bookings that have merely grown old are no reason to send a new one."""
    return set(needed(all_bookings)) <= set(instruction.bookings or ()) <= set(all_bookings)


def refuse_too_many(all_bookings: list[Booking], stand_id: str) -> None:
    if len(Instruction(log_id="", bookings=needed(all_bookings)).encode()) > bookings.MAX_BYTES - 100:
        text = f"Stand {stand_id} would have more bookings ahead than its instruction can hold."
        raise UploaderError(OfficeCause.TOO_MANY_BOOKINGS, text, "Book the later ones nearer to their time.")


def send_bookings(objects: Objects) -> None:
    """Brings every stand's instruction into line with the schedule, which also completes an interrupted command."""
    booked = {stand_id for event in schedule.read(objects).values() for stand_id in event.stands}
    list(in_parallel(lambda stand_id: _send_bookings(objects, stand_id), booked | set(instructed_stands(objects))))


def send_orders(objects: Objects, stand_id: str, new_orders: Iterable[orders.Order]) -> None:
    """Each order takes the next free number, and counts once the instruction names it."""
    number = (instruction_of(objects, stand_id) or _blank()).last_order
    for order in new_orders:
        number += 1
        while not objects.put_if_unchanged(orders.object_name(stand_id, number), orders.encode(order), None):
            number += 1

    def with_orders(old: bytes | None) -> bytes:
        instruction = _decode(stand_id, old)
        return replace(instruction, last_order=max(instruction.last_order, number)).encode()

    objects.update(instruction_object(stand_id), with_orders)


def orders_of(objects: Objects, stand_id: str) -> list[orders.Order]:
    """All that the stand was ever sent, less any that cannot be read."""

    def read(listed: Version) -> orders.Order | None:
        with suppress(ValueError):
            return orders.decode(found[0]) if (found := objects.get(listed.name)) else None
        return None

    return [order for order in in_parallel(read, objects.listing(orders.folder(stand_id))) if order]


def send_logo(objects: Objects, stand_id: str, sha256: str) -> None:
    objects.copy(Version(schedule.logo_object(sha256)), bookings.logo_object(stand_id, sha256))


def _send_bookings(objects: Objects, stand_id: str) -> None:
    def with_bookings(old: bytes | None) -> bytes | None:
        instruction = _decode(stand_id, old)
        # Read after the instruction, so that the last office to write has seen the latest schedule.
        all_bookings = schedule.bookings_of(schedule.read(objects), stand_id)
        if is_up_to_date(instruction, all_bookings):
            return None
        sent, wanted = instruction.bookings or (), needed(all_bookings)
        for logo in {booking.logo for booking in wanted} - {booking.logo for booking in sent} - {""}:
            send_logo(objects, stand_id, logo)
        return replace(instruction, bookings=wanted).encode()

    objects.update(instruction_object(stand_id), with_bookings)


def _blank() -> Instruction:
    return Instruction(log_id=os.urandom(8).hex())


def _decode(stand_id: str, data: bytes | None) -> Instruction:
    """A damaged one is started afresh, and the stand then goes through its orders again. A newer one is left alone."""
    try:
        return _blank() if data is None else Instruction.decode(data)
    except NewerFormat as why:
        raise schedule.unreadable(instruction_object(stand_id), why) from None
    except ValueError:
        return _blank()
