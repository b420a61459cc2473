"""One seed's run: people and faults disturb the service, and then it is left calm until everything is finished."""

import heapq
import itertools
import random
from collections import Counter, deque
from dataclasses import replace

from stand_uploader.settings import Folder, Layout, PreviewSettings, Settings, Store
from stand_uploader.stand.core import effects as e
from stand_uploader.stand.core import messages as m
from stand_uploader.stand.core.addresses import Address, AddressBook
from stand_uploader.stand.core.bookings import ClockReading
from stand_uploader.stand.core.engine import Engine
from stand_uploader.stand.ingest.known_files import KnownFiles
from stand_uploader.stand.storage.database.changes import adopting
from tests.support.simulator import people, workers
from tests.support.simulator.promises import Promises
from tests.support.simulator.world import BOOKINGS, STALE, START, TYPO, History, World

TROUBLED_STEPS = 800
FAULTS = (
    *("outage", "outage", "flaky", "office unreachable", "server full", "refusals", "too large"),
    *("full disk", "read-only folder", "read errors"),
)
DISTURBANCES = people.WEIGHTS | {"fault": 8, "calm": 12, "crash": 2.5, "drain": 2}
SIDE_BY_SIDE = {e.Load: workers.load, e.Run: workers.run}
IN_ORDER = {
    e.Contact: ("office", workers.contact),
    e.Save: ("writer", workers.save),
    e.Move: ("mover", workers.move),
    e.Reject: ("mover", workers.reject),
    e.FindFailures: ("mover", workers.find_failures),
}


