"""Clients' and guests' links in a model run: the steps that make and revoke them, and what they may show.

The pages are served in this process with no background work, so what a killed command left undone stays undone.
"""

import copy
import shutil
from unittest.mock import patch
from urllib.parse import urlsplit

from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.pages.app import create_app
from stand_uploader.office.pages.site import Site
from stand_uploader.settings import Source
from tests.support.gallery import id_of, share, unzipped
from tests.support.model.checks import after_each_step, when_quiet
from tests.support.model.steps import step


@step(3)
def share_a_link(world):
    """Tonight's client always has one, so that there is something to check."""
    event, audience = world.any_of(world.oracle.bookings), world.any_of(("client", "guests"))
    for whose in (("jones", "client"), (event, audience)):
        world.tell(f"{whose} is shared")
        path = urlsplit(share(world.office, whose[0], *_options(whose[1]))).path
        assert path not in world.oracle.closed_links, f"a closed link comes back: that of {whose}"
        assert world.oracle.links.setdefault(whose, path) == path, f"a link changes: that of {whose}"


@step(1)
def revoke_a_link(world):
    if whose := world.any_of(world.oracle.links):
        assert world.decide("event", "share", whose[0], "--revoke", *_options(whose[1]))
        world.oracle.closed_links.add(world.oracle.links.pop(whose))


@step(0.5)
def wipe_the_pages_cache(world):
    world.tell("the cache of the office's pages is deleted")
    shutil.rmtree(world.folder / "pages-cache", ignore_errors=True)


def _options(audience):
    return ("--guests",) if audience == "guests" else ()


def _visitor(world):
    """It has seen nothing yet, so its answers lag no command."""
    if not world.pages_office:
        cache = {"CACHE_DIRECTORY": str(world.folder / "pages-cache"), "MINIO_ENDPOINT": world.server.url}
        with patch.dict("os.environ", world.office.environment(cache), clear=True):
            world.pages_office = BackOffice(Source(world.office.env_file).office(), "the model")
    return create_app(Site(world.pages_office)).test_client()


def _given_by(visitor, path, photos):
    """The photos that any address under the link shows, and those whose originals it gives."""
    parts = [visitor.get(f"{path}/parts/{each[0]}.json").json for each in visitor.get(f"{path}/now.json").json["parts"]]
    listed = {row[0] for rows in parts for row in rows or ()}  # a part may change between the two requests
    files = {*_files_in(visitor.get(f"{path}/all.zip", buffered=True))}
    shown = set()
    for photo in photos:
        address = f"{path}/photos/{id_of(photo)}"
        files.add(visitor.get(f"{address}/original", buffered=True).data)
        if id_of(photo) in listed or photo.data in files or visitor.get(f"{address}/tile.jpg").status_code == 200:
            shown.add(photo.name)
    return shown, {each.name for each in photos if each.data in files}


def _files_in(answer):
    """A ZIP breaks off if a stand withdraws one of its photos meanwhile."""
    return (
        unzipped(answer.data).values()
        if answer.status_code == 200 and len(answer.data) == answer.content_length
        else ()
    )


@after_each_step
def a_link_shows_only_its_own_event_s_photos(world):
    oracle = world.oracle
    visitor = _visitor(world) if oracle.links or oracle.closed_links else None
    for path in oracle.closed_links:
        assert visitor.get(f"{path}/now.json").status_code == 410, f"a closed link opens: {path}"
    before = [copy.copy(each) for each in oracle.photos]
    for (event, audience), path in oracle.links.items():
        shown, originals = _given_by(_visitor(world), path, before)
        wrong = shown - {each.name for each in before if oracle.may_hand_over(each, event)}
        assert not wrong, f"a link shows a wrong photo: {event} has {wrong}"
        may_have_originals = audience == "client" or oracle.bookings[event].guests_get == "originals"
        assert may_have_originals or not originals, f"guests get originals: {event} gives {originals}"


@when_quiet
def each_client_s_link_gives_all_their_photos(world):
    for (event, audience), path in world.oracle.links.items():
        shown, originals = _given_by(_visitor(world), path, world.oracle.photos)
        theirs = {each.name for each in world.oracle.photos if world.oracle.must_hand_over(each, event)}
        missing = theirs - (originals if audience == "client" else shown)
        assert not missing, f"a link lacks a photo: {event} lacks {missing}"
