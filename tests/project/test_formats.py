"""What version 1 left on a stand, in the bucket and in the office must open in every later release."""

import json
import shutil
import sqlite3
from contextlib import closing

from stand_uploader.stand.core.model import FileStat
from stand_uploader.stand.storage import seen_files
from tests.support import frozen, photos
from tests.support.office import Office
from tests.support.stand import files, sha256

V1 = frozen.V1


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


def test_a_version_1_stand_carries_on_with_its_old_key_and_bucket(stand):
    stand.configure(**frozen.restore_bucket(stand.server, stand.bucket))
    frozen.restore_stand(stand)
    kept, stored_before = files(stand.root / "kept"), stand.objects("smith/")
    status = stand.status()
    assert (status["stored"], status["safe_to_pack_up"]) == (len(frozen.STORED), False)
    assert {each["name"] for each in status["failed_files"]} == {*frozen.BROKEN, "refused.jpg"}
    assert status["waiting"] >= 3  # a kept file with a new inode counts too, until it is read again

    stand.configure(EVENT="jones", READY_TIMEOUT_S=0.2)
    stand.start()
    everything = [frozen.photo(label) for label in (*frozen.STORED, *frozen.UNSTORED)]
    stand.assert_in_bucket(everything, "smith")
    status = stand.until_status(stored=len(everything), waiting=0, failed=len(frozen.BROKEN))
    assert {each["name"] for each in status["failed_files"]} == set(frozen.BROKEN)
    assert stand.stop() == 0
    assert stand.objects("jones/") == []
    assert set(stored_before) < set(stand.objects("smith/"))
    moved = ("stored.jpg", "refused.jpg", "overwritten.jpg", "waiting.jpg")
    assert sorted(files(stand.processed).values()) == sorted(map(frozen.photo, moved))
    assert files(stand.root / "kept") == kept
    assert stand.copies() == []
    assert not (stand.state / "set-aside").exists()


def test_the_office_opens_a_version_1_heartbeat_bucket_and_export(tmp_path, minio):
    office = Office(tmp_path / "office", minio, minio.new_bucket())
    frozen.restore_bucket(minio, office.bucket)
    heartbeat, line = json.loads(frozen.heartbeat()), office.fleet()["s1"]
    for fact in ("event", "stored", "waiting", "failed"):
        assert line[fact] == heartbeat[fact]

    folder = frozen.restore_export(tmp_path / "export")
    office.put_photo(later := photos.jpeg(7), event="smith")
    result = office.run("export", folder, "--event", "smith", env={"TZ": "UTC"})
    assert "Traceback" not in result.stderr
    exported = sorted(folder.glob("*.jpg"))
    assert sorted(path.read_bytes() for path in exported) == sorted([*map(frozen.photo, frozen.STORED), later])
    assert sorted(files(folder / "thumbnails")) == [path.name for path in exported]
    assert all(path.name in (folder / "contact-sheet.html").read_text() for path in exported)
    assert not (folder / "changed").exists()