class Simulation:
    def __init__(self, seed, scratch):
        """`scratch` is an empty folder, in which the product's verdict is asked."""
        self.seed, self.rng, self.world, self.history = seed, random.Random(seed), World(), History()
        self.now, self.steps, self.verdicts = float(START), 0, Counter()
        self.faults = set(self.rng.sample(FAULTS, self.rng.randrange(2)))
        self.window, self.is_booked = self.rng.choice([1, 2, 8]), self.rng.random() < 0.7
        self._clock_error_s = self.rng.choice([0, 0, 500, -500])
        # Each seed has its own favourite disturbances and slow worker, which brings rare orders of events about.
        self._weights = {what: weight * self.rng.choice([0.3, 1, 4]) for what, weight in DISTURBANCES.items()}
        self._slow_worker = self.rng.choice([None, "writer", "writer", "office", "mover"])
        self.new_number = itertools.count(1).__next__
        self.settings = Settings(
            store=Store(endpoint="", access_key="", secret_key="", bucket=self.rng.choice([*"aaaaa", TYPO])),
            layout=Layout(event=STALE),
            preview=PreviewSettings(),
            folders=(Folder(dir=scratch / "inbox"),),
            stand_id="s1",
            state_dir=scratch / "state",
            max_concurrent_uploads=self.rng.choice([1, 2, 4]),
            heartbeat_s=60 if self.is_booked else None,
        )
        self.world.addresses = AddressBook(Address("", ""))
        if self.is_booked:
            self.world.calendar = replace(self.world.calendar, bookings=self.rng.choice([None, BOOKINGS[:1], BOOKINGS]))
        self._start(is_new_boot=True)

    own_time = property(lambda self: self.now - self._clock_error_s)
    uptime_s = property(lambda self: self.now - self.booted_at)
    snapshot = property(lambda self: self.engine.snapshot(self.now))

    def run(self):
        try:
            for _ in range(TROUBLED_STEPS):
                self._step(is_calm=False)
            self._finish()
        except AssertionError as error:
            error.add_note(f"seed {self.seed}, step {self.steps}")
            raise
        finally:
            self.world.database.close()
        return self

    def new_id(self):
        return f"{self.new_number():016x}"

    def send(self, message):
        self.inbox.append(message)

    def order(self, order):
        self.world.orders.append(order)
        if self.rng.random() < 0.7:
            self._in_order["office"].append(workers.heartbeat(self))

    def read(self, name, *, fresh, found_at_start=False):
        def look():
            if (file := self.world.folder.get(name)) and (fresh or file.stat.fingerprint(name) not in self.known):
                yield from workers.read(self, name, file, fresh=fresh, found_at_start=found_at_start)

        self._in_order["reader"].append(look())

    # The service.

    def _start(self, *, is_new_boot):
        world = self.world
        if is_new_boot:
            self.boot_id, self.booted_at = self.new_id(), self.now
        self.inbox, self._timers, self._busy = deque(), [], []
        self.is_cancelled = {}  # for each running job
        self._in_order = {"writer": deque(), "mover": deque(), "reader": deque(), "office": deque()}
        self.known, self._is_draining, waiting = KnownFiles(None), False, Counter()
        for copy_id, copy in sorted(world.copies.items(), key=lambda each: not each[1].is_flushed):
            if world.records.is_done(copy_id):
                del world.copies[copy_id]
            else:
                world.copies[copy_id] = copy._replace(is_flushed=True)
                world.write(adopting(copy.record, copy.source))
        for sha256, source, is_proven in world.records.unfinished(self.settings.folders):
            waiting[sha256] += 1
            if source.id in world.copies or is_proven or "full disk" in self.faults:
                self.known.add(source, sha256)
        addresses = world.addresses._replace(present=Address(self.settings.store.bucket, "s1"))
        self.engine = Engine(
            self.settings, world.calendar, addresses, boot_id=self.boot_id, cores=2, machine="m", window=self.window
        )
        self.promises = Promises(self)
        self.send(m.Recovered(waiting))
        self.send(m.ClockRead(ClockReading(self.boot_id, self.uptime_s, self.own_time)))
        self._sweep(is_first=True)

    def _crash(self):
        world, history = self.world, self.history
        flushed = {copy_id: copy for copy_id, copy in world.copies.items() if copy.is_flushed}
        durable = {*world.on_record(), *(copy.record.photo.sha256 for copy in flushed.values())}
        picked_up = {each.sha256 for each in self.inbox if isinstance(each, m.PickedUp)} | history.pick_ups.keys()
        history.forgotten |= picked_up - durable
        if is_power_cut := self.rng.random() < 0.5:
            before, world.copies = world.on_disk(), flushed
            history.excused |= before - world.on_disk()
        if self.rng.random() < 0.3 and (self.settings.store.bucket != TYPO or world.addresses.turned_down):
            self._set_bucket(self.rng.choice("ab"))
        self.now += self.rng.random()
        self._start(is_new_boot=is_power_cut)

    def _set_bucket(self, bucket):
        self.settings = replace(self.settings, store=replace(self.settings.store, bucket=bucket))

    def _sweep(self, *, is_first=False):
        if not self._is_draining:
            for name in self.world.folder:
                self.read(name, fresh=False, found_at_start=is_first)
        self.send(m.Swept(self.settings.folders[0]))

    def _handle(self, message):
        self.promises.before(message)
        for effect in self.engine.handle(message, self.now):
            self.promises.effect(effect, message)
            kind = type(effect)
            if kind is e.Run:
                self.is_cancelled[effect.state.photo.sha256, effect.job] = False
            if kind in SIDE_BY_SIDE:
                self._busy.append(SIDE_BY_SIDE[kind](self, effect))
            elif kind in IN_ORDER:
                self._in_order[IN_ORDER[kind][0]].append(IN_ORDER[kind][1](self, effect))
            elif kind is e.Cancel:
                self.is_cancelled |= {key: True for key in self.is_cancelled if key[0] == effect.photo.sha256}
            elif kind is e.Timer:
                heapq.heappush(self._timers, (self.now + effect.after_s, self.new_number(), effect.message))
            elif kind is e.Release:
                self.known.release(effect.source, effect.sha256)
            elif kind in (e.DeleteCopy, e.SaveCalendar, e.SaveAddresses):
                self._in_order["writer"].append(self._write(effect))

    def _write(self, effect):
        yield
        if isinstance(effect, e.DeleteCopy):
            self.world.copies.pop(effect.copy_id, None)
        elif isinstance(effect, e.SaveCalendar):
            self.world.calendar = effect.calendar
        else:
            self.world.addresses = effect.addresses

    # One step.

    def _step(self, *, is_calm):
        self.steps += 1
        self.now += 0.01
        if not is_calm and self.rng.random() < 0.06:
            self._disturb()
        else:
            self._work()
        self.promises.hold_always()

    def _work(self):
        queues = [queue for queue in self._in_order.values() if queue]
        choice = self.rng.randrange(3 * bool(self.inbox) + len(queues) + len(self._busy) or 1)
        if self._timers and self._timers[0][0] <= self.now:
            self._handle(heapq.heappop(self._timers)[2])
        elif choice < len(queues):
            is_slow = queues[choice] is self._in_order.get(self._slow_worker) and self.rng.random() < 0.7
            if not is_slow and next(queues[choice][0], "over"):
                queues[choice].popleft()
        elif choice < len(queues) + len(self._busy):
            if next(self._busy[choice - len(queues)], "over"):
                del self._busy[choice - len(queues)]
        elif self.inbox:
            self._handle(self.inbox.popleft())
        else:
            self.now += 0.5
            self.send(m.ReconnectDue())
            if self.rng.random() < 0.2:
                self._sweep()

    def _disturb(self):
        [what] = self.rng.choices(list(self._weights), self._weights.values())
        if callable(what):
            what(self)
        elif what == "fault":
            self.faults.add(self.rng.choice(FAULTS))
        elif what == "calm" and self.faults:
            self.faults.remove(self.rng.choice(sorted(self.faults)))
        elif what == "drain":
            self._is_draining = True
            self.send(m.Drain())
        if what == "crash" or (self._is_draining and what != "drain" and self.snapshot.is_drained):
            self._crash()

    def _finish(self):
        self.faults.clear()
        if self._is_draining:
            self._crash()
        if self.settings.store.bucket == TYPO:
            self._set_bucket("a")
            self._crash()
        self.send(m.AddressesChanged(self.world.addresses._replace(given_up=frozenset({Address(TYPO, "s1")}))))
        limit = self.steps + 2000 + 800 * self.history.written.total()
        while not self._is_finished():
            assert self.steps < limit, "it never finishes"
            self._step(is_calm=True)
        self.promises.hold_in_the_end()

    def _is_finished(self):
        is_quiet = not (self.inbox or self._busy or any(self._in_order.values()) or self.world.folder)
        is_refused = any(failure.reason.kind == "refused" for failure in self.world.failed.values())
        is_rejecting = any(isinstance(message, m.BadFileFound) for *_, message in self._timers)
        return is_quiet and not (is_refused or is_rejecting) and self.snapshot.is_idle
