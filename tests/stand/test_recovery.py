"""Whatever a crash leaves of the copies and the records, start-up finds each photo that is still whole."""

import io
import os
import tempfile
import time
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from stand_uploader import disk
from stand_uploader.settings import Source
from stand_uploader.stand.core.model import FileStat, Record, SourceFile, new_photo
from stand_uploader.stand.core.state import FileState, PhotoState, Stage
from stand_uploader.stand.storage.content import open_content
from stand_uploader.stand.storage.copies import PARTIAL, WHOLE, Copies
from stand_uploader.stand.storage.database.changes import saving
from stand_uploader.stand.storage.database.writer import Database
from stand_uploader.stand.storage.recovery import recover
from stand_uploader.stand.storage.state_dir import StateDir
from tests.support.stand import files, sha256

names = st.binary(min_size=1, max_size=40).map(lambda raw: os.fsdecode(raw.replace(b"\0", b"0").replace(b"/", b"_")))
fates = st.fixed_dictionaries(
    {
        "name": names,
        "data": st.binary(min_size=1),
        "ending": st.sampled_from([PARTIAL, WHOLE]),
        "record": st.sampled_from([None, "waiting", "done"]),
        "cut": st.none() | st.integers(2, 600),
    }
)


@settings(max_examples=60)
@given(st.lists(fates, max_size=6, unique_by=lambda fate: fate["data"]), st.booleans())
def test_recovery_keeps_every_whole_copy_and_can_be_repeated(fates, lose_records):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as root:
        given_settings = {
            "STAND_ID": "s1",
            "EVENT": "smith",
            "WATCH_DIR": f"{root}/inbox",
            "STATE_DIR": f"{root}/state",
        }
        server = dict.fromkeys(["MINIO_ENDPOINT", "MINIO_ACCESS_KEY", "MINIO_SECRET_KEY"], "x")
        stand = Source(Path(os.devnull), given_settings | server).stand()
        state = StateDir(stand.state_dir)
        disk.make_folder(state.copies)
        copies, database, owed = Copies(state.copies), Database(state, lambda problem: None), {}
        for number, fate in enumerate(fates):
            stat = FileStat(1, len(fate["data"]), 2**70, 3)
            photo = new_photo(stand, name=fate["name"], stat=stat, sha256=sha256(fate["data"]), extension="jpg")
            source = SourceFile(f"{number:016x}", stand.folders[0], fate["name"], stat, time.time())
            copies.write(Record(photo), source, io.BytesIO(fate["data"]))
            os.rename(copies.path(source.id, PARTIAL), path := copies.path(source.id, fate["ending"]))
            if fate["cut"]:
                os.truncate(path, max(os.path.getsize(path) - fate["cut"], 0))
            if fate["record"] and not lose_records:
                stage = Stage.FINISHING if fate["record"] == "done" else Stage.SAVING
                database.write(saving(PhotoState(Record(photo), files=(FileState(source, stage),))))
            if not fate["cut"] and (lose_records or fate["record"] != "done"):
                owed[source.id] = (fate["name"], photo, fate["data"])

        recover(state, database, stand.folders)
        once = files(state.copies), list(database.records.unfinished(stand.folders))
        recover(state, database, stand.folders)
        assert (files(state.copies), list(database.records.unfinished(stand.folders))) == once

        waiting = {source.id: (database.records.record(digest), source) for digest, source, _ in once[1]}
        assert set(once[0]) <= {f"{source_id}{WHOLE}" for source_id in waiting}
        for source_id, expected in owed.items():
            record, source = waiting[source_id]
            with open_content(PhotoState(record, files=(FileState(source, Stage.SAVED),)), copies) as content:
                assert (source.name, record.photo, content.read(record.photo.size)) == expected
