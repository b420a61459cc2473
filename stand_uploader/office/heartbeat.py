"""What a stand says of itself in the bucket. It is the stand's word, so reading one trusts nothing."""

import json
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

FORMAT = 1  # goes up only when a field changes its meaning: readers skip fields that they do not know
FOLDER = "status/"
MAX_BYTES = 2**14
MAX_TEXT = 500
MAX_NUMBER = 10**18


def object_name(stand_id: str) -> str:
    return f"{FOLDER}{stand_id}.json"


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

    def encode(self) -> bytes:
        facts = {name: value[:MAX_TEXT] if isinstance(value, str) else value for name, value in asdict(self).items()}
        return json.dumps({"format": FORMAT} | facts, indent=1, ensure_ascii=False).encode(errors="replace")

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Raises ValueError with what is wrong."""
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 1024} KiB")
        try:
            facts = json.loads(data)
        except (ValueError, RecursionError):
            raise ValueError("it is not JSON") from None
        if not isinstance(facts, dict) or "format" not in facts:
            raise ValueError("it is not a heartbeat")
        if facts["format"] != FORMAT:
            raise ValueError("its format is unknown; update stand-uploader on this computer")
        for field in fields(cls):
            if not _is_sound(facts.get(field.name), field.type):
                raise ValueError(f"its {field.name} is missing or wrong")
        return cls(**{field.name: facts.get(field.name) for field in fields(cls)})  # type: ignore[arg-type]


def _is_sound(value: object, kind: Any) -> bool:
    if isinstance(value, bool):
        return kind is bool
    if isinstance(value, int | float) and not 0 <= value <= MAX_NUMBER:
        return False
    return isinstance(value, kind) and not (isinstance(value, str) and len(value) > MAX_TEXT)
