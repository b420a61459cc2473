"""Stores an original: in one PUT if that fits the connection, else in steps that the server keeps."""

import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from typing import BinaryIO

from stand_uploader.errors import RetryableError
from stand_uploader.logs import log
from stand_uploader.protocol import layout
from stand_uploader.protocol.photo import LARGE_BYTES, Photo, Transfer
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.multipart import Missing, Unsupported
from stand_uploader.s3.pieces import abort_final_upload, catch_up, drop_loose_pieces, piece_name, remove_leftovers
from stand_uploader.s3.progress import Progress
from stand_uploader.s3.resuming import FinalUploadMissing, ResumableUpload
from stand_uploader.s3.sharing import CutOff, SharedConnection
from stand_uploader.s3.throughput import COMFORTABLE_STEPS, LEAST_STEP_S
from stand_uploader.s3.upload import Upload
from stand_uploader.s3.ways import Way, find_way

JUDGE_AFTER_S, JUDGE_AFTER_BYTES = 0.5, 2**16  # from then on, a PUT's speed so far says whether to go on with it
REMEMBER_WAY_S = 120
REMEMBER_FAILURE_S = 1800
MOST_MISSING = 4  # if the server loses the same part more often, a simpler way of uploading is used
MOST_AT_ONCE = 1000


class _TooSlow(Exception):
    """The PUT had hardly begun, and would take too long."""


