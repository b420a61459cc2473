"""The office is upgraded first, so for a while it has stands of release 0.2.0."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.booth import Booth, handed_over, stored_bytes
from tests.support.office import Office, holders
from tests.support.stand import Stand

RELEASE = "c962653"


class ReleasedStand(Stand):
    def install(self):
        """From this repository's history, with the packages that the release had."""
        (source := self.root / "source").mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[2])
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "venv", self.root / "venv"], check=True)
        pip = self.root / "venv/bin/pip"
        subprocess.run([pip, "install", "-q", "--no-compile", "-c", source / "constraints.txt", source], check=True)

    def argv(self, *arguments):
        return [str(self.root / "venv/bin/stand-uploader"), *super().argv(*arguments)[1:]]


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.needs("git")
def test_a_stand_of_release_2_goes_on_uploading_has_its_withdrawals_honoured_and_is_flagged(tmp_path, minio):
    office = Office(tmp_path / "office", minio, minio.new_bucket())
    with ReleasedStand(tmp_path, minio, office.bucket, **office.provision("s1")) as stand:
        stand.install()
        assert "0.2.0" in stand.run("--version").stdout
        office.book("smith", "s1", -1, 1, "--title", "The Smiths")
        office.book("jones", "s1", 2, 3)
        booth = Booth(stand).start()
        kept, withdrawn, moved, erased = (booth.shoot_and_store(f"{number}.jpg") for number in range(4))
        office.until_followed(stand)
        fleet = office.call("fleet")
        assert (fleet.returncode, "upgrade" in fleet.stdout.lower()) == (1, True), fleet.stdout

        booth.withdraw(withdrawn)
        office.succeed("event", "move", "smith", "jones", "--photo", moved.key)
        office.succeed("erase", erased.key, "--yes")
        office.until_fleet_shows(stand, lambda row: row["withdrawn_count"] and not row["orders_left"])
        assert stand.stop() == 0
        assert holders(erased.data, stand.inbox, stand.state) == []
        assert stand.run("verify").returncode == 0

    minio.client.remove_object(office.bucket, "status/s1.json")  # the withdrawal outlives the heartbeat that named it
    elsewhere = Office(tmp_path / "another office", minio, office.bucket)
    assert (handed_over(elsewhere, "smith"), handed_over(elsewhere, "jones")) == ({kept.data}, {moved.data})
    elsewhere.succeed("erase", "--requested", "--yes")
    assert not {withdrawn.data, erased.data} & stored_bytes(office)
