"""When a file is ready to be read: no writer has it open, and it has been unchanged for long enough.

How long is enough depends on how complete its bytes look. Waits use the monotonic clock, never the file's date.
"""

import os
import time
from typing import BinaryIO

from stand_uploader.media.completeness import Completeness, Inspection
from stand_uploader.stand.core.model import FileStat
from stand_uploader.stand.ingest.file_queue import Candidate
from stand_uploader.stand.ingest.mounts import WatchStrategy
from stand_uploader.stand.storage.locks import has_writer
from stand_uploader.stand.storage.moves import Busy

CHECK_S = 0.5
# Where the kernel cannot say whether a writer has the file open, this short wait follows a close or a rename.
AFTER_FINISH_S = 0.05
TRAILER_S = 3  # for a phone that closes the picture and then appends its video
QUIET_S = {Completeness.WHOLE: 0, Completeness.OPEN_ENDED: CHECK_S, Completeness.DOUBTFUL: 2, Completeness.UNUSABLE: 2}


def quiet_needed_s(inspection: Inspection | None, strategy: WatchStrategy, timeout_s: float) -> float:
    """How long a file with this structure must stay unchanged."""
    if not inspection:
        return strategy.stable_s
    quiet_s = TRAILER_S if inspection.awaits_trailer else QUIET_S.get(inspection.completeness, timeout_s)
    return max(strategy.stable_s, min(quiet_s, timeout_s))


def next_look_s(candidate: Candidate, quiet_s: float) -> float:
    """The seconds until the file should be looked at again, or 0 once it has been unchanged for `quiet_s`."""
    return min(max(candidate.unchanged_since + quiet_s - time.monotonic(), 0), CHECK_S)


def is_known_closed(file: BinaryIO, strategy: WatchStrategy) -> bool:
    """False if there is no way to tell. Raises Busy if a writer has it open."""
    answer = has_writer(file.fileno()) if strategy.leases else None
    if answer:
        raise Busy
    return answer is False


def is_unchanged(file: BinaryIO, stat: FileStat) -> bool:
    """Whether the open file still matches `stat`. That another file has taken its name meanwhile changes nothing."""
    now = os.fstat(file.fileno())
    return FileStat.of(now) == stat or (now.st_nlink == 0 and stat.same_but_moved(FileStat.of(now)))
