"""The one owner of all that changes. A message goes in and effects come out; it never waits for anything."""

from collections import deque
from dataclasses import replace
from itertools import islice

from stand_uploader.core import effects as e
from stand_uploader.core import lifecycle
from stand_uploader.core import messages as m
from stand_uploader.core.addresses import TURNS_ADDRESS_DOWN, Address, AddressBook, stuck_problem
from stand_uploader.core.bookings import Calendar, Choice
from stand_uploader.core.connection import NO_ANSWER, Connection, is_local
from stand_uploader.core.destination import Context, destination
from stand_uploader.core.messages import Job
from stand_uploader.core.model import Record
from stand_uploader.core.refusals import Refusals
from stand_uploader.core.scheduler import Scheduler
from stand_uploader.core.series import SeriesTracker
from stand_uploader.core.snapshot import MOST_PROBLEMS, Snapshot
from stand_uploader.core.state import FileState, Phase, PhotoState, Stage
from stand_uploader.errors import Problem, RefusedError, UploaderError
from stand_uploader.settings import Folder, Settings

WINDOW = 500  # with this many queued, the rest of a backlog is parked: it waits in the database, not in memory
MOST_FRESH = 32  # photos that count as a waiting guest's, and keep their preview in memory
RECENT_ANSWER_S = 5
DRAIN_PATIENCE_S = 3  # for an upload that has failed before and is silent again


