"""Which photos a stand offers, by its bookings, the time and the attendant's choice."""

import sqlite3
from contextlib import closing

import pytest

from stand_uploader.protocol.bookings import Booking
from stand_uploader.stand.core.bookings import Calendar, Choice
from stand_uploader.stand.core.model import Moment, Record
from stand_uploader.stand.guests.evening import evening_of
from stand_uploader.stand.storage.database import changes, lookup, schema
from stand_uploader.stand.storage.database.gallery import Gallery
from stand_uploader.stand.storage.state_dir import StateDir
from tests.support.office import photo_of

HOUR, BOOTED_AT = 3600, 1.8e9
HOURS = {"last-week": (-170, -165), "smith": (10, 14), "jones": (18, 22)}  # since the stand was switched on
BOOKINGS = tuple(
    Booking(event=event, starts_at=BOOTED_AT + start * HOUR, ends_at=BOOTED_AT + end * HOUR)
    for event, (start, end) in HOURS.items()
)


def offered(folder, photos, now, chosen=None, *, knows_time=True):
    """`photos` are an event and an hour each; a negative hour lies in an earlier boot. Gives the hours."""
    with closing(sqlite3.connect((state := StateDir(folder)).records)) as records, records:
        schema.migrate(records)
        for event, hour in photos:
            photo = photo_of(str(hour).encode(), event=event)
            record = Record(photo, arrived=Moment("this" if hour >= 0 else "earlier", abs(hour) * HOUR))
            records.execute(changes.ADD_PHOTO, (hour, photo.key, *schema.row_of(record)))
            records.execute(changes.ADD_FILE, (hour, photo.sha256, b"", b"", "", hour, None, False, None))
    choice = chosen and Choice(chosen[0], "this", chosen[1] * HOUR)
    evening = evening_of(
        state, Calendar(BOOKINGS, choice, {"this": BOOTED_AT} if knows_time else {}), "this", now * HOUR, ""
    )
    listed = [view.seen_at for view in Gallery(state, evening).batch(99).photos]
    assert listed == [view.seen_at for view in lookup.views(state, "TRUE", 99) if evening.offers(view)]
    return sorted(listed)


DAY = [("last-week", -1), ("unsorted", -2), ("unsorted", 9), ("smith", 11), ("unsorted", 14.1)]


@pytest.mark.parametrize(
    ("later", "now", "chosen", "hours"),
    [
        ([], 15, None, [11, 14.1]),
        ([("smith", 15.5)], 16, ("smith", 15), [11, 14.1, 15.5]),
        ([], 18.1, None, []),
        ([("jones", 17.5)], 17.6, ("jones", 17), [17.5]),
        ([("last-week", 15.5)], 16, ("last-week", 15), [15.5]),
        ([("jones", 19), ("smith", 21)], 21.5, ("smith", 20), [21]),
        ([("jones", 19), ("smith", 21)], 21.5, None, [19]),
        ([("jones", 19), ("unsorted", 23)], 33.9, None, [19, 23]),
        ([("jones", 19), ("unsorted", 22.01), ("unsorted", 34)], 34.1, None, [34]),
    ],
    ids=["ended", "run late", "next begun", "early", "last week", "back", "undone", "12 hours", "after 12 hours"],
)
def test_the_evening_s_photos_stay_and_an_earlier_client_s_never_show(tmp_path, later, now, chosen, hours):
    assert offered(tmp_path, DAY + later, now, chosen) == hours


@pytest.mark.parametrize(
    ("photos", "chosen", "hours"),
    [
        ([("unsorted", 1)], None, [1]),
        ([("unsorted", 1), ("smith", 3)], ("smith", 2), [1, 3]),
        ([("unsorted", 1), ("smith", 2), ("jones", 4)], ("jones", 3), [4]),
        ([("smith", 1), ("jones", 2), ("smith", 4)], ("smith", 3), [4]),
        ([("unsorted", 1), ("smith", 2), ("unsorted", 4)], None, [4]),
    ],
)
def test_a_stand_that_cannot_tell_the_time_goes_by_its_photos(tmp_path, photos, chosen, hours):
    assert offered(tmp_path, [("smith", -1), ("unsorted", -2), *photos], 5, chosen, knows_time=False) == hours
