"""Fake workers. Each is a generator that yields between its steps, so that anything can happen in between."""

from dataclasses import replace
from pathlib import Path

from stand_uploader.errors import (
    BadFileError,
    FileCause,
    LostError,
    Problem,
    RefusedError,
    RetryableError,
    ServerCause,
    StandCause,
)
from stand_uploader.protocol.orders import EraseOrder
from stand_uploader.protocol.photo import PreviewStyle, Transfer, short_hash
from stand_uploader.stand.core import messages as m
from stand_uploader.stand.core.bookings import Arrival
from stand_uploader.stand.core.messages import Job
from stand_uploader.stand.core.model import Record, SourceFile, new_photo
from stand_uploader.stand.core.state import Stage
from stand_uploader.stand.storage.database import erasures as sql
from stand_uploader.stand.storage.database.changes import saving
from stand_uploader.stand.storage.failure_files import Reason
from tests.support.simulator.world import BOOKINGS, TYPO, Copy, Failure

NO_ROOM = Problem(StandCause.NO_SAFETY_COPY, "The disk is full.", "Make room.")
READ_ONLY = Problem(StandCause.CANNOT_MOVE, "Read-only.", "")
OUTAGES = (ServerCause.NO_ROUTE, ServerCause.DNS, ServerCause.STALLED, ServerCause.PORTAL, ServerCause.SERVER)


def read(sim, name, file, *, fresh, found_at_start):
    world, sha256 = sim.world, file.sha256
    source = SourceFile(sim.new_id(), sim.settings.folders[0], name, file.stat, sim.own_time)
    if overwritten := sim.known.add(source, sha256):
        sim.send(m.Overwritten(overwritten, source.path))
    if not sha256:
        sim.send(m.BadFileFound(source, BadFileError(FileCause.NOT_A_PICTURE, "No picture.", "")))
        return
    photo = new_photo(sim.settings, name=name, stat=file.stat, sha256=sha256, extension="jpg")
    photo = replace(photo, series=source.id, style=PreviewStyle())
    arrival = Arrival(sim.boot_id, sim.uptime_s)
    if found_at_start:
        own_date = file.stat.modified_ns / 1e9
        arrival = Arrival(sim.boot_id, sim.uptime_s - (sim.own_time - own_date), own_date, found_at_s=sim.uptime_s)
    sim.send(m.PickedUp(sha256, source, photo, arrival, b"bytes", fresh, sim.now, {}))
    if has_room := "full disk" not in sim.faults:
        world.copies[source.id] = Copy(Record(photo, arrival), source, is_flushed=False)
    yield
    sim.send(m.Copied(sha256, source.id, None if has_room else NO_ROOM))


def load(sim, effect):
    records, sha256 = sim.world.records, effect.sha256
    yield
    sources = records.unfinished_files(sha256, sim.settings.folders)
    sim.send(m.Loaded(sha256, records.record(sha256), sources, records.is_erased(sha256)))


def save(sim, effect):
    world, state, record = sim.world, effect.state, effect.state.record
    for file in state.files:
        if world.copies.pop(file.new_copy, None):
            world.copies[file.source.id] = Copy(Record(record.photo, record.arrival), file.source, is_flushed=True)
    yield
    world.write(saving(state))
    yield
    for file in state.files:
        if file.stage is Stage.FINISHING:
            world.copies.pop(file.source.id, None)
    sim.send(m.Saved(state.photo.sha256))


def run(sim, effect):
    job, state, photo, began = effect.job, effect.state, effect.state.photo, sim.now
    done = m.JobDone(photo.sha256, job, photo, began)
    yield
    try:
        if job is not Job.PREVIEW:
            _read_content(sim, state)
        if job is Job.RENDER:
            if photo.sha256.startswith("bad"):
                raise BadFileError(FileCause.NO_PREVIEW, "No preview.", "")
            done = done._replace(preview=repr(photo.style).encode())
        elif job is Job.CHECK:
            _reach_server(sim, photo)
            done = done._replace(is_missing=not all(sim.world.objects_of(photo)))
        else:
            yield from _upload(sim, job, state)
    except (RetryableError, RefusedError, LostError, BadFileError) as error:
        answer = m.JobFailed(photo.sha256, job, photo, began, error)
    else:
        answer = done._replace(server_time=sim.now)
    yield
    del sim.is_cancelled[photo.sha256, job]
    sim.send(answer)


def _read_content(sim, state):
    if "read errors" in sim.faults and sim.rng.random() < 0.3:
        raise RetryableError(FileCause.CANNOT_READ, "Input/output error.", "")
    if state.data is None and not _has_bytes(sim.world, state):
        raise LostError(FileCause.LOST, "It is gone.", "")


def _has_bytes(world, state):
    def is_there(source):
        if source.failed_at:
            return str(source.failed_at) in world.failed
        return source.id in world.copies or _holds(world, source, state.photo.sha256)

    return any(map(is_there, state.sources))


def _holds(world, source, sha256):
    return source.name in world.folder and world.folder[source.name].sha256 == sha256


def _reach_server(sim, photo):
    if "outage" in sim.faults:
        raise RetryableError(sim.rng.choice(OUTAGES), "", "")
    if "server full" in sim.faults:
        raise RetryableError(ServerCause.SERVER_FULL, "", "")
    if "refusals" in sim.faults:
        raise RefusedError(ServerCause.KEY, "The access key is wrong.", "")
    if photo.bucket == TYPO:
        raise RetryableError(ServerCause.NO_BUCKET, "No such bucket.", "")


