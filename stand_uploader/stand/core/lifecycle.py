"""A photo's life, as a pure function: a state and a message in, a state and effects out.

TRANSITIONS has every phase and every way between them. Within a phase the safety copy, the preview and the
original advance side by side. The order of the durable steps is in `_advance`.

A photo is its bytes, not its file's name. When a camera uses a name again, online or in an outage, the new bytes are a
new photo with a state of its own. The earlier photo is uploaded from its safety copy (storage/content.py), and that
copy is what goes to processed/ (storage/folder_policy.py). With no copy, it fails as lost.
"""

import os
import re
from dataclasses import replace
from typing import NamedTuple, assert_never

from stand_uploader.errors import (
    BadFileError,
    FileCause,
    LostError,
    Problem,
    RefusedError,
    ServerCause,
    StandCause,
    UploaderError,
    WithdrawnError,
)
from stand_uploader.protocol.photo import Photo, Transfer
from stand_uploader.stand.core import messages as m
from stand_uploader.stand.core.destination import Context, destination
from stand_uploader.stand.core.effects import (
    Cancel,
    DeleteCopy,
    Effect,
    Move,
    Release,
    Run,
    Save,
    Step,
    StepName,
    Timer,
)
from stand_uploader.stand.core.messages import Job
from stand_uploader.stand.core.model import Record, SourceFile, quoted_name
from stand_uploader.stand.core.state import NO_JOBS, FileState, Phase, PhotoState, Stage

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

UPLOADS = frozenset({Job.PREVIEW, Job.ORIGINAL})
LOOKS_BEFORE_LOST, LOOK_AGAIN_S = 3, 0.5  # a renamed file turns up again in a moment
TEMPORARY_NAME = re.compile(r"(^|[/._ -])te?mp", re.IGNORECASE)
# After these errors nothing of the request has reached the server.
NOT_DELIVERED = (
    *(ServerCause.NO_ROUTE, ServerCause.DNS, ServerCause.NO_SERVER),
    *(ServerCause.TLS, ServerCause.CERTIFICATE, ServerCause.PORTAL),
)
WITHDRAWN = WithdrawnError(FileCause.WITHDRAWN, "It was withdrawn, so it is not sent.", "Nothing to do.")
ERASED = WithdrawnError(FileCause.ERASED, "The office has erased it.", "Nothing to do.")


class Result(NamedTuple):
    state: PhotoState
    effects: list[Effect]


def restore(record: Record, loaded: m.Loaded, now: float) -> PhotoState:
    """The state of a photo that was only in the database, or is new."""
    files = tuple(FileState(source, Stage.SAVED, repeat=record.stored, proven_at=at) for source, at in loaded.sources)
    is_proven = bool(files) and all(file.has_outcome for file in files)
    phase = Phase.STORED if is_proven else Phase.WAITING
    return PhotoState(record, phase, files, saved=loaded.record, unsent_arrival=record.arrival, noticed=now)


def step(state: PhotoState, message: m.PhotoMessage, context: Context) -> Result:
    change = _Change(state, context)
    change.handle(message)
    return Result(change.state, change.effects)


