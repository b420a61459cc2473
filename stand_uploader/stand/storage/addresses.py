"""Saves what the server has said of each address: a pair of bucket and stand id. core/addresses.py has the rules."""

import sqlite3
from contextlib import closing, suppress

from stand_uploader.errors import Problem
from stand_uploader.settings import Settings
from stand_uploader.stand.core.addresses import Address, AddressBook, stuck_problem
from stand_uploader.stand.storage import failure_files
from stand_uploader.stand.storage.database.ledger import Entry, Ledger
from stand_uploader.stand.storage.database.records import Records
from stand_uploader.stand.storage.state_dir import StateDir

ACCEPTED, TURNED_DOWN, STUCK, GIVEN_UP = (
    Entry(name, frozenset[Address], frozenset[Address]()) for name in ("accepted", "turned-down", "stuck", "given-up")
)


def load(settings: Settings) -> AddressBook:
    ledger, present = Ledger(StateDir(settings.state_dir)), Address(settings.store.bucket, settings.stand_id)
    accepted, turned_down, stuck, given_up = map(ledger.get, (ACCEPTED, TURNED_DOWN, STUCK, GIVEN_UP))
    return AddressBook(present, accepted, turned_down, stuck - {present}, given_up - {present})


def save(state: StateDir, book: AddressBook) -> None:
    """It leaves out the addresses that were given up, since `retry --readdress` writes those."""
    with suppress(OSError):
        for entry, value in ((ACCEPTED, book.accepted), (TURNED_DOWN, book.turned_down), (STUCK, book.stuck)):
            Ledger(state).put(entry, value)


def begin(settings: Settings) -> AddressBook:
    """For the service's start. An address that is in the settings again is no longer stuck or given up."""
    book = load(settings)
    with suppress(OSError):
        for entry in (STUCK, GIVEN_UP):
            Ledger(StateDir(settings.state_dir)).change(entry, lambda listed: listed - {book.present})
    return book


def give_up(settings: Settings) -> list[Address]:
    """Lets unstored photos take the present address, unless their own has worked and is not known to be stuck."""
    book = load(settings)
    hopeless = {each for each in _unstored(settings) - {book.present} if each in book.stuck or not _worked(book, each)}
    Ledger(StateDir(settings.state_dir)).put(GIVEN_UP, book.given_up | hopeless)
    return sorted(hopeless)


def stuck_problems(settings: Settings) -> list[Problem]:
    book = load(settings)
    stuck = book.stuck - book.given_up
    return [stuck_problem(address) for address in sorted(stuck and stuck & _unstored(settings))]


def _worked(book: AddressBook, address: Address) -> bool:
    """Whether the server ever accepted this address. Release 0.1.0 noted only its bucket."""
    return not book.accepted.isdisjoint({address, address._replace(stand_id="")})


def _unstored(settings: Settings) -> set[Address]:
    """The addresses of the photos that are waiting or failed."""
    photos = (failure.reason.photo for failure in failure_files.every_failure(settings) if failure.counts)
    found = {Address.of(photo) for photo in photos if photo}
    with suppress(sqlite3.Error), closing(Records.open(StateDir(settings.state_dir).records)) as records:
        found |= records.waiting_addresses()
    return found
