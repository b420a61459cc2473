"""`backup` and `restore`, with the real rclone."""

import json
import os
import secrets
import stat
import time

import pytest
from minio.versioningconfig import VersioningConfig

from stand_uploader.office.backup import record
from stand_uploader.protocol.origin import Origin
from stand_uploader.s3.objects import Objects
from stand_uploader.settings import Source
from tests.support import frozen_v2, guests, photos, servers
from tests.support.office import Office, holders, number_of
from tests.support.screens import fetch
from tests.support.stand import files

pytestmark = pytest.mark.needs("rclone")
PAGE = "guests/v1/s1/" + "t" * 22


@pytest.fixture
def office(tmp_path, minio):
    return Office(tmp_path / "office", minio, minio.new_bucket())


@pytest.fixture
def new_office(tmp_path, minio):
    """Its bucket is not there yet."""
    return Office(tmp_path / "new", minio, f"new-{secrets.token_hex(4)}")


def last_backup(office):
    return record.last_backup(Objects(Source(office.env_file, {}).office().store))


def exported(office, event):
    folder = office.root / secrets.token_hex(4)
    office.call("export", folder, "--event", event)  # release 2's stand still holds photos, which gives status 1
    return {each.name: (each.read_bytes(), int(each.stat().st_mtime)) for each in folder.glob("*.jpg")}


def remove(office, *names):
    for name in names:
        office.server.client.remove_object(office.bucket, name)


def fails(office, *arguments):
    result = office.call(*arguments)
    assert result.returncode, result.stdout
    return result.stderr


