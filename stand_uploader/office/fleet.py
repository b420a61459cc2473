"""Reads every stand's heartbeat, and notices what no stand can see of itself."""

import re
from collections import Counter
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from stand_uploader.office import reading, times
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.decisions import Decision, KeyMade, Recorded, Retired
from stand_uploader.office.reconcile import instructions
from stand_uploader.office.schedule import Schedule
from stand_uploader.protocol import layout
from stand_uploader.protocol.bookings import Booking, Instruction
from stand_uploader.protocol.heartbeat import Heartbeat
from stand_uploader.settings import Layout
from stand_uploader.text import count

STORES_ORIGINS = (0, 3)  # the first release whose stands say when a photo arrived, and store their withdrawals
QUIET_BEATS = 3
ROUNDING_S = 2  # the server tells both times in whole seconds


@dataclass
class Stand:
    stand_id: str
    beat: Heartbeat | None = None
    now: float = 0  # by the server's clock, as all times here
    last_seen: float | None = None
    last_photo_at: float | None = None
    withdrawn: int = 0  # photos that the office has yet to erase
    has_unsent_orders: bool = False
    retired: Decision | None = None  # that took it out of service
    instruction: Instruction | None = None
    bookings: list[Booking] = field(default_factory=list)
    flags: dict[str, str] = field(default_factory=dict)  # a stable word for programs, and a phrase for people

    @property
    def is_live(self) -> bool:
        return bool(self.beat and not self.beat.stopped and "quiet" not in self.flags)

    @property
    def safe_to_pack_up(self) -> bool:
        """A silent stand may have picked up photos since, and a clone speaks for one of two machines."""
        return bool(self.beat and self.beat.safe_to_pack_up and not self.flags.keys() & {"quiet", "missing", "twin"})

    @property
    def is_booked(self) -> bool:
        return bool(self.bookings or (self.instruction and self.instruction.bookings is not None))

    @property
    def is_in_service(self) -> bool:
        """Not if it was retired or its heartbeat was deleted, unless a booking or a withdrawal still concerns it."""
        is_heard = (self.beat or "unreadable" in self.flags) and not self.retired
        return bool(is_heard or self.withdrawn or self.booking_at(self.now) or self.next_booking)

    @property
    def last_seen_s(self) -> int | None:
        return None if self.last_seen is None else max(round(self.now - self.last_seen), 0)

    def has_missed(self, booking: Booking) -> bool:
        """Whether the booking has begun, and the stand has not been heard from since."""
        return (self.last_seen or 0) < booking.starts_at <= self.now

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
        return instructions.has_bookings(self.instruction, self.bookings, self.now)

    @property
    def orders_done(self) -> int:
        is_this_log = self.beat and self.instruction and self.beat.log_id == self.instruction.log_id
        return (self.beat.orders_done or 0) if self.beat and is_this_log else 0

    @property
    def has_orders_left(self) -> bool:
        return self.has_unsent_orders or bool(self.instruction and self.orders_done < self.instruction.last_order)

    @property
    def is_outdated(self) -> bool:
        release = re.match(r"([0-9]{1,9})\.([0-9]{1,9})", self.beat.version) if self.beat else None
        return bool(release and tuple(map(int, release.groups())) < STORES_ORIGINS)

    @property
    def has_unnamed_withdrawals(self) -> bool:
        """More than fit in a heartbeat, on a stand that has no other way to tell of them."""
        return bool(self.beat and self.beat.machine is None and self.beat.withdrawn_count > len(self.beat.withdrawn))

    def to_json(self) -> dict[str, Any]:
        said = asdict(self.beat) if self.beat else {each.name: None for each in fields(Heartbeat)}
        return said | {
            "stand_id": self.stand_id,
            "last_seen": None if self.last_seen is None else times.as_json(self.last_seen),
            "last_seen_s": self.last_seen_s,
            "last_photo_at": None if self.last_photo_at is None else times.as_json(self.last_photo_at),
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


def survey(office: BackOffice) -> list[Stand]:
    """Every stand that has sent a heartbeat, is booked, or has been given an order. It makes no request."""
    index, schedule = office.index, office.schedule
    heard, instructed, unsent = index.stands.heartbeats(), instructions.known(office), index.stands.with_unsent_orders()
    withdrawn = Counter(each.stand_id for each in index.decisions.withdrawn())
    stands, latest = [], key_decisions(office)
    for name in sorted({*heard, *instructed, *withdrawn, *filter(schedule.bookings_of, schedule.stands)}):
        stand = Stand(name, now=office.now(), withdrawn=withdrawn[name], has_unsent_orders=name in unsent)
        stand.instruction, stand.bookings = instructed.get(name), schedule.bookings_of(name)
        if last := heard.get(name):
            stand.last_seen = last.written_at
            try:
                stand.beat = reading.decode_heartbeat(name, last)
                stand.last_photo_at = stand.beat.last_photo_at and min(stand.beat.last_photo_at, last.written_at)
            except ValueError as why:
                stand.flags["unreadable"] = f"unreadable heartbeat: {why}"
        stand.retired = retirement(latest.get(name), stand.last_seen)
        _flag_state(stand, office.settings.layout)
        _flag_against_bookings(stand, schedule)
        stands.append(stand)
    _flag_against_the_rest([stand for stand in stands if not stand.is_booked], office.settings.layout)
    return stands


def key_decisions(office: BackOffice) -> dict[str, Recorded]:
    """By stand, the decision that last made or revoked its access key."""
    found = ((each, each.decision.what) for each in office.index.decisions.of_kinds(KeyMade, Retired))
    return {what.stand_id: each for each, what in found if isinstance(what, KeyMade | Retired)}


def retirement(latest: Recorded | None, last_seen: float | None) -> Decision | None:
    """A stand that has reported since has an access key that works, and so is in service again."""
    if latest and isinstance(latest.decision.what, Retired) and (last_seen or 0) <= latest.decision.at + ROUNDING_S:
        return latest.decision
    return None


def _flag_state(stand: Stand, prefixes: Layout) -> None:
    if stand.withdrawn:
        stand.flags["withdrawn"] = f"{count(stand.withdrawn, 'photo')} withdrawn: run `erase --requested`"
    if not (beat := stand.beat):
        return
    if stand.is_outdated:
        stand.flags["outdated"] = f"it runs release {beat.version}: upgrade it"
    if beat.stopped and not beat.safe_to_pack_up:
        stand.flags["stopped"] = "stopped before it was done"
    if not beat.stopped and (stand.last_seen_s or 0) > QUIET_BEATS * beat.interval_s + ROUNDING_S:
        stand.flags["quiet"] = "gone quiet"
    if beat.twin_host is not None:
        stand.flags["twin"] = f"two machines have this STAND_ID: {beat.host} and {beat.twin_host}"
    if beat.full_prefix != prefixes.full_prefix:
        stand.flags["other-prefix"] = f"its FULL_PREFIX is {beat.full_prefix}, where export does not look"
    if beat.erased_files_kept:
        stand.flags["erased-kept"] = (
            f"erased photos are still in {count(beat.erased_files_kept, 'file')}: see its status"
        )


def _flag_against_bookings(stand: Stand, schedule: Schedule) -> None:
    latest = next((each for each in reversed(stand.bookings) if each.starts_at <= stand.now), None)
    # A stand that has never sent a heartbeat may not be meant to, so it is missed only while it is booked.
    if latest and stand.has_missed(latest) and (stand.last_seen or latest.covers(stand.now)):
        stand.flags["missing"] = f"missing: not heard from since {latest.event} began"
    if stand.has_received is False:
        stand.flags["not-received"] = "has not received its bookings"
    if not (stand.beat and stand.is_live and stand.last_seen):
        return
    event, due = stand.beat.event, stand.booking_at(stand.last_seen)
    # Between bookings the attendant may choose one of the stand's own, as when a party runs late.
    is_its_own = event in (layout.UNSORTED, *(each.event for each in stand.bookings))
    if due and event != due.event:
        stand.flags["other-event"] = f"it is booked for {due.event}"
    elif not is_its_own and (stand.is_booked or event in schedule.events):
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
