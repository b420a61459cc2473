"""What happens to a photo's files: they are picked up, copied, recorded and moved. state.py has the theory."""

from dataclasses import replace

from stand_uploader.protocol.photo import Transfer
from stand_uploader.stand.core import messages as m
from stand_uploader.stand.core import photo_jobs
from stand_uploader.stand.core.change import Change
from stand_uploader.stand.core.effects import DeleteCopy, Move, Release, Save, Timer
from stand_uploader.stand.core.messages import Job
from stand_uploader.stand.core.model import SourceFile, quoted_name
from stand_uploader.stand.core.state import NO_JOBS, FileState, Phase, Stage

# Files arrive.


def picked_up(change: Change, new: m.PickedUp) -> None:
    staying = (file for file in change.state.files if file.stage not in (Stage.MOVING, Stage.MOVED, Stage.FINISHING))
    if same := next((file for file in staying if file.source.path == new.source.path), None):
        _touched(change, same._replace(changed_at=new.noticed), new.source)
        return
    if any(_was_renamed(source, new.source) for source in change.state.sources):
        _rename(change, new.source.name)
    state = change.state
    if state.photo.event != new.proposal.event and (state.saved or state.files):
        change.state = state._replace(record=state.record._replace(repeated_in=new.proposal.event))
    if not state.todo and not state.running:
        change.state = change.state._replace(fresh=new.fresh, noticed=new.noticed, stage_ms=new.stage_ms)
    change.state = change.state._replace(data=new.data)
    file = FileState(new.source, Stage.COPYING, new.source.id, new.source.stat, new.noticed, repeat=state.record.stored)
    add_file(change, file)
    change.announce("picked up", file)


def _touched(change: Change, file: FileState, now: SourceFile) -> None:
    """A file was read again and has the same bytes. Its new safety copy replaces the old one."""
    if file.source.stat != now.stat:
        change.effects.append(Release(file.source, change.state.photo.sha256))
    file = file._replace(source=file.source._replace(stat=now.stat), good_stat=now.stat, is_gone=False)
    change.update_file(file if file.new_copy else file._replace(stage=Stage.COPYING, new_copy=now.id))


def _rename(change: Change, name: str) -> None:
    """Exports take the name from the original's metadata, so the original goes again if it has set off."""
    state = change.state
    if (photo := replace(state.photo, original_name=quoted_name(name))) != state.photo:
        todo = state.todo | {Job.ORIGINAL} if state.phase is Phase.UPLOADING else state.todo
        record = state.record._replace(photo=photo, stored=False, transfer=Transfer())
        if state.record.stored and state.phase is not Phase.STORED:  # a repeat, whose preview may have gone since
            record = record._replace(preview_stored=False)
        change.state = state._replace(record=record, todo=todo, resting=NO_JOBS)


def add_file(change: Change, file: FileState) -> None:
    change.state = change.state._replace(files=(*change.state.files, file))
    if change.state.phase in (Phase.STORED, Phase.FAILED):
        change.enter(Phase.WAITING)
    photo_jobs.reconsider(change)


def copied(change: Change, copied: m.Copied) -> None:
    file = next((file for file in change.state.files if file.new_copy == copied.source_id), None)
    if not file:
        change.effects.append(DeleteCopy(copied.source_id))
        return
    change.update_file(file._replace(stage=Stage.UNSAVED, new_copy=None if copied.problem else file.new_copy))
    change.state = change.state._replace(data=None, copied_at=None if copied.problem else change.context.now)


# The records, and moves.


def save(change: Change) -> None:
    """One save at a time. No record is saved ahead of its safety copy."""
    state, stages = change.state, {file.stage for file in change.state.files}
    if state.saving or Stage.COPYING in stages or not (state.saved or stages):
        return
    if state.record != state.saved or Stage.UNSAVED in stages or Stage.MOVED in stages:
        onward = {Stage.UNSAVED: Stage.SAVING, Stage.MOVED: Stage.FINISHING}
        files = tuple(file._replace(stage=onward.get(file.stage, file.stage)) for file in state.files)
        change.effects.append(Save(state._replace(files=files, data=None, preview=None)))
        change.state = state._replace(files=tuple(file._replace(new_copy=None) for file in files), saving=state.record)


def saved(change: Change) -> None:
    state = change.state
    for file in state.files:
        if file.stage is Stage.FINISHING:
            change.effects += [Release(file.source, state.photo.sha256), m.Report(file.source.id, None)]
            change.announce("moved", file, file.failure)
    files = (file._replace(stage=Stage.SAVED) if file.stage is Stage.SAVING else file for file in state.files)
    left = tuple(file for file in files if file.stage is not Stage.FINISHING)
    change.state = state._replace(files=left, saved=state.saving, saving=None)


def move_files(change: Change) -> None:
    for file in change.state.files:
        if file.stage is Stage.SAVED and file.has_outcome:
            change.update_file(file._replace(stage=Stage.MOVING))
            change.effects.append(Move(file, change.state))


def not_moved(change: Change, answer: m.NotMoved) -> None:
    file = change.file(answer.source_id)
    cannot_move = answer.problem is not None
    change.update_file(
        file._replace(
            stage=Stage.HELD, good_stat=answer.good_stat, is_gone=not answer.good_stat, cannot_move=cannot_move
        )
    )
    change.effects.append(Timer(answer.again_in_s, m.MoveDue(answer.sha256, answer.source_id)))
    if cannot_move or file.cannot_move:
        change.effects.append(m.Report(answer.source_id, answer.problem, holds_up=True))


def _was_renamed(old: SourceFile, new: SourceFile) -> bool:
    return old.folder is new.folder and not old.failed_at and old.name != new.name and old.stat.same_but_moved(new.stat)
