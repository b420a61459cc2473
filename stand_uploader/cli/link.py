"""`link`: a photo's address for a guest. Standard output gets the address alone, unless it is a terminal."""

import os
import sqlite3
import sys
import time
from argparse import Namespace
from contextlib import closing, suppress
from functools import partial

from stand_uploader.errors import UploaderError
from stand_uploader.s3.client import Bucket
from stand_uploader.settings import Settings, Source, WrongSettings
from stand_uploader.stand.guests import access
from stand_uploader.stand.guests.access import Access
from stand_uploader.stand.guests.checking import check_access
from stand_uploader.stand.guests.finding import LOOK_AGAIN_S, USUAL_WAIT_S, find
from stand_uploader.stand.guests.links import Links, qr_code
from stand_uploader.stand.guests.publisher import Publisher
from stand_uploader.stand.status.events import events_of
from stand_uploader.stand.storage import bookings, runtime_status
from stand_uploader.stand.storage.database.guests import GuestRecords
from stand_uploader.stand.storage.database.lookup import PhotoView
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.owner import become_owner
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.text import printable
from stand_uploader.threads import pause, within

WHITE_ON_BLACK, PLAIN = "\x1b[97;40m", "\x1b[0m"  # or a light terminal would show a negative
NOT_ONLINE = "The photo is not online yet. The link will work once it is."
ANSWER_S = 5


def main(arguments: Namespace, source: Source) -> int:
    settings, name = source.stand(), arguments.name
    if name == "":  # most likely a script's empty variable, and the newest photo may be another guest's
        raise WrongSettings(["NAME: must be a file name or a key; leave it out for the newest photo"])
    state, bucket = StateDir(settings.state_dir), Bucket(settings.store)
    if name and "/" in name and os.path.isdir(os.path.dirname(name)):
        name = os.path.realpath(name)  # as the records spell it
    become_owner(state.root)
    service = runtime_status.read(state)
    event = events_of(settings, service.event).event
    found = find(settings, name, event=event, wait_s=USUAL_WAIT_S if service.running else 0)

    checked = None if service.link == "down" else _check(settings, bucket, found)
    links = Links(settings, bucket)
    link = links.show(found, known=checked)
    if link.is_page and checked and not service.running:
        _publish(settings, bucket, found)
    elif link.is_page and checked and found.is_online:
        deadline = time.monotonic() + USUAL_WAIT_S
        while not links.is_ready(found) and time.monotonic() < deadline:
            pause(LOOK_AGAIN_S)

    if sys.stdout.isatty():
        print(end=WHITE_ON_BLACK)
        qr_code(link.url).terminal(compact=True)
        print(f"{PLAIN}{printable(found.name)}, photo {found.code}")
    print(link.url)
    if not links.is_ready(found):
        print(f"Warning: {NOT_ONLINE}", file=sys.stderr)
    return 0


def _check(settings: Settings, bucket: Bucket, found: PhotoView) -> Access | None:
    """What opens now, or None if the server does not say in time."""
    stored = found.photo if found.is_online and found.photo.bucket == settings.store.bucket else None
    try:
        checked = within(ANSWER_S, partial(check_access, settings, bucket, stored), about=bucket)
    except UploaderError:
        return None
    except TimeoutError:
        has_answered = bucket.clock.skew_s is not None
        return access.remembered(settings).after_silence() if settings.guest_base_url and has_answered else None
    access.remember(settings, checked)
    return checked


def _publish(settings: Settings, bucket: Bucket, found: PhotoView) -> None:
    """Whatever is left undone, the service does at its next start."""
    state = StateDir(settings.state_dir)
    with (
        suppress(UploaderError, sqlite3.Error),
        closing(GuestRecords.open(state, write=True)) as guests,
        closing(Records.open(state.records)) as records,
    ):
        if page := guests.page_of(found.photo):
            Publisher(settings, bucket, guests, lambda: records).publish_one(page, bookings.load(state) or (), {})
