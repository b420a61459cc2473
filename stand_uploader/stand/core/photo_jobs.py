"""A photo's jobs: when they start, where they send it, and what their results mean. state.py has the theory."""

import os
import re
from dataclasses import replace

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
from stand_uploader.stand.core.change import Change
from stand_uploader.stand.core.destination import destination
from stand_uploader.stand.core.effects import Cancel, Run, Step, StepName, Timer
from stand_uploader.stand.core.messages import Job
from stand_uploader.stand.core.model import Record
from stand_uploader.stand.core.state import NO_JOBS, Phase, Stage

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


def take_turn(change: Change) -> None:
    state = change.state
    if state.phase is not Phase.WAITING or all(file.has_outcome for file in state.files):
        return
    if state.record.stored:
        change.enter(Phase.CHECKING, frozenset({Job.CHECK}))
        return
    change.enter(Phase.UPLOADING, _uploads_for(state.record))
    source = state.sources[-1]
    if state.fresh and not source.folder.keep and TEMPORARY_NAME.search(os.path.basename(source.name)):
        _rest(change, Job.ORIGINAL, source.folder.hold_s)  # the file's writer is about to rename it


def start(change: Change, started: m.Started) -> None:
    state, job = change.state, started.job
    is_about_to_leave = job in UPLOADS or (job is Job.RENDER and started.is_online)
    change.state = state._replace(
        todo=state.todo - {job},
        running=state.running | {job},
        held_back=state.held_back | (UPLOADS & {job}),
        record=state.record._replace(arrival=None) if is_about_to_leave else state.record,
        begun=state.begun or job is Job.ORIGINAL,
        sent_at=change.context.now,
    )
    if job not in UPLOADS:  # only an upload has to wait for its destination to be final
        change.effects.append(Run(job, change.state))


def _end_job(change: Change, job: Job) -> bool:
    """Says whether the job's result still counts."""
    state = change.state = change.state._replace(running=change.state.running - {job})
    return job not in state.todo and state.phase is (Phase.CHECKING if job is Job.CHECK else Phase.UPLOADING)


def job_done(change: Change, done: m.JobDone) -> None:
    if done.job in UPLOADS:
        change.state = change.state._replace(unsent_arrival=None)
    if not _end_job(change, done.job):
        return
    state, record = change.state, change.state.record
    if done.job is Job.CHECK:
        if done.is_missing or not record.stored:
            change.state = state._replace(record=record._replace(preview_stored=not done.is_missing))
            change.enter(Phase.UPLOADING, _uploads_for(change.state.record))
        else:
            _store(change, done.server_time)
        return
    stage = "resize" if done.job is Job.RENDER else f"upload_{done.job}"
    state = state._replace(stage_ms=state.stage_ms | {stage: round((change.context.now - done.began) * 1000, 1)})
    if done.job is Job.RENDER:
        change.state = state._replace(preview=done.preview)
        change.announce("previewed")
    elif done.job is Job.PREVIEW:
        change.state = state._replace(record=record._replace(preview_stored=True))
        change.announce("preview stored")
        change.state = change.state._replace(preview=None)
    else:
        change.state = state._replace(record=record._replace(transfer=Transfer()))
        change.announce("original stored")
    _end_if_done(change, done.server_time)


def _end_if_done(change: Change, server_time: float) -> None:
    if change.state.todo or change.state.running - {Job.CHECK}:
        return
    if change.state.no_preview:
        _fail(change, change.state.no_preview)
    else:
        _store(change, server_time)


def job_failed(change: Change, failed: m.JobFailed) -> None:
    job, error = failed.job, failed.error
    if job in UPLOADS and error.cause not in NOT_DELIVERED and not isinstance(error, RefusedError):
        change.state = change.state._replace(unsent_arrival=None)
    counts = _end_job(change, job)
    _reopen_event(change)
    state = change.state
    if not counts:
        reconsider(change)
        return
    if isinstance(error, BadFileError):  # no preview can be made, and the original is stored all the same
        change.state = state._replace(no_preview=error, todo=state.todo - {Job.PREVIEW})
        _end_if_done(change, 0)
    elif isinstance(error, RefusedError) or (isinstance(error, LostError) and state.losses + 1 >= LOOKS_BEFORE_LOST):
        _fail(change, error)
    else:
        _try_later(change, failed)


def _try_later(change: Change, failed: m.JobFailed) -> None:
    state, job, error = change.state, failed.job, failed.error
    is_lost = isinstance(error, LostError)
    change.state = state._replace(
        todo=state.todo | {job},
        begun=state.begun and job is not Job.ORIGINAL and not change.context.draining,
        copied_at=None if error.cause is ServerCause.CHECKSUM else state.copied_at,
        failures=state.failures + 1,
        failed_at=change.context.now,
        losses=state.losses + is_lost,
    )
    change.effects.append(Step("retry", state.sources[0].path, change.state, error=error, job=job))
    if not failed.is_outage:
        if not state.fresh:
            drop_preview(change)
        _rest(change, job, LOOK_AGAIN_S if is_lost else change.context.settings.retry_delay_s(change.state.failures))
        is_lasting = state.failures or error.cause in (ServerCause.TOO_LARGE, ServerCause.NO_PROGRESS)
        if is_lasting and not is_lost and error.cause is not StandCause.NO_FOLDER:
            path = state.sources[0].path
            problem = Problem(error.cause, f"{path} waits. {error}", error.hint, (path,))
            change.effects.append(m.Report(state.photo.sha256, problem, holds_up=True))
    reconsider(change)


