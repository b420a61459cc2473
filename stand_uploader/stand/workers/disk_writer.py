"""Reads and writes the database, and flushes safety copies. One flush serves a whole batch."""

from stand_uploader import disk
from stand_uploader.settings import Settings
from stand_uploader.stand.core.effects import DeleteCopy, Load, Save, SaveAddresses, SaveCalendar
from stand_uploader.stand.core.messages import Loaded, Saved
from stand_uploader.stand.core.state import PhotoState, Stage
from stand_uploader.stand.storage import addresses, calendar
from stand_uploader.stand.storage.copies import Copies
from stand_uploader.stand.storage.database.changes import saving
from stand_uploader.stand.storage.database.writer import Database
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.stand.workers import Send
from stand_uploader.threads import BatchWorker, Liveness, Pool

Write = Save | DeleteCopy | SaveCalendar | SaveAddresses


class DiskWriter:
    def __init__(self, settings: Settings, database: Database, send: Send) -> None:
        self._folders, self._database, self._send = settings.folders, database, send
        self._state_dir = StateDir(settings.state_dir)
        self._copies = Copies(self._state_dir.copies)
        self._flush = disk.Flusher()
        self.loader = Pool("loader", 1, self._load, limit_s=300)  # its own thread never waits for a flush
        self.writer = BatchWorker("disk writer", self._write, limit_s=300)

    def put(self, write: Write, *, may_wait: bool) -> None:
        """With `may_wait`, a save that holds up no guest and no upload waits a moment, to share a flush with others."""
        is_backlog = isinstance(write, Save) and not _is_awaited(write.state)
        self.writer.put(write, is_urgent=not (may_wait and is_backlog))

    def _load(self, load: Load, _liveness: Liveness) -> None:
        records, sha256 = self._database.records, load.sha256
        record = records.record(sha256)
        sources = records.unfinished_files(sha256, self._folders) if record else []
        self._send(Loaded(sha256, record, sources, records.is_erased(sha256)))

    def _write(self, batch: list[Write], _liveness: Liveness) -> None:
        latest = {type(write): write for write in batch}  # each calendar or address book replaces the one before
        for write in batch:
            if isinstance(write, DeleteCopy):
                self._copies.delete(write.copy_id)
            elif isinstance(write, SaveCalendar) and write is latest[SaveCalendar]:
                calendar.save(self._state_dir, write.calendar)
            elif isinstance(write, SaveAddresses) and write is latest[SaveAddresses]:
                addresses.save(self._state_dir, write.addresses)
        states = [write.state for write in batch if isinstance(write, Save)]
        files = [(file, state.record) for state in states for file in state.files]
        if new := [(file.new_copy, record, file.source) for file, record in files if file.new_copy]:
            self._copies.commit(new, self._flush)
        self._database.write(change for state in states for change in saving(state))
        for file, _ in files:
            if file.stage is Stage.FINISHING:
                self._copies.delete(file.source.id)
        for state in states:
            self._send(Saved(state.photo.sha256))


def _is_awaited(state: PhotoState) -> bool:
    makes_event_final = state.saved and state.saved.arrival and not state.record.arrival
    return bool(state.fresh or state.held_back or makes_event_final)
