"""Lets a person give up what cannot be stored. Nothing is deleted, and the verdict counts it until the next event."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stand_uploader.errors import CommandCause, FileCause, UploaderError
from stand_uploader.protocol.photo import Photo
from stand_uploader.settings import Settings
from stand_uploader.stand.core.addresses import Address
from stand_uploader.stand.ingest import mounts
from stand_uploader.stand.ingest.mounts import FolderCause
from stand_uploader.stand.status import unsent
from stand_uploader.stand.status.survey import assess
from stand_uploader.stand.status.unsent import Unsent
from stand_uploader.stand.storage import failure_files, state_history
from stand_uploader.stand.storage.database.ledger import Ledger, Withdrawal
from stand_uploader.stand.storage.failure_files import Failure, Reason
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.text import printable


class Dismissed(NamedTuple):
    failures: list[Failure]
    unsent: list[Unsent]
    disks: list[str]  # mount points that are no longer expected back
    withdrawals: list[Photo]  # of an earlier bucket or stand id, which are no longer sent


def dismiss(settings: Settings, names: Sequence[str]) -> Dismissed:
    """With no names, every failed and unsent file. A disk or a withdrawal must be named.

    One wrong name changes nothing.
    """
    state, status = StateDir(settings.state_dir), assess(settings)
    names = [name.rstrip("/") for name in names]
    files = [(file, _spellings(file.name, file.path)) for file in status.unsent]
    disks = {point for doubt in status.doubts if doubt.cause is FolderCause.DISK_OUT for point in doubt.names}
    disks |= {str(failed) for failed in failure_files.with_refusals(state) if not os.path.isdir(failed)}
    # Only a withdrawal for an earlier bucket or stand id can be given up: the access key may be unable to store it.
    named = (each.photo for each in _withdrawals(settings) if not each.is_sent and each.photo.key in names)
    withdrawn = [photo for photo in named if Address.of(photo) != (settings.store.bucket, settings.stand_id)]
    others = {photo.key for photo in withdrawn}.union(*(spellings for _, spellings in files), *map(_spellings, disks))
    failures = choose_failures(settings, names, also_known=others) if names else status.failures
    chosen_files = [file for file, spellings in files if not names or not spellings.isdisjoint(names)]
    chosen_disks = sorted(point for point in disks if not _spellings(point).isdisjoint(names))
    for failure in failures:
        failure.set_state("dismissed")
    unsent.give_up(state, chosen_files)
    for point in chosen_disks:
        for folder in settings.folders:
            mounts.forget(folder, state, point)
        failure_files.forget_refusals(state, Path(point))
        state_history.forget_disk(settings, point)
    for photo in withdrawn:
        Ledger(state).add([Withdrawal(photo, is_sent=True)])
    return Dismissed(failures, chosen_files, chosen_disks, withdrawn)


def choose_failures(settings: Settings, names: Sequence[str], *, also_known: set[str] | None = None) -> list[Failure]:
    """With no names, all that count. By name, a dismissed photo too. Raises UploaderError for a wrong name."""
    failures = failure_files.every_failure(settings)
    if not names:
        return [failure for failure in failures if failure.counts]
    called = [
        (failure, _spellings(failure.reason.name, str(failure.place)))
        for failure in failures
        if failure.file or failure.reason.kind == "lost"
    ]
    barred = {each.photo.sha256 for each in _withdrawals(settings)}

    def is_withdrawn(reason: Reason) -> bool:
        return reason.kind == "withdrawn" or bool(reason.photo and reason.photo.sha256 in barred)

    withdrawn = set().union(*(spellings for failure, spellings in called if is_withdrawn(failure.reason)))
    called = [
        (failure, spellings) for failure, spellings in called if failure.counts or not is_withdrawn(failure.reason)
    ]
    if unknown := sorted(set(names).difference(also_known or (), *(spellings for _, spellings in called))):
        if unknown[0] in withdrawn:
            text = f"{unknown[0]} was withdrawn, so it is not sent and does not count as failed."
            raise UploaderError(FileCause.WITHDRAWN, text, "A withdrawal cannot be undone.")
        hint = "`stand-uploader status` lists them. With no name, all are meant."
        raise UploaderError(CommandCause.NAME, f"No failed photo is called {', '.join(unknown)}.", hint)
    return [failure for failure, spellings in called if not spellings.isdisjoint(names)]


def _withdrawals(settings: Settings) -> list[Withdrawal]:
    with suppress(sqlite3.Error):
        return Ledger(StateDir(settings.state_dir)).withdrawals()
    return []


def _spellings(*paths: str) -> set[str]:
    """Each path and its last part, as they are and as `status` shows them."""
    plain = {*paths, *(path.rpartition("/")[2] for path in paths)}
    return plain | set(map(printable, plain))
