"""Brings the index up to date with the bucket, at a cost that fits the job.

`catch_up` reads what was decided, and comes before anything else. Photos are read for one event, from the last key on,
or by a sweep that works its way through the bucket.
"""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from stand_uploader.errors import UploaderError
from stand_uploader.office import earlier
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.index.stands import LastBeat
from stand_uploader.office.photo import OWN_FOLDERS, PhotoId
from stand_uploader.office.work import HEAVY_AT_ONCE, batches, in_parallel, shown
from stand_uploader.protocol import heartbeat, layout
from stand_uploader.protocol.bookings import DAY_S
from stand_uploader.protocol.heartbeat import Heartbeat
from stand_uploader.protocol.origin import Origin
from stand_uploader.s3.listing import Version
from stand_uploader.settings import values

WITHDRAWAL = re.compile(rf"{layout.WITHDRAWALS}([\w-]{{1,64}})/([0-9a-f]{{20}})\.json", re.ASCII)
HEARTBEAT = re.compile(rf"{layout.STATUS}([\w-]{{1,64}})\.json", re.ASCII)
UNKNOWN_ORIGIN = Origin(arrived_after=0).to_metadata()  # for a listed object whose metadata cannot be had
OBJECTS_A_WRITE = 2000  # to the index, so that other readers and writers get their turn
SWEEP_FOLDERS, SWEEP_OBJECTS = 10, 400  # what a command lists again with no particular reason
OVERDUE_S = DAY_S


def catch_up(office: BackOffice, *, most_heartbeats: float = math.inf) -> None:
    """Three listings, and whatever they show to be new. With `most_heartbeats`, the stalest are fetched first."""
    folders = (layout.WITHDRAWALS, layout.STATUS)
    listings = in_parallel(lambda each: office.objects.listing(each, recursive=each != layout.STATUS), folders)
    withdrawals, beats = listings
    office.read_decisions()
    found = ((WITHDRAWAL.fullmatch(each.name), each) for each in withdrawals)
    _add_withdrawals(office, {PhotoId(name[1], name[2]): each.modified for name, each in found if name}, is_stored=True)
    _read_heartbeats(office, beats, most_heartbeats)
    if not has_caught_up(office) and earlier.was_read(office.index):
        office.index.database.set_note("caught up", True)


def has_caught_up(office: BackOffice) -> bool:
    """Whether the index has been through `catch_up` since it was made. Until then it lacks the withdrawals."""
    return bool(office.index.database.note("caught up"))


def read_event(office: BackOffice, *events: str) -> None:
    """Lists all of their photos."""
    database = office.index.database
    # An event stops being due before its listing, so that a heartbeat which comes meanwhile makes it due again.
    due = [each for each in events if database.rows("DELETE FROM due_events WHERE event = ? RETURNING 1", each)]
    try:
        read_prefixes(office, [folder for event in events for folder in office.folders.both(event)])
    except UploaderError:
        _mark_due(office, due)
        raise


def read_new_photos(office: BackOffice, event: str) -> None:
    """Two listings for each of the event's stands, from its last key on. `read_due_events` finds any older photo."""
    booked = office.schedule.events.get(event)
    stand_ids = {*(booked.stands if booked else ()), *(each.stand_id for each in office.index.photos.counts(event))}
    starts = {each: office.index.photos.last_whole_stem(event, each) for each in stand_ids if each}
    asked = [
        (f"{folder}{each}-", stem and folder + stem)
        for each, stem in starts.items()
        for folder in office.folders.both(event)
    ]
    list(in_parallel(lambda each: read_prefix(office, *each), asked))


def read_due_events(office: BackOffice) -> None:
    """Lists the events in which, by a heartbeat, a stand has stored something since their last listing."""
    read_event(office, *office.index.database.column("SELECT event FROM due_events"))


def read_prefixes(office: BackOffice, prefixes: Collection[str]) -> list[int]:
    """Returns how many objects each has."""
    results = in_parallel(lambda each: read_prefix(office, each), prefixes, HEAVY_AT_ONCE)
    return list(shown(office.show, "Reading the bucket", len(prefixes), results))


