"""The engine owns all of the service's state. A message goes in and effects come out; it never waits for anything."""

from dataclasses import replace
from itertools import islice

from stand_uploader.errors import Problem, RefusedError
from stand_uploader.settings import Folder, Settings
from stand_uploader.stand.core import effects as e
from stand_uploader.stand.core import messages as m
from stand_uploader.stand.core.addresses import TURNS_ADDRESS_DOWN, Address, AddressBook, stuck_problem
from stand_uploader.stand.core.bookings import Calendar, Choice
from stand_uploader.stand.core.connection import SILENCES, Connection, State, is_local
from stand_uploader.stand.core.destination import Context
from stand_uploader.stand.core.messages import Job
from stand_uploader.stand.core.photo_table import WINDOW, PhotoTable
from stand_uploader.stand.core.refusals import Refusals
from stand_uploader.stand.core.scheduler import Scheduler
from stand_uploader.stand.core.snapshot import MOST_PROBLEMS, Snapshot
from stand_uploader.stand.core.state import FileState, PhotoState, Stage

REJECT_AGAIN_S = 3
DRAIN_PATIENCE_S = 3  # how long a drain waits for a silent upload that has failed before


class Engine:
    def __init__(
        self,
        settings: Settings,
        calendar: Calendar,
        addresses: AddressBook,
        *,
        boot_id: str,
        cores: int,
        machine: str = "",
        window: int = WINDOW,
    ) -> None:
        self.scheduler = Scheduler(settings.max_concurrent_uploads, cores)
        self.connection = Connection(self._emit, self._needs_contact)
        context = Context(0, settings, calendar, addresses, draining=False, machine=machine)
        self.photos = PhotoTable(context, self.scheduler, self._emit, window)
        self._boot_id, self._window = boot_id, window
        self._refusals = Refusals()
        self._problems: dict[str, m.Report] = {}
        self._asked = 0  # how many Reject and FindFailures effects are not answered yet
        self._steps = 0
        self._effects: list[e.Effect] = []

    @property
    def _context(self) -> Context:
        return self.photos.context

    def _needs_contact(self) -> bool:
        """Whether there is anything to learn before an upload: the office's word, or the time."""
        return self._context.follows_office or self._boot_id not in self._context.calendar.boot_times

    def handle(self, message: m.Message, now: float) -> list[e.Effect]:
        self.photos.context, self._effects = self._context._replace(now=now), []
        self._dispatch(message)
        self.photos.unpark()
        if self.connection.state is State.DOWN and self.scheduler.has_new_preview:
            self.connection.try_again(now)  # a guest is waiting, so the delay is cut short
        while job_id := self.scheduler.next(self.connection.allowance):
            if job_id[1] is not Job.RENDER:
                self.connection.upload_started()
            self.photos.tell(m.Started(*job_id, is_online=self.connection.state is State.UP))
        return self._effects

    def _dispatch(self, message: m.Message) -> None:
        context = self._context
        match message:
            case m.JobDone():
                self._job_done(message)
            case m.JobFailed():
                self._job_failed(message)
            case m.Loaded():
                self.photos.loaded(message)
            case m.PickedUp():
                self.photos.pick_up(message)
            case m.Copied(problem=problem):
                self._report(m.Report("copies", problem))
                self.photos.tell(message)
            case m.RetryDue() | m.MoveDue():
                self.photos.timer_due(message)
            case m.Sending():
                self._steps += message.reached_bytes > self.photos.states[message.sha256].reached_bytes
                self.photos.tell(message)
            case m.Recovered(waiting=waiting):
                self.photos.recover(waiting)
                self.connection.check(context.now)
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
            case m.ReconnectDue():
                self.connection.try_again(context.now)
            case m.CheckConnection():
                self.connection.check(context.now)
            case m.Contacted():
                self.connection.contacted(message, context.now, has_uploads=self.scheduler.has_uploads)
                if message.error and self.connection.state is State.DOWN:
                    self.scheduler.note_failed_contact()
            case m.TimeTold(booted_at=booted_at):
                self._set_calendar(context.calendar.with_boot_time(self._boot_id, booted_at))
            case m.ClockRead(reading=reading):
                self._set_calendar(context.calendar.with_clock(reading))
            case m.BookingsChanged(bookings=bookings):
                self._set_calendar(replace(context.calendar, bookings=bookings))
            case m.EventChosen(event=event, uptime_s=uptime_s):
                choice = Choice(event, self._boot_id, uptime_s) if event else None
                self._set_calendar(replace(context.calendar, choice=choice))
            case m.AddressesChanged(addresses=addresses):
                self._set_addresses(context.addresses._replace(given_up=addresses.given_up))
                self.photos.reconsider_all()
            case m.OrderRead():
                self.photos.obey(message)
            case m.Report():
                self._report(message)
            case m.Drain():
                self.photos.context = context._replace(draining=True)
                self.photos.reconsider_all()
            case _:
                self.photos.tell(message)

    def _emit(self, effect: e.Effect) -> None:
        if isinstance(effect, m.Report):
            self._report(effect)
            return
        self._effects.append(effect)
        if isinstance(effect, e.ConnectionLost | e.ConnectionRestored):
            self.scheduler.forget_tries()
            self.photos.reconsider_all()  # those that were about to be sent may have to wait, and change event
        elif isinstance(effect, e.Step):
            is_rendered_again = effect.name == "previewed" and effect.state and effect.state.failures
            self._steps += effect.name != "retry" and not is_rendered_again
            if effect.name == "moved" and effect.file and effect.file.source.failed_at and not effect.error:
                self._look_for_more_failures(effect.file.source.folder)

    def _set_calendar(self, calendar: Calendar) -> None:
        if calendar != self._context.calendar:
            self.photos.context = self._context._replace(calendar=calendar)
            self._steps += 1
            self._effects.append(e.SaveCalendar(calendar))
            self.photos.reconsider_all()

    # What the server says.

    def _job_done(self, done: m.JobDone) -> None:
        if done.job is not Job.RENDER and not done.is_missing:
            self.connection.upload_answered(done.began, self._context.now)
            self._refusals.accepted(done.photo, self._context.addresses.present)
            self._set_addresses(self._context.addresses.after_accepting(Address.of(done.photo)))
        elif done.is_missing:
            self.connection.try_again(self._context.now)  # only the upload that follows can end an outage
        self.photos.tell(done)

    def _job_failed(self, failed: m.JobFailed) -> None:
        state, error, address = self.photos.states[failed.sha256], failed.error, Address.of(failed.photo)
        present = self._context.addresses.present
        self._set_addresses(self._context.addresses.after_error(address, error.cause))
        if address != present and error.cause in TURNS_ADDRESS_DOWN:
            error = type(error).of(stuck_problem(address))
        connection, now, is_outage = self.connection, self._context.now, False
        if is_local(error):
            if failed.job is not Job.RENDER:
                connection.try_again(now)  # this try never reached the network, so another photo gets it
        elif isinstance(error, RefusedError):
            connection.upload_answered(failed.began, now)
            is_resend = all(source.failed_at for source in state.sources)
            self._refusals.refused(failed.photo, error, present, is_resend=is_resend)
        elif is_outage := connection.is_to_blame(error, since=state.failed_at or failed.began):
            connection.upload_failed(error, failed.began, now)
        elif connection.is_down and error.cause not in SILENCES:
            if self.scheduler.has_queued_uploads:
                connection.try_again(now)  # something has answered, so another photo may get through
            else:
                connection.upload_answered(failed.began, now)
        if connection.is_down:
            self.scheduler.note_failed_try((failed.sha256, failed.job))
        self.photos.tell(failed._replace(error=error, is_outage=is_outage))

    def _set_addresses(self, addresses: AddressBook) -> None:
        if addresses != self._context.addresses:
            self.photos.context = self._context._replace(addresses=addresses)
            self._effects.append(e.SaveAddresses(addresses))

    # Failed files.

    def _ask(self, effect: e.Reject | e.FindFailures) -> None:
        self._asked += 1
        self._effects.append(effect)

    def _file_rejected(self, rejected: m.Rejected) -> None:
        self._asked -= 1
        self._report(m.Report(rejected.source.id, rejected.problem, holds_up=True))
        if rejected.problem:  # tried until the file is moved or gone, so that the problem ends with its cause
            self._effects.append(e.Timer(REJECT_AGAIN_S, m.BadFileFound(rejected.source, rejected.error)))
            return
        self._effects.append(e.Release(rejected.source, ""))
        if rejected.is_done:
            file = FileState(rejected.source, Stage.MOVED)
            self._emit(e.Step("rejected", rejected.source.path, None, file, rejected.error))

    def _resending(self) -> list[PhotoState]:
        return [state for state in self.photos.states.values() if state.is_resend]

    def _resend(self, found: m.FailuresFound) -> None:
        self._asked -= 1
        if self._context.draining or not found.resends:
            return
        resending = self._resending()
        places = {source.failed_at for state in resending for source in state.sources}
        resends = [each for each in found.resends if each.source.failed_at not in places]
        chosen = self._refusals.choose(resends, self._context.addresses, [state.photo for state in resending])
        for resend in chosen[: max(self._window - len(resending), 0)]:
            self.photos.tell(resend)

    def _look_for_more_failures(self, folder: Folder) -> None:
        """A refused photo has got through, so the others are tried without waiting for the next sweep."""
        if not any(source.folder is folder for state in self._resending() for source in state.sources):
            self._ask(e.FindFailures(folder))

    # Problems, and the snapshot that other threads read.

    def _report(self, report: m.Report) -> None:
        if not report.problem:
            self._problems.pop(report.topic, None)
            return
        is_known = any(each.problem == report.problem for each in self._problems.values())
        if not is_known and report.topic not in self._problems:  # a topic is logged once, though its words may change
            self._effects.append(e.NewProblem(report.problem))
        self._problems[report.topic] = report

    def snapshot(self, now: float) -> Snapshot:
        of_server = self.connection.problem or self._refusals.problem
        reported = [report.problem for report in islice(self._problems.values(), MOST_PROBLEMS)]
        problems: list[Problem] = [problem for problem in (of_server, *reported) if problem]
        is_refused = self._refusals.problem and not self.connection.is_down
        awaits_office = self.connection.state is State.STARTING and self._context.follows_office
        snapshot = Snapshot(
            link="refused" if is_refused else self.connection.link,
            has_heard_office=self.connection.has_heard_office or not self._context.follows_office,
            has_unsaved_orders=self.photos.has_unsaved_orders,
            problems=tuple(dict.fromkeys(problems)),
            holdup=of_server or next((each.problem for each in self._problems.values() if each.holds_up), None),
            calendar=self._context.calendar,
            waiting=self.photos.waiting,
            has_backlog=self.scheduler.backlog > 0,
            is_idle=self.photos.is_empty and not self._asked and not awaits_office,
            steps=self._steps,
            sent_bytes=self.photos.sent_bytes,
        )
        return self._with_drain(snapshot, now) if self._context.draining else snapshot

    def _with_drain(self, snapshot: Snapshot, now: float) -> Snapshot:
        states = self.photos.states.values()
        files = [file for state in states for file in state.files]
        unsaved = (Stage.COPYING, Stage.UNSAVED, Stage.SAVING)
        return snapshot._replace(
            is_drained=not any(
                state.begun and (not state.failures or now - state.sent_at < DRAIN_PATIENCE_S) for state in states
            ),
            is_saved=not self.photos.is_loading and not any(file.stage in unsaved for file in files),
            moving_in=frozenset(file.source.folder.dir for file in files if file.has_outcome and not file.cannot_move),
        )
