"""The checks."""

from stand_uploader.stand.core.messages import Job
from tests.support.simulator.workers import TYPO


def hold_always(sim):
    world, engine = sim.world, sim.engine
    owed = world.files_written.keys() - world.excused - world.erased
    assert not owed - world.on_disk(), "a photo is lost"
    while world.just_stored:
        if (sha256 := world.just_stored.pop()) in world.reassigned:
            continue
        places = world.originals.get(sha256, set()) | world.previews.get(sha256, set())
        folders = {(bucket, name.split("/")[0]) for bucket, name in places}
        assert len(folders) == 1 or sha256 in world.forgotten, "a photo is doubled in the bucket"
        for bucket, event in folders:
            arrivals = world.arrivals[sha256]
            assert any(first in (bucket, TYPO) for first, _ in arrivals), "a photo is in another client's bucket"
            assert not sim.is_booked or event in {"unsorted", *(true for _, true in arrivals)}, (
                "a photo is in another event"
            )
    if world.is_safe():
        assert owed - world.unwanted <= world.originals.keys(), '"safe" is wrong'
    resting = [state for state in engine.photos.states.values() if state.is_at_rest and not state.fresh]
    assert len(resting) <= 5 * sim.window + 1, "memory grows with the backlog"
    uploads = sum(len(state.running - {Job.RENDER}) for state in engine.photos.states.values())
    assert uploads <= sim.settings.max_concurrent_uploads, "too many uploads run at once"


def hold_in_the_end(sim):
    world, snapshot = sim.world, sim.engine.snapshot(sim.now)
    assert (snapshot.waiting, world.folder, world.copies) == (0, {}, {}), "something is left behind"
    assert all(row.is_done for row in world.rows.values()), "a file waits for ever"
    assert not snapshot.holdup or snapshot.link != "up", "a problem outlives its cause"
    for sha256 in world.files_written.keys() - world.excused - world.unwanted:
        assert sha256 in world.originals, "a photo was never stored"
        assert sha256.startswith("bad") or sha256 in world.previews, "a photo has no preview"
    for sha256 in world.excused & world.records.keys() - world.unwanted - world.originals.keys():
        assert any(each.photo.sha256 == sha256 for each in world.failed.values()), "a loss is not reported"
