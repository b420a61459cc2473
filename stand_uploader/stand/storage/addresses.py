"""What the server has said of each bucket and stand id. Each fact is an empty file, which needs no free space."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from stand_uploader import disk
from stand_uploader.errors import Problem
from stand_uploader.settings import Settings
from stand_uploader.stand.core.addresses import Address, AddressBook, stuck_problem
from stand_uploader.stand.storage import failure_files
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.state_dir import StateDir


def load(settings: Settings) -> AddressBook:
    state, present = StateDir(settings.state_dir), Address(settings.store.bucket, settings.stand_id)
    accepted = _read(state.buckets)  # in version 1 a name is the bucket's alone
    turned_down, stuck, given_up = (_read(state.addresses / name) for name in ("turned-down", "stuck", "given-up"))
    return AddressBook(present, accepted, turned_down, stuck - {present}, given_up - {present})


def save(state: StateDir, book: AddressBook) -> None:
    with suppress(OSError):
        _write(state.buckets, book.accepted)
        _write(state.addresses / "turned-down", book.turned_down)
        _write(state.addresses / "stuck", book.stuck)


def begin(settings: Settings) -> AddressBook:
    """For the service. An address that is in force again is no longer given up."""
    book, state = load(settings), StateDir(settings.state_dir)
    for name in ("stuck", "given-up"):
        disk.remove(state.addresses / name / _name(book.present))
    return book


def give_up(settings: Settings) -> list[Address]:
    """Lets unstored photos take the present address, unless their own has worked and is not known to be stuck."""
    book = load(settings)
    hopeless = {each for each in _unstored(settings) - {book.present} if each in book.stuck or not _worked(book, each)}
    _write(StateDir(settings.state_dir).addresses / "given-up", book.given_up | hopeless)
    return sorted(hopeless)


def stuck_problems(settings: Settings) -> list[Problem]:
    book = load(settings)
    stuck = book.stuck - book.given_up
    return [stuck_problem(address) for address in sorted(stuck and stuck & _unstored(settings))]


def _worked(book: AddressBook, address: Address) -> bool:
    return not book.accepted.isdisjoint({address, address._replace(stand_id="")})


def _unstored(settings: Settings) -> set[Address]:
    photos = (failure.reason.photo for failure in failure_files.every_failure(settings) if failure.counts)
    found = {Address.of(photo) for photo in photos if photo}
    with suppress(sqlite3.Error), closing(Records.open(StateDir(settings.state_dir).records)) as records:
        found |= records.waiting_addresses()
    return found


def _name(address: Address) -> str:
    return "+".join(quote(part, safe="") for part in address if part)


def _read(folder: Path) -> frozenset[Address]:
    with suppress(FileNotFoundError):
        return frozenset(Address(*map(unquote, name.partition("+")[::2])) for name in os.listdir(folder))
    return frozenset()


def _write(folder: Path, addresses: frozenset[Address]) -> None:
    before = _read(folder)
    if before != addresses:
        disk.make_folder(folder)
        for address in addresses - before:
            (folder / _name(address)).touch()
        for address in before - addresses:
            disk.remove(folder / _name(address))
        disk.flush(folder)
