"""What a stand stores with a photo so that the office can tell whose it is."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple, Self

from stand_uploader.protocol.bookings import LAST_SECOND


class Origin(NamedTuple):
    """Times are Unix time by the server's clock. A photo of an earlier release has neither of them."""

    arrived_at: float | None = None
    arrived_after: float | None = None  # if the stand could not tell the time: the last time that it knew, or 0
    chosen: bool = False  # the attendant chose the photo's event
    machine: str = ""  # tells a stand from a later one with the same STAND_ID

    def to_metadata(self) -> dict[str, str]:
        metadata = {
            "arrived-at": _written(self.arrived_at),
            "arrived-after": _written(self.arrived_after),
            "chosen": "true" if self.chosen else "",
            "machine": self.machine,
        }
        return {name: value for name, value in metadata.items() if value}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> Self:
        """A time that is given and cannot be read counts as unknown."""
        arrived_at = read_time(metadata.get("arrived-at", ""))
        is_unknown = arrived_at is None and bool({"arrived-at", "arrived-after"} & metadata.keys())
        arrived_after = (read_time(metadata.get("arrived-after", "")) or 0) if is_unknown else None
        return cls(arrived_at, arrived_after, metadata.get("chosen") == "true", metadata.get("machine", "")[:64])


def read_time(text: str) -> float | None:
    with suppress(ValueError, OverflowError, OSError):
        if 0 <= (seconds := datetime.fromisoformat(text).timestamp()) < LAST_SECOND:
            return seconds
    return None


def _written(seconds: float | None) -> str:
    if seconds is None:
        return ""
    moment = datetime.fromtimestamp(min(max(seconds, 0), LAST_SECOND), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