def drop_preview(change: Change) -> None:
    """A preview that has to wait is rendered again later, so that it takes no memory meanwhile."""
    if change.state.preview and Job.PREVIEW not in change.state.running:
        change.state = change.state._replace(preview=None, todo=change.state.todo | {Job.RENDER})


def _rest(change: Change, job: Job, seconds: float) -> None:
    change.state = change.state._replace(resting=change.state.resting | {job})
    change.effects.append(Timer(seconds, m.RetryDue(change.state.photo.sha256, job)))


# The destination.


def _reopen_event(change: Change) -> None:
    """If nothing of the photo is in the bucket or on its way there, news may change its event again."""
    state = change.state
    if state.unsent_arrival and not state.record.arrival and not state.running & UPLOADS:
        change.state = state._replace(record=state.record._replace(arrival=state.unsent_arrival))


def reconsider(change: Change) -> None:
    _reopen_event(change)
    if change.state.phase in (Phase.WAITING, Phase.UPLOADING) and not change.state.record.stored:
        _redirect(change, destination(change.state.photo, change.state.record.arrival, change.context))


def reassign(change: Change, move: m.Reassign) -> None:
    """Uploads that are on their way are cancelled, and start again for the new event."""
    state = change.state
    if state.photo.event == move.source:
        change.state = state._replace(record=state.record._replace(arrival=None), unsent_arrival=None)
        photo = replace(state.photo, event=move.event)
        _redirect(change, photo if move.logo is None else photo.with_logo(move.logo))


def _redirect(change: Change, photo: Photo) -> None:
    state = change.state
    if photo == state.photo:
        return
    if replace(state.photo, origin=photo.origin) == photo:  # an origin changes only while nothing has been sent
        change.state = state._replace(record=state.record._replace(photo=photo))
        return
    has_preview = state.record.stored and state.phase is not Phase.UPLOADING  # the office moves what is stored
    record = state.record._replace(photo=photo, preview_stored=has_preview, transfer=Transfer())
    _cancel_uploads(change)
    change.state = change.state._replace(record=record, preview=None, resting=NO_JOBS)
    if state.phase in (Phase.CHECKING, Phase.UPLOADING):
        todo = frozenset({Job.CHECK}) if state.phase is Phase.CHECKING else _uploads_for(record)
        change.state = change.state._replace(todo=todo)
    change.announce("reassigned")


def _cancel_uploads(change: Change) -> None:
    state = change.state
    if state.running & UPLOADS or state.record.transfer.progress:
        change.effects.append(Cancel(state.photo, state.record.transfer))
    change.state = state._replace(running=state.running - state.held_back, held_back=NO_JOBS)


# Outcomes.


def _store(change: Change, server_time: float) -> None:
    change.state = change.state._replace(record=change.state.record._replace(stored=True))
    change.enter(Phase.STORED)
    _settle(change, "stored", proven_at=server_time)


def _fail(change: Change, error: UploaderError) -> None:
    change.enter(Phase.FAILED)
    _settle(change, "failed", failure=error)


def stop_if_unwanted(change: Change) -> None:
    """Fails the photo's files as erased or withdrawn, including a later copy of the same bytes."""
    record = change.state.record
    if not (record.erased or record.withdrawn):
        return
    phase = Phase.ERASED if record.erased else Phase.WITHDRAWN
    name: StepName = "erased" if record.erased else "withdrawn"
    if change.state.phase is not phase:
        _cancel_uploads(change)
        change.state = change.state._replace(record=record._replace(transfer=Transfer()))
        change.enter(phase)
        change.announce(name)
    if not record.erased:
        _settle(change, None, failure=WITHDRAWN)
        return
    for file in change.state.files:
        if not file.is_erased and file.stage not in (Stage.MOVING, Stage.FINISHING):
            stage = Stage.SAVED if file.stage in (Stage.MOVED, Stage.HELD) else file.stage
            change.update_file(file._replace(stage=stage, failure=ERASED, proven_at=None))


def _settle(
    change: Change, name: StepName | None, *, proven_at: float | None = None, failure: UploaderError | None = None
) -> None:
    """Gives the photo's outcome to each of its files that has none."""
    state = change.state
    if not (unsettled := [file for file in state.files if not file.has_outcome]):
        return
    stage_ms = state.stage_ms | {"total": round((change.context.now - state.noticed) * 1000, 1)}
    change.state = state._replace(preview=None, no_preview=None, stage_ms=stage_ms)
    change.effects.append(m.Report(state.photo.sha256, None))
    for file in unsettled:
        stage = Stage.COPYING if file.stage is Stage.COPYING else Stage.UNSAVED
        change.update_file(file := file._replace(stage=stage, proven_at=proven_at, failure=failure))
        if name:
            change.announce(name, file, failure)


def _uploads_for(record: Record) -> frozenset[Job]:
    if record.photo.has_preview and not record.preview_stored:
        return UPLOADS | {Job.RENDER}
    return frozenset({Job.ORIGINAL})
