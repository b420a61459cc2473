"""What the server holds of one original. Its text is kept in the records, and has a version."""

import json
from dataclasses import asdict, dataclass, field
from typing import NamedTuple, Self

from stand_uploader.protocol.photo import Transfer

VERSION = 1


class Span(NamedTuple):
    start: int
    end: int
    upload_id: str = ""  # the upload that holds it as a piece, or "" for a whole part of the final upload

    @property
    def size(self) -> int:
        return self.end - self.start


@dataclass
class Progress:
    """From the front: parts of the final upload, then bytes of the next part in the piece object, then loose spans."""

    bucket: str
    name: str
    piece_name: str
    upload_id: str = ""
    in_parts: int = 0
    joined: int = 0  # counts `in_parts` too
    last_piece_bytes: int = 0  # the piece object is 5 MiB and this long
    spans: list[Span] = field(default_factory=list)
    piece_ids: list[str] = field(default_factory=list)  # the uploads begun for pieces, oldest first
    has_pieces: bool = False  # so there may be a piece object to delete

    @classmethod
    def of(cls, transfer: Transfer) -> Self | None:
        """None if nothing was begun, or if the text cannot be used."""
        try:
            stored = json.loads(transfer.progress)
            if stored.pop("version") != VERSION:
                return None
            return cls(**stored | {"spans": [Span(*each) for each in stored["spans"]]})
        except (ValueError, TypeError, LookupError, AttributeError):
            return None

    @property
    def kept_bytes(self) -> int:
        return self.joined + sum(span.size for span in self.spans)

    @property
    def transfer(self) -> Transfer:
        return Transfer(self.kept_bytes, json.dumps({"version": VERSION} | asdict(self)))

    def first_gap(self, size: int, on_their_way: list[Span]) -> Span | None:
        """The first bytes that are neither kept nor on their way."""
        start = self.joined
        for span in sorted(self.spans + on_their_way):
            if span.start > start:
                return Span(start, span.start)
            start = max(start, span.end)
        return Span(start, size) if start < size else None

    def note_joined(self, span: Span) -> None:
        self.spans.remove(span)
        self.joined = span.end
        if span.upload_id:
            self.piece_ids.remove(span.upload_id)
            self.last_piece_bytes = span.size
        else:
            self.in_parts = span.end

    def forget_final_upload(self) -> None:
        """The piece object is still of use if it holds the start of the first part."""
        if self.in_parts:
            self.in_parts = self.joined = 0
        self.upload_id, self.spans = "", []

    def forget_loose_pieces(self) -> None:
        self.piece_ids, self.spans = [], [span for span in self.spans if not span.upload_id]

    def forget_piece_object(self) -> None:
        self.joined = self.in_parts
