"""Runs the installed command with one thing rigged, for moments too brief to hit from outside.

Usage: python rigged.py RIG [ARGUMENT...] -- COMMAND...
"""

import errno
import importlib
import io
import itertools
import os
import runpy
import signal
import sys
import threading
from pathlib import Path

ROOT = Path(__file__).parents[2]


def rigged(*rig):
    """For `Stand.start(under=...)`."""
    return [sys.executable, "-P", __file__, *map(str, rig), "--"]


def before(owner, name, act):
    real = getattr(owner, name)

    def wrapper(*arguments, **options):
        act(*arguments)
        return real(*arguments, **options)

    setattr(owner, name, wrapper)


def with_seconds(constant, seconds):
    """Changes a time limit, such as "ingest.readiness.TRAILER_S", that a busy machine could overrun."""
    module, _, name = f"stand_uploader.stand.{constant}".rpartition(".")
    owner = importlib.import_module(module)
    assert hasattr(owner, name)
    setattr(owner, name, float(seconds))


def die_at_step(number, mount_point=None):
    """Just before the numbered step that changes the disk, dies; with a mount point, by a power cut."""
    from stand_uploader.stand.storage import moves
    from stand_uploader.stand.storage.database import writer
    from tests.support.disks import cut_power

    steps = itertools.count(1)

    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def step(*arguments):
        is_idle_unlink = isinstance(arguments[0], str | Path) and not os.path.lexists(arguments[0])
        if not is_idle_unlink and next(steps) == int(number):
            if mount_point:
                os._exit = die  # another thread may meet the dead disk first, which no real power cut allows
                cut_power(mount_point)
            die()

    for owner, name in [(os, "fsync"), (os, "rename"), (os, "unlink"), (moves, "rename_new")]:
        before(owner, name, step)
    before(writer.Database, "write", step)


def swap_before_filing(newcomer):
    """The camera replaces the file after the last look and before the rename."""
    from stand_uploader.stand.storage import moves

    before(moves, "rename_new", lambda source, _: os.path.exists(newcomer) and os.rename(newcomer, source))


def crash_decoding(width):
    from PIL import JpegImagePlugin

    def crash(image):
        if image.width == int(width):
            os.kill(os.getpid(), signal.SIGKILL)

    before(JpegImagePlugin.JpegImageFile, "load", crash)


def hang_in_failed(sign):
    """The disk never finishes writing a reason file."""

    from stand_uploader.stand.storage import failure_files

    before(failure_files, "write", lambda *_: (Path(sign).touch(), threading.Event().wait()))


def hang_in_processed(sign):
    """The disk never finishes a move, and a second of that counts as long."""
    from stand_uploader.stand.storage import moves
    from stand_uploader.stand.workers import pipeline

    pipeline.SLOW_MOVE_S = 1
    before(moves, "move", lambda *_: (Path(sign).touch(), threading.Event().wait()))


def fail_first_decode():
    """The card gives a read error once, in the middle of the picture."""
    from stand_uploader.media.preview import PreviewRenderer

    class Flaky(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 500:
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            return super().read(size)

    real, tries = PreviewRenderer.preview, itertools.count()
    PreviewRenderer.preview = lambda renderer, content, length, style: real(
        renderer, content if next(tries) else Flaky(content.read(length)), length, style
    )


def break_a_thread():
    from stand_uploader.media.preview import PreviewRenderer

    before(PreviewRenderer, "preview", lambda *_: 1 / 0)


def without_flush():
    """Safety copies are renamed but never flushed."""
    from stand_uploader import disk

    real = disk.flush
    disk.flush = lambda path: None if "/copies/" in str(path) else real(path)


def without_proof():
    """No checksum is sent, and none is checked."""
    from stand_uploader.s3.client import Bucket
    from stand_uploader.s3.upload import Upload

    def strip(_bucket, _method, _url, headers, *_):
        if headers.pop("x-amz-checksum-sha256", None):
            headers["x-amz-content-sha256"] = "UNSIGNED-PAYLOAD"

    before(Bucket, "_send", strip)
    Upload.is_proven_by = lambda *_: True


def without_sending_withdrawals():
    """As in release 0.2, where only a heartbeat names them."""
    from stand_uploader.s3.client import Bucket

    real = Bucket.put
    Bucket.put = lambda bucket, upload, **how: None if "/withdrawals/" in upload.name else real(bucket, upload, **how)


def believing_file_dates():
    """As in release 0.2, for a file that is found at start-up."""
    from stand_uploader.stand.core.bookings import Calendar, Interval

    real = Calendar.interval_of
    Calendar.interval_of = lambda known, file: Interval(*[file.own_date] * 2) if file.own_date else real(known, file)


if __name__ == "__main__":
    sys.path.append(str(ROOT))
    split = sys.argv.index("--")
    globals()[sys.argv[1]](*sys.argv[2:split])
    sys.argv = sys.argv[split + 1 :]
    runpy.run_path(sys.argv[0], run_name="__main__")