class OriginalUploader:
    """All upload threads share one, so that they share what is known of the connection and the server."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._connection = SharedConnection(bucket)
        self._known: set[str] = set()  # photos begun since the start; a crash may have outdated others' progress
        self._ways: dict[str, tuple[Way, float]] = {}  # for each bucket, with when to ask again

    @property
    def at_once(self) -> int:
        """How many originals are worth having under way: those sending, one being joined, and one getting ready."""
        return int(min(self._connection.throughput.lanes + 2, MOST_AT_ONCE))

    def store(
        self,
        photo: Photo,
        content: BinaryIO,
        transfer: Transfer,
        *,
        pace: Callable[[int], None],
        on_kept: Callable[[Transfer], None],
    ) -> None:
        """Returns only when the final object is proven. Raises RetryableError or RefusedError.

        `transfer` is the last that `on_kept` was given for this photo. `pace` is called before each slice with its
        size, and with 0 while waiting; it may sleep, or raise to cancel. Both are called from several threads.
        """
        upload, progress = Upload.original(photo, content), self._progress(photo, transfer, on_kept)
        if progress.has_pieces and photo.sha256 not in self._known:
            catch_up(self._bucket, upload, progress)
        self._known.add(photo.sha256)
        cuts, missing = 0, Counter[tuple[Way, int]]()
        while True:
            is_begun = bool(progress.upload_id or progress.has_pieces)
            needs_steps = is_begun or not self._connection.throughput.fits(photo.size)
            way = self._way(photo, is_begun=is_begun) if needs_steps else Way.WHOLE
            try:
                if _has_steps(way, upload):
                    if way == Way.PARTS:
                        drop_loose_pieces(self._bucket, progress)
                        progress.forget_piece_object()
                    ResumableUpload(self._bucket, self._connection, upload, progress, way, pace, on_kept).run()
                else:
                    self._put(photo, upload, pace)
                break
            except _TooSlow:
                continue
            except CutOff:
                if (cuts := cuts + 1) > 1:  # from here on the caller backs off, and reports the problem
                    raise
            except Missing as error:
                self._forget(upload, progress, error)
                on_kept(progress.transfer)
                missing[way, progress.in_parts] += 1
                if missing[way, progress.in_parts] > MOST_MISSING:
                    self._step_down(photo, way, error)
            except Unsupported as error:
                self._step_down(photo, way, error)
        remove_leftovers(self._bucket, progress)
        self._known.discard(photo.sha256)

    def discard(self, transfer: Transfer) -> None:
        """Removes what the server holds of a photo that will not be sent. The server expires what this misses."""
        if progress := Progress.of(transfer):
            remove_leftovers(self._bucket, progress)

    def _progress(self, photo: Photo, transfer: Transfer, on_kept: Callable[[Transfer], None]) -> Progress:
        fresh = Progress(photo.bucket, photo.full_object, piece_name(photo.stand_id, photo.stem))
        progress = Progress.of(transfer)
        if progress and (progress.bucket, progress.name) == (fresh.bucket, fresh.name):
            return progress
        if transfer.progress:  # the photo has a new destination
            self.discard(transfer)
            on_kept(Transfer())
        return fresh

    def _forget(self, upload: Upload, progress: Progress, error: Missing) -> None:
        """Takes what the server has lost out of `progress`.

        Pieces that wait to be joined go too. The lost bytes will be sent in a younger upload than theirs, and pieces
        must be joined in the order in which their uploads began.
        """
        drop_loose_pieces(self._bucket, progress)
        if isinstance(error, FinalUploadMissing):
            abort_final_upload(self._bucket, progress)
        else:
            catch_up(self._bucket, upload, progress)

    def _way(self, photo: Photo, *, is_begun: bool = False) -> Way:
        """The best way of uploading that the photo's bucket allows.

        If the server gives no clear answer, the last known way is used. For an upload that `is_begun` this raises
        instead, since a plain PUT would send the kept bytes again.
        """
        way, until = self._ways.get(photo.bucket, (Way.WHOLE, -math.inf))
        if time.monotonic() < until:
            return way
        try:
            way = self._find_way(photo)
        except RetryableError:
            if is_begun:
                raise
            return way
        self._ways[photo.bucket] = way, time.monotonic() + REMEMBER_WAY_S
        return way

    def _find_way(self, photo: Photo) -> Way:
        return find_way(self._bucket, photo.bucket, photo.low_object, layout.heartbeat_of(photo.stand_id))

    def _step_down(self, photo: Photo, way: Way, error: RetryableError) -> None:
        """Falls back from pieces to parts, or from parts to one PUT, after `way` has failed.

        It asks the server again first, so that a login page or a revoked access key is not remembered for half an hour
        as something that the server cannot do.
        """
        if (found := self._find_way(photo)) < way:
            self._ways[photo.bucket] = found, time.monotonic() + REMEMBER_WAY_S
            return
        lesser = Way(way - 1)
        self._ways[photo.bucket] = lesser, time.monotonic() + REMEMBER_FAILURE_S
        log.warning("uploads resume less well", way=lesser.name.lower(), reason=str(error))

    def _put(self, photo: Photo, upload: Upload, pace: Callable[[int], None]) -> None:
        connection = self._connection
        # A large file in one PUT takes no turn, since photos would have to wait until all of it is sent.
        turn = connection.turn(lambda: upload.size, pace) if upload.size <= LARGE_BYTES else nullcontext(lambda: None)
        with turn as end_turn:
            began, is_judged = time.monotonic(), False

            def before_slice(sent: int, size: int) -> None:
                nonlocal is_judged
                pace(size)
                elapsed_s = time.monotonic() - began
                if is_judged or elapsed_s < JUDGE_AFTER_S or not JUDGE_AFTER_BYTES <= sent < upload.size / 4:
                    return
                if (upload.size - sent) * elapsed_s / sent > COMFORTABLE_STEPS * LEAST_STEP_S:
                    is_judged = True
                    self._give_up_if_better(photo, upload, sent / elapsed_s, end_turn)

            with connection.measured(upload.size, before_slice, end_turn) as measured_pace:
                self._bucket.put(upload, pace=measured_pace, second_try=False)

    def _give_up_if_better(
        self, photo: Photo, upload: Upload, bytes_per_s: float, end_turn: Callable[[], None]
    ) -> None:
        """Ends a slow PUT if too many others are sending beside it, or if the photo can go in steps instead."""
        connection = self._connection
        connection.throughput.found_slow(bytes_per_s * max(connection.sending, 1))
        if connection.give_way(end_turn) or (
            not connection.throughput.fits(upload.size) and _has_steps(self._way(photo), upload)
        ):
            raise _TooSlow


def _has_steps(way: Way, upload: Upload) -> bool:
    return way == Way.PIECES or (way == Way.PARTS and upload.size > upload.part_bytes)
