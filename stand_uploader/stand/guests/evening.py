"""The one rule for which photos the stand's pages and `link NAME` offer: this evening's, and no earlier client's.

By the dates, the evening is a booking's from its start until the next one begins, and for 12 hours after its end at
most. All of that booking's photos are offered, unless the attendant has chosen another event.

Any other photo is offered only if it arrived since the stand was switched on, in the last 12 hours, and since the
last photo of another client. That covers unsorted photos, and those of an event that the attendant has chosen.
"""

from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.layout import UNSORTED
from stand_uploader.settings import Settings
from stand_uploader.stand.core.bookings import Calendar
from stand_uploader.stand.storage import calendar
from stand_uploader.stand.storage.database import lookup
from stand_uploader.stand.storage.database.lookup import Evening
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.uptime import uptime_s

EVENING_S = 12 * 3600


def tonight(settings: Settings, running_with: str | None = None) -> Evening:
    """By what the service has saved. `running_with` is its EVENT, since an edited one counts only after a restart."""
    state = StateDir(settings.state_dir)
    unless_booked = settings.layout.event if running_with is None else running_with
    return evening_of(state, calendar.load(state), calendar.boot_id(), uptime_s(), unless_booked)


def evening_of(state: StateDir, known: Calendar, boot_id: str, now_s: float, unless_booked: str) -> Evening:
    """`now_s` is the uptime. `unless_booked` is the event of a stand that has never been booked."""
    if known.bookings is None and unless_booked != UNSORTED:
        return Evening(unless_booked, is_whole=True)
    now, since_s = known.time_of(boot_id, now_s), max(now_s - EVENING_S, 0)
    # `by_dates` is the booking whose evening it is, whatever the attendant has chosen.
    by_dates = None if now is None else _latest_begun(known, now)
    if by_dates and now is not None:
        since_s = max(since_s, now_s - (now - by_dates.starts_at))
    client = known.present(boot_id, now_s) or by_dates
    if client and client == by_dates:
        return Evening(client.event, is_whole=True, boot_id=boot_id, unsorted_since_s=since_s)

    # The attendant has chosen another event, or no booking is near.
    event = client.event if client else UNSORTED
    last_of_another_s = lookup.last_arrival_of_another(state, event, boot_id, since_s)
    client_since_s = since_s if last_of_another_s is None else last_of_another_s
    if client and known.choice and now is not None and client.ends_at <= now:
        client_since_s = max(client_since_s, known.choice.uptime_s)  # its booking is over, so hide its old photos
    # Unsorted photos that follow another client's may be of that client's last guests.
    unsorted_since_s = since_s if last_of_another_s is None else None
    return Evening(event, boot_id=boot_id, since_s=client_since_s, unsorted_since_s=unsorted_since_s)


def _latest_begun(known: Calendar, now: float) -> Booking | None:
    begun = (each for each in known.bookings or () if each.starts_at <= now < each.ends_at + EVENING_S)
    return max(begun, key=lambda each: (each.covers(now), each.starts_at), default=None)
