"""KEEP_PROCESSED_DAYS. Age is made by editing the records, which have it by both clocks."""

import io
import os
import sqlite3
from contextlib import closing

import pytest

from tests.support import photos
from tests.support.clocks import wrong_clock
from tests.support.proxy import page
from tests.support.stand import files

DELETED = "deleted from processed"


def store(stand, *names, aged):
    """The `aged` ones a month ago. Clean-up goes oldest first, so the last name shows that a round is over."""
    for seed, name in enumerate(names):
        os.utime(stand.drop(name, photos.jpeg(seed)), (0, 1000 + seed))
    assert stand.run("run", "--once").returncode == 0
    with closing(sqlite3.connect(stand.state / "records.db")) as records, records:
        sql = "UPDATE shots SET proven_at = proven_at - ?1, seen_at = seen_at - ?1 WHERE name = ?2"
        records.executemany(sql, [(30 * 86400, name.encode()) for name in aged])
    stand.configure(KEEP_PROCESSED_DAYS=7, SWEEP_INTERVAL_S=0.05)


def test_only_an_old_intact_file_whose_objects_are_both_confirmed_goes(stand):
    names = ["no original.jpg", "no preview.jpg", "forged.jpg", "edited.jpg", "linked.jpg", "young.jpg", "old.jpg"]
    store(stand, *names, aged=set(names) - {"young.jpg"})
    client, full, low = stand.server.client, stand.objects("full/"), stand.objects("low/")
    client.remove_object(stand.bucket, full[0])
    client.remove_object(stand.bucket, low[1])
    data, headers = stand.get(full[2])
    metadata = {"sha256": headers["x-amz-meta-sha256"]}
    client.put_object(stand.bucket, full[2], io.BytesIO(data[::-1]), len(data), metadata=metadata)
    stand.drop("edited.jpg", photos.jpeg(3)[::-1], stand.processed)
    (stand.processed / "linked.jpg").rename(stand.root / "elsewhere.jpg")
    (stand.processed / "linked.jpg").symlink_to(stand.root / "elsewhere.jpg")
    os.utime(stand.drop("not on record.jpg", photos.jpeg(9), stand.processed), (0, 0))

    stand.start()
    assert stand.until_problem("verify --repair")["stored"] == 7
    assert set(files(stand.processed)) == {*names, "not on record.jpg"} - {"old.jpg"}
    assert [line["path"] for line in stand.logged(DELETED)] == [str(stand.processed / "old.jpg")]


@pytest.mark.needs("faketime")
@pytest.mark.parametrize("jump", ["+1y", "-1y"])
def test_a_clock_that_jumps_a_year_changes_nothing(stand, jump):
    store(stand, "young.jpg", "old.jpg", aged=["old.jpg"])
    stand.start(under=wrong_clock(jump))
    stand.until_logged(DELETED)
    assert list(files(stand.processed)) == ["young.jpg"]


def test_a_server_whose_clock_jumps_a_year_deletes_nothing(stand):
    store(stand, "today.jpg", aged=[])
    with closing(sqlite3.connect(stand.state / "records.db")) as records, records:
        records.execute("UPDATE shots SET proven_at = proven_at - 365 * 86400")
    stand.start()
    stand.until_problem("old by the server's clock, but not by the stand's")
    assert list(files(stand.processed)) == ["today.jpg"]


def test_a_portal_confirms_nothing_and_the_round_is_made_up_afterwards(stand, proxy):
    store(stand, "old.jpg", aged=["old.jpg"])
    proxy.set(page(200, ETag='"abc"', Date="Fri, 01 Jan 2100 00:00:00 GMT"))
    proxy.seen.clear()
    stand.start()
    stand.until(lambda: sum("/s1-" in each.path for each in proxy.seen) > 4)
    assert list(files(stand.processed)) == ["old.jpg"]
    proxy.up()
    stand.until_logged(DELETED)


def test_a_key_that_may_not_read_deletes_nothing_and_says_so(stand):
    store(stand, "old.jpg", aged=["old.jpg"])
    stand.configure(**stand.server.put_only_user())
    stand.start()
    stand.until_problem("s3:GetObject")
    assert list(files(stand.processed)) == ["old.jpg"]


def test_nothing_goes_from_a_folder_that_is_now_kept(stand):
    (second := stand.root / "second").mkdir()
    store(stand, "kept.jpg", aged=["kept.jpg"])
    stand.configure(WATCH_KEEP="true", WATCH2_DIR=second, KEEP_PROCESSED_DAYS=0)
    stand.start()
    stand.drop("moved.jpg", photos.jpeg(5), second)
    assert [line["path"] for line in stand.until_logged(DELETED)] == [str(second / "processed/moved.jpg")]
    assert list(files(stand.processed)) == ["kept.jpg"]
