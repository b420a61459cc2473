"""What the engine holds of one photo. lifecycle.py has the rules that change it."""

from enum import Enum, auto
from typing import NamedTuple

from stand_uploader.errors import BadFileError, FileCause, UploaderError
from stand_uploader.protocol.photo import Photo
from stand_uploader.stand.core.bookings import Arrival
from stand_uploader.stand.core.messages import Job
from stand_uploader.stand.core.model import FileStat, Record, SourceFile

NO_JOBS = frozenset[Job]()


class Phase(Enum):
    WAITING = auto()
    CHECKING = auto()
    UPLOADING = auto()
    STORED = auto()
    FAILED = auto()
    WITHDRAWN = auto()
    ERASED = auto()


class Stage(Enum):
    """How far one of the photo's files is. Files advance beside the uploads."""

    COPYING = auto()  # the reader is writing its safety copy
    UNSAVED = auto()
    SAVING = auto()  # the copy is being flushed, and then the record
    SAVED = auto()
    MOVING = auto()
    HELD = auto()  # it cannot be moved yet
    MOVED = auto()
    FINISHING = auto()  # the move is being recorded, and then the copy deleted


class FileState(NamedTuple):
    source: SourceFile
    stage: Stage
    new_copy: str | None = None  # the id under which a reader wrote a copy that is not flushed yet
    good_stat: FileStat | None = None  # the stat with which the file is known to hold the photo
    changed_at: float = 0  # when its last change was noticed
    is_gone: bool = False
    cannot_move: bool = False
    repeat: bool = False  # the photo was stored before this file came
    proven_at: float | None = None  # by the server's clock
    failure: UploaderError | None = None
    place: str | None = None  # where it was moved to

    @property
    def has_outcome(self) -> bool:
        return self.proven_at is not None or self.failure is not None

    @property
    def is_erased(self) -> bool:
        return self.failure is not None and self.failure.cause is FileCause.ERASED


class PhotoState(NamedTuple):
    record: Record
    phase: Phase = Phase.WAITING
    files: tuple[FileState, ...] = ()
    # The database.
    saved: Record | None = None
    saving: Record | None = None
    # Jobs. One that is in `todo` while it runs is to be done again, and its result does not count.
    todo: frozenset[Job] = NO_JOBS
    running: frozenset[Job] = NO_JOBS
    resting: frozenset[Job] = NO_JOBS  # in `todo`, and waiting out a delay
    held_back: frozenset[Job] = NO_JOBS  # in `running`, and waiting for the destination to be saved as final
    begun: bool = False  # its original has set off, so a drain finishes it
    # The record loses its arrival while an upload runs. It gets this back if nothing can have reached the server.
    unsent_arrival: Arrival | None = None
    # Bytes.
    data: bytes | None = None  # only until the safety copy is written
    preview: bytes | None = None
    no_preview: BadFileError | None = None
    copied_at: float | None = None  # a copy that was just written needs no second hash
    # What has happened so far.
    fresh: bool = False
    noticed: float = 0
    failures: int = 0
    failed_at: float = 0
    losses: int = 0
    sent_at: float = 0
    reached_bytes: int = 0
    stage_ms: dict[str, float] = {}  # noqa: RUF012 - replaced, never changed

    @property
    def photo(self) -> Photo:
        return self.record.photo

    @property
    def sources(self) -> list[SourceFile]:
        return [file.source for file in self.files]

    @property
    def is_resend(self) -> bool:
        """Such a photo cannot be parked, since only its reason file stands for it."""
        return any(file.source.failed_at for file in self.files)

    @property
    def ready_jobs(self) -> frozenset[Job]:
        ready = self.todo - self.running - self.resting
        if Job.PREVIEW in self.resting:
            ready -= {Job.RENDER}
        return ready if self.preview else ready - {Job.PREVIEW}

    @property
    def is_destination_final(self) -> bool:
        """No record on the disk, or on its way there, could send the photo anywhere else after a crash."""
        return not any(each and (each.arrival or each.photo != self.photo) for each in (self.saved, self.saving))

    @property
    def is_saved(self) -> bool:
        """The database has the record as it is now, or there is nothing to record."""
        return not self.saving and (self.saved == self.record or not (self.saved or self.files))

    @property
    def is_at_rest(self) -> bool:
        """No worker has anything of it, and the database has it all."""
        are_files_still = all(file.stage in (Stage.SAVED, Stage.HELD) for file in self.files)
        return self.is_saved and not self.running and are_files_still
