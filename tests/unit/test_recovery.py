"""Whatever a crash leaves of the copies and the records, start-up finds each photo that is still whole."""

import io
import os
import tempfile
import time
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from stand_uploader.activity import Activity
from stand_uploader.core.model import FileStat, Photo, SourceFile
from stand_uploader.settings import Source
from stand_uploader.storage import disk
from stand_uploader.storage.copies import PARTIAL, WHOLE, Copies
from stand_uploader.storage.database.writer import Recorder, changes
from stand_uploader.storage.hand import Hand
from stand_uploader.storage.recovery import recover
from stand_uploader.storage.state_dir import StateDir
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
        copies, recorder, owed = Copies(state.copies, reserve_bytes=0), Recorder(state, Activity()), {}
        for fate in fates:
            stamp = FileStat(1, len(fate["data"]), 2**70, 3)
            photo = Photo.new(stand, name=fate["name"], stamp=stamp, sha256=sha256(fate["data"]), extension="jpg")
            shot = SourceFile(photo=photo, folder=stand.folders[0], name=fate["name"], stamp=stamp, seen_at=time.time())
            copies.write(shot, io.BytesIO(fate["data"]))
            os.rename(copies.path(shot, PARTIAL), path := copies.path(shot, fate["ending"]))
            if fate["cut"]:
                os.truncate(path, max(os.path.getsize(path) - fate["cut"], 0))
            if fate["record"] and not lose_records:
                recorder.write(changes(shot, done=fate["record"] == "done"))
            if not fate["cut"] and (lose_records or fate["record"] != "done"):
                owed[shot.id] = (fate["name"], photo, fate["data"])

        recover(state, recorder, stand.folders)
        once = files(state.copies), list(recorder.records.waiting())
        recover(state, recorder, stand.folders)
        assert (files(state.copies), list(recorder.records.waiting())) == once

        waiting = {stored["id"]: SourceFile.from_json(stored, stand.folders) for stored in once[1]}
        assert set(once[0]) <= {f"{shot_id}{WHOLE}" for shot_id in waiting}
        for shot_id, expected in owed.items():
            with Hand(copies).content(shot := waiting[shot_id]) as content:
                assert (shot.name, shot.photo, content.read(shot.photo.size)) == expected
