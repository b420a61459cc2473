"""What version 1 left on a stand's disk, frozen in formats/, must open in every later release."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from stand_uploader.core.model import FileStat
from stand_uploader.storage import seen_files
from tests.support.stand import files, sha256

V1 = Path(__file__).parents[1] / "formats/v1"


def test_version_1_records_copies_and_reason_files(stand):
    shutil.copytree(V1 / "copies", stand.state / "copies")
    shutil.copytree(V1 / "buckets", stand.state / "buckets")
    shutil.copytree(V1 / "failed", stand.failed)
    with closing(sqlite3.connect(stand.state / "records.db")) as records:
        records.executescript((V1 / "records.sql").read_text())
    stand.configure(EVENT="jones", STAND_ID="s2")
    shutil.copy(V1 / "stored.jpg", stand.inbox / "a repeat.jpg")
    stand.bucket = stand.server.new_bucket("format-v1")

    assert stand.run("run", "--once").returncode == 0
    assert sorted(files(stand.processed)) == ["a repeat.jpg", "refused.jpg", "waiting.jpg"]
    assert stand.status()["stored"] == 3
    assert not (stand.state / "set-aside").exists()
    assert {sha256(stand.get(name).data) for name in stand.objects("smith/full/s1-")} == set(
        map(sha256, files(stand.processed).values())
    )


def test_version_1_of_a_kept_folder_s_ledger():
    assert seen_files.read(V1 / "kept.v1") == {
        FileStat(1, 2, 3, 4).fingerprint("é/a.jpg"),
        FileStat(5, 6, -7, 8).fingerprint("b.jpg"),
    }
