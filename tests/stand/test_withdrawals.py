"""A withdrawal holds from the moment that the attendant's page confirms it."""

import sqlite3
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from stand_uploader import disk
from stand_uploader.protocol import layout
from stand_uploader.protocol.photo import short_hash
from stand_uploader.stand.storage.database.ledger import Ledger, Withdrawal
from stand_uploader.stand.storage.state_dir import StateDir
from tests.support import photos
from tests.support.disks import Disk, cut_power, fill, tmpfs
from tests.support.guests import manifest, provision, until_listed
from tests.support.office import photo_of
from tests.support.proxy import s3_error
from tests.support.screens import Screens
from tests.support.stand import files, sha256

SHOTS = [photos.jpeg(seed, size=(160, 120)) for seed in range(4)]


def shoot(stand, shots):
    """Returns the photos' keys, once they are picked up."""
    before = len(stand.logged("photo detected"))
    for number, data in enumerate(shots, before):
        stand.drop(f"{number}.jpg", data)
        stand.until_logged("photo detected", number + 1)
    return [line["key"] for line in stand.logged("photo detected")[before:]]


def withdraw(screens, key):
    path = f"/photo/{key}/withdraw"
    screens.stand.until(lambda: screens.get(path).status == 200)
    assert screens.post(path, screens.token_on(path)) == 303


def assert_withdrawn(stand, shots):
    names = sorted(layout.withdrawal_of("s1", short_hash(sha256(data))) for data in shots)
    assert stand.objects(layout.WITHDRAWALS) == names


def damage(file):
    for each in file.parent.glob(f"{file.name}*"):
        each.write_bytes(b"damaged" * 1000)


def test_a_stand_is_not_safe_until_the_bucket_has_each_withdrawal_whichever_file_is_damaged(stand, proxy):
    screens = Screens(stand).start()
    first, second = shoot(stand, SHOTS[:2])
    screens.until_status(stored=2, safe_to_pack_up=True)
    withdraw(screens, first)
    stand.until_logged("withdrawal stored")
    screens.until_status(safe_to_pack_up=True)
    assert_withdrawn(stand, SHOTS[:1])

    proxy.set(s3_error(403, "AccessDenied"), only="/withdrawals/")
    withdraw(screens, second)
    assert not screens.get("/status.json").json()["safe_to_pack_up"]
    assert "provision --update" in stand.until_problem("may not store withdrawals")["instruction"]
    proxy.down()
    [unsent] = shoot(stand, SHOTS[2:3])
    withdraw(screens, unsent)
    stand.kill()
    assert "2 withdrawals" in str(stand.status()["problems"])

    damage(stand.state / "records.db")
    damage(stand.state / "ledger.db")
    assert stand.run("run", "--once").returncode == 1  # it makes both anew
    assert "2 withdrawals" in str(stand.status()["problems"])
    stand.drop("again.jpg", SHOTS[2])
    proxy.up()
    assert stand.run("run", "--once").returncode == 0
    assert_withdrawn(stand, SHOTS[:3])
    assert not files(stand.state / "withdrawing")
    assert len(stand.objects("full/")) == 2
    refused = stand.run("retry", "again.jpg")
    assert (refused.returncode, refused.stdout, "was withdrawn" in refused.stderr) == (1, "", True)

    for name in stand.objects(layout.WITHDRAWALS):
        stand.server.client.remove_object(stand.bucket, name)
    damage(stand.state / "ledger.db")
    assert not stand.status()["safe_to_pack_up"]
    assert stand.run("run", "--once").returncode == 0
    assert_withdrawn(stand, SHOTS[1:3])  # the first was sent before both files were lost


def test_only_a_new_state_folder_gets_a_machine_id(tmp_path):
    new, inherited = StateDir(tmp_path / "new"), StateDir(tmp_path / "inherited")
    inherited.root.mkdir()
    inherited.records.touch()
    for state in (new, inherited):
        Ledger(state).prepare()
    machine = Ledger(new).machine()
    new.records.touch()
    inherited.records.unlink()
    for state in (new, inherited):
        Ledger(state).prepare()
    assert (len(machine), Ledger(new).machine(), Ledger(inherited).machine()) == (16, machine, "")


