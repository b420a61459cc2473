"""The status in words for someone who has never seen a terminal."""

import re
from typing import NamedTuple

from stand_uploader.status import Status
from stand_uploader.text import count, duration
from stand_uploader.web.verdicts import SILENT

SETTING_OR_COMMAND = re.compile(r"[A-Z]_[A-Z]|`|sudo")
LINKS = {"up": "Connected", "down": "No connection", "refused": "Refused", "unknown": "Not tried yet"}
STATES = {"waiting": "Waiting", "online": "Sending", "stored": "Stored", "refused": "Refused", "failed": "Failed"}


class Fact(NamedTuple):
    label: str
    value: str
    note: str = ""
    is_bad: bool = False


def reason(status: Status) -> str:
    """The verdict without its first words, which the page sets larger."""
    rest = re.split(r"[:.] ", status.verdict, maxsplit=1)[1]
    return rest if status.running else SILENT.text


def instruction(status: Status) -> str:
    """Advice that needs a terminal is for the office. The page shows it further down."""
    if not status.running:
        return SILENT.fix
    if not SETTING_OR_COMMAND.search(status.instruction):
        return status.instruction
    if status.link == "down":
        return "Check the Wi-Fi or the cable. If this stays red, call the office."
    return "Call the office, and read them the lines below."


def facts(status: Status) -> list[Fact]:
    waiting_note = ""
    if status.seconds_left:
        waiting_note = f"about {duration(status.seconds_left)} left"
    elif status.oldest_waiting_s and status.oldest_waiting_s >= 2:
        waiting_note = f"for {duration(status.oldest_waiting_s)}"
    free = "Unknown" if status.disk_free_bytes is None else f"{status.disk_free_bytes / 1e9:,.1f} GB"
    return [
        Fact("Event", status.event or "None set", f"stand {status.stand_id}"),
        Fact("Server", LINKS[status.link] if status.running else "Unknown", is_bad=status.link in ("down", "refused")),
        Fact("Waiting", count(status.waiting, "photo") if status.waiting else "None", waiting_note),
        Fact("Stored", count(status.stored_this_event, "photo")),
        Fact("Free disk", free),
    ]
