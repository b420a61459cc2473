"""Which way of resuming an upload the access key and the server allow. resuming.py explains parts and pieces."""

import hashlib
from contextlib import suppress
from enum import IntEnum

from stand_uploader.errors import RefusedError, ServerCause, UploaderError
from stand_uploader.protocol.layout import PAD, PAD_BYTES
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.inspection import look_up
from stand_uploader.s3.multipart import Missing, Multipart, Unsupported
from stand_uploader.s3.pieces import piece_name


class Way(IntEnum):
    WHOLE = 0  # single PUTs
    PARTS = 1  # steps of 5 MiB
    PIECES = 2  # steps of any size


def find_way(bucket: Bucket, bucket_name: str, *own_names: str) -> Way:
    """Judges by what the access key may read. Raises RetryableError if there is no clear answer.

    Pieces need the pad. Parts need the right to read one of `own_names`, which are objects of this stand: if the answer
    to the last request is lost, only reading can tell whether the parts were joined.
    """
    with suppress(RefusedError):
        pad = look_up(bucket, bucket_name, PAD)
        if pad and pad.is_kms_encrypted:
            return Way.WHOLE
        if pad and pad.headers.get("content-length") == str(PAD_BYTES):
            return Way.PIECES
        return Way.PARTS
    for name in own_names:  # some servers deny whatever is missing
        with suppress(RefusedError):
            look_up(bucket, bucket_name, name)
            return Way.PARTS
    return Way.WHOLE


def try_way(bucket: Bucket, stand_id: str, photo_name: str) -> Way:
    """Like `find_way`, for `doctor`: it also tries the copy that joins pieces. It stores nothing."""
    way = find_way(bucket, bucket.store.bucket, photo_name)
    if way != Way.PIECES:
        return way
    pieces = Multipart(bucket, bucket.store.bucket, piece_name(stand_id, "doctor"))
    try:
        upload_id = pieces.create()
    except Unsupported as error:
        return Way.PARTS if error.cause == ServerCause.DENIED else Way.WHOLE
    try:
        md5 = pieces.copy_part(upload_id, 1, PAD, 0, 1)
    except (Missing, Unsupported):
        return Way.PARTS
    finally:
        with suppress(UploaderError):
            pieces.abort(upload_id)
    return Way.PIECES if md5 == hashlib.md5(bytes(1), usedforsecurity=False).hexdigest() else Way.PARTS
