"""Reads every stand's heartbeat, and notices what no stand can see of itself."""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any

from stand_uploader.errors import BadFileError
from stand_uploader.office import heartbeat
from stand_uploader.office.heartbeat import Heartbeat
from stand_uploader.s3.reader import Download, Reader
from stand_uploader.settings import Layout, Office, values

CONNECTIONS = 16
QUIET_BEATS = 3
ROUNDING_S = 2  # the server tells both times in whole seconds


@dataclass
class Stand:
    stand_id: str
    beat: Heartbeat | None = None
    last_seen: datetime | None = None
    last_seen_s: int | None = None
    flags: dict[str, str] = field(default_factory=dict)  # a stable word for programs, and a phrase for people

    @property
    def is_live(self) -> bool:
        return bool(self.beat and not self.beat.stopped and "quiet" not in self.flags)

    @property
    def safe_to_pack_up(self) -> bool:
        """A quiet stand may have taken photos since, and a twin speaks for one of two machines."""
        return bool(self.beat and self.beat.safe_to_pack_up and not self.flags.keys() & {"quiet", "twin"})

    def to_json(self) -> dict[str, Any]:
        said = asdict(self.beat) if self.beat else {each.name: None for each in fields(Heartbeat)}
        return said | {
            "stand_id": self.stand_id,
            "last_seen": self.last_seen and self.last_seen.isoformat().replace("+00:00", "Z"),
            "last_seen_s": self.last_seen_s,
            "safe_to_pack_up": self.safe_to_pack_up,
            "flags": list(self.flags),
            "notes": list(self.flags.values()),
        }


def survey(office: Office) -> list[Stand]:
    reader = Reader(office.store, connections=CONNECTIONS)
    stand_ids = sorted(filter(None, map(_stand_id, reader.names(heartbeat.FOLDER))))
    with ThreadPool(CONNECTIONS) as pool:
        stands = list(pool.imap(partial(_hear, reader), stand_ids))
    for stand in stands:
        _flag_alone(stand, office.layout)
    _flag_other_events(stands, office.layout)
    return stands


def _stand_id(name: str) -> str | None:
    with suppress(ValueError):
        stand_id = values.stand_id(name.removeprefix(heartbeat.FOLDER).removesuffix(".json"))
        return stand_id if name == heartbeat.object_name(stand_id) else None
    return None


def _hear(reader: Reader, stand_id: str) -> Stand:
    stand = Stand(stand_id)

    def beginning(download: Download) -> bytes:
        now, written = (parsedate_to_datetime(download.headers.get(name, "")) for name in ("date", "last-modified"))
        stand.last_seen, stand.last_seen_s = written, max(round((now - written).total_seconds()), 0)
        data = b""
        while len(data) <= heartbeat.MAX_BYTES and (chunk := next(download.chunks, b"")):
            data += chunk
        return data

    try:
        beat = Heartbeat.decode(reader.read(heartbeat.object_name(stand_id), beginning))
        if beat.stand_id != stand_id:
            raise ValueError("it names another stand")
        stand.beat = beat
    except (ValueError, BadFileError) as why:
        stand.flags["unreadable"] = f"unreadable heartbeat: {why}"
    return stand


def _flag_alone(stand: Stand, layout: Layout) -> None:
    if not (beat := stand.beat):
        return
    if beat.stopped and not beat.safe_to_pack_up:
        stand.flags["stopped"] = "stopped before it was done"
    if not beat.stopped and (stand.last_seen_s or 0) > QUIET_BEATS * beat.interval_s + ROUNDING_S:
        stand.flags["quiet"] = "gone quiet"
    if beat.twin_host is not None:
        stand.flags["twin"] = f"two machines have this STAND_ID: {beat.host} and {beat.twin_host}"
    if beat.full_prefix != layout.full_prefix:
        stand.flags["other-prefix"] = f"its FULL_PREFIX is {beat.full_prefix}, where export does not look"


def _flag_other_events(stands: list[Stand], layout: Layout) -> None:
    """Against the event of most running stands or, with no majority, the office's own EVENT."""
    live = [(stand, stand.beat.event) for stand in stands if stand.beat and stand.is_live]
    events = Counter(event for _, event in live)
    majority = [event for event, number in events.items() if number > len(live) / 2]
    if not majority and not (layout.event and layout.event in events):
        return
    usual = majority[0] if majority else layout.event
    for stand, event in live:
        if event != usual:
            stand.flags["other-event"] = f"on another event than the rest ({usual or 'none'})"
