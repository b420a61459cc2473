"""A weekend with two stands and three clients, each with a logo of its own colour.

The server's clock cannot be put forward, so time passes by the bookings moving back.
"""

import base64
import re
from dataclasses import replace

import pytest

from stand_uploader.stand.storage import calendar
from stand_uploader.stand.storage.state_dir import StateDir
from tests.support import guests, photos
from tests.support.clocks import wrong_clock
from tests.support.office import Office, holders, logo_file, logo_on, number_of
from tests.support.proxy import Proxy
from tests.support.screens import Screens, fetch
from tests.support.stand import Stand, files

LOGOS = {"acme": "red", "wedding": "lime", "fair": "blue"}
LABELS = ("talk", "regret", "encore", "stray", "vows", "candid", "cake", "stall")
PHOTOS = {label: photos.jpeg(seed) for seed, label in enumerate(LABELS)}


def photograph(stand, label, event=None):
    """With an event, until the photo is stored there."""
    stand.drop(f"{label}.jpg", PHOTOS[label])
    if event:
        stand.until((stand.processed / f"{label}.jpg").exists)
        assert any(number_of(PHOTOS[label]) in name for name in stand.objects(f"{event}/full/"))


def press(screens, path):
    token = re.search(r'name="token" value="(\w+)"', screens.text(path))[1]
    answer = fetch(screens.url + path, "POST", fields={"token": token}, encode_multipart=False, redirect=False)
    assert answer.status == 303


def switch_off(stand):
    """What the stand knew of the time, and the attendant's choice, now belong to an earlier boot."""
    stand.kill()
    known = calendar.load(state := StateDir(stand.state))
    [booted_at] = known.boot_times.values()
    choice = known.choice and known.choice._replace(boot_id="an earlier boot")
    calendar.save(state, replace(known, boot_times={"an earlier boot": booted_at}, choice=choice))


@pytest.mark.slow
@pytest.mark.needs("faketime")
def test_each_client_gets_exactly_their_own_photos_under_their_own_logo(tmp_path, minio):
    office = Office(tmp_path / "office", minio, minio.new_bucket())

    def new_stand(stand_id, **settings):
        (root := tmp_path / stand_id).mkdir()
        return Stand(root, minio, office.bucket, **{"STAND_ID": stand_id} | settings | {"HEARTBEAT_S": 1.5})

    def book(event, stands, since, until):
        look = "--title", event.title(), "--logo", logo_file(tmp_path, LOGOS[event])
        office.book(event, stands, since, until, *look, action="edit" if event in office.events() else "add")

    def export(event):
        office.succeed("export", tmp_path / event, "--event", event)
        return sorted(path.read_bytes() for path in (tmp_path / event).glob("*.jpg"))

    with (
        Proxy(minio.port) as wifi,
        new_stand("s1", MINIO_ENDPOINT=wifi.url, EVENT="last-week") as s1,
        new_stand("s2", **office.provision("s2")) as s2,  # only one, since a new key is costly for MinIO
    ):
        # Friday: both stands work for the company.
        book("acme", "s1,s2", -2, 2)
        s1.start()
        screens = Screens(s2, GUEST_SERIES_S=0).start()
        photograph(s1, "talk", "acme")
        photograph(s2, "regret", "acme")
        link = screens.link("regret.jpg")["url"]
        guests.until_listed(s2, link, 1)

        # The party runs late. One attendant says so, and the other does not.
        book("acme", "s1,s2", -4, -0.1)
        book("wedding", "s1", 20, 26)
        book("fair", "s2", 20, 26)
        for stand in (s1, s2):
            office.until_followed(stand)
        press(screens, "/event/choose/acme")
        photograph(s2, "encore", "acme")
        photograph(s1, "stray", "unsorted")
        for stand in (s1, s2):
            switch_off(stand)
        # The bookings move back and the photos' times do not, so the office has to vouch for Friday's photos.
        office.succeed("event", "accept", "acme", *(number_of(PHOTOS[each]) for each in ("talk", "regret", "encore")))
        assert number_of(PHOTOS["stray"]) in office.call("export", tmp_path / "acme", "--event", "acme").stderr
        assert "1 photo moved" in office.succeed("event", "move", "unsorted", "acme", "--stand", "s1")

        # A guest asks for a photo to be deleted, while its stand is off.
        traces = [PHOTOS["regret"], *(data for name, data in office.versions() if number_of(PHOTOS["regret"]) in name)]
        [thumbnail] = (tmp_path / "acme/thumbnails").glob("*regret*")
        traces.append(thumbnail.read_bytes())
        assert "Stand s2 has yet to delete" in office.succeed("erase", link, "--yes")
        assert holders(PHOTOS["regret"], s2.root)

        # Saturday. s1 starts with no network, and by its clock and its bookings it is still Friday's party.
        book("acme", "s1,s2", -28, -24)
        book("wedding", "s1", -1, 5)
        book("fair", "s2", -1, 5)
        wifi.down()
        s1.start(under=wrong_clock("-2h"))
        photograph(s1, "vows")
        assert s1.until_status(waiting=1)["event"] == "unsorted"
        wifi.up()
        s1.until((s1.processed / "vows.jpg").exists)
        photograph(s1, "cake", "wedding")

        screens.start()
        office.until_followed(s2)
        photograph(s2, "stall", "fair")
        photograph(s2, "candid", "fair")
        press(screens, f"/photo/{screens.link('candid.jpg')['key']}/withdraw")
        office.until_fleet_shows(s2, lambda row: row["withdrawn"])
        assert export("fair") == [PHOTOS["stall"]]
        office.succeed("erase", "--requested", "--yes")
        for stand in (s1, s2):
            office.until_followed(stand)
            assert stand.run("verify", "--repair").stdout.startswith("Verified")
            assert "Traceback" not in stand.log()

        wanted = {"acme": ("talk", "encore", "stray"), "wedding": ("vows", "cake"), "fair": ("stall",)}
        for event, labels in wanted.items():
            assert export(event) == sorted(PHOTOS[label] for label in labels)
            previews = [office.get(name).data for name in office.objects(f"{event}/low/")]
            assert list(map(logo_on, previews)) == [LOGOS[event]] * len(labels)
            sheet = (tmp_path / event / "contact-sheet.html").read_text()
            assert f"<h1>{event.title()}</h1>" in sheet
            assert base64.b64encode(files(tmp_path)[f"{LOGOS[event]}.png"]).decode() in sheet
        assert {name: each["photos"] for name, each in office.events().items()} == {"unsorted": 0} | {
            event: len(labels) for event, labels in wanted.items()
        }
        assert [row["flags"] for row in office.fleet().values()] == [[], []]

        in_bucket = office.versions()
        for data in (*traces, PHOTOS["candid"]):
            assert ([name for name, content in in_bucket if data in content], holders(data, tmp_path)) == ([], [])
        assert guests.manifest(link).items() >= {"photos": [], "removed": 1}.items()
