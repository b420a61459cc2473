"""The checks. They judge by what the simulation knows to be true, and not by what the engine believes."""

import math

from stand_uploader.protocol.orders import MoveOrder
from stand_uploader.protocol.photo import short_hash
from stand_uploader.stand.core import effects as e
from stand_uploader.stand.core import messages as m
from stand_uploader.stand.core.messages import Job
from tests.support.simulator.verdict import status_of
from tests.support.simulator.world import STALE, TYPO, PickUp, event_at

STEPS_BETWEEN_VERDICTS = 150


class Promises:
    """Follows one run of the service, from its start to its crash or stop."""

    def __init__(self, sim):
        self._sim, self._world, self._history = sim, sim.world, sim.history
        self.was_denied = False  # the server would not let the stand read its instruction
        self._has_heard, self._lost_at, self._is_draining = False, -math.inf, False
        self._unwanted = set(filter(sim.world.records.is_erased, sim.history.erased))  # as far as the stand was told
        self._troubled = set()  # a job of the photo has failed
        self._held_back = set()  # uploads that began earlier, and wait for a record to be saved
        self._next_verdict = sim.steps

    def before(self, message):
        state = self._sim.engine.photos.states.get(getattr(message, "sha256", None))
        self._held_back = {(message.sha256, job) for job in state.held_back} if state else set()
        match message:
            case m.PickedUp():
                self._picked_up(message)
            case m.Contacted(began=began, error=error) if began >= self._lost_at:
                self._has_heard = not error or (self._has_heard and self._sim.snapshot.link != "down")
            case m.JobFailed(sha256=sha256):
                self._troubled.add(sha256)
            case m.Withdraw(sha256=sha256):
                self._unwanted.add(sha256)
            case m.OrderRead(order=MoveOrder() as order):
                self._history.moved_from |= {(each, order.source) for each in self._named_by(order)}
            case m.OrderRead(order=order):
                self._unwanted |= order.photos.keys()
            case m.Drain():
                self._is_draining = True

    def effect(self, effect, cause):
        match effect:
            case e.ConnectionLost():
                self._has_heard, self._lost_at = False, self._sim.now
            case e.Run(job=Job.RENDER) if self.was_denied and not effect.state.record.arrival:
                self._history.uninformed.add(effect.state.photo.sha256)  # its event is final, as if it had been sent
            case e.Run(job=Job.PREVIEW | Job.ORIGINAL):
                self._upload_begins(effect.job, effect.state.photo)
            case e.Step(name="stored"):
                self._called_stored(effect.state.photo, was_uploaded=getattr(cause, "job", None) is not Job.CHECK)
            case e.Move() if not effect.file.failure:
                self._file_is_moved(effect.file.source, effect.state.photo.sha256)

    def _named_by(self, order):
        return [each for each in self._history.moved_to if short_hash(each) in order.photos]

    def _picked_up(self, file):
        sim, calendar, arrival = self._sim, self._sim.snapshot.calendar, file.arrival
        at, chosen_event = sim.booted_at + arrival.uptime_s, ""
        if (choice := calendar.choice) and choice.boot_id == sim.boot_id and choice.uptime_s <= arrival.uptime_s:
            starts = [each.starts_at for each in calendar.bookings if each.event != choice.event]
            has_ended = any(sim.booted_at + choice.uptime_s < start <= at for start in starts)
            chosen_event = "" if has_ended and sim.boot_id in calendar.boot_times else choice.event
        boot_id = sim.boot_id if arrival.own_date is None else ""
        self._history.pick_ups.setdefault(file.sha256, []).append(
            PickUp(file.proposal.bucket, at, chosen_event, boot_id)
        )

    def _upload_begins(self, job, photo):
        sim, history, sha256 = self._sim, self._history, photo.sha256
        assert sha256 not in self._unwanted, "an unwanted photo is sent"
        is_old_event = (sha256, photo.event) in history.moved_from and sha256 not in history.forgotten
        assert not is_old_event, "a photo is sent to the event that it was moved from"
        if record := self._world.records.record(sha256):
            assert (record.photo, record.arrival) == (photo, None), "a crash could send a photo somewhere else too"
        if (sha256, job) not in self._held_back:
            assert self._has_heard or not sim.is_booked, "a photo is sent before the office is heard"
        if self.was_denied:
            history.uninformed.add(sha256)
        if sha256 not in history.forgotten and all(each.boot_id == sim.boot_id for each in history.pick_ups[sha256]):
            assert photo.origin.arrived_at, "a photo is sent before the time is known"

    def object_stored(self, photo):
        history, sha256, origin = self._history, photo.sha256, photo.origin
        if sha256 in history.forgotten:
            assert photo.event != STALE or not self._sim.is_booked or sha256 in history.uninformed, "a stale EVENT"
            return
        pick_ups = [each for each in history.pick_ups[sha256] if each.bucket in (photo.bucket, TYPO)]
        assert pick_ups, "a photo is in another client's bucket"
        if origin.arrived_at is None:
            pick_ups = [each for each in pick_ups if origin.arrived_after <= each.at + 0.001]
        else:
            pick_ups = [each for each in pick_ups if abs(origin.arrived_at - each.at) < 0.001]
        assert pick_ups and origin.machine, "a photo's origin is untrue"
        chosen_events = {each.chosen_event for each in pick_ups if bool(each.chosen_event) == origin.chosen}
        assert chosen_events, "a photo's origin is untrue about the attendant's choice"
        if sha256 in history.moved_to:
            return
        assert len(self._world.places_of(sha256)) == 1, "a photo is doubled in the bucket"
        assert len({each.origin for each in self._world.objects_of(photo) if each}) == 1, "a photo has two origins"
        if self._sim.is_booked:
            events = chosen_events if origin.chosen else {event_at(each.at) for each in pick_ups}
            events |= {"unsorted"} if origin.arrived_at is None and not origin.chosen else set()
            events |= {"unsorted", STALE} if sha256 in history.uninformed else set()
            assert photo.event in events, "a photo is in another event"

    def _called_stored(self, photo, *, was_uploaded):
        original, preview = self._world.objects_of(photo)
        assert original and preview, "a photo counts as stored while an object is missing"
        assert original.original_name == photo.original_name or not was_uploaded, "a photo is stored by its old name"
        self._history.proven.add(photo.sha256)
        self._history.vanished.discard(photo.sha256)

    def _file_is_moved(self, source, sha256):
        records = self._world.records
        proofs = {each.id: at for each, at in records.unfinished_files(sha256, self._sim.settings.folders)}
        is_saved = records.record(sha256) and (source.failed_at or proofs.get(source.id))
        assert is_saved and sha256 in self._history.proven, "a file is moved before its proof is saved"

    def order_done(self, order):
        for sha256 in self._named_by(order) if isinstance(order, MoveOrder) else ():
            record = self._world.records.record(sha256)
            is_moved = record and record.photo.event != order.source
            assert is_moved or sha256 in self._history.forgotten, "an order is done before it is on record"

    def hold_always(self):
        sim, world, history = self._sim, self._world, self._history
        assert not history.owed - world.on_disk(), "a photo is lost"
        resting = [state for state in sim.engine.photos.states.values() if not state.fresh and state.is_at_rest]
        assert len(resting) <= 5 * sim.window + 1, "memory grows with the backlog"
        uploads = {key for key in sim.is_cancelled if key[1] is not Job.RENDER}
        assert len(uploads) <= sim.settings.max_concurrent_uploads, "too many uploads run at once"
        for sha256, job in uploads:
            is_stopped = sim.is_cancelled[sha256, job] or job is Job.CHECK
            assert is_stopped or sha256 not in self._unwanted, "an unwanted photo's upload goes on"
        if self._is_draining and sim.snapshot.is_drained:
            sound = {sha256 for sha256, job in uploads if job is Job.ORIGINAL} - self._troubled - self._unwanted
            assert not sound, "the drain does not wait for an original"
        if sim.is_booked and not self._has_heard:
            assert not sim.snapshot.has_heard_office, "pages may be published before the office is heard"
        # The verdict is slow. After the first, it is asked only when no photo lies in plain sight in the folder.
        is_due = sim.steps >= self._next_verdict and not (world.folder and sim.verdicts)
        if is_due and history.due_in_bucket - world.originals.keys():
            self._next_verdict = sim.steps + STEPS_BETWEEN_VERDICTS
            sim.verdicts[is_safe := status_of(world, sim.settings).safe_to_pack_up] += 1
            assert not is_safe, '"safe" is wrong'

    def hold_in_the_end(self):
        sim, world, history, snapshot = self._sim, self._world, self._history, self._sim.snapshot
        assert (snapshot.waiting, world.folder, world.copies) == (0, {}, {}), "something is left behind"
        assert not snapshot.holdup or snapshot.link != "up", "a problem outlives its cause"
        for sha256 in history.due_in_bucket:
            assert sha256 in world.originals, "a photo was never stored"
            assert sha256.startswith("bad") or sha256 in world.previews, "a photo has no preview"
        unreported = history.excused.intersection(world.on_record()) - world.originals.keys()
        unreported -= {each.reason.photo.sha256 for each in world.failed.values()}
        assert not unreported - history.erased - history.withdrawn - history.vanished, "a loss is not reported"
        status = status_of(world, sim.settings)
        sim.verdicts[status.safe_to_pack_up] += 1
        assert not status.waiting, "a file waits for ever"
