"""What a backup does with each object.

That the server no longer has an object is never reason enough to delete its copy: the server may be damaged. A photo
leaves the backup only by a decision of the office.
"""

from collections.abc import Mapping
from enum import Enum, auto

from stand_uploader.office import earlier
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.backup import record
from stand_uploader.office.photo import photo_id
from stand_uploader.protocol import layout
from stand_uploader.protocol.series import manifest_beside

RECORDS = (layout.DECISIONS, layout.WITHDRAWALS, earlier.BOOKINGS, earlier.ERASURES)
# What `provision` makes again, and what is of use only for a moment.
LEFT_OUT = (layout.PIECES, layout.PAD, layout.LOCKS, layout.GUEST_PAGE, layout.GUEST_SCRIPT, record.NAME)


class Fate(Enum):
    """Of a copy whose object the server does not have."""

    DELETE = auto()
    KEEP = auto()
    LOST = auto()  # it is kept, and the owner is told


def is_record(name: str) -> bool:
    """The office never deletes one, and changes none but release 0.2's list of bookings."""
    return name.startswith(RECORDS)


class Fates:
    """The office's index must have read the decisions after the server was listed, so that it explains every gap."""

    def __init__(self, office: BackOffice) -> None:
        self._folders, self._decisions = office.folders, office.index.decisions
        self._erased_by_hand = {(each.event, each.key) for each in self._decisions.places_numbered("")}

    def never_changes(self, name: str) -> bool:
        """Then other bytes under this name are damage, and must not replace the copy."""
        place = self._folders.place_of(name)
        return (is_record(name) and name != earlier.BOOKINGS) or bool(place and place.is_original)

    def is_barred(self, name: str) -> bool:
        """Whether it may be neither kept nor restored. Of a withdrawn photo, only the guests' copies are."""
        if not (photo := photo_id(name)):
            return False
        if place := self._folders.place_of(name):
            return self._decisions.is_erased(photo, place.event)
        return self._decisions.is_erased(photo) or self._decisions.is_withdrawn(photo)

    def of_missing(self, name: str, server: Mapping[str, float], copies: Mapping[str, float], expired: float) -> Fate:
        """Guests' copies from before the time `expired` have had their days."""
        if self.is_barred(name):
            return Fate.DELETE
        if name.startswith(layout.GUESTS):
            is_off_its_page = manifest_beside(name) in server
            return Fate.DELETE if is_off_its_page or copies[name] < expired else Fate.KEEP
        if not (place := self._folders.place_of(name)):
            return Fate.DELETE if name.startswith(layout.STATUS) else Fate.KEEP
        key, photo = name.rpartition("/")[2], photo_id(name)
        if not photo:  # put there by hand; the decisions that name such a picture erase it or move it
            return Fate.DELETE if (place.event, key) in self._erased_by_hand else Fate.LOST
        if (move := self._decisions.move_of(photo, place.event)) and move.target != place.event:
            folder = (self._folders.of_originals if place.is_original else self._folders.of_previews)(move.target)
            return Fate.DELETE if folder + key in copies else Fate.KEEP
        return Fate.LOST