class Engine:
    def __init__(
        self,
        settings: Settings,
        calendar: Calendar,
        addresses: AddressBook,
        *,
        boot_id: str,
        cores: int,
        window: int = WINDOW,
    ) -> None:
        self.photos: dict[str, PhotoState] = {}
        self.scheduler = Scheduler(settings.max_concurrent_uploads, cores)
        self.connection = Connection()
        self._context = Context(0, settings, calendar, addresses, draining=False)
        self._boot_id, self._window, self._most_in_memory = boot_id, window, 4 * window
        self._follows_office = settings.heartbeat_s is not None or calendar.bookings is not None
        self.scheduler.needs_contact = self._follows_office
        self._parked: dict[str, int] = {}  # each photo's number of files, in the order of their turns
        self._loading: dict[str, list[m.PhotoMessage]] = {}  # messages that wait for their photo's record
        self._fresh: deque[str] = deque()
        self._series = SeriesTracker(settings.guest_series_s)
        self._refusals = Refusals()
        self._problems: dict[str, m.Report] = {}
        self._asked = 0  # Reject and FindFailures effects that are not answered yet
        self._files = self._steps = self._sent_bytes = self._retries = self._rejected = 0
        self._effects: list[e.Effect] = []

    def handle(self, message: m.Message, now: float) -> list[e.Effect]:
        self._context, self._effects = self._context._replace(now=now), []
        self._dispatch(message)
        self._unpark()
        while key := self.scheduler.next(is_down=self.connection.is_down):
            if key == "contact":
                self._effects.append(e.Contact())
            else:
                self._tell(m.Started(*key))
        return self._effects

    def _dispatch(self, message: m.Message) -> None:
        context = self._context
        match message:
            case m.JobDone():
                self._job_done(message)
            case m.JobFailed():
                self._job_failed(message)
            case m.Loaded():
                self._loaded(message)
            case m.PickedUp():
                self._picked_up(message)
            case m.Copied(problem=problem):
                self._report(m.Report("copies", problem))
                self._tell(message)
            case m.RetryDue() | m.MoveDue():
                self._timer_due(message)
            case m.Recovered(waiting=waiting):
                self._parked, self._files = dict(waiting), sum(waiting.values())
            case m.Arriving(path=path):
                self._effects.append(e.Step("arriving", path))
            case m.BadFileFound(source=source, error=error):
                self._ask(e.Reject(source, error))
            case m.Rejected():
                self._file_rejected(message)
            case m.Swept(folder=folder, claims=claims):
                self._ask(e.FindFailures(folder, claims))
            case m.OriginalsAtOnce(number=number):
                self.scheduler.originals_at_once = number
            case m.FailuresFound():
                self._resend(message)
            case m.ProbeDue():
                if self.connection.is_down:
                    self.scheduler.allow_probe()
            case m.CheckConnection():
                if context.now - self.connection.answered_at > RECENT_ANSWER_S and not self.scheduler.is_contacting:
                    self.scheduler.is_contacting = True
                    self._effects.append(e.Contact())
            case m.Contacted():
                self._contacted(message)
            case m.TimeTold(booted_at=booted_at):
                boot_times = {**context.calendar.boot_times, self._boot_id: booted_at}
                self._set_calendar(replace(context.calendar, boot_times=boot_times))
            case m.BookingsChanged(bookings=bookings):
                self._set_calendar(replace(context.calendar, bookings=bookings))
            case m.EventChosen(event=event, uptime_s=uptime_s):
                choice = Choice(event, self._boot_id, uptime_s) if event else None
                self._set_calendar(replace(context.calendar, choice=choice))
            case m.EndSeries():
                self._series.end()
            case m.AddressesChanged(addresses=addresses):
                self._set_addresses(context.addresses._replace(given_up=addresses.given_up))
                self._reconsider_all()
            case m.Erase(sha256s=sha256s):
                # Any other photo is looked up in the table of erased ones when it is next loaded.
                for sha256 in sorted(sha256s & {*self.photos, *self._loading, *self._parked}):
                    self._tell(m.EraseOne(sha256))
            case m.Report():
                self._report(message)
            case m.Drain():
                self._context, self.scheduler.draining = context._replace(draining=True), True
                self._reconsider_all()
            case _:
                self._tell(message)

    # Photos, in memory and parked.

    def _tell(self, message: m.PhotoMessage) -> None:
        """Hands a message to its photo's lifecycle, after loading the photo if need be."""
        sha256 = message.sha256
        if sha256 in self.photos:
            self._step(message)
            self._review(sha256)
        elif sha256 in self._loading:
            self._loading[sha256].append(message)
        else:
            self._loading[sha256] = [message]
            self._effects.append(e.Load(sha256))

    def _step(self, message: m.PhotoMessage) -> None:
        before = self.photos[message.sha256]
        after, effects = lifecycle.step(before, message, self._context)
        self.photos[message.sha256] = after
        self.scheduler.update(after)
        self._files += len(after.files) - len(before.files)
        self._steps += after.reached_bytes > before.reached_bytes
        self._sent_bytes += max(after.record.transfer.kept_bytes - before.record.transfer.kept_bytes, 0)
        for effect in effects:
            if isinstance(effect, m.Report):
                self._report(effect)
                continue
            self._effects.append(effect)
            if isinstance(effect, e.Step):
                self._count(effect, before)

    def _count(self, step: e.Step, before: PhotoState) -> None:
        self._steps += step.name != "retry"
        self._retries += step.name == "retry"
        if step.name == "preview stored":
            self._sent_bytes += len(before.preview or b"")
        elif step.name == "original stored":
            self._sent_bytes += before.photo.size - before.record.transfer.kept_bytes
        elif step.name == "moved" and step.file and step.file.source.failed_at and not step.error:
            self._look_for_more_failures(step.file.source.folder)

    def _review(self, sha256: str) -> None:
        """Gives a waiting photo its turn if there is room, and lets go of one that need not be in memory."""
        state = self.photos[sha256]
        is_resend = any(file.source.failed_at for file in state.files)
        if state.phase is Phase.WAITING and not self._context.draining:
            has_room = not self._parked and self._has_room()
            if state.fresh or is_resend or has_room:
                self._step(m.Turn(sha256))
                state = self.photos[sha256]
        if not state.is_at_rest or is_resend:
            return
        is_crowded = len(self.photos) > self._most_in_memory and not state.fresh
        if not state.files or state.phase is Phase.WAITING or is_crowded:
            self._let_go(state)

    def _let_go(self, state: PhotoState) -> None:
        sha256 = state.photo.sha256
        del self.photos[sha256]
        self.scheduler.forget(sha256)
        for topic in (sha256, *(source.id for source in state.sources)):
            self._problems.pop(topic, None)
        if state.files:
            self._parked[sha256] = len(state.files)

    def _has_room(self) -> bool:
        coming = len(self._loading)
        return self.scheduler.backlog + coming < self._window and len(self.photos) + coming < self._most_in_memory

    def _unpark(self) -> None:
        while self._parked and not self._context.draining and self._has_room():
            sha256 = next(iter(self._parked))
            self._files -= self._parked.pop(sha256)
            self._tell(m.Turn(sha256))

    def _timer_due(self, message: m.RetryDue | m.MoveDue) -> None:
        if not (state := self.photos.get(message.sha256)):
            return
        is_full = self._parked and len(self.photos) >= self._most_in_memory
        if is_full and state.is_at_rest and not any(source.failed_at for source in state.sources):
            self._let_go(state)  # photos that keep failing must not keep all others parked
        else:
            self._tell(message)

    def _picked_up(self, file: m.PickedUp) -> None:
        arrival = self._context.calendar.with_choice(file.arrival)
        self._tell(file._replace(arrival=arrival, proposal=destination(file.proposal, arrival, self._context)))
        if file.fresh and file.sha256 not in self._fresh:
            self._fresh.append(file.sha256)
            if len(self._fresh) > min(MOST_FRESH, self._window):
                oldest = self._fresh.popleft()
                if oldest in self.photos or oldest in self._loading:
                    self._tell(m.Aged(oldest))

    def _loaded(self, loaded: m.Loaded) -> None:
        sha256, waiting = loaded.sha256, self._loading.pop(loaded.sha256)
        self._files += len(loaded.sources) - self._parked.pop(sha256, 0)
        if not (record := loaded.record or self._new_record(waiting)):
            self._effects += [e.DeleteCopy(each.source_id) for each in waiting if isinstance(each, m.Copied)]
            return
        self.photos[sha256] = lifecycle.restore(record._replace(erased=loaded.erased), loaded, self._context.now)
        for message in (m.Reconsider(sha256), *waiting):
            self._step(message)
        self._review(sha256)

    def _new_record(self, messages: list[m.PhotoMessage]) -> Record | None:
        for message in messages:
            if isinstance(message, m.PickedUp):
                photo = self._series.join(message.proposal, message)
                return Record(photo, message.arrival if self._follows_office else None)
            if isinstance(message, m.Resend):
                return Record(message.photo)
        return None

    def _reconsider_all(self) -> None:
        for sha256 in list(self.photos):
            self._tell(m.Reconsider(sha256))

    def _set_calendar(self, calendar: Calendar) -> None:
        if calendar != self._context.calendar:
            self._context = self._context._replace(calendar=calendar)
            self._steps += 1
            self._effects.append(e.SaveCalendar(calendar))
            self._reconsider_all()

    # What the server says.

    def _job_done(self, done: m.JobDone) -> None:
        if done.job is not Job.RENDER and not done.is_missing:
            self._answered(done.began)
            self._refusals.accepted(done.photo, self._context.addresses.present)
            self._set_addresses(self._context.addresses.after_accepting(Address.of(done.photo)))
        elif done.is_missing:
            self.scheduler.allow_probe()  # the upload that follows finds out more
        self._tell(done)

    def _job_failed(self, failed: m.JobFailed) -> None:
        state, error, address = self.photos[failed.sha256], failed.error, Address.of(failed.photo)
        present = self._context.addresses.present
        self._set_addresses(self._context.addresses.after_error(address, error.cause))
        if address != present and error.cause in TURNS_ADDRESS_DOWN:
            error = type(error).of(stuck_problem(address))
        is_outage = False
        if is_local(error):
            if failed.job is not Job.RENDER:
                self.scheduler.allow_probe()  # this try never reached the network, so another photo gets it
        elif isinstance(error, RefusedError):
            self._answered(failed.began)
            is_resend = all(source.failed_at for source in state.sources)
            self._refusals.refused(failed.photo, error, present, is_resend=is_resend)
        elif is_outage := self.connection.is_to_blame(error, since=state.failed_at or failed.began):
            self._lost(error)
            self.scheduler.note_outage((failed.sha256, failed.job))
            self.scheduler.needs_contact = self._follows_office
        elif self.connection.is_down and error.cause not in NO_ANSWER and not self.scheduler.has_uploads:
            self._answered(failed.began)  # no other upload is queued, so this answer ends the outage
        self._tell(failed._replace(error=error, is_outage=is_outage))

    def _contacted(self, contact: m.Contacted) -> None:
        """It ends no outage while uploads are queued: a server that answers may still be unable to store."""
        self.scheduler.is_contacting = False
        if contact.error and self.connection.is_to_blame(contact.error, since=contact.began):
            self._lost(contact.error)
            self.scheduler.needs_contact = self._follows_office
        elif not contact.error and not self.scheduler.has_uploads:
            self._answered(contact.began)
        if contact.error and contact.error.cause in NO_ANSWER:
            self.scheduler.note_failed_contact()
        else:
            self.scheduler.needs_contact = False
            self.scheduler.allow_probe()

    def _answered(self, began: float) -> None:
        self._effects += self.connection.answered(began, self._context.now)
        if not self.connection.is_down:
            self.scheduler.end_outage()

    def _lost(self, error: UploaderError) -> None:
        if effects := self.connection.failed(error, self._context.now):
            self.scheduler.end_outage()  # whatever is left of the last one
            self._effects += effects

    def _set_addresses(self, addresses: AddressBook) -> None:
        if addresses != self._context.addresses:
            self._context = self._context._replace(addresses=addresses)
            self._effects.append(e.SaveAddresses(addresses))

    # Failed files.

    def _ask(self, effect: e.Reject | e.FindFailures) -> None:
        self._asked += 1
        self._effects.append(effect)

    def _file_rejected(self, rejected: m.Rejected) -> None:
        self._asked -= 1
        self._effects.append(e.Release(rejected.source, ""))
        if rejected.is_done:
            self._rejected, self._steps = self._rejected + 1, self._steps + 1
            self._effects.append(
                e.Step("rejected", rejected.source.path, None, FileState(rejected.source, Stage.MOVED), rejected.error)
            )

    def _resending(self) -> list[PhotoState]:
        return [state for state in self.photos.values() if any(source.failed_at for source in state.sources)]

    def _resend(self, found: m.FailuresFound) -> None:
        self._asked -= 1
        if self._context.draining or not found.resends:
            return
        resending = self._resending()
        places = {source.failed_at for state in resending for source in state.sources}
        resends = [each for each in found.resends if each.source.failed_at not in places]
        chosen = self._refusals.choose(resends, self._context.addresses, [state.photo for state in resending])
        for resend in chosen[: max(self._window - len(resending), 0)]:
            self._tell(resend)

    def _look_for_more_failures(self, folder: Folder) -> None:
        if not any(source.folder is folder for state in self._resending() for source in state.sources):
            self._ask(e.FindFailures(folder))

    # What others may know.

    def _report(self, report: m.Report) -> None:
        if not report.problem:
            self._problems.pop(report.topic, None)
            return
        if (
            all(each.problem != report.problem for each in self._problems.values())
            and report.topic not in self._problems
        ):
            self._effects.append(e.NewProblem(report.problem))
        self._problems[report.topic] = report

    def snapshot(self, now: float) -> Snapshot:
        of_server = self.connection.problem or self._refusals.problem
        reported = [report.problem for report in islice(self._problems.values(), MOST_PROBLEMS)]
        problems: list[Problem] = [problem for problem in (of_server, *reported) if problem]
        is_refused = self._refusals.problem and not self.connection.is_down
        snapshot = Snapshot(
            link="refused" if is_refused else self.connection.state,
            problems=tuple(dict.fromkeys(problems)),
            holdup=of_server or next((each.problem for each in self._problems.values() if each.holds_up), None),
            calendar=self._context.calendar,
            waiting=self._files + len(self._loading),
            is_idle=not (self.photos or self._loading or self._parked or self._asked),
            steps=self._steps,
            sent_bytes=self._sent_bytes,
            retries=self._retries,
            rejected=self._rejected,
        )
        return self._with_drain(snapshot, now) if self._context.draining else snapshot

    def _with_drain(self, snapshot: Snapshot, now: float) -> Snapshot:
        states = self.photos.values()
        files = [file for state in states for file in state.files]
        unsaved = (Stage.COPYING, Stage.UNSAVED, Stage.SAVING)
        return snapshot._replace(
            is_drained=not any(
                state.begun and (not state.failures or now - state.sent_at < DRAIN_PATIENCE_S) for state in states
            ),
            is_saved=not self._loading and not any(file.stage in unsaved for file in files),
            moving_in=frozenset(file.source.folder.dir for file in files if file.has_outcome and not file.is_stuck),
        )
