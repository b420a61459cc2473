"""What the server holds of one original that goes in steps. resuming.py explains parts, pieces and the piece object.

The stand's records keep it as JSON, which has a version.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import NamedTuple, Self

from stand_uploader.protocol.photo import Transfer

VERSION = 1


class Span(NamedTuple):
    """A range of the photo's bytes that goes in one request."""

    start: int
    end: int
    upload_id: str = ""  # the upload that holds it as a piece, or "" for a whole part of the final upload

    @property
    def size(self) -> int:
        return self.end - self.start


@dataclass
class Progress:
    """The photo's bytes are in three places on the server.

    Those before `in_parts` are parts of the final upload. Those from there to `joined` are in the piece object.
    `spans` lists later ones, which have arrived and wait to be joined. A piece among them is called loose.
    """

    bucket: str
    name: str
    piece_name: str
    upload_id: str = ""  # of the final upload
    in_parts: int = 0
    joined: int = 0
    last_piece_bytes: int = 0  # the piece object's size is 5 MiB plus this
    spans: list[Span] = field(default_factory=list)
    piece_ids: list[str] = field(default_factory=list)  # the uploads begun for pieces, oldest first
    has_pieces: bool = False  # whether there may be a piece object to delete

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
        """Starts again from the first part. The piece object is kept if that is the part that it holds."""
        if self.in_parts:
            self.in_parts = self.joined = 0
        self.upload_id, self.spans = "", []

    def forget_loose_pieces(self) -> None:
        self.piece_ids, self.spans = [], [span for span in self.spans if not span.upload_id]

    def forget_piece_object(self) -> None:
        self.joined = self.in_parts
