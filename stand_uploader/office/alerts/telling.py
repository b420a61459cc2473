"""Tells of each concern once, and once more when it is over.

What has been told is noted in the bucket, so that a restart repeats nothing, even with an empty disk. The note is
written just before a message leaves, and taken back if no service takes the message.
"""

import math
import threading
import time
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct

from stand_uploader.errors import UploaderError
from stand_uploader.logs import log
from stand_uploader.office import concerns, keeping, reading
from stand_uploader.office.alerts.sender import Sender, not_sent
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.concerns import Concern, Kind
from stand_uploader.protocol import layout

RECORD = f"{layout.OFFICE}alerts.json"
RETRY_S = 20  # doubled with each failure
LONGEST_RETRY_S = 900


class Record(Struct, kw_only=True):
    format: Literal[1] = 1
    told: dict[str, Concern]  # by their keys


class Alerts:
    def __init__(self, office: BackOffice) -> None:
        self._office = office
        self._told: dict[str, Concern] | None = None
        self._failure: UploaderError | None = None
        self._retry_at, self._retry_s = -math.inf, RETRY_S
        self.sending = threading.Lock()  # held from the note to the answer

    def tell(self) -> None:
        """Raises UploaderError for as long as the last message did not reach every service."""
        if self._office.settings.office_notify and time.monotonic() >= self._retry_at:
            if self._told is None:
                self._told = self._read()
            if self._changes(self._told):
                self._tell_changes()
        self._note_warnings()
        if self._failure:
            raise self._failure

    def send_test(self) -> None:
        """Raises UploaderError."""
        with Sender(self._office.settings) as sender:
            failed = sender.send("A test from the office", "Alerts about your stands will arrive like this one.", "/")
        if failed:
            raise not_sent(failed)
        self._failure, self._retry_at = None, -math.inf

    def _tell_changes(self) -> None:
        # An idle office reads only a few heartbeats a round, and an old one could cause a false alarm.
        reading.catch_up(self._office)
        reading.read_due_events(self._office)
        concerns.read_backup(self._office)
        self._told = self._read()
        if not (changes := self._changes(self._told)):
            return
        with Sender(self._office.settings) as sender:
            for concern in changes:
                with self.sending:
                    failed = self._tell_one(sender, concern, self._told)
                self._failure = not_sent(failed) if failed else None
                if failed == sender.services:
                    self._retry_at = time.monotonic() + self._retry_s
                    self._retry_s = min(2 * self._retry_s, LONGEST_RETRY_S)
                    return
        self._retry_s = RETRY_S

    def _tell_one(self, sender: Sender, concern: Concern, before: dict[str, Concern]) -> list[str]:
        if is_over := concern.key in before:
            self._write({key: each for key, each in before.items() if key != concern.key})
            message = self._words_for_the_end(concern)
        else:
            self._write(before | {concern.key: concern})
            message = concern.title, concern.text
        if not message:
            return []
        if (failed := sender.send(*message, concern.path)) == sender.services:
            self._write(before)
        else:
            log.info("alert sent", about=concern.key, is_over=is_over)
        return failed

    def _words_for_the_end(self, concern: Concern) -> tuple[str, str] | None:
        if concern.kind is Kind.ALL_IN:
            return None
        if concern.kind is Kind.TO_BE_ERASED:
            event = concern.subject.rpartition(" ")[0]
            if event in self._office.schedule.erased_at and event not in keeping.terms(self._office):
                return f"The photos of {concerns.title_of(self._office, event)} are erased", "Their time was up."
        return f"Over: {concern.title}", "This no longer needs you."

    def _changes(self, told: dict[str, Concern]) -> list[Concern]:
        """Those that are over, then the new ones. An unfinished erasure is left to the first page."""
        office = self._office
        present = {each.key: each for each in concerns.current(office) if each.kind is not Kind.UNCONFIRMED}
        recent = {
            name for name, each in office.schedule.events.items() if concerns.is_recent(each.booking, office.now())
        }
        # A straggler after "all are in" is no reason to say so again.
        lasting = {
            *present,
            *(key for key, each in told.items() if each.kind is Kind.ALL_IN and each.subject in recent),
        }
        over = [each for key, each in told.items() if key not in lasting]
        return over + [each for key, each in present.items() if key not in told]

    def _note_warnings(self) -> None:
        """An event's last week begins once its warning is sent. With no OFFICE_NOTIFY, the first page warns."""
        office = self._office
        for term in keeping.terms(office).values():
            if term.is_near(office.now()) and not term.warned_at:
                is_told = concerns.of_term(office, term).key in (self._told or ())
                if is_told or not office.settings.office_notify:
                    keeping.note_warning(office, term)

    def _read(self) -> dict[str, Concern]:
        """A damaged record costs a repeat of the present alerts."""
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(self._office.objects.get(RECORD) or b"", type=Record).told
        return {}

    def _write(self, told: dict[str, Concern]) -> None:
        self._office.objects.put(RECORD, msgspec.json.encode(Record(told=told)), "application/json")
        self._told = told
