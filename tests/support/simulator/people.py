"""What the camera, the attendant and the office do to a stand. Each function is one disturbance."""

from stand_uploader.errors import Problem, StandCause
from stand_uploader.protocol.orders import EraseOrder, MoveOrder
from stand_uploader.protocol.photo import short_hash
from stand_uploader.stand.core import messages as m
from stand_uploader.stand.core.model import FileStat
from tests.support.simulator.world import File

HANGS = Problem(StandCause.FOLDER_HANGS, "A folder does not answer.", "")


def shoot(sim, *, is_noticed=True):
    rng, history = sim.rng, sim.history
    sha256 = f"{rng.choices(['abc', 'bad'], [20, 1])[0]}{sim.new_number():017x}".ljust(64, "0")
    if history.written and rng.random() < 0.15:
        sha256 = rng.choice(sorted(history.vanished) or list(history.written))
    name = rng.choice(["capt.jpg", f"tmp{sim.new_id()}.jpg", *[f"{sim.new_id()}.jpg"] * 3])
    stat, earlier = _new_stat(sim), sim.world.folder.get(name)
    if earlier and is_noticed and sim.own_time - earlier.stat.modified_ns / 1e9 < 0.5:
        stat = earlier.stat  # a file system with a coarse clock
    history.written[sha256] += 1
    if is_noticed:
        sim.send(m.Arriving(name))
    _put(sim, name, File(sha256, stat), is_noticed=is_noticed)


def burst(sim):
    for _ in range(12):
        shoot(sim, is_noticed=sim.rng.random() < 0.5)


def write_junk(sim):
    _put(sim, f"{sim.new_id()}.jpg", File("", _new_stat(sim)))


def touch(sim):
    if name := _any_file(sim):
        file = sim.world.folder[name]
        _put(sim, name, file._replace(stat=file.stat._replace(changed_ns=sim.new_number())))


def rename(sim):
    if name := _any_file(sim):
        _put(sim, f"{sim.new_id()}.jpg", sim.world.folder.pop(name))


def delete(sim):
    if name := _any_file(sim):
        _put(sim, name, None)


def _new_stat(sim):
    return FileStat(sim.new_number(), 100, round(sim.own_time * 1e9), sim.new_number())


def _any_file(sim):
    return sim.rng.choice(list(sim.world.folder)[-3:]) if sim.world.folder else None


def _put(sim, name, file, *, is_noticed=True):
    world = sim.world
    earlier = world.folder.pop(name, None)
    if file:
        world.folder[name] = file
    # Only a safety copy can save a photo whose file is gone.
    copied = {copy.record.photo.sha256 for copy in world.copies.values()}
    if earlier and not (file and file.sha256 == earlier.sha256) and earlier.sha256 not in copied:
        sim.history.excused.add(earlier.sha256)
    if file and is_noticed:
        sim.read(name, fresh=True)


def choose_event(sim):
    if bookings := sim.snapshot.calendar.bookings:
        sim.send(m.EventChosen(sim.rng.choice([None, *(each.event for each in bookings)]), sim.uptime_s))


def withdraw(sim):
    if sha256 := _recent(sim, sim.world.on_record()):
        sim.history.withdrawn.add(sha256)
        sim.send(m.Withdraw(sha256))


def tell_the_engine(sim):
    """The messages that change no photo."""
    at_once = m.OriginalsAtOnce(sim.rng.randrange(1, 4))
    for message in sim.rng.choice([[m.CheckConnection()], [at_once], [m.Report("a", HANGS), m.Report("a", None)]]):
        sim.send(message)


def erase(sim):
    if sim.is_booked and (sha256 := _recent(sim, list(sim.history.pick_ups))):
        sim.history.erased.add(sha256)
        sim.order(EraseOrder({sha256: 100}))


def move_to_another_event(sim):
    """The office copies what has arrived so far. What is still on its way is for the stand to redirect."""
    world, history = sim.world, sim.history
    if sim.is_booked and (sha256 := _recent(sim, [*world.originals, *world.previews])):
        bucket, event = min(world.places_of(sha256))
        source, target = history.moved_to.get(sha256, event), f"moved-{sim.new_id()}"
        history.moved_to[sha256] = target
        for places in (world.originals.get(sha256, {}), world.previews.get(sha256, {})):
            if (bucket, source) in places:
                places[bucket, target] = places[bucket, source]
        sim.order(MoveOrder(source, target, [short_hash(sha256)], sim.rng.choice([None, "a" * 64])))


def delete_from_the_bucket(sim):
    """Of a photo that the stand is done with."""
    world, history = sim.world, sim.history
    busy = {each.reason.photo.sha256 for each in world.failed.values()} | sim.engine.photos.states.keys()
    done = [each for each in +world.processed if each not in busy and each in history.proven]
    if (sha256 := _recent(sim, done)) and not world.records.unfinished_files(sha256, sim.settings.folders):
        history.vanished.add(sha256)
        for objects in (world.originals, world.previews):
            objects.pop(sha256, None)


def _recent(sim, hashes):
    return sim.rng.choice(hashes[-sim.rng.choice([1, 3, 100]) :]) if hashes else None


WEIGHTS = {
    shoot: 20,
    burst: 1,
    write_junk: 1,
    touch: 3,
    rename: 3,
    delete: 1,
    choose_event: 2,
    withdraw: 1.5,
    tell_the_engine: 3,
    erase: 1.5,
    move_to_another_event: 3,
    delete_from_the_bucket: 2,
}
