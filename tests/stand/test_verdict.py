"""The verdict over generated folder trees and histories. It must be "safe" exactly when a model of the stand is."""

import random
import sqlite3
from contextlib import closing

import pytest

from stand_uploader.settings import Source
from stand_uploader.stand.status import assess, giving_up
from stand_uploader.stand.storage.database import schema
from tests.support.stand import sha256
from tests.support.things import Maker


def check(settings, outstanding, story):
    """`outstanding` has the names of the things that are not accounted for."""
    status = assess(settings)
    assert status.safe_to_pack_up == (not outstanding), (status.verdict, outstanding, story)
    if outstanding:
        named = [*status.waiting_files, *(each.reason.name for each in status.failures)]
        named += (name for doubt in status.doubts for name in doubt.names)
        assert named, (status.verdict, story)
        assert status.next_step.fix
        assert {name.rpartition("/")[2] for name in named} <= {name.rpartition("/")[2] for name in outstanding}, story
    return status


def test_any_tree_is_safe_exactly_when_all_in_it_is_excluded_given_up_or_no_photo(tmp_path):
    (tmp_path / "state").mkdir()
    with closing(sqlite3.connect(tmp_path / "state/records.db")) as records:
        schema.migrate(records)
    base = {"STAND_ID": "s1", "MINIO_ENDPOINT": "unused", "MINIO_ACCESS_KEY": "a", "MINIO_SECRET_KEY": "s"}
    (tmp_path / "empty.env").touch()
    for seed in range(120):
        rng, inbox = random.Random(seed), tmp_path / f"{seed}/inbox"
        inbox.mkdir(parents=True)
        maker = Maker(inbox, tmp_path / f"{seed}/outside", rng)
        makers = rng.choices(maker.harmless, k=rng.randrange(8))
        makers += rng.choices(maker.photos + maker.unsendable, k=rng.choice([0, 1, 1, 2]))
        things = [thing for each in makers for thing in maker.make(each)]
        excluded = rng.choice(["", "left camera", "DCIM"])
        given = {"WATCH_RECURSIVE": rng.choice(["yes", "no"]), "WATCH_KEEP": rng.choice(["yes", "no"])}
        given |= {"WATCH_DIR": str(inbox), "STATE_DIR": str(tmp_path / "state"), "WATCH_EXCLUDE": excluded}
        settings = Source(tmp_path / "empty.env", base | given).stand()
        left = [thing for thing in things if thing.needs != "nothing" and not thing.name.startswith(f"{excluded}/")]
        check(settings, [thing.name for thing in left], seed)

        if left and all(thing.needs == "a person" for thing in left):
            giving_up.dismiss(settings, [])
            assert check(settings, [], seed).given_up == len(left)


class History:
    """A real service and server. The model knows what the bucket holds, and what a person has given up."""

    def __init__(self, stand, proxy, seed):
        self.stand, self.proxy, self.rng = stand, proxy, random.Random(seed)
        self.maker = Maker(stand.inbox, stand.root / "outside", self.rng)
        self.things, self.stored, self.story = [], set(), []
        stand.configure(WATCH_RECURSIVE="true", WATCH_KEEP=seed % 2, WATCH_HOLD_S=0)
        self.upload()

    @property
    def settings(self):
        return Source(self.stand.env_file, {}).stand()

    @property
    def outstanding(self):
        return [thing for thing in self.things if thing.needs != "nothing" and sha256(thing.data) not in self.stored]

    def play(self, rounds):
        for _ in range(rounds):
            mishap = self.rng.choice([self.outage, self.outage_then_new_state_folder, self.refusal])
            adding = [self.add_photo, self.add_harmless, self.add_unsendable, self.add_harmless]
            self.rng.shuffle(adding)
            for step in (*adding, mishap, self.add_photo, self.upload, self.give_up, self.add_harmless):
                self.story.append(step.__name__)
                step()
                self.check()
            assert not self.outstanding

    def check(self):
        self.stored = {sha256(self.stand.get(name).data) for name in self.stand.objects("full/")}
        assert self.stored <= {sha256(thing.data) for thing in self.things if thing.needs == "storing"}
        check(self.settings, [thing.name for thing in self.outstanding], self.story)

    def add_photo(self):
        self.things += self.maker.make(self.rng.choice(self.maker.photos))

    def add_harmless(self):
        self.things += self.maker.make(self.rng.choice(self.maker.harmless))

    def add_unsendable(self):
        self.things += self.maker.make(self.rng.choice(self.maker.unsendable))

    def upload(self):
        self.stand.run("run", "--once")

    def give_up(self):
        giving_up.dismiss(self.settings, [])
        self.things = [thing for thing in self.things if thing.needs != "a person"]

    def refusal(self):
        self.stand.configure(MINIO_SECRET_KEY="not-the-secret")
        self.upload()
        self.check()
        self.stand.configure(MINIO_SECRET_KEY=self.stand.server.secret_key)
        self.stand.run("retry")

    def outage(self):
        """The photos are picked up, the plug is pulled, and someone empties the folder of them."""
        self.give_up()
        new = [thing for thing in self.outstanding if thing.data == (self.stand.inbox / thing.name).read_bytes()]
        self.proxy.down()
        self.stand.start()
        self.stand.until(lambda: sum(name.endswith(".copy") for name in self.stand.copies()) >= len(new))
        self.stand.kill()
        self.proxy.up()
        for thing in new:
            (self.stand.inbox / thing.name).unlink()

    def outage_then_new_state_folder(self):
        self.outage()
        earlier = self.stand.state
        self.stand.configure(STATE_DIR=self.stand.root / f"state {len(self.story)}")
        if self.stand.run("run", "--once").returncode == 2:
            assert self.outstanding
            assert f"The earlier STATE_DIR {earlier} holds" in self.stand.status()["verdict"]
            self.stand.configure(STATE_DIR=earlier)


@pytest.mark.parametrize(
    ("seed", "rounds"), [(0, 1), (1, 1), *(pytest.param(seed, 4, marks=pytest.mark.slow) for seed in range(2, 12))]
)
def test_after_any_history_it_is_safe_exactly_when_each_photo_is_stored_or_given_up(stand, proxy, seed, rounds):
    History(stand, proxy, seed).play(rounds)
