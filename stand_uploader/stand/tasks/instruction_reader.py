"""Reads what the office has left for one stand, with that stand's access key."""

import hashlib
from collections.abc import Callable
from typing import TypeVar

from stand_uploader.errors import RefusedError, RetryableError, ServerCause, StandCause, UploaderError
from stand_uploader.protocol import bookings, orders
from stand_uploader.protocol.bookings import Instruction
from stand_uploader.protocol.documents import NewerFormat
from stand_uploader.s3 import errors
from stand_uploader.s3.answers import Answer
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.upload import Upload

T = TypeVar("T")

NOT_MODIFIED = 304


class BadInstructionError(UploaderError):
    """What the office wrote cannot be used, and so changes nothing."""


class InstructionReader:
    """Its methods raise BadInstructionError, or RetryableError when the server gives no clear answer."""

    def __init__(self, bucket: Bucket, stand_id: str) -> None:
        self._bucket, self._stand_id = bucket, stand_id
        self._latest: Answer | None = None

    def instruction(self) -> Instruction | None:
        """None if there is none, or the access key may not read it. An unchanged one is not downloaded again."""
        unless_same = {"If-None-Match": self._latest.headers["etag"]} if self._latest else {}
        answer = self._get(bookings.instruction_object(self._stand_id), bookings.MAX_BYTES, unless_same)
        if not answer or answer.status != NOT_MODIFIED:
            self._latest = answer
        if not self._latest:
            return None
        try:
            return _decoded("instruction", Instruction.decode, self._latest, bookings.MAX_BYTES)
        except RetryableError:
            self._latest = None  # its ETag is that of the sound object, so the server would answer "unchanged"
            raise

    def order(self, number: int) -> orders.Order:
        what = f"instruction (order {number})"
        if not (answer := self._get(orders.object_name(self._stand_id, number), orders.MAX_BYTES, {})):
            raise _ignored(what, ValueError("it is missing"))
        return _decoded(what, orders.decode, answer, orders.MAX_BYTES)

    def logo(self, sha256: str) -> bytes:
        answer = self._get(bookings.logo_object(self._stand_id, sha256), bookings.MAX_LOGO_BYTES, {})
        if not answer or hashlib.sha256(answer.body).hexdigest() != sha256:
            raise _ignored("logo", ValueError("it does not match its hash" if answer else "it is missing"))
        return answer.body

    def _get(self, name: str, max_bytes: int, headers: dict[str, str]) -> Answer | None:
        asked = headers | {"x-amz-checksum-mode": "ENABLED"}
        answer = self._bucket.request("GET", self._bucket.store.bucket, name, asked, most_bytes=max_bytes + 1)
        if answer.is_object or (headers and answer.status == NOT_MODIFIED):
            return answer
        error = errors.from_answer(answer.status, answer.body)
        # Some servers deny a missing object, so a refusal means no more than that.
        if answer.error_code == "NoSuchKey" or isinstance(error, RefusedError) or error.cause == ServerCause.NO_BUCKET:
            return None
        raise error


def _decoded(what: str, decode: Callable[[bytes], T], answer: Answer, max_bytes: int) -> T:
    """Bytes that make no sense are no answer, unless the server's checksum shows that the bucket really holds them."""
    try:
        return decode(answer.body)
    except ValueError as why:
        cannot_be_proven = len(answer.body) > max_bytes or answer.is_kms_encrypted
        if cannot_be_proven or Upload.of_bytes("", "", answer.body, "", {}).is_proven_by(answer.headers):
            raise _ignored(what, why) from None
        hint = "It is fetched again. If this lasts, something on the way changes downloads; use https."
        raise RetryableError(ServerCause.CHECKSUM, f"The office's {what} was damaged on its way.", hint) from None


def _ignored(what: str, why: ValueError) -> BadInstructionError:
    hint = "Tell the office. Its `fleet` command mends a damaged instruction, though not an order or a logo."
    if isinstance(why, NewerFormat):
        hint = "Upgrade stand-uploader on this stand."
    return BadInstructionError(StandCause.BAD_INSTRUCTION, f"The office's {what} is ignored: {why}.", hint)
