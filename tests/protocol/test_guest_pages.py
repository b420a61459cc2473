"""The guests' page, its catalogues, and what each series' manifest should say."""

import json
import re
from dataclasses import replace

import pytest

from stand_uploader.errors import UploaderError
from stand_uploader.office.photo import photo_id, stem_of
from stand_uploader.protocol.bookings import Booking
from stand_uploader.protocol.guest_page import catalogues, page
from stand_uploader.protocol.series import Entry, Manifest, Series, parse_link, without
from stand_uploader.stand.guests import plan
from stand_uploader.stand.storage.database.guests import Look, Member, Page
from tests.support.office import photo_of

SERIES = Series("-s_1", "a-B_" * 5 + "z-")
NEW = Page(SERIES.token, "s1", "photos")
WEDDING = Booking(event="smith", starts_at=0, ends_at=1, title="Zoë & Al", logo="f" * 64, guests_get="originals")


def member(seed, event="smith", **state):
    photo = photo_of(bytes([seed]), event=event)
    return Member(photo.sha256, photo.stem, "jpg", photo, **state)


def publish(record, members, bookings=(WEDDING,)):
    look = plan.look_for(record, members, bookings)
    return record._replace(look=look, manifest=plan.next_step(record, plan.wanted(record, members, look)).to_bytes())


def test_the_page_is_small_whole_and_names_itself():
    built = page.build(45)[-1].data
    assert len(built) < 30_000
    assert not re.search(rb"https?:|//\w+\.\w+/", built)
    assert page.days_in(built[: page.HEAD_BYTES]) == 45
    assert page.days_in(b"<!doctype html><html>Please log in") is None


def test_each_built_in_language_has_every_text():
    def shape(catalogue):
        return {
            (part, name, *re.findall("{.*?}", text)) for part in catalogue for name, text in catalogue[part].items()
        }

    by_language = catalogues.load().by_language
    assert sorted(by_language) == ["de", "en", "es", "fr"]
    assert all(shape(catalogue) == shape(by_language["en"]) for catalogue in by_language.values())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_added_catalogue_may_be_partial(tmp_path, encoding):
    (tmp_path / "de_CH.json").write_text('{"screen": {"done": "Tschüss"}}', encoding)
    (tmp_path / "._de_CH.json").write_bytes(b"\0\5\x16\7")
    added, built_in = catalogues.load(tmp_path), catalogues.load()
    assert added.words("de-CH") == built_in.words("de") | {"done": "Tschüss"}
    assert [added.language(tag) for tag in ("DE-ch", "de-AT", "ja", "")] == ["de-ch", "de", "en", "en"]


@pytest.mark.parametrize(
    ("name", "text", "why"),
    [
        ("italian words.json", "{}", "language tag"),
        ("it.json", '{"phone": ', "not JSON"),
        ("it.json", "[" * 60_000, "not JSON"),
        ("it.json", " " * 70_000, "larger than 64 kB"),
        ("it.json", "[]", "must be an object"),
        ("it.json", '{"save": "Salva"}', '"save" is not a part'),
        ("it.json", '{"phone": {"svae": "Salva"}}', 'no text called "svae"'),
        ("it.json", '{"phone": {"save": 1}}', "must be a text"),
        ("it.json", '{"phone": {"keep": "{giorni}"}}', "cannot use {giorni}"),
    ],
    ids=range(9),
)
def test_a_bad_catalogue_is_refused_by_name(tmp_path, name, text, why):
    (tmp_path / name).write_text(text)
    with pytest.raises(UploaderError, match=f"{name}.*{re.escape(why)}"):
        page.build(30, tmp_path)


def test_a_link_gives_its_series_back_whatever_a_messenger_adds():
    link = SERIES.link("https://photos.example/photos/guests/index.html", 20820)
    assert len(link) < 100
    for text in (link, f"{link}?fbclid=x", link.replace("#", "?fbclid=x#"), link.replace("#", "%23"), link[:-6]):
        assert parse_link(text) == SERIES
    assert parse_link(link[:-7]) is None


