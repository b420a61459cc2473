"""What a stand says of itself in the bucket. It is the stand's word, so reading one trusts nothing."""

from dataclasses import MISSING, asdict, dataclass, field, fields
from typing import Self

from stand_uploader.protocol import documents
from stand_uploader.protocol.photo import SHORT_HASH

FORMAT = 1  # goes up only when a field changes its meaning: readers skip fields that they do not know
MAX_BYTES = 2**14
MOST_WITHDRAWN = 200
MOST_EVENTS = 10
CONTAINERS = {"withdrawn": list, "unstored": dict}


@dataclass(frozen=True, kw_only=True)
class Heartbeat:
    stand_id: str
    run_id: str  # new at each start of the service
    host: str
    twin_host: str | None  # another machine that uses this STAND_ID
    interval_s: int | float
    stopped: bool
    version: str
    event: str
    full_prefix: str
    link: str
    stored: int
    waiting: int
    oldest_waiting_s: int | float | None
    failed: int
    disk_free_bytes: int | None
    safe_to_pack_up: bool
    verdict: str
    problem: str | None

    # Release 1 sent none of these.
    bookings_revision: str | None = None  # of the instruction that it has received
    log_id: str | None = None
    orders_done: int | None = None
    erased_files_kept: int = 0  # in a kept folder, for a person to delete
    withdrawn_count: int = 0
    withdrawn: list[str] = field(default_factory=list)  # short hashes; the rest follow once these are erased
    unstored: dict[str, int] = field(default_factory=dict)  # photos that have yet to reach the bucket, by event

    # Release 2 sent none of these.
    machine: str | None = None  # as in its photos' metadata, which is empty for a state folder of an earlier release
    last_photo_at: int | float | None = None  # by the server's clock
    problem_passes: bool = False  # by itself, so that nobody need be alerted

    def holds(self, event: str) -> int:
        """How many photos of the event have yet to reach the bucket."""
        if self.orders_done is None:  # release 1 counts all events together
            return self.waiting + self.failed if event == self.event else 0
        return self.unstored.get(event, 0)

    def encode(self) -> bytes:
        facts = asdict(self)
        facts |= {name: value[: documents.MAX_TEXT] for name, value in facts.items() if isinstance(value, str)}
        facts["withdrawn"] = self.withdrawn[:MOST_WITHDRAWN]
        facts["unstored"] = dict(list(self.unstored.items())[:MOST_EVENTS])
        return documents.encode(FORMAT, facts)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Raises ValueError with what is wrong."""
        facts = documents.decode(FORMAT, data, MAX_BYTES)
        known = {
            each.name: documents.field(facts, each.name, CONTAINERS.get(each.name, each.type))
            for each in fields(cls)
            if each.name in facts or (each.default, each.default_factory) == (MISSING, MISSING)
        }
        beat = cls(**known)
        documents.texts(asdict(beat), "withdrawn", SHORT_HASH)
        if not all(documents.is_sound(number, int) for number in beat.unstored.values()):
            raise ValueError("its unstored is missing or wrong")
        return beat