@pytest.mark.slow
def test_only_a_decision_takes_a_photo_out_of_the_backup(office, new_office, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    kept, erased, moved, late = (photos.jpeg(seed) for seed in range(4))
    office.book("Zoë & Tom", "s1", -1, 1)
    now = time.time()
    # A stand that could not tell the time: only the upload's date puts this photo inside the booking.
    told = Origin(arrived_after=now - 60).to_metadata() | {"mode": "4777"}
    first = office.put_photo(kept, "Br%C3%BCcke.jpg", event="Zoë & Tom", metadata=told, taken_ms=int(now * 1000))
    second, third = (office.put_with_preview(each, event="fair") for each in (erased, moved))
    office.put(f"{PAGE}/{second.stem}.preview.jpg", b"preview of " + erased)
    office.put("pieces/v1/s1/piece", b"half a photo")
    assert last_backup(office) is None
    office.succeed("backup", disk)
    assert (len(holders(erased, disk)), holders(b"half a photo", disk)) == (3, [])
    assert stat.S_IMODE((disk / "objects" / first.full_object).stat().st_mode) == 0o600
    assert not last_backup(office).is_late(now) and last_backup(office).is_late(now + 27 * 3600)

    office.succeed("erase", number_of(erased), "--yes")
    office.succeed("event", "move", "fair", "market")
    before = exported(office, "Zoë & Tom")
    office.put(first.full_object, b"damage")
    office.succeed("backup", disk)
    assert (holders(erased, disk), holders(b"damage", disk), (disk / "objects/fair").exists()) == ([], [], False)

    succeeded = last_backup(office)
    remove(office, first.full_object)
    office.put_photo(late, event="market")
    assert "lost 1 picture that nobody erased" in fails(office, "backup", disk)
    assert (len(holders(kept, disk)), len(holders(late, disk)), last_backup(office)) == (1, 1, succeeded)
    assert "Restored 1 object." in office.succeed("restore", disk)
    office.succeed("backup", disk)

    whole = files(disk)
    remove(office, *office.objects())
    assert "Nothing was changed" in fails(office, "backup", disk)
    office.book("another", "s2", -1, 1)
    assert "users or bookings of its own" in fails(office, "restore", disk)
    assert files(disk) == whole

    new_office.succeed("restore", disk)
    assert exported(new_office, "Zoë & Tom") == before and len(before) == 1
    assert float(new_office.get(first.full_object).headers["x-amz-meta-mtime"]) == pytest.approx(now, abs=60)
    assert sorted(data for data, _ in exported(new_office, "market").values()) == sorted([moved, late])
    assert not [name for name, data in new_office.versions() if erased in data]
    assert third.full_object not in new_office.objects()


def test_a_wrong_place_is_refused(office, tmp_path):
    assert "Is its disk mounted?" in fails(office, "backup", tmp_path / "unplugged")
    assert "the office's own bucket" in fails(office, "backup", office.env_file)
    (disk := tmp_path / "disk").mkdir()
    assert "holds no finished backup" in fails(office, "restore", disk)
    (disk / "backup.json").write_text(json.dumps({"format": 2}))
    assert "later release" in fails(office, "restore", disk)


@pytest.mark.slow
def test_guests_pages_leave_the_backup_when_they_expire_and_not_before(office, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    names = [f"{PAGE}/series.json", f"{PAGE}/logo.png", f"{PAGE}2/series.json", f"{PAGE}3/series.json"]
    for name in names:
        office.put(name, b"{}")
    office.succeed("backup", disk)
    remove(office, *names[1:])
    os.utime(disk / "objects" / names[3], (0, time.time() - 31 * 86400))
    office.put(names[0], b"[]")
    office.succeed("backup", disk)
    assert files(disk / "objects") == {names[0]: b"[]", names[2]: b"{}"}


@pytest.mark.slow
def test_a_stand_s_evening_comes_back_from_a_second_bucket(stand, minio, new_office, tmp_path):
    office = guests.provision(stand)
    office.succeed("provision", "--update", "--guest-days", 9, "--public-previews")
    office.book("smith", "s1", -1, 5)
    second = Office(tmp_path / "second", minio, minio.new_bucket())
    minio.client.set_bucket_versioning(second.bucket, VersioningConfig("Enabled"))
    kept, erased = photos.jpeg(1), photos.jpeg(2)
    stand.configure(HEARTBEAT_S=0.5, GUEST_SERIES_S=0)
    stand.start()
    stand.until(lambda: "smith" in json.dumps(stand.status()))
    for name, data in (("kept.jpg", kept), ("erased.jpg", erased)):
        stand.drop(name, data)
    stand.assert_in_bucket([kept, erased], "smith")
    guests.until_listed(stand, link := stand.run("link", "kept.jpg").stdout.strip(), 1)
    stand.stop()
    office.succeed("backup", second.env_file)
    assert erased in dict(second.versions()).values()
    office.succeed("erase", number_of(erased), "--yes")
    office.succeed("backup", second.env_file)
    assert not [name for name, data in second.versions() if data == erased or number_of(erased) in name]

    new_office.succeed("restore", second.env_file)
    assert exported(new_office, "smith") == exported(office, "smith")
    assert len(guests.manifest(link.replace(office.bucket, new_office.bucket))["photos"]) == 1
    assert fetch(f"{minio.url}/{new_office.bucket}/{new_office.objects('smith/low/')[0]}").status == 200
    assert "expire after 9 days" in new_office.succeed("provision", "--update")
    new_office.succeed("backup", second.env_file)


@pytest.mark.slow
def test_release_2_s_bucket_moves_to_another_kind_of_server(office, new_office, minio, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    frozen_v2.restore_bucket(minio, office.bucket)
    office.succeed("backup", disk)

    minio.new_bucket(new_office.bucket)
    new_office.book("another", "s2", -1, 1)
    for command in ("restore", "backup"):
        assert "Nothing was changed" in fails(new_office, command, disk)

    with servers.garage(tmp_path) as garage:
        moved = Office(tmp_path / "moved", garage, garage.new_bucket())
        moved.succeed("restore", disk)
        assert moved.events()["jones"]["title"] == "Zoë & Al"
        assert exported(moved, "jones") == exported(office, "jones") != {}
        moved.book("another", "s2", -1, 1)
        moved.succeed("backup", disk)