def _upload(sim, job, state):
    world, photo = sim.world, state.photo
    _reach_server(sim, photo)
    if job is Job.PREVIEW:
        assert state.preview == repr(photo.style).encode(), "a preview has another event's logo"
    else:
        name, (kept, progress) = f"{photo.bucket}/{photo.full_object}", state.record.transfer
        assert not kept or (progress == name and kept <= world.kept[name]), "it resumes from bytes never kept"
        while (kept := kept + sim.rng.randrange(30, 200)) < photo.size:
            world.kept[name] = max(kept, world.kept.get(name, 0))
            sim.send(m.Kept(photo.sha256, Transfer(kept, name)))
            sim.send(m.Sending(photo.sha256, kept))
            yield
            if sim.is_cancelled[photo.sha256, job]:
                raise RetryableError(FileCause.WITHDRAWN, "The upload was cancelled.", "")
            if "outage" in sim.faults or "flaky" in sim.faults:
                raise RetryableError(ServerCause.BROKEN, "The connection broke.", "")
        if "too large" in sim.faults and photo.taken_ms % 2:
            raise RetryableError(ServerCause.TOO_LARGE, "413", "")
    objects = world.previews if job is Job.PREVIEW else world.originals
    objects.setdefault(photo.sha256, {})[photo.bucket, photo.event] = photo
    sim.promises.object_stored(photo)
    if "flaky" in sim.faults and sim.rng.random() < 0.3:
        raise RetryableError(ServerCause.BROKEN, "The answer was lost.", "")


def contact(sim, _effect):
    began = sim.now
    sim.send(m.Contacted(began, (yield from _hear_office(sim))))


def heartbeat(sim):
    yield from _hear_office(sim)


def _hear_office(sim):
    """Returns the error that broke it off, if any."""
    world = sim.world

    def is_cut():
        return {"outage", "office unreachable"} & sim.faults or ("flaky" in sim.faults and sim.rng.random() < 0.3)

    yield
    if is_cut():
        return RetryableError(sim.rng.choice(OUTAGES), "", "")
    sim.send(m.TimeTold(sim.booted_at))
    if not sim.is_booked:
        return None
    if "refusals" in sim.faults:
        sim.promises.was_denied = True
        return None
    sim.send(m.BookingsChanged(BOOKINGS))
    for order in world.orders[world.orders_done :]:
        yield
        if is_cut():
            return RetryableError(sim.rng.choice(OUTAGES), "", "")
        hashes = frozenset(sql.full_hashes(world.records, {short_hash(each.ljust(64, "0")) for each in order.photos}))
        if isinstance(order, EraseOrder):
            world.write(sql.erasing(order.photos))
        sim.send(message := m.OrderRead(order, hashes))
        while message in sim.inbox or sim.snapshot.has_unsaved_orders:
            yield
        world.orders_done += 1
        sim.promises.order_done(order)
    return None


def move(sim, effect):
    world, file, photo, source = sim.world, effect.file, effect.state.photo, effect.file.source
    yield
    has_source = not source.failed_at and _holds(world, source, photo.sha256)
    stat = world.folder[source.name].stat if has_source else None
    if "read-only folder" in sim.faults or (stat != file.good_stat and sim.rng.random() < 0.5):
        sim.send(m.NotMoved(photo.sha256, source.id, 1, stat, READ_ONLY if "read-only folder" in sim.faults else None))
        return
    has_bytes, place = _has_bytes(world, effect.state), None
    if has_source:
        del world.folder[source.name]
    if file.is_erased:
        world.failed.pop(file.place or str(source.failed_at), None)
        world.processed[photo.sha256] -= file.place == "processed"
    elif file.failure:
        place, reason = str(source.failed_at or f"failed/{sim.new_id()}"), Reason.of(file.failure, source.name, photo)
        if not has_bytes or reason.kind == "lost":
            reason = replace(reason, kind="refused" if has_bytes else "lost")
        world.failed[place] = Failure(source, reason)
        place = None if source.failed_at else place
    else:
        was_failed = world.failed.pop(str(source.failed_at), None)
        if has_source or (has_bytes and not world.processed[photo.sha256]) or (was_failed and was_failed.has_bytes):
            world.processed[photo.sha256], place = world.processed[photo.sha256] + 1, "processed"
    yield
    sim.send(m.Moved(photo.sha256, source.id, place))


def reject(sim, effect):
    source, folder = effect.source, sim.world.folder
    yield
    if not _holds(sim.world, source, "") or folder[source.name].stat != source.stat:
        sim.send(m.Rejected(*effect, is_done=False))
    elif "read-only folder" in sim.faults:
        sim.send(m.Rejected(*effect, is_done=False, problem=READ_ONLY))
    else:
        del folder[source.name]
        sim.send(m.Rejected(*effect))


def find_failures(sim, effect):
    yield
    resends = [
        m.Resend(reason.photo.sha256, source._replace(id=sim.new_id(), failed_at=Path(place)), reason.photo, False)
        for place, (source, reason) in sim.world.failed.items()
        if reason.kind == "refused"
    ]
    sim.send(m.FailuresFound(effect.folder, resends))
