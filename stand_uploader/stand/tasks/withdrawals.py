"""Puts each withdrawal into the bucket at once, and keeps trying until it is stored there."""

import sqlite3
from contextlib import suppress

from stand_uploader.errors import Problem, RefusedError, ServerCause, StandCause, UploaderError
from stand_uploader.logs import log
from stand_uploader.protocol import documents, layout
from stand_uploader.protocol.photo import Photo, short_hash
from stand_uploader.s3.upload import Upload
from stand_uploader.stand.core.addresses import Address
from stand_uploader.stand.core.effects import Step
from stand_uploader.stand.core.messages import Withdraw
from stand_uploader.stand.service import Service
from stand_uploader.stand.storage import addresses
from stand_uploader.stand.storage.database import withdrawals
from stand_uploader.stand.storage.database.ledger import Withdrawal
from stand_uploader.threads import Pause, Periodic

FORMAT = 1
TOPIC = "withdrawals"
LONGEST_PAUSE_S = 10
MOST_FAILURES = 3  # in a row, before a stop and `run --once` no longer wait


def attach(service: Service) -> None:
    # Either file may have been damaged and started afresh, and release 0.2.0 had only the records.
    with suppress(sqlite3.Error, OSError):
        service.database.write(withdrawals.restoring(service.ledger, service.database.records))
        recorded = withdrawals.recorded(service.database.records).values()
        service.ledger.add(Withdrawal(photo, is_sent=False) for photo in recorded)
    sender = WithdrawalSender(service)
    service.listeners.append(sender.on_step)
    service.on_rescan.append(sender.rounds.wake)
    service.unfinished.append(sender.is_unfinished)
    sender.rounds.wake()  # so that `run --once` waits for the first round
    sender.rounds.start()


class WithdrawalSender:
    """It finds its work in the ledger, where the attendant's page has put it.

    It also keeps what the engine announces in memory, so that the bucket hears even if no file could be written.
    """

    def __init__(self, service: Service) -> None:
        self._service, self._ledger = service, service.ledger
        self._announced: dict[str, Photo] = {}  # by hash
        self.rounds = Periodic("withdrawals", self._send_all)
        self._failures = 0

    def on_step(self, step: Step) -> None:
        if step.name == "withdrawn" and step.state:
            self._announced[step.state.photo.sha256] = step.state.photo
            self.rounds.wake()

    def is_unfinished(self) -> bool:
        return self.rounds.owes_round or 0 < self._failures < MOST_FAILURES

    def _send_all(self) -> Pause:
        problems = [problem for photo in self._unsent() if (problem := self._send(photo))]
        problems.sort(key=lambda each: each.cause is not StandCause.WITHDRAWAL_REFUSED)  # those that need a person
        self._service.report(TOPIC, next(iter(problems), None))
        self._failures = self._failures + 1 if problems else 0
        delay_s = self._service.settings.retry_delay_s(self._failures) if problems else LONGEST_PAUSE_S
        return Pause(min(delay_s, LONGEST_PAUSE_S))

    def _unsent(self) -> list[Photo]:
        unsent, records = self._announced.copy(), self._service.database.records
        if unsent:
            self._service.database.share_reserve()
        with suppress(sqlite3.Error):
            for each in self._ledger.withdrawals():
                if unsent.pop(each.photo.sha256, None):
                    del self._announced[each.photo.sha256]
            for photo in withdrawals.unsent(self._ledger, records):
                unsent[photo.sha256] = photo
        return list(unsent.values())

    def _send(self, photo: Photo) -> Problem | None:
        """Returns what keeps the withdrawal from the bucket, or from being marked as sent."""
        service = self._service
        book = addresses.load(service.settings)
        photo = book.corrected(photo)
        name = layout.withdrawal_of(photo.stand_id, short_hash(photo.sha256))
        body = documents.encode(FORMAT, {"key": photo.key})
        try:
            service.bucket.put(Upload.of_bytes(photo.bucket, name, body, "application/json", {}))
        except UploaderError as error:
            return _explained(error, photo, is_earlier_address=Address.of(photo) != book.present)
        log.info("withdrawal stored", key=photo.key)
        if not ((record := service.database.records.record(photo.sha256)) and record.withdrawn):
            service.send(Withdraw(photo.sha256))  # the page's process may have died before it told the engine
        try:
            self._ledger.add([Withdrawal(photo, is_sent=True)])
        except OSError as error:
            fix = f"Make room on the disk that holds {service.state.root}."
            return Problem(StandCause.RECORDS, f"A withdrawal cannot be saved: {error.strerror}.", fix)
        return None


def _explained(error: UploaderError, photo: Photo, *, is_earlier_address: bool) -> Problem:
    if is_earlier_address and (isinstance(error, RefusedError) or error.cause is ServerCause.NO_BUCKET):
        text = f"The server turns down a withdrawal for the earlier bucket or stand id of {photo.key}."
        fix = f"Have the office erase that photo. Then run `stand-uploader retry --dismiss {photo.key}`."
    elif error.cause is ServerCause.DENIED:
        text = "The stand's access key may not store withdrawals, so the client could still get a withdrawn photo."
        fix = "Ask the office to run `stand-uploader provision --update`."
    elif isinstance(error, RefusedError):
        text, fix = f"The server refuses a withdrawal. {error}", error.hint
    else:
        return Problem(error.cause, f"A withdrawal waits. {error}", error.hint)
    return Problem(StandCause.WITHDRAWAL_REFUSED, text, fix, (photo.key,))