def test_a_copy_is_known_by_its_name():
    stem = member(1).stem
    names = (
        SERIES.preview(stem),
        SERIES.original(stem, "png"),
        SERIES.folder + "logo.png",
        SERIES.folder + "series.json",
    )
    assert [photo_id(name) and stem_of(name) for name in names] == [stem, stem, None, None]


def test_the_office_can_take_a_photo_out_of_any_manifest():
    data = Manifest(title="Zoë", logo=True, photos=(Entry("a", "jpg"), Entry("b"))).to_bytes()
    assert Manifest.from_bytes(without(data, {"a"})) == Manifest(
        title="Zoë", logo=True, photos=(Entry("b"),), removed=1
    )
    assert Manifest.from_bytes(without(data, {"a", "b"})) == Manifest(removed=2)
    for bad in (
        b"",
        b"\xff",
        b"[1]",
        b"[" * 9999,
        json.dumps(json.loads(data) | {"coming": "x", "photos": [1]}).encode(),
    ):
        assert Manifest.from_bytes(without(bad, {"a"})) == Manifest(removed=1)


def test_the_first_picture_goes_alone_and_an_original_only_once_it_is_stored():
    members = [member(1, preview_stored=True, stored=True), member(2, preview_stored=True), member(3)]
    first = publish(NEW, members)
    assert plan.published(first) == Manifest(
        title="Zoë & Al", originals=True, photos=(Entry(members[0].stem),), coming=2
    )
    assert plan.is_behind(first, members)
    second = publish(first, members)
    assert plan.published(second).photos == (Entry(members[0].stem, "jpg"), Entry(members[1].stem))
    assert plan.published(second).logo
    assert not plan.is_behind(second, members)


def test_an_open_page_follows_its_booking_and_a_move_to_another_event():
    members = [member(1, preview_stored=True, stored=True), member(2, preview_stored=True, stored=True)]
    published = publish(publish(NEW, members), members)
    previews = tuple(Entry(each.stem) for each in members)
    assert plan.published(publish(published, members, [replace(WEDDING, guests_get="previews")])).photos == previews

    moved = [member(seed, "jones", preview_stored=True, stored=True) for seed in (1, 2)]
    bookings = [WEDDING, Booking(event="jones", starts_at=1, ends_at=2, title="Jo")]
    assert plan.published(publish(published, moved, bookings)) == Manifest(title="Jo", photos=previews)
    assert plan.published(publish(published, moved, [WEDDING])) == Manifest(photos=previews)
    assert plan.published(publish(published, [members[0], moved[1]], bookings)).photos == previews


def test_what_the_office_did_to_a_page_stays():
    members = [member(seed, preview_stored=True, stored=True) for seed in (1, 2, 3)]
    published = publish(publish(NEW, members[:2]), members[:2])
    theirs = Manifest(title="Jo", photos=(Entry(members[1].stem),), removed=1)
    adopted, members = plan.adopt(published, members, theirs.to_bytes())
    assert plan.published(publish(adopted, members)) == theirs._replace(photos=(*theirs.photos, Entry(members[2].stem)))


def test_on_a_page_that_the_office_has_changed_an_original_still_needs_its_event_s_consent():
    members = [member(1, preview_stored=True, stored=True), member(2, preview_stored=True)]
    published = publish(publish(NEW, members), members)
    theirs = plan.published(published)._replace(title="Jo")
    adopted, _ = plan.adopt(published, members, theirs.to_bytes())
    assert (
        plan.published(publish(adopted, [members[0], member(2, "jones", stored=True, preview_stored=True)])) == theirs
    )


def test_a_waiting_photo_takes_its_page_to_its_true_event():
    early = publish(NEW, [member(1)])
    assert early.look.title == "Zoë & Al"
    assert publish(early, [member(1, "unsorted", preview_stored=True)]).look == Look("unsorted")


def test_a_photo_that_is_gone_is_not_awaited():
    lost = member(1, preview_stored=True, stored=True)
    record = NEW._replace(missing=frozenset({lost.photo.low_object}))
    members = [lost, member(2, removed=True), member(3, failed=True)]
    assert plan.is_behind(record, members)
    assert plan.published(publish(record, members)) == Manifest(removed=2)
