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
    WithdrawnError,
)
from stand_uploader.protocol.photo import PreviewStyle, Transfer
from stand_uploader.stand.core import messages as m
from stand_uploader.stand.core.bookings import Arrival
from stand_uploader.stand.core.messages import Job
from stand_uploader.stand.core.model import Record, SourceFile, new_photo
from stand_uploader.stand.core.state import Stage
from tests.support.simulator.world import BOOKINGS, Copy, Failure, Row, event_at

TYPO = "phtoos"
NO_ROOM = Problem(StandCause.NO_SAFETY_COPY, "The disk is full.", "Make room.")
KINDS = {RefusedError: "refused", LostError: "lost", BadFileError: "bad-file", WithdrawnError: "withdrawn"}


def read(sim, name, file, fresh):
    world, sha256 = sim.world, file.sha256
    source = SourceFile(sim.new_id(), sim.settings.folders[0], name, file.stat, sim.now)
    if overwritten := sim.known.add(source, sha256):
        sim.send(m.Overwritten(overwritten, source.path))
    photo = new_photo(sim.settings, name=name, stat=file.stat, sha256=sha256, extension="jpg")
    photo = replace(photo, series=source.id, style=PreviewStyle())
    own_date = None if fresh else file.stat.modified_ns / 1e9
    arrival = Arrival(sim.boot_id, (sim.now if fresh else own_date) - sim.booted_at, own_date)
    world.arrivals.setdefault(sha256, set()).add((photo.bucket, event_at(sim.now if fresh else own_date)))
    sim.send(m.PickedUp(sha256, source, photo, arrival, b"bytes", fresh, sim.now, {}))
    if has_room := "full disk" not in sim.faults:
        world.copies[source.id] = Copy(Record(photo, arrival), source, is_flushed=False)
    yield
    sim.send(m.Copied(sha256, source.id, None if has_room else NO_ROOM))


def load(sim, effect):
    world, sha256 = sim.world, effect.sha256
    yield
    rows = [(row.source, row.proven_at) for row in world.rows.values() if row.sha256 == sha256 and not row.is_done]
    sim.send(m.Loaded(sha256, world.records.get(sha256), rows, sha256 in world.erased))


def save(sim, effect):
    world, state, record = sim.world, effect.state, effect.state.record
    for file in state.files:
        if world.copies.pop(file.new_copy, None):
            world.copies[file.source.id] = Copy(Record(record.photo, record.arrival), file.source, is_flushed=True)
    yield
    world.records[state.photo.sha256] = record._replace(erased=False)
    for file in state.files:
        is_done = file.stage is Stage.FINISHING
        if (is_done and not file.failure) if file.source.failed_at else is_done or file.stage is Stage.SAVING:
            world.rows[file.source.id] = Row(state.photo.sha256, file.source, file.proven_at, is_done)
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
            done = done._replace(is_missing=not sim.world.holds(photo))
        else:
            yield from _upload(sim, job, state)
    except (RetryableError, RefusedError, LostError, BadFileError) as error:
        answer = m.JobFailed(photo.sha256, job, photo, began, error)
    else:
        answer = done._replace(server_time=sim.now)
    yield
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
        return source.id in world.copies or _holds(world, source, state.photo)

    return any(map(is_there, state.sources))


def _holds(world, source, photo):
    return source.name in world.folder and world.folder[source.name].sha256 == photo.sha256


def _reach_server(sim, photo):
    if "outage" in sim.faults:
        raise RetryableError(sim.rng.choice([ServerCause.NO_ROUTE, ServerCause.STALLED, ServerCause.PORTAL]), "", "")
    if "refusals" in sim.faults:
        raise RefusedError(ServerCause.KEY, "The key is wrong.", "")
    if photo.bucket == TYPO:
        raise RetryableError(ServerCause.NO_BUCKET, "No such bucket.", "")


def _upload(sim, job, state):
    world, photo = sim.world, state.photo
    _reach_server(sim, photo)
    if job is Job.PREVIEW:
        assert state.preview == repr(photo.style).encode(), "a preview has another event's logo"
        world.previews.setdefault(photo.sha256, set()).add((photo.bucket, photo.low_object))
    else:
        place, (kept, progress) = (photo.bucket, photo.full_object), state.record.transfer
        assert not kept or (progress == repr(place) and kept <= world.kept[place]), "it resumes from bytes never kept"
        while (kept := kept + sim.rng.randrange(30, 200)) < photo.size:
            world.kept[place] = max(kept, world.kept.get(place, 0))
            sim.send(m.Kept(photo.sha256, Transfer(kept, repr(place))))
            yield
            if "outage" in sim.faults or "flaky" in sim.faults:
                raise RetryableError(ServerCause.BROKEN, "The connection broke.", "")
        if "too large" in sim.faults and photo.taken_ms % 2:
            raise RetryableError(ServerCause.TOO_LARGE, "413", "")
        world.originals.setdefault(photo.sha256, set()).add(place)
    world.just_stored.append(photo.sha256)
    if "flaky" in sim.faults and sim.rng.random() < 0.3:
        raise RetryableError(ServerCause.BROKEN, "The answer was lost.", "")


def contact(sim, _effect):
    began = sim.now
    yield
    if "outage" in sim.faults:
        sim.send(m.Contacted(began, RetryableError(ServerCause.NO_ROUTE, "No route.", "")))
        return
    if sim.is_booked:
        sim.send(m.BookingsChanged(BOOKINGS))
    sim.send(m.TimeTold(sim.booted_at))
    sim.send(m.Contacted(began))


def move(sim, effect):
    world, file, photo, source = sim.world, effect.file, effect.state.photo, effect.file.source
    yield
    has_source = not source.failed_at and _holds(world, source, photo)
    stat = world.folder[source.name].stat if has_source else None
    if "read-only folder" in sim.faults or (stat != file.good_stat and sim.rng.random() < 0.5):
        problem = Problem(StandCause.CANNOT_MOVE, "Read-only.", "") if "read-only folder" in sim.faults else None
        sim.send(m.NotMoved(photo.sha256, source.id, 1, stat, problem))
        return
    assert file.failure or world.holds(photo) or photo.sha256 in world.reassigned, "a file is moved unproven"
    has_bytes, place = _has_bytes(world, effect.state), None
    if has_source:
        del world.folder[source.name]
    if file.is_erased:
        world.failed.pop(file.place or str(source.failed_at), None)
        world.processed[photo.sha256] -= file.place == "processed"
    elif file.failure:
        place = str(source.failed_at or f"failed/{sim.new_id()}")
        world.failed[place] = Failure(photo, source, KINDS[type(file.failure)] if has_bytes else "lost", has_bytes)
        place = None if source.failed_at else place
    else:
        was_failed = world.failed.pop(str(source.failed_at), None)
        if has_source or (has_bytes and not world.processed[photo.sha256]) or (was_failed and was_failed.has_bytes):
            world.processed[photo.sha256], place = world.processed[photo.sha256] + 1, "processed"
    yield
    sim.send(m.Moved(photo.sha256, source.id, place))


def find_failures(sim, effect):
    yield
    resends = [
        m.Resend(each.photo.sha256, each.source._replace(id=sim.new_id(), failed_at=Path(place)), each.photo, False)
        for place, each in sim.world.failed.items()
        if each.kind == "refused"
    ]
    sim.send(m.FailuresFound(effect.folder, resends))
