"""Makes a moved photo's preview again, so that it does not carry one client's logo to another."""

from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Self

from stand_uploader.errors import BadFileError
from stand_uploader.media.logo import longest_side
from stand_uploader.media.preview import PreviewRenderer
from stand_uploader.office import schedule
from stand_uploader.protocol.photo import PreviewStyle
from stand_uploader.s3.listing import metadata_in
from stand_uploader.s3.objects import Objects
from stand_uploader.s3.reader import Download
from stand_uploader.s3.upload import Upload
from stand_uploader.settings import PreviewSettings

MOST_CHUNKS = 64  # of a preview, which a stand could make any size; only its dimensions are needed


class Redrawer:
    def __init__(self, objects: Objects, logo: str) -> None:
        """`logo` is the SHA-256 of a booking's logo, or empty for none. One that the bucket has lost counts as none."""
        data = objects.get(schedule.logo_object(logo)) if logo else None
        self._objects, self._logo = objects, logo if data else ""
        self._folder = TemporaryDirectory()
        file = None
        if data:
            file = Path(self._folder.name, "logo.png")
            file.write_bytes(data)
        self._renderer = PreviewRenderer(PreviewSettings(watermark=file))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def redraw(self, preview: str, original: str, target: str) -> bool:
        """Stores a preview of the same size and metadata as `target`. False if either object is no picture."""
        reader, bucket = self._objects.reader, self._objects.bucket
        headers, old = reader.read(preview, lambda each: (each.headers, b"".join(islice(each.chunks, MOST_CHUNKS))))
        if not (side := longest_side(old)):
            return False
        style = PreviewStyle(max_width=side, max_height=side, logo=self._logo)

        def render(download: Download) -> bytes | None:
            with TemporaryFile() as file:
                file.writelines(download.chunks)
                with suppress(BadFileError):
                    return self._renderer.preview(file, file.tell(), style)
            return None

        if not (new := reader.read(original, render)):
            return False
        bucket.put(Upload.of_bytes(bucket.store.bucket, target, new, "image/jpeg", metadata_in(headers)))
        return True
