"""Asks the product whether a simulated stand is safe to pack up, by writing its disk out as real files."""

import io
import shutil
import sqlite3
from contextlib import closing

from stand_uploader.stand.status import assess
from stand_uploader.stand.storage import failure_files
from stand_uploader.stand.storage.copies import Copies
from stand_uploader.stand.storage.state_dir import StateDir


def status_of(world, settings):
    state, [folder] = StateDir(settings.state_dir), settings.folders
    for place in (state.copies, folder.failed):
        place.mkdir(parents=True)
    try:
        with closing(sqlite3.connect(state.records)) as file:
            file.execute("PRAGMA synchronous = off")
            world.database.backup(file)
        for name in world.folder:
            (folder.dir / name).write_bytes(bytes(100))
        for record, source, _ in world.copies.values():
            Copies(state.copies).write(record, source, io.BytesIO(bytes(100)))
        for number, failure in enumerate(world.failed.values()):
            failure_files.write(place := folder.failed / f"{number}.jpg", failure.reason)
            if failure.has_bytes:
                place.write_bytes(bytes(100))
        return assess(settings)
    finally:
        for place in (state.root, folder.dir):
            shutil.rmtree(place)
