"""Finds out how far a resumed upload got, and removes what it leaves on the server. resuming.py has the theory."""

import hashlib
from contextlib import suppress

from stand_uploader.errors import UploaderError
from stand_uploader.protocol import layout
from stand_uploader.protocol.layout import PAD_BYTES
from stand_uploader.s3 import errors
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.multipart import Multipart
from stand_uploader.s3.progress import Progress, Span
from stand_uploader.s3.upload import Upload, joined_etag, plain_etag

TAIL_BYTES = 256  # this much of the piece object's end is enough to find its place in the photo


def piece_name(stand_id: str, stem: str) -> str:
    return f"{layout.pieces_of(stand_id)}{stem}.part"


def piece_object_etag(upload: Upload, piece: Span) -> str:
    """The ETag that the piece object has while `piece` is the last piece in it."""
    upload.content.seek(part_start := piece.start - piece.start % upload.part_bytes)
    front = upload.content.read(piece.start - part_start).rjust(PAD_BYTES, b"\0")
    parts = (front, upload.content.read(piece.size))
    return joined_etag(hashlib.md5(part, usedforsecurity=False).hexdigest() for part in parts)


def catch_up(bucket: Bucket, upload: Upload, progress: Progress) -> None:
    """Sets `progress` to what the piece object really holds. After a crash that may be more than was saved."""
    last = _last_piece(bucket, upload, progress)
    joined = last.end if last else progress.in_parts
    while progress.spans and (span := min(progress.spans)).start == progress.joined and span.end <= joined:
        progress.note_joined(span)
    if progress.joined != joined:
        drop_loose_pieces(bucket, progress)
        progress.joined, progress.last_piece_bytes = joined, last.size if last else 0


def _last_piece(bucket: Bucket, upload: Upload, progress: Progress) -> Span | None:
    """The piece that was appended last, or None unless the piece object holds the start of the next part, intact.

    The object's last bytes are looked for in the photo, its size gives the piece's length, and its ETag proves both.
    """
    answer = bucket.request("GET", progress.bucket, progress.piece_name, {"Range": f"bytes=-{TAIL_BYTES}"})
    if answer.status >= 500 or not answer.is_from_s3:
        raise errors.from_answer(answer.status, answer.body)
    total = answer.headers.get("content-range", "").rpartition("/")[2]
    if answer.status != 206 or not total.isdecimal():
        return None
    upload.content.seek(start := progress.in_parts)
    end = start + upload.content.read(upload.part_bytes).find(answer.body) + len(answer.body)
    last, etag = Span(end - (int(total) - PAD_BYTES), end), plain_etag(answer.headers.get("etag", ""))
    return last if start <= last.start < end and etag == piece_object_etag(upload, last) else None


def drop_loose_pieces(bucket: Bucket, progress: Progress) -> None:
    with suppress(UploaderError):
        for upload_id in progress.piece_ids:
            Multipart(bucket, progress.bucket, progress.piece_name).abort(upload_id)
    progress.forget_loose_pieces()


def abort_final_upload(bucket: Bucket, progress: Progress) -> None:
    if progress.upload_id:
        with suppress(UploaderError):
            Multipart(bucket, progress.bucket, progress.name).abort(progress.upload_id)
    progress.forget_final_upload()


def remove_leftovers(bucket: Bucket, progress: Progress) -> None:
    """Removes the piece object and unfinished uploads if it can. The server expires whatever stays."""
    if progress.has_pieces:
        with suppress(UploaderError):
            bucket.delete(progress.bucket, progress.piece_name)
    drop_loose_pieces(bucket, progress)
    abort_final_upload(bucket, progress)