class _Change:
    """Works out one step. The state that it was given is not touched."""

    def __init__(self, state: PhotoState, context: Context) -> None:
        self.state, self.context = state, context
        self.effects: list[Effect] = []

    def handle(self, message: m.PhotoMessage) -> None:
        state = self.state
        match message:
            case m.Started(job=job):
                self._start(job)
            case m.JobDone():
                self._job_done(message)
            case m.JobFailed():
                self._job_failed(message)
            case m.Saved():
                self._saved()
            case m.PickedUp():
                self._picked_up(message)
            case m.Copied():
                self._copied(message)
            case m.Turn():
                self._take_turn()
            case m.Moved(source_id=source_id, place=place):
                self._update_file(self._file(source_id)._replace(stage=Stage.MOVED, place=place, cannot_move=False))
            case m.NotMoved():
                self._not_moved(message)
            case m.MoveDue(source_id=source_id):
                for file in state.files:
                    if file.source.id == source_id and file.stage is Stage.HELD:
                        self._update_file(file._replace(stage=Stage.SAVED))
            case m.RetryDue(job=job):
                self.state = state._replace(resting=state.resting - {job})
            case m.Sending(reached_bytes=reached):
                self.state = state._replace(sent_at=self.context.now, reached_bytes=max(reached, state.reached_bytes))
            case m.Kept(transfer=transfer):
                if state.phase is Phase.UPLOADING and Job.ORIGINAL not in state.todo:
                    self.state = state._replace(record=state.record._replace(transfer=transfer), unsent_arrival=None)
            case m.Overwritten(path=path):
                for file in state.files:
                    if file.source.path == path:
                        self._update_file(file._replace(good_stat=None))
            case m.Resend(source=source):
                if source.failed_at not in (each.failed_at for each in state.sources):
                    self._add_file(FileState(source, Stage.SAVED, repeat=state.record.stored))
            case m.Aged():
                self.state = state._replace(fresh=False)
                self._drop_preview()
            case m.Reconsider():
                self._reconsider()
            case m.Reassign():
                self._reassign(message)
            case m.Withdraw():
                self.state = state._replace(record=state.record._replace(withdrawn=True))
            case m.Erase():
                self.state = state._replace(record=state.record._replace(erased=True))
            case _:
                assert_never(message)
        self._advance()

    def _advance(self) -> None:
        """The order that makes a power cut harmless: copy, record, proof, record, move, record, delete the copy."""
        self._stop_if_unwanted()
        self._move_files()
        self._save()
        state = self.state
        if state.held_back and state.is_destination_final:
            self.effects += [Run(job, state) for job in sorted(state.held_back)]
            self.state = state._replace(held_back=NO_JOBS)

    def _enter(self, phase: Phase, todo: frozenset[Job] = NO_JOBS) -> None:
        assert (self.state.phase, phase) in TRANSITIONS, (self.state.phase, phase)
        self.state = self.state._replace(phase=phase, todo=todo, resting=NO_JOBS, begun=False, failures=0, losses=0)

    # Files arrive.

    def _picked_up(self, new: m.PickedUp) -> None:
        staying = (file for file in self.state.files if file.stage not in (Stage.MOVING, Stage.MOVED, Stage.FINISHING))
        if same := next((file for file in staying if file.source.path == new.source.path), None):
            self._touched(same._replace(changed_at=new.noticed), new.source)
            return
        if any(_was_renamed(source, new.source) for source in self.state.sources):
            self._rename(new.source.name)
        state = self.state
        if state.photo.event != new.proposal.event and (state.saved or state.files):
            self.state = state._replace(record=state.record._replace(repeated_in=new.proposal.event))
        if not state.todo and not state.running:
            self.state = self.state._replace(fresh=new.fresh, noticed=new.noticed, stage_ms=new.stage_ms)
        self.state = self.state._replace(data=new.data)
        file = FileState(
            new.source, Stage.COPYING, new.source.id, new.source.stat, new.noticed, repeat=state.record.stored
        )
        self._add_file(file)
        self._announce("picked up", file)

    def _touched(self, file: FileState, now: SourceFile) -> None:
        """The same bytes under the same name. The new safety copy replaces the old, if there was one."""
        if file.source.stat != now.stat:
            self.effects.append(Release(file.source, self.state.photo.sha256))
        file = file._replace(source=file.source._replace(stat=now.stat), good_stat=now.stat, is_gone=False)
        self._update_file(file if file.new_copy else file._replace(stage=Stage.COPYING, new_copy=now.id))

    def _rename(self, name: str) -> None:
        """Exports take the name from the original's metadata, so the original goes again if it has set off."""
        state = self.state
        if (photo := replace(state.photo, original_name=quoted_name(name))) != state.photo:
            todo = state.todo | {Job.ORIGINAL} if state.phase is Phase.UPLOADING else state.todo
            record = state.record._replace(photo=photo, stored=False, transfer=Transfer())
            if state.record.stored and state.phase is not Phase.STORED:  # a repeat, whose preview may have gone since
                record = record._replace(preview_stored=False)
            self.state = state._replace(record=record, todo=todo, resting=NO_JOBS)

    def _add_file(self, file: FileState) -> None:
        self.state = self.state._replace(files=(*self.state.files, file))
        if self.state.phase in (Phase.STORED, Phase.FAILED):
            self._enter(Phase.WAITING)
        self._reconsider()

    def _copied(self, copied: m.Copied) -> None:
        file = next((file for file in self.state.files if file.new_copy == copied.source_id), None)
        if not file:
            self.effects.append(DeleteCopy(copied.source_id))
            return
        self._update_file(file._replace(stage=Stage.UNSAVED, new_copy=None if copied.problem else file.new_copy))
        self.state = self.state._replace(data=None, copied_at=None if copied.problem else self.context.now)

    # The destination.

    def _reconsider(self) -> None:
        if self.state.phase in (Phase.WAITING, Phase.UPLOADING) and not self.state.record.stored:
            self._redirect(destination(self.state.photo, self.state.record.arrival, self.context))

    def _reassign(self, move: m.Reassign) -> None:
        """Uploads that are on their way are cancelled, and start again for the new event."""
        state = self.state
        if state.photo.event == move.source:
            self.state = state._replace(record=state.record._replace(arrival=None), unsent_arrival=None)
            photo = replace(state.photo, event=move.event)
            self._redirect(photo if move.logo is None else photo.with_logo(move.logo))

    def _redirect(self, photo: Photo) -> None:
        state = self.state
        if photo == state.photo:
            return
        if replace(state.photo, origin=photo.origin) == photo:  # an origin changes only while nothing has been sent
            self.state = state._replace(record=state.record._replace(photo=photo))
            return
        has_preview = state.record.stored and state.phase is not Phase.UPLOADING  # the office moves what is stored
        record = state.record._replace(photo=photo, preview_stored=has_preview, transfer=Transfer())
        self._cancel_uploads()
        self.state = self.state._replace(record=record, preview=None, resting=NO_JOBS)
        if state.phase in (Phase.CHECKING, Phase.UPLOADING):
            todo = frozenset({Job.CHECK}) if state.phase is Phase.CHECKING else _uploads_for(record)
            self.state = self.state._replace(todo=todo)
        self._announce("reassigned")

    # Uploads.

    def _take_turn(self) -> None:
        state = self.state
        if state.phase is not Phase.WAITING or all(file.has_outcome for file in state.files):
            return
        if state.record.stored:
            self._enter(Phase.CHECKING, frozenset({Job.CHECK}))
            return
        self._enter(Phase.UPLOADING, _uploads_for(state.record))
        source = state.sources[-1]
        if state.fresh and not source.folder.keep and TEMPORARY_NAME.search(os.path.basename(source.name)):
            self._rest(Job.ORIGINAL, source.folder.hold_s)  # its writer is about to rename it

    def _start(self, job: Job) -> None:
        state = self.state
        self.state = state._replace(
            todo=state.todo - {job},
            running=state.running | {job},
            held_back=state.held_back | {job},
            record=state.record._replace(arrival=None) if job in UPLOADS else state.record,
            begun=state.begun or job is Job.ORIGINAL,
            sent_at=self.context.now,
        )
        if job not in UPLOADS:  # only an upload has to wait for its destination to be final
            self.effects.append(Run(job, self.state))
            self.state = self.state._replace(held_back=state.held_back)

    def _end_job(self, job: Job) -> bool:
        """Says whether its result still counts."""
        state = self.state = self.state._replace(running=self.state.running - {job})
        return job not in state.todo and state.phase is (Phase.CHECKING if job is Job.CHECK else Phase.UPLOADING)

    def _job_done(self, done: m.JobDone) -> None:
        if done.job in UPLOADS:
            self.state = self.state._replace(unsent_arrival=None)
        if not self._end_job(done.job):
            return
        state, record = self.state, self.state.record
        if done.job is Job.CHECK:
            if done.is_missing or not record.stored:
                self.state = state._replace(record=record._replace(preview_stored=not done.is_missing))
                self._enter(Phase.UPLOADING, _uploads_for(self.state.record))
            else:
                self._store(done.server_time)
            return
        stage = "resize" if done.job is Job.RENDER else f"upload_{done.job}"
        state = state._replace(stage_ms=state.stage_ms | {stage: round((self.context.now - done.began) * 1000, 1)})
        if done.job is Job.RENDER:
            self.state = state._replace(preview=done.preview)
            self._announce("previewed")
        elif done.job is Job.PREVIEW:
            self.state = state._replace(record=record._replace(preview_stored=True))
            self._announce("preview stored")
            self.state = self.state._replace(preview=None)
        else:
            self.state = state._replace(record=record._replace(transfer=Transfer()))
            self._announce("original stored")
        self._end_if_done(done.server_time)

    def _end_if_done(self, server_time: float) -> None:
        if self.state.todo or self.state.running - {Job.CHECK}:
            return
        if self.state.no_preview:
            self._fail(self.state.no_preview)
        else:
            self._store(server_time)

    def _job_failed(self, failed: m.JobFailed) -> None:
        job, error = failed.job, failed.error
        if job in UPLOADS and error.cause not in NOT_DELIVERED and not isinstance(error, RefusedError):
            self.state = self.state._replace(unsent_arrival=None)
        counts, state = self._end_job(job), self.state
        if not state.running & UPLOADS:  # if nothing has been stored, the photo's event is open again
            state = self.state = state._replace(record=state.record._replace(arrival=state.unsent_arrival))
        if not counts:
            self._reconsider()
            return
        if isinstance(error, BadFileError):  # the original is stored all the same
            self.state = state._replace(no_preview=error, todo=state.todo - {Job.PREVIEW})
            self._end_if_done(0)
        elif isinstance(error, RefusedError) or (
            isinstance(error, LostError) and state.losses + 1 >= LOOKS_BEFORE_LOST
        ):
            self._fail(error)
        else:
            self._try_later(failed)

    def _try_later(self, failed: m.JobFailed) -> None:
        state, job, error = self.state, failed.job, failed.error
        is_lost = isinstance(error, LostError)
        self.state = state._replace(
            todo=state.todo | {job},
            begun=state.begun and job is not Job.ORIGINAL and not self.context.draining,
            copied_at=None if error.cause is ServerCause.CHECKSUM else state.copied_at,
            failures=state.failures + 1,
            failed_at=self.context.now,
            losses=state.losses + is_lost,
        )
        self.effects.append(Step("retry", state.sources[0].path, self.state, error=error, job=job))
        if not failed.is_outage:
            if not state.fresh:
                self._drop_preview()
            self._rest(job, LOOK_AGAIN_S if is_lost else self.context.delay_s(self.state.failures))
            is_lasting = state.failures or error.cause in (ServerCause.TOO_LARGE, ServerCause.NO_PROGRESS)
            if is_lasting and not is_lost and error.cause is not StandCause.NO_FOLDER:
                path = state.sources[0].path
                problem = Problem(error.cause, f"{path} waits. {error}", error.hint, (path,))
                self.effects.append(m.Report(state.photo.sha256, problem, holds_up=True))
        self._reconsider()

    def _drop_preview(self) -> None:
        """A preview that has to wait is rendered again later, so that it takes no memory meanwhile."""
        if self.state.preview and Job.PREVIEW not in self.state.running:
            self.state = self.state._replace(preview=None, todo=self.state.todo | {Job.RENDER})

    def _rest(self, job: Job, seconds: float) -> None:
        self.state = self.state._replace(resting=self.state.resting | {job})
        self.effects.append(Timer(seconds, m.RetryDue(self.state.photo.sha256, job)))

    def _cancel_uploads(self) -> None:
        state = self.state
        if state.running & UPLOADS or state.record.transfer.progress:
            self.effects.append(Cancel(state.photo, state.record.transfer))
        self.state = state._replace(running=state.running - state.held_back, held_back=NO_JOBS)

    # Outcomes.

    def _store(self, server_time: float) -> None:
        self.state = self.state._replace(record=self.state.record._replace(stored=True))
        self._enter(Phase.STORED)
        self._settle("stored", proven_at=server_time)

    def _fail(self, error: UploaderError) -> None:
        self._enter(Phase.FAILED)
        self._settle("failed", failure=error)

    def _stop_if_unwanted(self) -> None:
        """Fails the photo's files as erased or withdrawn, including a later copy of the same bytes."""
        record = self.state.record
        if not (record.erased or record.withdrawn):
            return
        phase = Phase.ERASED if record.erased else Phase.WITHDRAWN
        name: StepName = "erased" if record.erased else "withdrawn"
        if self.state.phase is not phase:
            self._cancel_uploads()
            self.state = self.state._replace(record=record._replace(transfer=Transfer()))
            self._enter(phase)
            self._announce(name)
        if not record.erased:
            self._settle(None, failure=WITHDRAWN)
            return
        for file in self.state.files:
            if not file.is_erased and file.stage not in (Stage.MOVING, Stage.FINISHING):
                stage = Stage.SAVED if file.stage in (Stage.MOVED, Stage.HELD) else file.stage
                self._update_file(file._replace(stage=stage, failure=ERASED, proven_at=None))

    def _settle(
        self, name: StepName | None, *, proven_at: float | None = None, failure: UploaderError | None = None
    ) -> None:
        """Gives its outcome to each file that has none."""
        state = self.state
        if not (unsettled := [file for file in state.files if not file.has_outcome]):
            return
        stage_ms = state.stage_ms | {"total": round((self.context.now - state.noticed) * 1000, 1)}
        self.state = state._replace(preview=None, no_preview=None, stage_ms=stage_ms)
        self.effects.append(m.Report(state.photo.sha256, None))
        for file in unsettled:
            stage = Stage.COPYING if file.stage is Stage.COPYING else Stage.UNSAVED
            self._update_file(file := file._replace(stage=stage, proven_at=proven_at, failure=failure))
            if name:
                self._announce(name, file, failure)

    # The disk.

    def _save(self) -> None:
        """One save at a time. No record is saved ahead of its safety copy."""
        state, stages = self.state, {file.stage for file in self.state.files}
        if state.saving or Stage.COPYING in stages or not (state.saved or stages):
            return
        if state.record != state.saved or Stage.UNSAVED in stages or Stage.MOVED in stages:
            onward = {Stage.UNSAVED: Stage.SAVING, Stage.MOVED: Stage.FINISHING}
            files = tuple(file._replace(stage=onward.get(file.stage, file.stage)) for file in state.files)
            self.effects.append(Save(state._replace(files=files, data=None, preview=None)))
            self.state = state._replace(
                files=tuple(file._replace(new_copy=None) for file in files), saving=state.record
            )

    def _saved(self) -> None:
        state = self.state
        for file in state.files:
            if file.stage is Stage.FINISHING:
                self.effects += [Release(file.source, state.photo.sha256), m.Report(file.source.id, None)]
                self._announce("moved", file, file.failure)
        files = (file._replace(stage=Stage.SAVED) if file.stage is Stage.SAVING else file for file in state.files)
        left = tuple(file for file in files if file.stage is not Stage.FINISHING)
        self.state = state._replace(files=left, saved=state.saving, saving=None)

    def _move_files(self) -> None:
        for file in self.state.files:
            if file.stage is Stage.SAVED and file.has_outcome:
                self._update_file(file._replace(stage=Stage.MOVING))
                self.effects.append(Move(file, self.state))

    def _not_moved(self, answer: m.NotMoved) -> None:
        file = self._file(answer.source_id)
        cannot_move = answer.problem is not None
        self._update_file(
            file._replace(
                stage=Stage.HELD, good_stat=answer.good_stat, is_gone=not answer.good_stat, cannot_move=cannot_move
            )
        )
        self.effects.append(Timer(answer.again_in_s, m.MoveDue(answer.sha256, answer.source_id)))
        if cannot_move or file.cannot_move:
            self.effects.append(m.Report(answer.source_id, answer.problem, holds_up=True))

    def _file(self, source_id: str) -> FileState:
        return next(file for file in self.state.files if file.source.id == source_id)

    def _update_file(self, new: FileState) -> None:
        files = tuple(new if file.source.id == new.source.id else file for file in self.state.files)
        self.state = self.state._replace(files=files)

    def _announce(self, name: StepName, file: FileState | None = None, error: UploaderError | None = None) -> None:
        file = file or next(iter(self.state.files), None)
        self.effects.append(Step(name, file.source.path if file else "", self.state, file, error))


def _uploads_for(record: Record) -> frozenset[Job]:
    if record.photo.has_preview and not record.preview_stored:
        return UPLOADS | {Job.RENDER}
    return frozenset({Job.ORIGINAL})


def _was_renamed(old: SourceFile, new: SourceFile) -> bool:
    return old.folder is new.folder and not old.failed_at and old.name != new.name and old.stat.same_but_moved(new.stat)
