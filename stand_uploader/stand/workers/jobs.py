"""What the preview pool and the upload pool have in common: a job ends in one message, whatever goes wrong."""

import time
from collections.abc import Callable

from stand_uploader.errors import FileCause, LostError, RetryableError, UploaderError
from stand_uploader.stand.core.effects import Run
from stand_uploader.stand.core.messages import JobDone, JobFailed
from stand_uploader.stand.ingest import mounts
from stand_uploader.stand.storage.state_dir import StateDir


def attempt(run: Run, state_dir: StateDir, work: Callable[[Run, JobDone], JobDone]) -> JobDone | JobFailed:
    """`work` is given a JobDone to fill in and return. Any error becomes a JobFailed."""
    photo = run.state.photo
    done = JobDone(photo.sha256, run.job, photo, began=time.monotonic())
    try:
        return work(run, done)
    except LostError as lost:
        error = _unless_folder_is_out(lost, run, state_dir)
    except UploaderError as other:
        error = other
    except OSError as unreadable:
        error = RetryableError(FileCause.CANNOT_READ, str(unreadable), "Check the disk that holds it.")
    # The engine keeps the error, and its traceback would keep the photo's bytes.
    error.__cause__ = error.__context__ = None
    return JobFailed(photo.sha256, run.job, photo, done.began, error.with_traceback(None))


def _unless_folder_is_out(lost: LostError, run: Run, state_dir: StateDir) -> UploaderError:
    """A photo is not lost while its disk is only unmounted."""
    for source in run.state.sources:
        try:
            mounts.require_disks(source.folder, state_dir)
        except OSError as error:
            return RetryableError.of(mounts.missing(source.folder, error))
    return lost