def test_two_writers_can_replace_one_file_at_once(tmp_path):
    path, found = tmp_path / "file", []

    def write(letter):
        for _ in range(100):
            disk.replace_file(path, letter * 50_000, durably=False)
            found.append(path.read_bytes())

    writers = [threading.Thread(target=write, args=[letter]) for letter in (b"a", b"b")]
    for each in writers:
        each.start()
    for each in writers:
        each.join()
    assert (len(found), set(found) - {b"a" * 50_000, b"b" * 50_000}) == (200, set())
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.needs("root")
def test_on_a_full_disk_the_photo_leaves_the_guest_s_page_and_the_bucket_hears(stand):
    provision(stand)
    with tmpfs(stand.state):
        screens = Screens(stand, GUEST_SERIES_S=60).start()
        keys = shoot(stand, SHOTS[:2])
        link = stand.until(lambda: "#" in (url := screens.link("1.jpg").get("url", "")) and url)
        until_listed(stand, link, 2)
        screens.until_status(stored=2, safe_to_pack_up=True)
        fill(stand.state)
        withdraw(screens, keys[0])
        stand.until_status(safe_to_pack_up=True)
        assert (len(manifest(link)["photos"]), manifest(link)["removed"]) == (1, 1)
        assert_withdrawn(stand, SHOTS[:1])

        fill(stand.state)  # now with no reserve left to give up
        withdraw(screens, keys[1])
        stand.until_logged("withdrawal stored", 2)
        assert not stand.status()["safe_to_pack_up"] or not manifest(link)["photos"]
        stand.kill()
        assert [each.is_sent for each in Ledger(StateDir(stand.state)).withdrawals()] == [True, True]


@pytest.mark.needs("root")
def test_the_ledger_takes_a_hundred_withdrawals_with_no_byte_free(tmp_path):
    withdrawn = [replace(photo_of(b"%d" % number), bucket="photos") for number in range(100)]
    with tmpfs(tmp_path / "state") as root:
        (ledger := Ledger(StateDir(root))).prepare()
        fill(root)
        for photo in withdrawn:
            ledger.withdraw(photo)
            ledger.add([Withdrawal(photo, is_sent=True)])
        assert ledger.withdrawals() == [(photo, True) for photo in withdrawn]


@pytest.mark.slow
@pytest.mark.needs("root")
def test_a_confirmed_withdrawal_survives_a_power_cut(stand, proxy):
    with Disk(stand.root / "disk") as card:
        screens = Screens(stand, STATE_DIR=card.path / "state").start()
        keys = shoot(stand, SHOTS)
        screens.until_status(stored=4, safe_to_pack_up=True)
        proxy.down()
        for key in keys:
            withdraw(screens, key)
        cut_power(card.path)
        stand.kill()
        stand.log_file.unlink()  # a thread may have met the dead disk, which no real power cut allows
        card.power_on()
        proxy.up()
        assert stand.run("run", "--once").returncode == 0
        assert_withdrawn(stand, SHOTS)


@pytest.mark.slow
def test_a_withdrawal_for_an_earlier_stand_id_is_given_up_only_by_name(stand, proxy):
    stand.drop("a.jpg", SHOTS[0])
    assert stand.run("run", "--once").returncode == 0
    with closing(sqlite3.connect(stand.state / "records.db")) as records, records:
        [(key,)] = records.execute("UPDATE photos SET withdrawn = 1 RETURNING key").fetchall()
    stand.configure(STAND_ID="s2")
    proxy.set(s3_error(403, "AccessDenied"), only="/withdrawals/s1/")
    assert f"retry --dismiss {key}" in stand.run("run", "--once").stdout
    stand.run("retry", "--dismiss")
    assert not stand.status()["safe_to_pack_up"]
    assert stand.run("retry", "--dismiss", key).returncode == 0
    assert stand.status()["safe_to_pack_up"]
