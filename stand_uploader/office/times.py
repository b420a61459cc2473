"""Times as the office types and reads them: in this computer's zone."""

from datetime import UTC, datetime

from stand_uploader.protocol.bookings import LAST_SECOND


def parse(text: str) -> float:
    """Unix time. Raises ValueError with what it wants."""
    try:
        seconds = datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        seconds = -1
    if not 0 <= seconds < LAST_SECOND:
        raise ValueError("must be a time such as 2027-06-19T17:00 or 2027-06-19T17:00+02:00, from 1970 to 2241")
    return seconds


def local(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}"


def span(start: float, end: float) -> str:
    return f"{local(start)} to {local(end)}"


def as_option(seconds: float) -> str:
    """Rounded down to the minute. The offset tells the two 02:30s apart in the night that clocks go back."""
    return datetime.fromtimestamp(seconds, UTC).astimezone().isoformat(timespec="minutes")


def utc_offset(seconds: float) -> str:
    """Such as +02:00."""
    return as_option(seconds)[len("2027-06-19T17:00") :][: len("+02:00")]


def as_json(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
