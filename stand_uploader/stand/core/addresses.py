"""When a waiting photo may take a corrected bucket or stand id, which together are its address.

A photo keeps the address that was set when it arrived, since a changed setting may mean the next client. It takes the
present address only if the server turned the old one down and never accepted it, or a person has given the old one up.
"""

from dataclasses import replace
from typing import NamedTuple, Self

from stand_uploader.errors import Cause, Problem, ServerCause
from stand_uploader.protocol.photo import Photo
from stand_uploader.text import printable

# A wrong access key says nothing about the address.
TURNS_ADDRESS_DOWN = (ServerCause.NO_BUCKET, ServerCause.BUCKET_NAME, ServerCause.DENIED)


class Address(NamedTuple):
    bucket: str
    stand_id: str

    @classmethod
    def of(cls, photo: Photo) -> Self:
        return cls(photo.bucket, photo.stand_id)


class AddressBook(NamedTuple):
    present: Address
    accepted: frozenset[Address] = frozenset()
    turned_down: frozenset[Address] = frozenset()  # while it was the present one
    stuck: frozenset[Address] = frozenset()  # turned down after the settings had changed
    given_up: frozenset[Address] = frozenset()  # by `retry --readdress`

    def corrected(self, photo: Photo) -> Photo:
        old = Address.of(photo)
        if old in self.given_up:
            return replace(photo, bucket=self.present.bucket, stand_id=self.present.stand_id)
        if old == self.present or old not in self.turned_down:
            return photo
        bucket_worked = any(each.bucket == old.bucket for each in self.accepted)
        stand_id_worked = any(each.stand_id == old.stand_id for each in self.accepted)
        return replace(
            photo,
            bucket=old.bucket if bucket_worked else self.present.bucket,
            stand_id=old.stand_id if stand_id_worked else self.present.stand_id,
        )

    def after_accepting(self, address: Address) -> Self:
        return self._replace(
            accepted=self.accepted | {address}, turned_down=self.turned_down - {address}, stuck=self.stuck - {address}
        )

    def after_error(self, address: Address, cause: Cause) -> Self:
        if cause not in TURNS_ADDRESS_DOWN:
            return self
        if address == self.present:
            return self._replace(turned_down=self.turned_down | {address})
        return self._replace(stuck=self.stuck | {address})


def stuck_problem(address: Address) -> Problem:
    bucket, stand_id = map(printable, address)
    return Problem(
        ServerCause.STUCK,
        f"Photos are stuck: they are for the bucket {bucket} and the stand {stand_id}, which the server turns down.",
        "Have the office let them in there. If they belong to the present bucket and stand,"
        " run `stand-uploader retry --readdress`.",
    )
