"""Sends one original in steps that the server keeps, so that a drop costs about a second of sending.

S3 keeps nothing of a PUT that is cut off. If the connection drops more often than a photo takes to send, a PUT never
succeeds. S3's own remedy is the multipart upload: the server keeps each part that has arrived, and shows nothing under
the photo's name until all parts are joined. We call that one the final upload. But each part except the last must have
5 MiB, which is a whole photo, so it does not help on a slow line.

Two features of S3 allow smaller steps. The last part of an upload may be small, and a part may be copied on the
server from an object that is already there. So we can append a small piece to an object, with a multipart upload of
its own: part 2 is the piece, and part 1 is 5 MiB that the server copies. The first piece needs something to be
appended to, and that is the pad, an object of 5 MiB of zeros. The result is the piece object, one for each photo:

    the pad                        + piece 1   → the piece object
    the piece object's last 5 MiB  + piece 2   → the piece object
    the piece object, less its leading zeros   → copied into the final upload, as one part

A span is a range of the photo's bytes that goes in one request: a piece, or a whole part where the line is good
enough. Sending a span takes bandwidth, whereas joining it takes only round trips. So sender threads keep the line busy
with spans, while the calling thread joins those that have arrived, strictly from the front.

`Progress` says what the server holds, and is handed out to be saved after each step. It is only a hint: a crash can
leave it behind the server, and the server can expire what it names. What makes the result safe is that each step is
proven. A part's ETag is the MD5 of its bytes, whether sent or copied, and the joined object's ETag follows from those.
When the server turns out to lack something, originals.py corrects the progress and starts another attempt.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import BinaryIO

from stand_uploader.errors import RefusedError
from stand_uploader.hashing import digest
from stand_uploader.protocol.layout import PAD, PAD_BYTES
from stand_uploader.protocol.photo import Transfer
from stand_uploader.s3 import errors
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.inspection import look_up
from stand_uploader.s3.multipart import Missing, Multipart, UploadMissing
from stand_uploader.s3.pieces import piece_object_etag
from stand_uploader.s3.progress import Progress, Span
from stand_uploader.s3.sharing import CutOff, SharedConnection
from stand_uploader.s3.upload import Upload, excerpt, object_headers, plain_etag
from stand_uploader.s3.ways import Way
from stand_uploader.threads import spawn

SENDERS = 4  # while one sends, others wait for an answer or get ready
SPARE_UPLOADS = 2  # multipart uploads that are begun ahead of the pieces that will use them
MOST_CUTS = 3  # in a row, of a span that cannot be made smaller


class FinalUploadMissing(Missing):
    """The server has lost the final upload's parts, or they do not hold the photo's bytes."""


class _Stopped(Exception):
    """Another thread of this attempt has failed."""


class ResumableUpload:
    """One attempt, which updates `progress` as it goes. After an error, a new attempt goes on from there."""

    def __init__(
        self,
        bucket: Bucket,
        connection: SharedConnection,
        upload: Upload,
        progress: Progress,
        way: Way,
        pace: Callable[[int], None],
        on_kept: Callable[[Transfer], None],
    ) -> None:
        self._bucket, self._connection, self._upload, self._progress = bucket, connection, upload, progress
        self._way, self._outer_pace, self._on_kept = way, pace, on_kept
        self._final = Multipart(bucket, upload.bucket, upload.name, lambda: self._pace(0))
        self._pieces = Multipart(bucket, upload.bucket, progress.piece_name, lambda: self._pace(0))
        self._reading, self._beginning = threading.Lock(), threading.Lock()
        self._changed = threading.Condition()
        self._on_their_way: list[Span] = []
        self._failure: BaseException | None = None

    def run(self) -> None:
        """Returns when the final object is proven."""
        senders = [spawn("sender", self._guarded, self._send_all) for _ in range(SENDERS)]
        self._guarded(self._join_all)
        for sender in senders:
            sender.join()
        if self._failure:
            raise self._failure
        self._finish()

    def _guarded(self, work: Callable[[], None]) -> None:
        """Keeps the first error of any thread. The other threads stop at their next slice or wait."""
        try:
            work()
        except BaseException as error:
            with self._changed:
                self._failure = self._failure or error
                self._changed.notify_all()

    def _pace(self, size: int) -> None:
        if self._failure:
            raise _Stopped
        self._outer_pace(size)

    def _before_slice(self, _sent: int, size: int) -> None:
        self._pace(size)

    def _wait_for(self, condition: Callable[[], object]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._failure or condition())
        self._pace(0)

    @contextmanager
    def _saving(self) -> Iterator[Progress]:
        with self._changed:
            yield self._progress
            self._on_kept(self._progress.transfer)
            self._changed.notify_all()

    def _content(self, start: int) -> BinaryIO:
        return excerpt(self._upload.content, start, self._reading)

    def _md5(self, span: Span) -> str:
        return digest(self._content(span.start), span.size, "md5")

    def _part_at(self, offset: int) -> tuple[int, Span]:
        """The number and the range of the part that holds this byte."""
        index, size = offset // self._upload.part_bytes, self._upload.part_bytes
        return index + 1, Span(index * size, min((index + 1) * size, self._upload.size))

    def _send_all(self) -> None:
        cuts = 0
        while span := self._next_span():
            if not self._is_part(span):
                self._begin_piece(span)
            try:
                with self._connection.turn(self._unsent, self._pace) as end_turn, self._claim() as claimed:
                    if claimed:
                        self._send(claimed, end_turn)
                cuts = 0
            except CutOff:
                cuts += 1
                will_be_smaller = (self._next_span() or span).size < span.size
                if cuts >= MOST_CUTS and not will_be_smaller:
                    raise

    def _begin_piece(self, span: Span) -> None:
        """Begins a multipart upload for a coming piece, unless enough are spare.

        It is done before the sender's turn, so that the line is not idle meanwhile. Uploads are begun one at a time,
        since `_claim` relies on their order.
        """
        with self._beginning:
            if len(self._spare_ids()) < min(SPARE_UPLOADS, round(self._unsent() / span.size)):
                upload_id = self._pieces.create()
                with self._saving() as progress:
                    progress.piece_ids.append(upload_id)
                    progress.has_pieces = True

    def _spare_ids(self) -> list[str]:
        with self._changed:
            in_use = {span.upload_id for span in self._progress.spans + self._on_their_way}
            return [each for each in self._progress.piece_ids if each not in in_use]

    @contextmanager
    def _claim(self) -> Iterator[Span | None]:
        """Reserves the next span for this sender. None if all are taken, or if no upload is ready for the piece.

        Earlier pieces get older uploads. All uploads write to the piece object, and some servers keep whichever began
        last, whatever the order in which they were completed.
        """
        with self._changed:
            span, spare_ids = self._next_span(), self._spare_ids()
            if span and not self._is_part(span):
                span = span._replace(upload_id=spare_ids[0]) if spare_ids else None
            if span:
                self._on_their_way.append(span)
        try:
            yield span
        finally:
            with self._changed:
                if span in self._on_their_way:
                    self._on_their_way.remove(span)

    def _send(self, span: Span, end_turn: Callable[[], None]) -> None:
        content, is_piece = self._content(span.start), bool(span.upload_id)
        if not is_piece:
            self._wait_for(lambda: self._progress.upload_id)
        with self._connection.measured(span.size, self._before_slice, end_turn, is_piece=is_piece) as pace:
            if is_piece:
                self._pieces.send_part(span.upload_id, 2, content, span.size, pace)
            else:
                with self._of_final_upload() as upload_id:
                    self._final.send_part(upload_id, self._part_at(span.start)[0], content, span.size, pace)
        with self._saving() as progress:
            progress.spans.append(span)
            self._on_their_way.remove(span)

    def _next_span(self) -> Span | None:
        with self._changed:
            gap = self._progress.first_gap(self._upload.size, self._on_their_way)
        if not gap:
            return None
        left = min(gap.end, self._part_at(gap.start)[1].end) - gap.start
        if self._way == Way.PIECES:
            # A gap before a later span is a piece that was cut off. It is best sent whole again: its second half
            # would get a younger upload than the piece after it, against the order that `_claim` explains.
            left = self._connection.throughput.piece_size(left, was_one_piece=gap.end < self._upload.size)
        return Span(gap.start, gap.start + left)

    def _unsent(self) -> int:
        return self._upload.size - self._progress.kept_bytes - sum(span.size for span in self._on_their_way)

    def _is_part(self, span: Span) -> bool:
        return span == self._part_at(span.start)[1]

    def _join_all(self) -> None:
        progress = self._progress
        if not progress.upload_id:
            upload_id = self._final.create(object_headers(self._upload.content_type, self._upload.metadata))
            with self._saving():
                progress.upload_id = upload_id
        while progress.in_parts < self._upload.size:
            number, part = self._part_at(progress.in_parts)
            if progress.joined == part.end:
                self._copy_part(number, part)
                continue
            self._wait_for(lambda: progress.spans and min(progress.spans).start == progress.joined)
            span = min(progress.spans)
            if span.upload_id:
                self._append(span, part)
            with self._saving():
                progress.note_joined(span)

    def _append(self, piece: Span, part: Span) -> None:
        """Completes the piece's upload, which replaces the piece object with one that ends in this piece."""
        source, start = (PAD, 0) if piece.start == part.start else (self._pieces.name, self._progress.last_piece_bytes)
        began = time.monotonic()
        try:
            front = self._pieces.copy_part(piece.upload_id, 1, source, start, PAD_BYTES)
            self._pieces.complete(piece.upload_id, [front, self._md5(piece)])
        except UploadMissing:
            found = plain_etag(self._headers_of(self._pieces.name).get("etag", ""))
            if found != piece_object_etag(replace(self._upload, content=self._content(0)), piece):
                raise  # if the ETag matches, an earlier try appended the piece, and only its answer was lost
        self._connection.throughput.appended(time.monotonic() - began)

    def _copy_part(self, number: int, part: Span) -> None:
        """Copies a part that is complete in the piece object into the final upload."""
        start = PAD_BYTES + self._progress.last_piece_bytes - part.size  # the part is the object's end
        with self._of_final_upload() as upload_id:
            if self._final.copy_part(upload_id, number, self._pieces.name, start, part.size) != self._md5(part):
                raise Missing.of(errors.unproven().problem)
        with self._saving() as progress:
            progress.in_parts = part.end

    @contextmanager
    def _of_final_upload(self) -> Iterator[str]:
        try:
            yield self._progress.upload_id
        except UploadMissing as error:
            raise FinalUploadMissing.of(error.problem) from error

    def _finish(self) -> None:
        # The server cannot check the SHA-256 of a joined object, so a damaged local copy must be caught here.
        if digest(self._upload.content, self._upload.size) != self._upload.sha256:
            raise errors.unproven()
        try:
            self._final.complete_proven(self._progress.upload_id, self._upload.part_md5s())
        except Missing as error:  # an earlier try may have completed it, and lost the answer
            found = self._headers_of(self._upload.name)
            has_metadata = all(
                found.get(f"x-amz-meta-{name}") == value for name, value in self._upload.metadata.items()
            )
            if not (has_metadata and self._upload.is_proven_by(found)):
                raise FinalUploadMissing.of(error.problem) from error
        self._progress.upload_id = ""

    def _headers_of(self, name: str) -> Mapping[str, str]:
        with suppress(RefusedError):  # some servers will not tell an access key that an object is missing
            if found := look_up(self._bucket, self._upload.bucket, name):
                return found.headers
        return {}
