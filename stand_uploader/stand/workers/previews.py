"""Renders previews."""

from contextlib import nullcontext

from stand_uploader.logs import log
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.stand.core.effects import Run
from stand_uploader.stand.core.messages import JobDone
from stand_uploader.stand.storage.attempts import Attempts
from stand_uploader.stand.storage.content import open_content
from stand_uploader.stand.storage.copies import Copies
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.stand.workers import Send
from stand_uploader.stand.workers.jobs import attempt
from stand_uploader.threads import Liveness, Pool


class Previews:
    def __init__(
        self, state_dir: StateDir, renderer: PreviewRenderer, attempts: Attempts, cores: int, send: Send
    ) -> None:
        self._state_dir, self._renderer, self._attempts, self._send = state_dir, renderer, attempts, send
        self._copies = Copies(state_dir.copies)
        # Two pools, so that a new photo never waits for an old one's decode.
        self.pools = {is_fresh: Pool("preview", cores, self._run, limit_s=180) for is_fresh in (True, False)}

    def start(self, run: Run) -> None:
        self.pools[run.state.fresh].put(run)

    def _run(self, run: Run, _liveness: Liveness) -> None:
        self._send(attempt(run, self._state_dir, self._render))

    def _render(self, run: Run, done: JobDone) -> JobDone:
        photo = run.state.photo
        log.debug("resize started", key=photo.key)
        # Decodes are counted on disk, so that a picture that kills the service cannot do so for ever.
        # A new photo skips that to save time: after a crash it is part of the backlog, and is counted then.
        counting = nullcontext() if run.state.fresh else self._attempts.counting(photo.sha256)
        with open_content(run.state, self._copies) as content, counting:
            return done._replace(preview=self._renderer.preview(content, photo.size, photo.style))
