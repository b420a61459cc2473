"""Reads every stand's heartbeat, and notices what no stand can see of itself."""

import time
from collections import Counter
from dataclasses import asdict, dataclass, field, fields
from email.utils import parsedate_to_datetime
from typing import Any

from stand_uploader.errors import BadFileError
from stand_uploader.office import dispatch, schedule, times
from stand_uploader.office.catalog import PhotoId, in_parallel
from stand_uploader.office.schedule import Schedule
from stand_uploader.protocol import heartbeat, layout
from stand_uploader.protocol.bookings import Booking, Instruction
from stand_uploader.protocol.heartbeat import Heartbeat
from stand_uploader.s3.objects import Objects
from stand_uploader.s3.reader import Download
from stand_uploader.settings import Layout
from stand_uploader.text import count

QUIET_BEATS = 3
ROUNDING_S = 2  # the server tells both times in whole seconds


@dataclass
class Stand:
    stand_id: str
    beat: Heartbeat | None = None
    last_seen: float | None = None
    last_seen_s: int | None = None
    instruction: Instruction | None = None
    bookings: list[Booking] = field(default_factory=list)
    flags: dict[str, str] = field(default_factory=dict)  # a stable word for programs, and a phrase for people

    @property
    def is_live(self) -> bool:
        return bool(self.beat and not self.beat.stopped and "quiet" not in self.flags)

    @property
    def safe_to_pack_up(self) -> bool:
        """A quiet stand may have picked up photos since, and a clone speaks for one of two machines."""
        return bool(self.beat and self.beat.safe_to_pack_up and not self.flags.keys() & {"quiet", "twin"})

    @property
    def is_booked(self) -> bool:
        return bool(self.bookings or (self.instruction and self.instruction.bookings is not None))

    @property
    def is_in_service(self) -> bool:
        """A stand whose heartbeat was deleted is retired, unless a booking still needs it."""
        is_heard = self.beat or "unreadable" in self.flags
        return bool(is_heard or self.booking_at(self.now) or self.next_booking)

    @property
    def now(self) -> float:
        """By the server's clock, where it has told it."""
        return time.time() if self.last_seen is None else self.last_seen + (self.last_seen_s or 0)

    @property
    def next_booking(self) -> Booking | None:
        return next((each for each in self.bookings if each.starts_at > self.now), None)

    def booking_at(self, moment: float) -> Booking | None:
        return next((each for each in self.bookings if each.covers(moment)), None)

    @property
    def has_received(self) -> bool | None:
        """Whether it has its bookings as they are now. None if it has never been booked."""
        if not self.is_booked:
            return None
        if not (self.beat and self.instruction and self.beat.bookings_revision == self.instruction.revision):
            return False
        return dispatch.is_up_to_date(self.instruction, self.bookings)

    @property
    def has_orders_left(self) -> bool:
        if not self.instruction:
            return False
        done = 0
        if self.beat and self.beat.log_id == self.instruction.log_id:
            done = self.beat.orders_done or 0
        return done < self.instruction.last_order

    @property
    def withdrawn(self) -> list[PhotoId]:
        """A stand can withdraw only its own photos."""
        return [PhotoId(self.stand_id, each) for each in self.beat.withdrawn] if self.beat else []

    @property
    def has_unnamed_withdrawals(self) -> bool:
        """More than fit in a heartbeat."""
        return bool(self.beat and self.beat.withdrawn_count > len(self.beat.withdrawn))

    def to_json(self) -> dict[str, Any]:
        said = asdict(self.beat) if self.beat else {each.name: None for each in fields(Heartbeat)}
        return said | {
            "stand_id": self.stand_id,
            "last_seen": None if self.last_seen is None else times.as_json(self.last_seen),
            "last_seen_s": self.last_seen_s,
            "safe_to_pack_up": self.safe_to_pack_up,
            "booking": booking_json(self.booking_at(self.now)),
            "next_booking": booking_json(self.next_booking),
            "received": self.has_received,
            "orders_left": self.has_orders_left,
            "flags": list(self.flags),
            "notes": list(self.flags.values()),
        }


def booking_json(booking: Booking | None) -> dict[str, Any] | None:
    if booking is None:
        return None
    dates = {"from": times.as_json(booking.starts_at), "until": times.as_json(booking.ends_at)}
    return {"event": booking.event, "title": booking.title} | dates


