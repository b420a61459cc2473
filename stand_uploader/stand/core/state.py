"""What the engine holds of one photo. lifecycle.py has the rules that change it.

A photo is its bytes, not its file's name. Several files may bring the same photo. When a camera uses a name again, the
new bytes are a new photo, and the earlier one goes on from its safety copy. With no copy, it fails as lost.

Three things advance side by side, so that a guest's preview never waits for the disk:

- The photo has a `Phase`. TRANSITIONS lists every way between them.
- Its jobs (check, render, preview, original) go from `todo` to `running`, and back to `todo` if they fail. When a job's
  input changes while it runs, as by a rename or a move, the job is put in `todo` as well. Its result is then ignored.
- Each of its files has a `Stage`, from the writing of its safety copy to its move into processed/ or failed/.

Only the `Record` and the unfinished files outlive a crash. `saved` is the record that the database has, and `saving`
the one on its way there. Three rules make a crash harmless at any moment:

1. A file is recorded only after its safety copy is flushed, so the records never promise bytes that are not there.
2. A file is moved only after its outcome is recorded, and its safety copy is deleted only after the move is recorded.
3. While a record has its `arrival`, later news of the bookings or the time may change the photo's event. So an upload
   takes the arrival away, and is `held_back` until no record on the disk has one. Otherwise a restart could send the
   photo to a second event. While the stand is online, the render already takes the arrival away, so that the next few
   photos share one flush. If nothing is stored after all, the record gets `unsent_arrival` back.
"""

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


TRANSITIONS: dict[tuple[Phase, Phase], str] = {
    (Phase.WAITING, Phase.UPLOADING): "its turn comes",
    (Phase.WAITING, Phase.CHECKING): "its turn comes, and it was stored before",
    (Phase.CHECKING, Phase.STORED): "the bucket still has it",
    (Phase.CHECKING, Phase.UPLOADING): "the bucket does not confirm it",
    (Phase.CHECKING, Phase.FAILED): "refused or lost",
    (Phase.UPLOADING, Phase.STORED): "both objects are proven",
    (Phase.UPLOADING, Phase.FAILED): "refused, lost, or no preview",
    (Phase.STORED, Phase.WAITING): "another file has the same bytes",
    (Phase.FAILED, Phase.WAITING): "sent again",
    **{(phase, Phase.WITHDRAWN): "withdrawn" for phase in Phase if phase not in (Phase.WITHDRAWN, Phase.ERASED)},
    **{(phase, Phase.ERASED): "erased" for phase in Phase if phase is not Phase.ERASED},
}


class Stage(Enum):
    """How far one of the photo's files is."""

    COPYING = auto()  # the reader is writing its safety copy
    UNSAVED = auto()  # the file, or its outcome, is not recorded yet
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
    is_gone: bool = False  # the last try to move it found it deleted or overwritten
    cannot_move: bool = False  # `status` shows why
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
    # Jobs.
    todo: frozenset[Job] = NO_JOBS
    running: frozenset[Job] = NO_JOBS
    resting: frozenset[Job] = NO_JOBS  # in `todo`, and waiting out a delay
    held_back: frozenset[Job] = NO_JOBS  # in `running`, and waiting for the destination to be saved as final
    begun: bool = False  # its original has set off, so a drain finishes it
    unsent_arrival: Arrival | None = None  # the record's own, kept to be put back; None once the bucket may have a part
    # Pictures in memory.
    data: bytes | None = None  # the original, only until the safety copy is written
    preview: bytes | None = None
    no_preview: BadFileError | None = None  # why none can be made
    copied_at: float | None = None  # a safety copy that was just written is uploaded without checking its hash
    # What has happened so far. Times are monotonic.
    fresh: bool = False  # it has just come from the camera, and a guest may be waiting
    noticed: float = 0
    failures: int = 0  # of jobs, in this phase
    failed_at: float = 0
    losses: int = 0  # failures in which neither a file nor a safety copy held the photo
    sent_at: float = 0  # when an upload last showed life
    reached_bytes: int = 0  # the furthest that the original has got
    stage_ms: dict[str, float] = {}  # noqa: RUF012 - replaced, never changed

    @property
    def photo(self) -> Photo:
        return self.record.photo

    @property
    def sources(self) -> list[SourceFile]:
        return [file.source for file in self.files]

    @property
    def is_resend(self) -> bool:
        """Whether it is being sent again from failed/. The records do not list such a file, so it stays in memory."""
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
        """No worker is busy with the photo and the database has all of it, so it need not stay in memory."""
        are_files_still = all(file.stage in (Stage.SAVED, Stage.HELD) for file in self.files)
        return self.is_saved and not self.running and are_files_still