def sweep(office: BackOffice, *, most_folders: float = SWEEP_FOLDERS, most_objects: float = SWEEP_OBJECTS) -> None:
    """Lists each folder that the index has never seen, and within the limits those that it has not seen for longest."""
    database, photos = office.index.database, office.index.photos
    known = {row[0]: row[1:] for row in database.rows("SELECT * FROM folders ORDER BY listed_at")}
    indexed = {folder for each in photos.counts() for folder in office.folders.both(each.event)}
    found = _folders(office)
    for vanished in (each for each in indexed if not each.startswith(tuple(found))):
        photos.update([], photos.objects_under(vanished))
    again: list[str] = []
    for prefix, (listed_at, objects) in known.items():
        # Without this exception, a large folder would never get a turn.
        is_overdue = not again and listed_at < office.now() - OVERDUE_S
        if prefix in found and len(again) < most_folders and (objects <= most_objects or is_overdue):
            again.append(prefix)
            most_objects -= objects
    prefixes = [*sorted(found - known.keys()), *again]
    sizes = dict(zip(prefixes, read_prefixes(office, prefixes), strict=True))
    database.many("REPLACE INTO folders VALUES (?, ?, ?)", [(each, office.now(), sizes[each]) for each in prefixes])
    database.many("DELETE FROM folders WHERE prefix = ?", [(each,) for each in known.keys() - found])


def sweep_all(office: BackOffice) -> None:
    sweep(office, most_folders=math.inf, most_objects=math.inf)


def read_bucket(office: BackOffice, *, only_changes: bool = False) -> None:
    """Every event as it is now, as far as anything shows a change. With a cold index it lists the whole bucket.

    It also sweeps a few old folders. `only_changes` leaves that out, unless those few would be all of them.
    """
    [(folders, objects)] = office.index.database.rows("SELECT count(*), total(objects) FROM folders")
    if is_cold := not folders:
        office.index.database.rows("DELETE FROM due_events")
    is_small = folders <= SWEEP_FOLDERS and objects <= SWEEP_OBJECTS
    sweep(office, most_folders=0 if only_changes and not is_small else SWEEP_FOLDERS)
    if not is_cold:
        now, events = office.now(), office.schedule.events.items()
        recent = [name for name, each in events if each.booking.starts_at <= now < each.booking.ends_at + DAY_S]
        recent += [each.event for each in office.index.photos.counts() if abs(now - each.last) < DAY_S]
        _mark_due(office, [*recent, layout.UNSORTED])  # a stand with no heartbeats gives no sign of new photos
        read_due_events(office)


def read_prefix(office: BackOffice, prefix: str, after: str = "") -> int:
    """Makes the index agree with a listing, and returns how many objects that has."""
    # The index is read first, so that an object which another thread adds during the listing does not count as gone.
    known, seen = office.index.photos.objects_under(prefix, after), set[str]()

    def take(part: list[Version]) -> None:
        _note_changes(office, known, part)
        seen.update(each.name for each in part)

    office.objects.list_in_parts(prefix, after, take)
    office.index.photos.update([], known.keys() - seen)
    return len(seen)


def read_versions(office: BackOffice, prefix: str) -> list[Version]:
    """As `read_prefix`, but it returns every version."""
    known = office.index.photos.objects_under(prefix)
    listed = office.objects.listing(prefix, versions=True, metadata=True)
    current = [each for each in listed if each.is_current]
    office.index.photos.update([], known.keys() - {each.name for each in current})
    _note_changes(office, known, current)
    return listed


def _note_changes(office: BackOffice, known: Mapping[str, tuple[str, int]], current: list[Version]) -> None:
    photos = office.index.photos
    changed = [each for each in current if known.get(each.name) != (each.etag, int(each.modified))]
    places = {each.name: place for each in changed if (place := office.folders.place_of(each.name))}
    changed = [each for each in changed if each.name in places]
    with_original = {place[:2] for place in places.values() if place.is_original}

    def with_metadata(each: Version) -> Version:
        """Servers other than MinIO list none, so it takes a request. One of a photo's two objects is enough."""
        place = places[each.name]
        if each.metadata is not None or (not place.is_original and (place[:2] in with_original or photos.has(place))):
            return each
        metadata = office.objects.metadata(each.name)
        return each._replace(metadata=UNKNOWN_ORIGIN if metadata is None else metadata)

    for part in batches(sorted(changed, key=lambda each: not places[each.name].is_original), OBJECTS_A_WRITE):
        is_told = all(each.metadata is not None for each in part)
        photos.update(part if is_told else list(in_parallel(with_metadata, part)), ())


