"""What the server has said about each destination, and so which refused photos are worth another try."""

import itertools

from stand_uploader.errors import Problem, ServerCause, UploaderError
from stand_uploader.protocol.photo import Photo
from stand_uploader.stand.core.addresses import Address, AddressBook
from stand_uploader.stand.core.messages import Resend

Destination = tuple[Address, str]  # an access key's rights may differ by event


def _destination(photo: Photo) -> Destination:
    return Address.of(photo), photo.event


class Refusals:
    def __init__(self) -> None:
        self.problem: Problem | None = None  # set while new photos would be refused
        self._accepting: set[Destination] = set()
        self._any_accepted = False
        self._rounds = itertools.count()

    def accepted(self, photo: Photo, present: Address) -> None:
        self._accepting.add(_destination(photo))
        self._any_accepted = True
        if Address.of(photo) == present or (self.problem and self.problem.cause is ServerCause.KEY):
            self.problem = None

    def refused(self, photo: Photo, error: UploaderError, present: Address, *, is_resend: bool) -> None:
        """An old photo that is refused again says nothing about new ones, once any has been accepted."""
        self._accepting.discard(_destination(photo))
        speaks_for_new_photos = Address.of(photo) == present and not (is_resend and self._any_accepted)
        if error.cause is ServerCause.KEY or speaks_for_new_photos:
            self.problem = error.problem

    def choose(self, resends: list[Resend], addresses: AddressBook, trying: list[Photo]) -> list[Resend]:
        """All photos whose destination accepts writes. For each other destination one photo, in turn, as a test."""
        chosen: list[Resend] = []
        doubtful: dict[Destination, list[Resend]] = {}
        for resend in resends:
            destination = _destination(addresses.corrected(resend.photo))
            if resend.was_asked or destination in self._accepting:
                chosen.append(resend)
            else:
                doubtful.setdefault(destination, []).append(resend)
        turn, busy = next(self._rounds), set(map(_destination, trying))
        return chosen + [group[turn % len(group)] for destination, group in doubtful.items() if destination not in busy]
