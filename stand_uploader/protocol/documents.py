"""Small versioned JSON files, which pass between the office and the stands. Reading one trusts nothing."""

import json
import re
from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")

MAX_TEXT = 500
MAX_NUMBER = 10**18
SHA256 = re.compile("[0-9a-f]{64}")


class NewerFormat(ValueError):
    pass


def encode(version: int, facts: Mapping[str, object]) -> bytes:
    return json.dumps({"format": version, **facts}, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")


def decode(version: int, data: bytes, max_bytes: int) -> dict[str, Any]:
    """Raises ValueError with what is wrong. Callers skip fields that they do not know."""
    if len(data) > max_bytes:
        raise ValueError(f"it is larger than {max_bytes // 1024:,} KiB")
    try:
        facts = json.loads(data)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    if field(facts, "format", int) != version:
        raise NewerFormat("its format is unknown; update stand-uploader on this computer")
    return dict(facts)


def field(facts: object, name: str, kind: Any) -> Any:
    """The named value, if it is of that kind and within the limits. Raises ValueError."""
    if not isinstance(facts, dict) or not is_sound(facts.get(name), kind):
        raise ValueError(f"its {name} is missing or wrong")
    return facts.get(name)


def texts(facts: object, name: str, pattern: re.Pattern[str]) -> list[str]:
    """The named list, if each item fits the pattern. Raises ValueError."""
    items: list[str] = field(facts, name, list)
    if not all(isinstance(item, str) and pattern.fullmatch(item) for item in items):
        raise ValueError(f"its {name} is missing or wrong")
    return items


def is_sound(value: object, kind: Any) -> bool:
    if isinstance(value, bool):
        return kind is bool
    if isinstance(value, int | float) and not 0 <= value <= MAX_NUMBER:
        return False
    return isinstance(value, kind) and not (isinstance(value, str) and len(value) > MAX_TEXT)
