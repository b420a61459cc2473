"""A changed STATE_DIR leaves no photo, guest's page or withdrawal behind."""

import shutil
import sqlite3
from contextlib import closing

from stand_uploader.protocol import layout
from tests.support import frozen_v2, photos
from tests.support.office import holders
from tests.support.stand import sha256


def refusal(stand, *arguments):
    result = stand.run("run", *arguments)
    assert result.returncode == 2, result.stderr  # after which systemd does not start it again
    return result.stderr


def test_the_service_does_not_start_until_the_earlier_folder_s_photos_are_stored(stand, proxy):
    earlier, sent = stand.state, [photos.jpeg(seed, size=(160, 120)) for seed in range(3)]
    proxy.down()
    stand.start()
    for number, data in enumerate(sent, 1):
        stand.drop("capt.jpg", data)
        stand.until_logged("photo detected", number)
    stand.stop()
    proxy.up()
    stand.configure(STATE_DIR=stand.root / "new state")
    words = f"The earlier STATE_DIR {earlier} holds 3 photos not yet stored: capt.jpg, capt.jpg, capt.jpg."
    assert words in refusal(stand)
    status = stand.status()
    assert words in status["verdict"]
    assert f"STATE_DIR={earlier} stand-uploader run --once" in status["instruction"]
    assert not stand.state.exists()

    assert stand.run("run", "--once", env={"STATE_DIR": str(earlier)}).returncode == 0
    stand.assert_in_bucket(sent)
    with closing(sqlite3.connect(earlier / "records.db")) as records, records:
        records.execute("UPDATE photos SET withdrawn = 1 WHERE sha256 = ?", [sha256(sent[0])])
    assert "holds 1 unsent withdrawal" in stand.status()["verdict"]
    assert stand.run("run", "--once").returncode == 0
    assert len(stand.objects(layout.WITHDRAWALS)) == 1

    (earlier / "copies/later.copy").touch()  # the folder is forgotten, so nothing looks there any more
    assert stand.status()["safe_to_pack_up"]


def test_what_release_2_left_in_two_folders_can_be_finished_and_an_erased_photo_is_then_in_neither(stand):
    frozen_v2.restore_bucket(stand.server, stand.bucket)
    frozen_v2.restore_stand(stand)
    stand.configure(HEARTBEAT_S=60)
    earlier, erased = stand.root / "earlier-state", frozen_v2.photo("erased")
    (earlier / "copies").mkdir(exist_ok=True)
    waiting = frozen_v2.photo("waiting")
    [copy] = holders(waiting, stand.state / "copies")
    description = (stand.state / "copies" / copy).read_bytes().removeprefix(waiting)
    description = description.replace(sha256(waiting).encode(), sha256(erased).encode())
    description = description.replace(b" %d," % len(waiting), b" %d," % len(erased))
    (earlier / "copies/0123456789abcdef.copy").write_bytes(erased + description)

    assert f"The earlier STATE_DIR {earlier} holds 1 photo" in refusal(stand)
    assert str(earlier) in stand.run("run", "--once").stdout
    assert stand.copies() == []
    assert stand.run("run", "--once", env={"STATE_DIR": str(earlier)}).returncode == 0
    assert holders(erased, earlier, stand.state, stand.inbox) == []
    assert erased not in [stand.get(name).data for name in stand.objects("jones/full/")]
    assert stand.run("run", "--once").returncode == 0


def test_a_kept_folder_s_photos_and_failures_stay_known_when_the_state_folder_changes_and_back(stand):
    first = stand.state
    stand.configure(WATCH_KEEP="true", EVENT="friday", READY_TIMEOUT_S=0.1)
    stand.drop("a.jpg", photos.jpeg(1))
    stand.run("run", "--once")

    stand.configure(STATE_DIR=stand.root / "new state", EVENT="saturday")
    stand.drop("b.jpg", photos.jpeg(2))
    stand.drop("broken.jpg", b"no picture at all")
    stand.run("run", "--once")
    [failed] = stand.state.glob("folders/*/failed")
    shutil.copy(stand.inbox / "b.jpg", failed / "only copy.jpg")

    stand.configure(STATE_DIR=first, EVENT="sunday")
    assert "holds 1 failed photo" in refusal(stand, "--once")
    (failed / "only copy.jpg").unlink()
    assert stand.run("run", "--once").stdout.startswith("Not safe to pack up: 1 photo failed.")
    assert [len(stand.objects(f"{event}/full/")) for event in ("friday", "saturday", "sunday")] == [1, 1, 0]

    stand.run("retry", "--dismiss")
    assert stand.run("run", "--once").stdout.startswith("Safe to pack up: 0 photos stored, none waiting")