def survey(objects: Objects, prefixes: Layout, events: Schedule) -> list[Stand]:
    """Every stand that has sent a heartbeat, is booked, or has been given an order."""
    heard = heard_from(objects)
    instructed = set(dispatch.instructed_stands(objects))
    booked = {stand_id for event in events.values() for stand_id in event.stands}

    def look_at(stand_id: str) -> Stand:
        stand = Stand(stand_id, bookings=schedule.bookings_of(events, stand_id))
        if stand_id in heard:
            _read_heartbeat(objects, stand)
        if stand_id in instructed:
            stand.instruction = dispatch.instruction_of(objects, stand_id)
        return stand

    stands = list(in_parallel(look_at, sorted(heard | booked | instructed)))
    for stand in stands:
        _flag_state(stand, prefixes)
        _flag_against_bookings(stand, events)
    _flag_against_the_rest([stand for stand in stands if not stand.is_booked], prefixes)
    return stands


def heard_from(objects: Objects) -> set[str]:
    names = {each.name for each in objects.listing(layout.STATUS, recursive=False)}
    stand_ids = (name.removeprefix(layout.STATUS).removesuffix(".json") for name in names)
    return {each for each in stand_ids if schedule.STAND_ID.fullmatch(each) and layout.heartbeat_of(each) in names}


def _read_heartbeat(objects: Objects, stand: Stand) -> None:
    def beginning(download: Download) -> bytes:
        now, written = (parsedate_to_datetime(download.headers.get(name, "")) for name in ("date", "last-modified"))
        stand.last_seen, stand.last_seen_s = written.timestamp(), max(round((now - written).total_seconds()), 0)
        data = b""
        while len(data) <= heartbeat.MAX_BYTES and (chunk := next(download.chunks, b"")):
            data += chunk
        return data

    try:
        beat = Heartbeat.decode(objects.reader.read(layout.heartbeat_of(stand.stand_id), beginning))
        if beat.stand_id != stand.stand_id:
            raise ValueError("it names another stand")
        stand.beat = beat
    except (ValueError, BadFileError) as why:
        stand.flags["unreadable"] = f"unreadable heartbeat: {why}"


def _flag_state(stand: Stand, prefixes: Layout) -> None:
    if not (beat := stand.beat):
        return
    if beat.stopped and not beat.safe_to_pack_up:
        stand.flags["stopped"] = "stopped before it was done"
    if not beat.stopped and (stand.last_seen_s or 0) > QUIET_BEATS * beat.interval_s + ROUNDING_S:
        stand.flags["quiet"] = "gone quiet"
    if beat.twin_host is not None:
        stand.flags["twin"] = f"two machines have this STAND_ID: {beat.host} and {beat.twin_host}"
    if beat.full_prefix != prefixes.full_prefix:
        stand.flags["other-prefix"] = f"its FULL_PREFIX is {beat.full_prefix}, where export does not look"
    if beat.withdrawn_count and not stand.has_orders_left:
        stand.flags["withdrawn"] = f"{count(beat.withdrawn_count, 'photo')} withdrawn: run `erase --requested`"
    if beat.erased_files_kept:
        stand.flags["erased-kept"] = (
            f"erased photos are still in {count(beat.erased_files_kept, 'file')}: see its status"
        )


def _flag_against_bookings(stand: Stand, events: Schedule) -> None:
    if stand.has_received is False:
        stand.flags["not-received"] = "has not received its bookings"
    if not (stand.beat and stand.is_live and stand.last_seen):
        return
    event, due = stand.beat.event, stand.booking_at(stand.last_seen)
    # Between bookings the attendant may choose one of the stand's own, as when a party runs late.
    is_its_own = event in (layout.UNSORTED, *(each.event for each in stand.bookings))
    if due and event != due.event:
        stand.flags["other-event"] = f"it is booked for {due.event}"
    elif not is_its_own and (stand.is_booked or event in events):
        stand.flags["other-event"] = "it is not booked for that event"


def _flag_against_the_rest(unbooked: list[Stand], prefixes: Layout) -> None:
    """Against the event of most running stands or, with no majority, the office's own EVENT."""
    live = [(stand, stand.beat.event) for stand in unbooked if stand.beat and stand.is_live]
    events = Counter(event for _, event in live)
    majority = [event for event, number in events.items() if number > len(live) / 2]
    if not majority and not (prefixes.event and prefixes.event in events):
        return
    usual = majority[0] if majority else prefixes.event
    for stand, event in live:
        if event != usual:
            stand.flags["other-event"] = f"on another event than the rest ({usual or 'none'})"
