"""Times as the office types and reads them. A zone is IANA's name for it, or empty for this computer's."""

import re
import warnings
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

from stand_uploader.protocol.bookings import LAST_SECOND

WANTED = "must be a time such as 2027-06-19T17:00 or 2027-06-19T17:00+02:00, from 1970 to 2241"


def read_zone(text: str) -> str:
    """Raises ValueError with what it wants."""
    try:
        return ZoneInfo(text.strip()).key
    except (LookupError, ValueError, OSError):
        raise ValueError("must be a time zone's name, such as Europe/Berlin or America/New_York") from None


def own_zone() -> str:
    """Empty if this computer's zone has no name."""
    from tzlocal import get_localzone_name, reload_localzone

    try:
        with warnings.catch_warnings(action="ignore"):  # about a computer with no zone, which then is in UTC
            reload_localzone()
            return read_zone(get_localzone_name() or "")
    except (LookupError, ValueError, OSError):
        return ""


def parse(text: str, zone: str = "") -> float:
    """Unix time. Raises ValueError with what it wants, or with the readings to choose from."""
    try:
        typed = datetime.fromisoformat(text.strip())
        given = typed if typed.tzinfo else typed.replace(tzinfo=_tzinfo(zone))
        first, second = sorted(given.replace(fold=fold).timestamp() for fold in (0, 1))
    except (ValueError, OverflowError, OSError):
        raise ValueError(WANTED) from None
    if not 0 <= first < LAST_SECOND:
        raise ValueError(WANTED)
    if first != second:
        comes = "twice" if in_zone(first, zone).replace(tzinfo=None) == typed else "never"
        readings = f"{as_option(first, zone)} or {as_option(second, zone)}"
        raise ValueError(f"comes {comes} that night, because the clocks change; give {readings}")
    return first


def parse_end(text: str, zone: str = "") -> float:
    """As `parse`. A day alone could mean its start or its end."""
    seconds = parse(text, zone)
    if re.fullmatch(r"\d{4}-?(\d\d-?\d\d|W\d\d(-?\d)?)", text.strip()):
        day = datetime.fromisoformat(text.strip())
        before, after = (f"{each:%Y-%m-%d}T00:00" for each in (day, day + timedelta(days=1)))
        raise ValueError(f"needs a time of day; give {after} to include that day, or {before} to leave it out")
    return seconds


def in_zone(seconds: float, zone: str = "") -> datetime:
    return datetime.fromtimestamp(seconds, UTC).astimezone(_tzinfo(zone))


def local(seconds: float, zone: str = "") -> str:
    return f"{in_zone(seconds, zone):%Y-%m-%d %H:%M}"


def span(start: float, end: float, zone: str = "") -> str:
    return f"{local(start, zone)} to {local(end, zone)}" + (f" ({zone})" if zone else "")


def as_option(seconds: float, zone: str = "") -> str:
    """Rounded down to the minute. The offset tells the two 02:30s apart in the night that clocks go back."""
    return in_zone(seconds, zone).isoformat(timespec="minutes")


def as_typed(seconds: float, zone: str) -> str:
    """As `as_option`, with the offset only where `parse` needs it."""
    moment = in_zone(seconds, zone)
    is_plain = moment.replace(fold=0).utcoffset() == moment.replace(fold=1).utcoffset()
    return f"{moment:%Y-%m-%dT%H:%M}" if is_plain else as_option(seconds, zone)


def utc_offset(seconds: float, zone: str = "") -> str:
    """Such as +02:00."""
    return as_option(seconds, zone)[len("2027-06-19T17:00") :][: len("+02:00")]


def fixed_zone(utc_offset: str) -> timezone:
    hours, minutes = utc_offset[1:].split(":")
    offset = timedelta(hours=int(hours), minutes=int(minutes))
    return timezone(-offset if utc_offset.startswith("-") else offset)


def as_json(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def _tzinfo(zone: str) -> ZoneInfo | None:
    return ZoneInfo(zone) if zone else None
