"""One seed's run: a camera, an operator and faults, then calm until everything is finished."""

import heapq
import itertools
import random
from collections import deque
from dataclasses import replace
from pathlib import Path

from stand_uploader.settings import Folder, Layout, PreviewSettings, Settings, Store
from stand_uploader.stand.core import effects as e
from stand_uploader.stand.core import messages as m
from stand_uploader.stand.core.addresses import Address, AddressBook
from stand_uploader.stand.core.engine import Engine
from stand_uploader.stand.core.model import FileStat
from stand_uploader.stand.ingest.known_files import KnownFiles
from tests.support.simulator import promises, workers
from tests.support.simulator.world import BOOKINGS, File, Row, World

FAULTS = ("outage", "flaky", "refusals", "too large", "full disk", "read-only folder", "read errors")
WORKERS = {e.Load: workers.load, e.Run: workers.run, e.Contact: workers.contact}
IN_ORDER = {
    e.Save: ("writer", workers.save),
    e.Move: ("mover", workers.move),
    e.FindFailures: ("mover", workers.find_failures),
}


class Simulation:
    def __init__(self, seed):
        self.seed, self.rng, self.world = seed, random.Random(seed), World()
        self.now, self.steps, self.faults = 0.0, 0, set()
        self.window, self.is_booked = self.rng.choice([1, 2, 8]), self.rng.random() < 0.5
        self._numbers = itertools.count(1)
        self.settings = Settings(
            store=Store(endpoint="", access_key="", secret_key="", bucket=self.rng.choice(["a", "a", workers.TYPO])),
            layout=Layout(event="stale"),
            preview=PreviewSettings(),
            folders=(Folder(dir=Path("/inbox")),),
            stand_id="s1",
            state_dir=Path("/state"),
            max_concurrent_uploads=self.rng.choice([1, 2, 4]),
            heartbeat_s=60 if self.is_booked else None,
        )
        self.world.addresses = AddressBook(Address("", ""))
        if self.is_booked:
            self.world.calendar = replace(self.world.calendar, bookings=BOOKINGS[:1])
        self._start(is_new_boot=True)

    def run(self, steps):
        try:
            for _ in range(steps):
                self._step(is_calm=False)
            self._finish()
        except AssertionError as error:
            error.add_note(f"seed {self.seed}, step {self.steps}")
            raise
        return self

    def new_id(self):
        return f"{next(self._numbers):016x}"

    def send(self, message):
        self._inbox.append(message)

    # The service.

    def _start(self, *, is_new_boot):
        world = self.world
        if is_new_boot:
            self.boot_id, self.booted_at = self.new_id(), self.now
        self._inbox, self._timers, self._busy = deque(), [], []
        self._in_order = {"writer": deque(), "mover": deque(), "reader": deque()}
        self.known, self._is_draining, waiting = KnownFiles(None), False, {}
        for copy_id, copy in list(world.copies.items()):
            sha256 = copy.record.photo.sha256
            if copy_id in world.rows and world.rows[copy_id].is_done:
                del world.copies[copy_id]
                continue
            world.copies[copy_id] = copy._replace(is_flushed=True)
            world.records.setdefault(sha256, copy.record)
            world.rows.setdefault(copy_id, Row(sha256, copy.source, None, False))
        for row in (row for row in world.rows.values() if not row.is_done):
            waiting[row.sha256] = waiting.get(row.sha256, 0) + 1
            if row.source.id in world.copies or row.proven_at or "full disk" in self.faults:
                self.known.add(row.source, row.sha256)
        addresses = world.addresses._replace(present=Address(self.settings.store.bucket, "s1"))
        self.engine = Engine(
            self.settings, world.calendar, addresses, boot_id=self.boot_id, cores=2, window=self.window
        )
        self.send(m.Recovered(waiting))
        self._sweep()

    def _crash(self):
        world = self.world
        if is_power_cut := self.rng.random() < 0.5:
            before = world.on_disk()
            world.copies = {copy_id: copy for copy_id, copy in world.copies.items() if copy.is_flushed}
            world.excused |= before - world.on_disk()
        copied = {copy.record.photo.sha256 for copy in world.copies.values()}
        world.forgotten |= world.arrivals.keys() - world.records.keys() - copied
        if self.rng.random() < 0.3 and (self.settings.store.bucket != workers.TYPO or world.addresses.turned_down):
            self._set_bucket(self.rng.choice("ab"))
        self._start(is_new_boot=is_power_cut)

    def _set_bucket(self, bucket):
        self.settings = replace(self.settings, store=replace(self.settings.store, bucket=bucket))

    def _sweep(self):
        if not self._is_draining:
            for name in self.world.folder:
                self._read(name, fresh=False)
        self.send(m.Swept(self.settings.folders[0]))

    def _read(self, name, *, fresh):
        def look():
            file = self.world.folder.get(name)
            if file and file.stat.fingerprint(name) not in self.known:
                yield from workers.read(self, name, file, fresh)

        self._in_order["reader"].append(look())

    def _handle(self, message):
        for effect in self.engine.handle(message, self.now):
            kind = type(effect)
            if kind is e.Run and effect.job is not m.Job.RENDER:
                assert not (effect.state.record.erased or effect.state.record.withdrawn), "an unwanted photo is sent"
            if kind in WORKERS:
                self._busy.append(WORKERS[kind](self, effect))
            elif kind in IN_ORDER:
                self._in_order[IN_ORDER[kind][0]].append(IN_ORDER[kind][1](self, effect))
            elif kind is e.Timer:
                heapq.heappush(self._timers, (self.now + effect.after_s, next(self._numbers), effect.message))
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
        promises.hold_always(self)

    def _work(self):
        queues = [queue for queue in self._in_order.values() if queue]
        choice = self.rng.randrange(3 * bool(self._inbox) + len(queues) + len(self._busy) or 1)
        if self._timers and self._timers[0][0] <= self.now:
            self._handle(heapq.heappop(self._timers)[2])
        elif choice < len(queues):
            if next(queues[choice][0], "over"):
                queues[choice].popleft()
        elif choice < len(queues) + len(self._busy):
            if next(self._busy[choice - len(queues)], "over"):
                del self._busy[choice - len(queues)]
        elif self._inbox:
            self._handle(self._inbox.popleft())
        else:
            self.now += 1
            self.send(m.ProbeDue())
            if self.rng.random() < 0.2:
                self._sweep()

    def _disturb(self):
        rng, world = self.rng, self.world
        what = rng.choices(
            ["shoot", "burst", "fault", "calm", "crash", "drain", "touch", "rename", "delete", "order", "check"],
            [30, 1, 8, 10, 3, 1, 3, 2, 1, 3, 1],
        )[0]
        name = rng.choice(list(world.folder)) if world.folder else None
        if what in ("shoot", "burst"):
            for _ in range(1 if what == "shoot" else 12):
                self._shoot(is_noticed=what == "shoot" or rng.random() < 0.5)
        elif what == "fault":
            self.faults.add(rng.choice(FAULTS))
        elif what == "calm" and self.faults:
            self.faults.remove(rng.choice(sorted(self.faults)))
        elif what == "crash" or (what == "drain" and self._is_draining):
            self._crash()
        elif what == "drain":
            self._is_draining = True
            self.send(m.Drain())
        elif what == "touch" and name:
            file = world.folder[name]
            self._put(name, file._replace(stat=file.stat._replace(changed_ns=next(self._numbers))))
        elif what == "rename" and name:
            self._put(f"{self.new_id()}.jpg", world.folder.pop(name))
        elif what == "delete" and name:
            self._put(name, None)
        elif what == "order" and world.records:
            self._order(rng.choice(list(world.records)))
        elif what == "check":
            self.send(m.CheckConnection())

    def _shoot(self, *, is_noticed):
        rng, world = self.rng, self.world
        sha256 = f"{rng.choices(['abc', 'bad'], [20, 1])[0]}{next(self._numbers):017x}".ljust(64, "0")
        if world.files_written and rng.random() < 0.1:
            sha256 = rng.choice(list(world.files_written))
        name = rng.choice(["capt.jpg", f"tmp{self.new_id()}.jpg", *[f"{self.new_id()}.jpg"] * 3])
        world.files_written[sha256] += 1
        stat = FileStat(next(self._numbers), 100, round(self.now * 1e9), next(self._numbers))
        self._put(name, File(sha256, stat), is_noticed=is_noticed)

    def _put(self, name, file, *, is_noticed=True):
        world = self.world
        earlier = world.folder.pop(name, None)
        if file:
            world.folder[name] = file
        # Only a safety copy that stays can save a photo whose file is gone.
        if earlier and not (file and file.sha256 == earlier.sha256) and not self._has_lasting_copy(earlier.sha256):
            world.excused.add(earlier.sha256)
        if file and is_noticed:
            self._read(name, fresh=True)

    def _has_lasting_copy(self, sha256):
        return any(copy.record.photo.sha256 == sha256 for copy in self.world.copies.values())

    def _order(self, sha256):
        world, order = self.world, self.rng.choice(["withdraw", "erase", "reassign"])
        if order == "reassign":
            world.reassigned.add(sha256)
            self.send(m.Reassign(sha256, world.records[sha256].photo.event, "moved"))
            return
        world.unwanted.add(sha256)
        if order == "erase":
            world.erased.add(sha256)
        self.send(m.Erase(sha256) if order == "erase" else m.Withdraw(sha256))

    def _finish(self):
        self.faults.clear()
        if self.settings.store.bucket == workers.TYPO or self._is_draining:
            self._set_bucket("a")
            self._start(is_new_boot=False)
        self.send(m.AddressesChanged(self.world.addresses._replace(given_up=frozenset({Address(workers.TYPO, "s1")}))))
        limit = self.steps + 2000 + 400 * self.world.files_written.total()
        while not self._is_finished():
            assert self.steps < limit, "it never finishes"
            self._step(is_calm=True)
        promises.hold_in_the_end(self)

    def _is_finished(self):
        is_quiet = not (self._inbox or self._busy or any(self._in_order.values()) or self.world.folder)
        is_refused = any(failure.kind == "refused" for failure in self.world.failed.values())
        return is_quiet and not is_refused and self.engine.snapshot(self.now).is_idle
