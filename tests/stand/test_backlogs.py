"""Backlogs longer than the engine keeps in memory. An emulated MinIO would take minutes over them."""

import shutil
import subprocess

import pytest

from stand_uploader.stand.core.photo_table import WINDOW
from tests.support import photos
from tests.support.disks import tmpfs
from tests.support.proxy import page
from tests.support.sink import Sink
from tests.support.stand import Stand, files

TINY = photos.jpeg(size=(16, 16))
SHOTS = [photos.numbered(TINY, number) for number in range(WINDOW + 30)]


@pytest.fixture
def stand(tmp_path):
    with Sink() as sink, Stand(tmp_path, sink, "photos") as stand:
        yield stand


def fill(stand):
    for number, data in enumerate(SHOTS):
        stand.drop(f"{number:04}.jpg", data)


def test_all_of_it_is_taken_in_an_outage_and_keeps_its_event(stand, proxy):
    fill(stand)
    proxy.down()
    stand.configure(EVENT="smith")
    stand.start()
    stand.until_logged("photo detected", len(SHOTS))
    stand.until_status(waiting=len(SHOTS))
    stand.stop()
    shutil.rmtree(stand.inbox)
    stand.inbox.mkdir()

    stand.configure(EVENT="jones", MINIO_ENDPOINT=stand.server.url)
    assert stand.run("run", "--once").returncode == 0
    assert [name.split("/")[2] for name in stand.server.stored] == ["smith"] * 2 * len(SHOTS)
    assert sorted(files(stand.processed).values()) == sorted(SHOTS)


@pytest.mark.slow
@pytest.mark.needs("root")
def test_all_of_it_is_uploaded_though_none_can_be_filed(stand):
    with tmpfs(stand.inbox):
        fill(stand)
        subprocess.run(["mount", "-o", "remount,ro", stand.inbox], check=True)
        stand.start()
        stand.until_status(stored=len(SHOTS), safe_to_pack_up=False)


@pytest.mark.slow
def test_its_last_photo_goes_though_the_server_rejects_all_the_others(stand, proxy):
    def reject_all_but_the_last(exchange):
        is_last = exchange.headers["x-amz-meta-original-name"] == f"{len(SHOTS) - 1:04}.jpg"
        exchange.forward() if is_last else page(413)(exchange)

    fill(stand)
    proxy.set(reject_all_but_the_last, only="/s1-")
    stand.configure(RETRY_INITIAL_DELAY_MS=600_000, RETRY_MAX_DELAY_MS=600_000)
    stand.start()
    stand.until(lambda: list(files(stand.processed).values()) == SHOTS[-1:])
