"""Finds a photo on this stand and gives its link, whether or not the service is running."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from stand_uploader.errors import UploaderError
from stand_uploader.s3.client import Bucket
from stand_uploader.settings import Settings
from stand_uploader.stand.guests import access
from stand_uploader.stand.guests.access import Access
from stand_uploader.stand.guests.checking import check_access
from stand_uploader.stand.guests.evening import tonight
from stand_uploader.stand.guests.finding import LOOK_AGAIN_S, USUAL_WAIT_S, find
from stand_uploader.stand.guests.guest_links import Links
from stand_uploader.stand.guests.publisher import Publisher
from stand_uploader.stand.storage import calendar, order_log, runtime_status
from stand_uploader.stand.storage.database.guests import GuestRecords
from stand_uploader.stand.storage.database.lookup import PhotoView
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.state_dir import StateDir, become_owner
from stand_uploader.stand.tasks.instruction_reader import InstructionReader
from stand_uploader.threads import pause, within

ANSWER_S = 5


class PhotoLink(NamedTuple):
    url: str
    name: str
    number: str
    is_online: bool  # the link opens the photo already


def link_for(settings: Settings, name: str | None) -> PhotoLink:
    """With no name, the newest photo's. Raises UploaderError."""
    state, bucket = StateDir(settings.state_dir), Bucket(settings.store)
    if name and "/" in name and os.path.isdir(os.path.dirname(name)):
        name = os.path.realpath(name)  # as the records spell it
    become_owner(state.root)
    service = runtime_status.read(state)
    evening = tonight(settings, service.event)
    found = find(settings, name, evening=evening, wait_s=USUAL_WAIT_S if service.running else 0)

    checked = None if service.link == "down" else _check(settings, bucket, found)
    links = Links(settings, bucket)
    link = links.show(found, known=checked)
    if link.is_page and checked and not service.running:
        _publish(settings, bucket, found)
    elif link.is_page and checked and found.is_online:
        deadline = time.monotonic() + USUAL_WAIT_S
        while not links.is_ready(found) and time.monotonic() < deadline:
            pause(LOOK_AGAIN_S)
    return PhotoLink(link.url, found.name, found.code, links.is_ready(found))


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
    """Whatever is left undone here, the service does at its next start."""
    state = StateDir(settings.state_dir)
    with (
        suppress(UploaderError, sqlite3.Error),
        closing(GuestRecords.open(state, write=True)) as guests,
        closing(Records.open(state.records)) as records,
    ):
        if (page := guests.page_of(found.photo)) and not _has_news_from_office(settings, bucket, records):
            booked = calendar.load(state).bookings or ()
            Publisher(settings, bucket, guests, lambda: records, lambda _: None).publish_one(page, booked, {})


def _has_news_from_office(settings: Settings, bucket: Bucket, records: Records) -> bool:
    """Only the service can follow an instruction, and it may erase this very photo or close its originals."""
    if settings.heartbeat_s is None or not (instruction := InstructionReader(bucket, settings.stand_id).instruction()):
        return False
    state = StateDir(settings.state_dir)
    followed = order_log.load(state, records).under(instruction.log_id).done
    return followed < instruction.last_order or instruction.bookings not in (None, calendar.load(state).bookings)
