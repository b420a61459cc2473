"""Reads what the office has left for one stand, with that stand's access key."""

import hashlib
from collections.abc import Callable
from typing import TypeVar

from stand_uploader.errors import RefusedError, ServerCause, StandCause, UploaderError
from stand_uploader.protocol import bookings, orders
from stand_uploader.protocol.bookings import Instruction
from stand_uploader.protocol.documents import NewerFormat
from stand_uploader.s3 import errors
from stand_uploader.s3.answers import Answer
from stand_uploader.s3.client import Bucket

T = TypeVar("T")

NOT_MODIFIED = 304


class BadInstructionError(UploaderError):
    """What the office wrote cannot be used, and so changes nothing."""

    def __init__(self, what: str, why: ValueError) -> None:
        hint = "Ask the office to book this stand again with `event add`."
        if isinstance(why, NewerFormat):
            hint = "Upgrade stand-uploader on this stand."
        super().__init__(StandCause.BAD_INSTRUCTION, f"The office's {what} is ignored: {why}.", hint)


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
        return _decoded("instruction", Instruction.decode, self._latest) if self._latest else None

    def order(self, number: int) -> orders.Order:
        answer = self._get(orders.object_name(self._stand_id, number), orders.MAX_BYTES, {})
        return _decoded(f"instruction (order {number})", orders.decode, answer)

    def logo(self, sha256: str) -> bytes:
        def checked(data: bytes) -> bytes:
            if hashlib.sha256(data).hexdigest() != sha256:
                raise ValueError("it does not match its hash")
            return data

        answer = self._get(bookings.logo_object(self._stand_id, sha256), bookings.MAX_LOGO_BYTES, {})
        return _decoded("logo", checked, answer)

    def _get(self, name: str, max_bytes: int, headers: dict[str, str]) -> Answer | None:
        answer = self._bucket.request("GET", self._bucket.store.bucket, name, headers, most_bytes=max_bytes + 1)
        if answer.is_object or (headers and answer.status == NOT_MODIFIED):
            return answer
        error = errors.from_answer(answer.status, answer.body)
        # Some servers deny a missing object, so a refusal means no more than that.
        if answer.error_code == "NoSuchKey" or isinstance(error, RefusedError) or error.cause == ServerCause.NO_BUCKET:
            return None
        raise error


def _decoded(what: str, decode: Callable[[bytes], T], answer: Answer | None) -> T:
    try:
        if answer is None:
            raise ValueError("it is missing")
        return decode(answer.body)
    except ValueError as why:
        raise BadInstructionError(what, why) from None
