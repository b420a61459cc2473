"""The photos that the engine holds. A long backlog is parked: it waits in the database, and takes no memory."""

from collections import deque
from collections.abc import Callable

from stand_uploader.protocol.orders import MoveOrder
from stand_uploader.protocol.photo import short_hash
from stand_uploader.stand.core import effects as e
from stand_uploader.stand.core import lifecycle
from stand_uploader.stand.core import messages as m
from stand_uploader.stand.core.destination import Context, destination
from stand_uploader.stand.core.model import Moment, Record
from stand_uploader.stand.core.scheduler import Scheduler
from stand_uploader.stand.core.state import Phase, PhotoState

WINDOW = 500  # with this many queued, further photos are parked
MOST_FRESH = 32  # photos that count as a waiting guest's, and keep their preview in memory


class PhotoTable:
    """Hands each message to its photo's lifecycle, after loading the photo if need be."""

    def __init__(self, context: Context, scheduler: Scheduler, emit: Callable[[e.Effect], None], window: int) -> None:
        self.context = context
        self.states: dict[str, PhotoState] = {}
        self.sent_bytes = 0
        self._former_clock = context.calendar.clock
        self._scheduler, self._emit = scheduler, emit
        self._window, self._most_in_memory = window, 4 * window
        self._parked: dict[str, int] = {}  # each photo's number of files, in the order of their turns
        self._loading: dict[str, list[m.PhotoMessage]] = {}  # messages that wait for their photo's record
        self._fresh: deque[str] = deque()
        self._unsaved_orders: set[str] = set()  # photos whose record on the disk may lack an order of the office
        self._files = 0

    @property
    def waiting(self) -> int:
        return self._files + len(self._loading)

    @property
    def is_loading(self) -> bool:
        return bool(self._loading)

    @property
    def is_empty(self) -> bool:
        return not (self.states or self._loading or self._parked)

    @property
    def has_unsaved_orders(self) -> bool:
        return bool(self._unsaved_orders)

    def recover(self, waiting: dict[str, int]) -> None:
        self._parked, self._files = dict(waiting), sum(waiting.values())

    def tell(self, message: m.PhotoMessage) -> None:
        sha256 = message.sha256
        if sha256 in self.states:
            self._step(message)
            self._review(sha256)
        elif sha256 in self._loading:
            self._loading[sha256].append(message)
        else:
            self._loading[sha256] = [message]
            self._emit(e.Load(sha256))

    def pick_up(self, file: m.PickedUp) -> None:
        arrival = self.context.calendar.noted(file.arrival, self._former_clock)
        self.tell(file._replace(arrival=arrival, proposal=destination(file.proposal, arrival, self.context)))
        if file.fresh and file.sha256 not in self._fresh:
            self._fresh.append(file.sha256)
        if len(self._fresh) > min(MOST_FRESH, self._window):
            oldest = self._fresh.popleft()
            if oldest in self.states or oldest in self._loading:
                self.tell(m.Aged(oldest))

    def obey(self, read: m.OrderRead) -> None:
        """A photo can be on its way before it is on record, so the photos in memory are searched too."""
        order, named = read.order, set(read.order.photos)
        in_memory = {each for each in (*self.states, *self._loading) if named & {each, short_hash(each)}}
        for sha256 in sorted(read.on_record | in_memory):
            self._unsaved_orders.add(sha256)
            if isinstance(order, MoveOrder):
                self.tell(m.Reassign(sha256, order.source, order.target, order.logo))
            else:
                self.tell(m.Erase(sha256))

    def loaded(self, loaded: m.Loaded) -> None:
        sha256, messages = loaded.sha256, self._loading.pop(loaded.sha256)
        self._files += len(loaded.sources) - self._parked.pop(sha256, 0)
        if not (record := loaded.record or self._new_record(messages)):
            for copy_id in (each.source_id for each in messages if isinstance(each, m.Copied)):
                self._emit(e.DeleteCopy(copy_id))
            self._unsaved_orders.discard(sha256)
            return
        if record.arrival:  # a crash may have come before the attendant's choice was noted with it
            record = record._replace(arrival=self.context.calendar.with_choice(record.arrival))
        self.states[sha256] = lifecycle.restore(record._replace(erased=loaded.erased), loaded, self.context.now)
        for message in (m.Reconsider(sha256), *messages) if loaded.record else messages:
            self._step(message)
        self._review(sha256)

    def timer_due(self, message: m.RetryDue | m.MoveDue) -> None:
        if not (state := self.states.get(message.sha256)):
            return
        is_full = self._parked and len(self.states) >= self._most_in_memory
        if is_full and state.is_at_rest and not state.is_resend:
            self._let_go(state)  # photos that keep failing must not keep all others parked
        else:
            self.tell(message)

    def reconsider_all(self) -> None:
        for sha256 in list(self.states):
            self.tell(m.Reconsider(sha256))

    def unpark(self) -> None:
        while self._parked and not self.context.draining and self._has_room():
            sha256 = next(iter(self._parked))
            self._files -= self._parked.pop(sha256)
            self.tell(m.Turn(sha256))

    def _step(self, message: m.PhotoMessage) -> None:
        before = self.states[message.sha256]
        after, effects = lifecycle.step(before, message, self.context)
        self.states[message.sha256] = after
        self._scheduler.update(before, after, draining=self.context.draining)
        self._files += len(after.files) - len(before.files)
        self.sent_bytes += max(after.record.transfer.kept_bytes - before.record.transfer.kept_bytes, 0)
        if isinstance(message, m.JobDone) and message.job is m.Job.ORIGINAL:
            self.sent_bytes += before.photo.size - before.record.transfer.kept_bytes
        elif isinstance(message, m.JobDone) and message.job is m.Job.PREVIEW:
            self.sent_bytes += len(before.preview or b"")
        for effect in effects:
            self._emit(effect)

    def _review(self, sha256: str) -> None:
        """Gives a waiting photo its turn if there is room, and drops one that need not be in memory."""
        state = self.states[sha256]
        if state.is_saved:
            self._unsaved_orders.discard(sha256)
        if state.phase is Phase.WAITING and not self.context.draining:
            is_next = not self._parked and self._has_room()
            if is_next or state.fresh or state.is_resend:
                self._step(m.Turn(sha256))
                state = self.states[sha256]
        is_crowded = len(self.states) > self._most_in_memory and not state.fresh
        if (not state.files or state.phase is Phase.WAITING or is_crowded) and state.is_at_rest and not state.is_resend:
            self._let_go(state)

    def _let_go(self, state: PhotoState) -> None:
        """Drops the photo from memory, and parks it if it has unfinished files."""
        sha256 = state.photo.sha256
        del self.states[sha256]
        self._scheduler.forget(state)
        for topic in (sha256, *(source.id for source in state.sources)):
            self._emit(m.Report(topic, None))
        if state.files:
            self._parked[sha256] = len(state.files)

    def _has_room(self) -> bool:
        coming = len(self._loading)
        return self._scheduler.backlog + coming < self._window and len(self.states) + coming < self._most_in_memory

    def _new_record(self, messages: list[m.PhotoMessage]) -> Record | None:
        for message in messages:
            if isinstance(message, m.PickedUp):
                may_change = self.context.follows_office or message.proposal.origin.arrived_at is None
                arrival = message.arrival if may_change else None
                return Record(message.proposal, arrival, arrived=Moment.of(message.arrival))
            if isinstance(message, m.Resend):
                return Record(message.photo)
        return None
