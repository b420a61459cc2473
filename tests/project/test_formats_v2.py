"""What release 2 left on a stand, in the bucket and in the office must open in every later release."""

import json
import os

import pytest

from stand_uploader.protocol import layout
from stand_uploader.protocol.photo import short_hash
from stand_uploader.settings import Source
from stand_uploader.stand.core.addresses import Address
from stand_uploader.stand.ingest.mounts import DISKS
from stand_uploader.stand.storage import addresses, calendar, failure_files, seen_files
from stand_uploader.stand.storage.database.ledger import DISMISSED, Ledger
from stand_uploader.stand.storage.order_log import POSITION
from stand_uploader.stand.storage.state_dir import StateDir
from stand_uploader.stand.verifier import FORGOTTEN
from tests.support import frozen_v2
from tests.support.frozen_v2 import facts, photo
from tests.support.guests import manifest, until_listed
from tests.support.office import Office, holders
from tests.support.stand import files, sha256

WITHDRAWN = ("withdrawn", "withdrawn-offline", "withdrawn-unsent")
ERASED = ("erased", "erased-offline")
UNSTORED = ("refused", "half-sent", "waiting")


@pytest.fixture
def office(stand):
    frozen_v2.restore_bucket(stand.server, stand.bucket)
    return Office(stand.root / "office", stand.server, stand.bucket)


def exported(office, folder, event):
    result = office.call("export", folder, "--event", event)
    assert "Traceback" not in result.stderr
    return {path.read_bytes() for path in folder.glob("*.jpg")}


def put_back(office, label):
    """As a stand does that has not heard of the erasure."""
    office.put(f"jones/full/{facts(label)['key']}", photo(label))


def test_the_office_keeps_the_bookings_moves_withdrawals_and_erasures_of_release_2(office, tmp_path):
    events = office.events()
    assert events["jones"].items() >= {"title": "Zoë & Al", "language": "de", "guests_get": "originals"}.items()
    assert (bool(events["jones"]["logo"]), events["smith"]["booked"], events["smith"]["stands"]) == (True, True, ["s1"])
    line = office.fleet()["s1"]
    assert (line["withdrawn_count"], line["received"], line["orders_left"]) == (1, True, True)

    for label in ERASED:
        put_back(office, label)
    folder = frozen_v2.restore_export("jones", tmp_path / "jones")
    names = {path.read_bytes(): path.name for path in folder.glob("*.jpg")}
    assert exported(office, folder, "jones") == {photo("stored"), photo("withdrawn-offline")}  # only s1 knows of that
    assert (folder / names[photo("stored")]).exists()
    assert [name for label in (*ERASED, "withdrawn") for name in holders(photo(label), folder)] == []
    assert sorted(files(folder / "thumbnails")) == sorted(path.name for path in folder.glob("*.jpg"))
    assert photo("moved") in exported(office, frozen_v2.restore_export("smith", tmp_path / "smith"), "smith")

    assert facts("withdrawn")["key"] in office.succeed("erase", "--requested", "--yes")
    office.succeed("erase", frozen_v2.link("stored", office.server, office.bucket), "--yes")
    assert not {photo("withdrawn"), photo("stored")} & {data for _, data in office.versions()}


@pytest.mark.parametrize("access_key", ["the office's", pytest.param("its own", marks=pytest.mark.slow)])
def test_a_stand_of_release_2_carries_on_and_forgets_no_withdrawal_or_erasure(stand, office, tmp_path, access_key):
    if access_key == "its own":
        stand.configure(**frozen_v2.restore_access_key(stand.server, stand.bucket))
        office.succeed("provision", "--update")
    frozen_v2.restore_stand(stand)
    stand.configure(HEARTBEAT_S=1)
    status = stand.status()
    assert (status["waiting"], status["failed"], status["safe_to_pack_up"], status["booked"]) == (3, 1, False, True)
    for label in (*ERASED, *WITHDRAWN):
        stand.drop(f"{label} again.jpg", photo(label))

    stand.start()
    for label in (*UNSTORED, "chosen-waiting"):
        until_listed(stand, frozen_v2.link(label, stand.server, stand.bucket), 1)
    stand.until_status(safe_to_pack_up=True)
    office.until_followed(stand)
    assert stand.stop() == 0
    sent = {layout.withdrawal_of("s1", short_hash(sha256(photo(label)))) for label in WITHDRAWN}
    assert sent <= set(stand.objects(layout.WITHDRAWALS))
    assert json.loads(stand.get("status/s1.json").data)["machine"] == ""

    assert exported(office, tmp_path / "jones", "jones") == set(map(photo, ("stored", *UNSTORED)))
    assert stand.get(f"smith/full/{facts('chosen-waiting')['key']}").data == photo("chosen-waiting")
    for label in (*ERASED, *WITHDRAWN):
        assert manifest(frozen_v2.link(label, stand.server, stand.bucket))["photos"] == []
    assert not {*map(photo, (*ERASED, "withdrawn-unsent", "forgotten"))} & {
        stand.get(name).data for name in stand.objects("jones/full/")
    }
    assert [name for label in ERASED for name in holders(photo(label), stand.inbox, stand.state)] == []
    assert not {"set-aside", "orders.json", "calendar.json", "buckets"} & set(os.listdir(stand.state))
    verified = stand.run("verify")
    assert verified.returncode == 0, verified.stdout  # it knows where the moved photo is, and skips the forgotten one


def test_a_disk_that_release_2_noted_is_missed(stand):
    frozen_v2.restore_stand(stand, leave_out=())
    assert "/srv" in str([each for each in stand.status()["problems"] if each["cause"] == "disk-out"])


def test_each_small_file_of_release_2_becomes_an_entry_of_the_ledger(stand):
    frozen_v2.restore_stand(stand, leave_out=())
    settings, state = Source(stand.env_file, {}).stand(), StateDir(stand.state)
    [folder], address = settings.folders, Address(stand.bucket, "s1")
    old = {name: json.loads((stand.state / f"{name}.json").read_text()) for name in ("orders", "calendar")}
    dismissed = seen_files.read(state.of(folder) / "given-up.v1")
    (ledger := Ledger(state)).prepare()

    assert not [*stand.state.glob("[cfo]*.json"), *stand.state.glob("folders/*/disks.v1")]
    assert ledger.get(POSITION)[:2] == (old["orders"]["log_id"], old["orders"]["done"])
    known = calendar.load(state)
    assert (list(known.choice), known.boot_times) == (old["calendar"]["choice"], dict(old["calendar"]["boot_times"]))
    assert ledger.get(FORGOTTEN) == {sha256(photo("forgotten"))}
    assert (ledger.get(DISMISSED.of(folder)), len(dismissed)) == (dismissed, 1)
    assert list(ledger.get(DISKS.of(folder))) == ["/srv"]
    assert addresses.load(settings)[1:3] == ({address}, {address})
    assert failure_files.with_refusals(state) == {stand.failed}
