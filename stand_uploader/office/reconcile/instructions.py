"""Writes each stand's instruction and orders into its own folder of the bucket."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace

from stand_uploader.errors import UploaderError
from stand_uploader.office import earlier, schedule
from stand_uploader.office.back_office import BackOffice, RequireLock
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.decisions import unreadable
from stand_uploader.office.work import in_parallel
from stand_uploader.protocol import bookings, layout, orders
from stand_uploader.protocol.bookings import Booking, Instruction, instruction_object
from stand_uploader.protocol.documents import NewerFormat
from stand_uploader.s3.listing import Version

PAST_BOOKINGS = 20
ORDERS_A_LOCK = 50


def send(office: BackOffice) -> None:
    """It asks the bucket only about stands that, by the index, lack something."""
    while behind := _behind(office):
        if not office.has_locked:  # another office may have done it, and this access key may not write
            list(in_parallel(lambda each: read(office, each), behind))
            if not _behind(office):
                return
        with office.locked() as require_lock:
            list(in_parallel(lambda each: _send_to(office, each, require_lock), _behind(office)))


def read(office: BackOffice, stand_id: str) -> Instruction | None:
    """Notes in the index what the bucket holds for the stand."""
    data = office.objects.get(instruction_object(stand_id))
    instruction, sent = _decode(stand_id, data), office.index.stands.sent_orders(stand_id)
    if not instruction or instruction.last_order != max(sent, default=0) or office.index.stands.unsent_orders(stand_id):
        earlier.read_orders(office.objects, office.index, stand_id)
    office.index.stands.set_instruction(stand_id, data)
    return instruction


def read_all(office: BackOffice) -> None:
    """Afterwards `send` also mends an instruction that was damaged or deleted."""
    stand_ids = {*earlier.stands_in(office.objects, layout.STANDS), *office.index.stands.instructions()}
    list(in_parallel(lambda each: read(office, each), stand_ids))


def known(office: BackOffice) -> dict[str, Instruction]:
    """By stand, as last read."""
    decoded = {name: _decode(name, data) for name, data in office.index.stands.instructions().items()}
    return {name: each for name, each in decoded.items() if each}


def needed(all_bookings: list[Booking], now: float) -> tuple[Booking, ...]:
    """A stand needs past bookings only for files that it finds late, so the instruction stays small."""
    past = [booking for booking in all_bookings if booking.ends_at < now]
    return tuple(all_bookings[max(len(past) - PAST_BOOKINGS, 0) :])


def has_bookings(instruction: Instruction, all_bookings: list[Booking], now: float) -> bool:
    """Bookings that have merely grown old are no reason to send a new one."""
    return set(needed(all_bookings, now)) <= set(instruction.bookings or ()) <= set(all_bookings)


def refuse_too_many(stand_id: str, all_bookings: list[Booking], now: float) -> None:
    if len(Instruction(log_id="", bookings=needed(all_bookings, now)).encode()) > bookings.MAX_BYTES - 100:
        text = f"Stand {stand_id} would have more bookings ahead than its instruction can hold."
        raise UploaderError(OfficeCause.TOO_MANY_BOOKINGS, text, "Book the later ones nearer to their time.")


def _behind(office: BackOffice) -> set[str]:
    instructions, stands = known(office), office.index.stands
    behind = stands.with_unsent_orders() | (office.schedule.stands - stands.instructions().keys())
    for stand_id in {*office.schedule.stands, *instructions, *stands.with_sent_orders()} - behind:
        instruction, wanted = instructions.get(stand_id, Instruction(log_id="")), office.schedule.bookings_of(stand_id)
        last_order = max(stands.sent_orders(stand_id), default=0)
        if instruction.last_order < last_order or not has_bookings(instruction, wanted, office.now()):
            behind.add(stand_id)
    return behind


def _send_to(office: BackOffice, stand_id: str, require_lock: RequireLock) -> None:
    """A damaged instruction is started afresh, and the stand then goes through its orders again."""
    stands, wanted, now = office.index.stands, office.schedule.bookings_of(stand_id), office.now()
    instruction = read(office, stand_id) or Instruction(log_id=os.urandom(8).hex())
    number = max([instruction.last_order, *stands.sent_orders(stand_id)])
    for order_id, data in stands.unsent_orders(stand_id)[:ORDERS_A_LOCK]:
        if isinstance(order := orders.decode(data), orders.MoveOrder):
            _send_logo(office, stand_id, order.logo)
        number += 1
        require_lock()
        office.objects.put(orders.object_name(stand_id, number), data, "application/json")
        stands.add_sent_orders(stand_id, [(number, hashlib.md5(data, usedforsecurity=False).hexdigest(), order_id)])
    if not has_bookings(instruction, wanted, now):
        sent = {each.logo for each in instruction.bookings or ()}
        instruction = replace(instruction, bookings=needed(wanted, now))
        for logo in {each.logo for each in instruction.bookings or ()} - sent:
            _send_logo(office, stand_id, logo)
    data = replace(instruction, last_order=number).encode()
    require_lock()
    office.objects.put(instruction_object(stand_id), data, "application/json")
    stands.set_instruction(stand_id, data)


def _send_logo(office: BackOffice, stand_id: str, sha256: str | None) -> None:
    """A logo that has left the bucket must not keep bookings and erasures from the stand."""
    if sha256 and office.objects.listing(source := schedule.logo_object(sha256)):
        office.objects.copy(Version(source), bookings.logo_object(stand_id, sha256))


def _decode(stand_id: str, data: bytes | None) -> Instruction | None:
    """None for a damaged one. A newer one is left alone."""
    with suppress(ValueError):
        try:
            return Instruction.decode(data or b"")
        except NewerFormat as why:
            raise unreadable(instruction_object(stand_id), why) from None
    return None
