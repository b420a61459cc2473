"""A photo's life, as a pure function: a state and a message in, a state and effects out.

Read state.py first. This file hands each message to photo_files.py or photo_jobs.py, then takes the next durable step.
"""

from typing import assert_never

from stand_uploader.stand.core import messages as m
from stand_uploader.stand.core import photo_files, photo_jobs
from stand_uploader.stand.core.change import Change
from stand_uploader.stand.core.destination import Context
from stand_uploader.stand.core.effects import Effect, Run
from stand_uploader.stand.core.messages import Job
from stand_uploader.stand.core.model import Record
from stand_uploader.stand.core.state import NO_JOBS, FileState, Phase, PhotoState, Stage


def restore(record: Record, loaded: m.Loaded, now: float) -> PhotoState:
    """The state of a photo that was only in the database, or is new."""
    files = tuple(FileState(source, Stage.SAVED, repeat=record.stored, proven_at=at) for source, at in loaded.sources)
    is_proven = bool(files) and all(file.has_outcome for file in files)
    phase = Phase.STORED if is_proven else Phase.WAITING
    return PhotoState(record, phase, files, saved=loaded.record, unsent_arrival=record.arrival, noticed=now)


def step(state: PhotoState, message: m.PhotoMessage, context: Context) -> tuple[PhotoState, list[Effect]]:
    change = Change(state, context)
    _handle(change, message)
    _advance(change)
    return change.state, change.effects


def _handle(change: Change, message: m.PhotoMessage) -> None:
    state = change.state
    match message:
        case m.Started():
            photo_jobs.start(change, message)
        case m.JobDone():
            photo_jobs.job_done(change, message)
        case m.JobFailed():
            photo_jobs.job_failed(change, message)
        case m.Saved():
            photo_files.saved(change)
        case m.PickedUp():
            photo_files.picked_up(change, message)
        case m.Copied():
            photo_files.copied(change, message)
        case m.Turn():
            photo_jobs.take_turn(change)
        case m.Moved(source_id=source_id, place=place):
            change.update_file(change.file(source_id)._replace(stage=Stage.MOVED, place=place, cannot_move=False))
        case m.NotMoved():
            photo_files.not_moved(change, message)
        case m.MoveDue(source_id=source_id):
            for file in state.files:
                if file.source.id == source_id and file.stage is Stage.HELD:
                    change.update_file(file._replace(stage=Stage.SAVED))
        case m.RetryDue(job=job):
            change.state = state._replace(resting=state.resting - {job})
        case m.Sending(reached_bytes=reached):
            change.state = state._replace(sent_at=change.context.now, reached_bytes=max(reached, state.reached_bytes))
        case m.Kept(transfer=transfer):
            if state.phase is Phase.UPLOADING and Job.ORIGINAL not in state.todo:
                change.state = state._replace(record=state.record._replace(transfer=transfer), unsent_arrival=None)
        case m.Overwritten(path=path):
            for file in state.files:
                if file.source.path == path:
                    change.update_file(file._replace(good_stat=None))
        case m.Resend(source=source):
            if source.failed_at not in (each.failed_at for each in state.sources):
                photo_files.add_file(change, FileState(source, Stage.SAVED, repeat=state.record.stored))
        case m.Aged():
            change.state = state._replace(fresh=False)
            photo_jobs.drop_preview(change)
        case m.Reconsider():
            photo_jobs.reconsider(change)
        case m.Reassign():
            photo_jobs.reassign(change, message)
        case m.Withdraw():
            change.state = state._replace(record=state.record._replace(withdrawn=True))
        case m.Erase():
            change.state = state._replace(record=state.record._replace(erased=True))
        case _:
            assert_never(message)


def _advance(change: Change) -> None:
    """Does whatever the new state allows: it moves files, saves the record, and releases held-back uploads."""
    photo_jobs.stop_if_unwanted(change)
    photo_files.move_files(change)
    photo_files.save(change)
    state = change.state
    if state.held_back and state.is_destination_final:
        change.effects += [Run(job, state) for job in sorted(state.held_back)]
        change.state = state._replace(held_back=NO_JOBS)