def _folders(office: BackOffice) -> set[str]:
    """The folders that can each be listed whole. One with further events, or the product's own, is split up."""
    events = {*office.schedule.events, *(each.event for each in office.index.photos.counts())}
    parents = {
        name[: at.end()] for name in (*events, *(each[:-1] for each in OWN_FOLDERS)) for at in re.finditer("/", name)
    }
    found: set[str] = set()
    level = {""}
    while level:
        listings = in_parallel(lambda each: office.objects.listing(each, recursive=False), level, HEAVY_AT_ONCE)
        below = {each.name for listing in listings for each in listing if each.name.endswith("/")} - level
        level = below & parents
        found |= below - parents - set(OWN_FOLDERS)
    return found


def _add_withdrawals(office: BackOffice, withdrawn: dict[PhotoId, float], *, is_stored: bool) -> None:
    if withdrawn:
        with office.index.database.transaction():
            if hashes := office.index.decisions.add_withdrawals(withdrawn, is_stored=is_stored):
                office.index.photos.judge_again(hashes)
                # A stand of release 0.2 also withdraws a photo that it stored after the office had erased it.
                new = (each for each in withdrawn if each.hash in hashes)
                office.index.decisions.check_again(filter(office.index.decisions.is_erased, new))


def _read_heartbeats(office: BackOffice, listed: list[Version], most: float) -> None:
    by_stand = {found[1]: each for each in listed if (found := HEARTBEAT.fullmatch(each.name))}
    known = office.index.stands.heartbeats()
    blank = LastBeat("", 0, "it has not been fetched yet")
    changed = [name for name, each in by_stand.items() if each.etag != known.get(name, blank).etag]
    changed = sorted(changed, key=lambda name: office.index.database.note(f"heard {name}") or 0)
    changed = changed[: int(min(most, len(changed)))]
    fetched = dict(zip(changed, in_parallel(lambda name: _fetch(office, by_stand[name]), changed), strict=True))
    # The listing alone tells when each stand last wrote.
    beats = {name: known[name]._replace(written_at=each.modified) for name, each in by_stand.items() if name in known}
    if not fetched and beats == known:
        return
    with office.index.database.transaction():
        for name, new in fetched.items():
            _note_heartbeat(office, name, known.get(name, blank), new)
        office.index.stands.set_heartbeats(beats | fetched, known.keys() - by_stand.keys())


def _fetch(office: BackOffice, listed: Version) -> LastBeat:
    try:
        return LastBeat(listed.etag, listed.modified, office.objects.get(listed.name, heartbeat.MAX_BYTES + 1) or b"")
    except UploaderError as why:
        office.objects.listing(listed.name)  # if this fails too, the heartbeat is not to blame
        return LastBeat("", listed.modified, str(why))


def _note_heartbeat(office: BackOffice, stand_id: str, old: LastBeat, new: LastBeat) -> None:
    database = office.index.database
    heard_at = database.note(f"heard {stand_id}") or 0
    database.set_note(f"heard {stand_id}", new.written_at)
    if not (beat := heartbeat_in(stand_id, new)):
        return
    # A stand of release 0.2 names its withdrawals only here.
    withdrawn = {PhotoId(stand_id, each): new.written_at for each in beat.withdrawn}
    _add_withdrawals(office, withdrawn, is_stored=False)
    before = heartbeat_in(stand_id, old)
    if not before or _progress(before) != _progress(beat):
        named = {name for each in (before, beat) if each for name in (each.event, *each.unstored)}
        bookings = office.schedule.bookings_of(stand_id)
        booked = (
            each.event for each in bookings if each.starts_at < new.written_at and heard_at < each.ends_at + DAY_S
        )
        _mark_due(office, {*named, *booked})


def heartbeat_in(stand_id: str, last: LastBeat) -> Heartbeat | None:
    with suppress(ValueError):
        return decode_heartbeat(stand_id, last)
    return None


def decode_heartbeat(stand_id: str, last: LastBeat) -> Heartbeat:
    """Raises ValueError with what is wrong."""
    if isinstance(last.body, str):
        raise ValueError(last.body)
    if (beat := Heartbeat.decode(last.body)).stand_id != stand_id:
        raise ValueError("it names another stand")
    return beat


def _progress(beat: Heartbeat) -> object:
    return beat.run_id, beat.event, beat.stored, beat.waiting, beat.unstored, beat.last_photo_at


def _mark_due(office: BackOffice, events: Iterable[str]) -> None:
    rows = [(each,) for each in events if is_event_name(each)]
    office.index.database.many("INSERT OR IGNORE INTO due_events VALUES (?)", rows)


def is_event_name(name: str) -> bool:
    """A stand may name anything as its event. The empty name is the top of the bucket."""
    with suppress(ValueError):
        return not name or values.prefix(name) == name
    return False
