"""A change of STATE_DIR.

The service uses one state folder and searches no other. A photo that stayed in the earlier one would be neither
sent nor erased, so the service does not start while one is there. Once the earlier folder is empty, the service
takes over its withdrawals and what it knew of the watched folders, and forgets it.
"""

import errno
import os
import shlex
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from stand_uploader import disk
from stand_uploader.errors import Problem, StandCause
from stand_uploader.settings import Folder, Settings, WrongSettings
from stand_uploader.stand.guests.plan import unpublished
from stand_uploader.stand.ingest import mounts
from stand_uploader.stand.storage import copies, failure_files, seen_files, state_history
from stand_uploader.stand.storage.database import withdrawals
from stand_uploader.stand.storage.database.ledger import DISMISSED, Ledger, Withdrawal
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.locks import is_running
from stand_uploader.stand.storage.state_dir import StateDir, path_hash
from stand_uploader.text import count, listed, printable


def refuse_to_leave_work(settings: Settings, *, once: bool) -> None:
    """Raises WrongSettings, so that systemd does not start the service again and again.

    Release 0.2.0 could leave work in two folders. So `run --once` may always finish that of its own.
    """
    problems = [problem for state in state_history.earlier(settings) if (problem := left_in(state))]
    if problems and not (once and left_in(StateDir(settings.state_dir))):
        raise WrongSettings([f"STATE_DIR: {problem.text} {problem.fix}" for problem in problems])


def left_in(state: StateDir) -> Problem | None:
    """Why the stand cannot leave this state folder yet. May raise OSError."""
    if mount_point := state_history.disk_out(state):
        return mounts.disk_out(mount_point)
    root = printable(state.root)
    fix = f"Run `{printable(shlex.join(['sudo', f'STATE_DIR={state.root}', 'stand-uploader', 'run', '--once']))}`"
    if names := sorted(copies.source_name(path) for _, path in copies.listed(state.copies)):
        what = f"{count(len(names), 'photo')} not yet stored: {listed(names)}"
    elif pages := unpublished(state):
        what = f"{count(pages, 'guest page')} that the server does not have in full"
    elif names := sorted(map(str, _photos_put_aside(state))):
        what, fix = f"{count(len(names), 'failed photo')}: {listed(names)}", "Move each out of that folder"
    else:
        return None
    text = f"The earlier STATE_DIR {root} holds {what}."
    return Problem(StandCause.EARLIER_STATE, text, f"{fix}, and then start the service.", tuple(names))


def doubts(settings: Settings) -> Iterator[Problem]:
    """For `status`, between a change of the setting and the service's next start. May raise OSError."""
    for state in state_history.earlier(settings):
        if problem := left_in(state):
            yield problem
        elif unsent := sum(not each.is_sent for each in _withdrawals_in(state)):
            text = f"The earlier STATE_DIR {printable(state.root)} holds {count(unsent, 'unsent withdrawal')}."
            yield Problem(StandCause.EARLIER_STATE, text, "Restart the service, which takes them over.")


def take_over(settings: Settings, ledger: Ledger) -> None:
    """Call it before the service reads what is known of the watched folders. Each step can be repeated."""
    state = StateDir(settings.state_dir)
    for old in state_history.earlier(settings):
        if is_running(old.root) or left_in(old):
            continue
        copied_by_0_2_0 = state.root / "earlier.v1" / path_hash(old.root)
        with suppress(OSError):  # the folder then stays on the list, for `status` and the next start
            if not copied_by_0_2_0.is_symlink():
                for folder in settings.folders:
                    _copy_knowledge(folder, old, state)
            ledger.add(_withdrawals_in(old))
            state_history.forget(settings, old)
            disk.remove(copied_by_0_2_0)


def _photos_put_aside(state: StateDir) -> Iterator[Path]:
    """Safety copies that could not be read, and the failed photos of kept folders."""
    yield from state.set_aside.glob("*/*.copy")
    for path in state.root.glob("folders/*/failed/**/[!.]*"):
        if path.is_file() and not path.name.endswith(failure_files.ENDING):
            yield path


def _withdrawals_in(state: StateDir) -> list[Withdrawal]:
    """From the records and the ledger, of which one may be damaged. Raises OSError if the disk keeps them from us."""
    found: dict[str, Withdrawal] = {}
    with _unless_damaged(state.records), closing(Records.open(state.records)) as records:
        for sha256, photo in withdrawals.recorded(records).items():
            found[sha256] = Withdrawal(photo, is_sent=records.is_erased(sha256))
    with _unless_damaged(state.ledger):
        found |= {each.photo.sha256: each for each in Ledger(state).withdrawals()}
    return list(found.values())


@contextmanager
def _unless_damaged(file: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if isinstance(error, sqlite3.OperationalError) and file.exists():
            raise OSError(errno.EIO, str(error), str(file)) from None


def _copy_knowledge(folder: Folder, old: StateDir, new: StateDir) -> None:
    """Without the list of seen files, a kept folder's old photos would go to today's event."""
    Ledger(new).change(DISMISSED.of(folder), Ledger(old).get(DISMISSED.of(folder)).union)
    Ledger(new).change(mounts.DISKS.of(folder), lambda disks: disks | Ledger(old).get(mounts.DISKS.of(folder)))
    # Failures come before the seen files, or a power cut could leave a failed file that passes for stored.
    if folder.keep and os.path.isdir(old.failed(folder)):
        failed = shutil.copytree(old.failed(folder), new.failed(folder), dirs_exist_ok=True)
        for path in (*failed.rglob("*"), failed, *failed.parents[:3]):
            disk.flush(path)
    if seen := seen_files.read(old.seen_files(folder)) - seen_files.read(new.seen_files(folder)):
        seen_files.append(new.seen_files(folder), seen)
