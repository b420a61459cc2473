"""Carries out the office's orders on the stand: moves in the records, and erasures on the disks too."""

import os
import threading
from collections.abc import Callable

from stand_uploader.errors import Problem, StandCause
from stand_uploader.logs import log
from stand_uploader.protocol.orders import EraseOrder, MoveOrder, Order
from stand_uploader.protocol.photo import SHORT_HASH
from stand_uploader.stand.core.messages import OrderRead
from stand_uploader.stand.ingest import mounts
from stand_uploader.stand.service import Service
from stand_uploader.stand.storage import erasure, order_log
from stand_uploader.stand.storage.copies import Copies
from stand_uploader.stand.storage.database import erasures as sql
from stand_uploader.text import MOST_NAMED, count, printable
from stand_uploader.threads import UNTIL_WOKEN, Pause, Periodic, pause

TOPIC = "erasure"
LOOK_AGAIN_S, MOST_LOOKS = 0.1, 50


class OrderFollower:
    """The engine gets an order at once, so that nothing erased is sent. The order is done when the files are gone.

    Files are deleted on a thread of their own, since a disk may hang. After a restart, orders that
    were not done are fetched and applied again.
    """

    def __init__(self, service: Service) -> None:
        self._service, self._database = service, service.database
        self._lock = threading.Lock()
        self.done = self._applied = order_log.load(service.state, service.database.records)
        self._to_delete: dict[str, int] = {}  # the size of each erased photo whose files may still be there
        self._eraser = Periodic("eraser", self._finish)
        self.on_done: Callable[[], None] = lambda: None
        service.unfinished.append(lambda: not service.draining and self._eraser.owes_round)

    def last_applied(self, log_id: str) -> int:
        with self._lock:
            self._applied = self._applied.under(log_id)
            return self._applied.done

    def apply(self, order: Order, *, counts_as_done: bool) -> None:
        with self._lock:
            short = set(filter(SHORT_HASH.fullmatch, order.photos))
            hashes = set(order.photos) - short | sql.full_hashes(self._database.records, short)
            if isinstance(order, MoveOrder):
                log.info("photos moved by the office", photos=len(hashes), event_name=order.target)
            else:
                self._note_erasure(order, hashes)
            self._service.send(OrderRead(order, frozenset(hashes)))
            self._service.wait_until_orders_are_saved()
            done, erased = self._applied.done + counts_as_done, sql.count_erased(self._database.records)
            self._applied = self._applied._replace(done=done, erased=erased)

    def finish_soon(self) -> None:
        if self._applied != self.done:
            self._eraser.wake()
            self._eraser.start()

    def _note_erasure(self, order: EraseOrder, hashes: set[str]) -> None:
        records = self._database.records
        self._database.write(sql.erasing(hashes))  # also those not on record, in case their bytes turn up later
        self._to_delete |= {sha256: order.photos.get(sha256, 0) for sha256 in hashes} | sql.sizes(records, hashes)

    def _finish(self) -> Pause:
        """If a file is left, the next heartbeat asks for another round."""
        with self._lock:
            applied, sizes = self._applied, dict(self._to_delete)
        try:
            if applied == self.done or (sizes and not self._delete(sizes)):
                return UNTIL_WOKEN
            order_log.save(self._service.state, applied)
        except OSError as error:
            self._report(f"The office's orders cannot be carried out: {printable(error)}.", "Check the stand's disks.")
            return UNTIL_WOKEN
        with self._lock:
            self.done = applied
            self._to_delete = {sha256: size for sha256, size in self._to_delete.items() if sha256 not in sizes}
        self._service.clear(TOPIC)
        self.on_done()
        return UNTIL_WOKEN

    def _delete(self, sizes: dict[str, int]) -> bool:
        """Says whether every file is gone."""
        settings, state = self._service.settings, self._service.state
        for folder in settings.folders:
            if not folder.keep:
                mounts.require_disks(folder, state)
        is_engine_done = self._wait_for_engine(sizes)
        recorded = [place for _, _, place in sql.files_of(self._database.records, sizes) if place]
        if left := erasure.delete_files(settings, sizes, recorded):
            text = (
                f"Erased photos are still on this stand, in {count(len(left), 'file')}, such as {printable(left[0])}."
            )
            self._report(text, "Delete them by hand.", *left)
        elif is_engine_done:
            log.info("erased photos deleted", photos=len(sizes))
        return is_engine_done and not left

    def _wait_for_engine(self, sizes: dict[str, int]) -> bool:
        """The engine deletes the sources and safety copies of photos that were still waiting."""
        copies = Copies(self._service.state.copies)
        for _ in range(MOST_LOOKS):
            files = sql.files_of(self._database.records, sizes)
            if all(is_done and not os.path.exists(copies.path(source_id)) for source_id, is_done, _ in files):
                return True
            pause(LOOK_AGAIN_S)
        return False

    def _report(self, text: str, fix: str, *names: str) -> None:
        self._service.report(TOPIC, Problem(StandCause.CANNOT_OBEY, text, fix, names[:MOST_NAMED]))
