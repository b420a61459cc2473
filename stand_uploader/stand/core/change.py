"""One step in a photo's life while it is worked out: the state so far, and the effects to ask for."""

from stand_uploader.errors import UploaderError
from stand_uploader.stand.core.destination import Context
from stand_uploader.stand.core.effects import Effect, Step, StepName
from stand_uploader.stand.core.messages import Job
from stand_uploader.stand.core.state import NO_JOBS, TRANSITIONS, FileState, Phase, PhotoState


class Change:
    def __init__(self, state: PhotoState, context: Context) -> None:
        self.state, self.context = state, context
        self.effects: list[Effect] = []

    def enter(self, phase: Phase, todo: frozenset[Job] = NO_JOBS) -> None:
        assert (self.state.phase, phase) in TRANSITIONS, (self.state.phase, phase)
        self.state = self.state._replace(phase=phase, todo=todo, resting=NO_JOBS, begun=False, failures=0, losses=0)

    def file(self, source_id: str) -> FileState:
        return next(file for file in self.state.files if file.source.id == source_id)

    def update_file(self, new: FileState) -> None:
        files = tuple(new if file.source.id == new.source.id else file for file in self.state.files)
        self.state = self.state._replace(files=files)

    def announce(self, name: StepName, file: FileState | None = None, error: UploaderError | None = None) -> None:
        file = file or next(iter(self.state.files), None)
        self.effects.append(Step(name, file.source.path if file else "", self.state, file, error))
