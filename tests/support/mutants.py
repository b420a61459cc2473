"""Faults to plant in the product, to see that the tests catch them. `scripts/soak mutants` tries them all."""

import importlib
import inspect
from pathlib import Path
from types import CodeType
from typing import NamedTuple


class Mutant(NamedTuple):
    """Replaces some text, which must occur once in the module and lie inside a function."""

    module: str
    old: str
    new: str

    def plant(self, set_attribute=setattr):
        """Only in this process: the function gets the code that the changed source compiles to."""
        module = importlib.import_module(f"stand_uploader.{self.module}")
        source = Path(module.__file__).read_text()
        if source.count(self.old) != 1:
            raise LookupError(f"{self.module} has {self.old!r} {source.count(self.old)} times")
        line = source[: source.index(self.old)].count("\n") + 1
        functions = _functions_in(compile(source.replace(self.old, self.new), module.__file__, "exec"))
        code = max((each for each in functions if each.co_firstlineno <= line), key=lambda each: each.co_firstlineno)
        function = module
        for name in code.co_qualname.split("."):
            function = vars(function)[name]
        set_attribute(function.fget if isinstance(function, property) else function, "__code__", code)


def _functions_in(code):
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from [each] if each.co_flags & inspect.CO_NEWLOCALS else _functions_in(each)


def in_module(module, faults):
    return {name: Mutant(module, *change) for name, change in faults.items()}


PHOTO_FILES = {
    "a file is moved before its proof is saved": (
        "if file.stage is Stage.SAVED and file.has_outcome",
        "if file.stage in (Stage.SAVED, Stage.UNSAVED) and file.has_outcome",
    ),
    "a record is saved ahead of its safety copy": ("state.saving or Stage.COPYING in stages or", "state.saving or"),
    "a renamed file keeps its old name": ("state.todo | {Job.ORIGINAL} if", "state.todo if"),
}
PHOTO_JOBS = {
    "the result of a stale job counts": (
        "    return job not in state.todo and state.phase",
        "    change.state = state._replace(todo=state.todo - {job})\n    return state.phase",
    ),
    "a repeat trusts an object that is missing": ("if done.is_missing or not record.stored:", "if not record.stored:"),
    "one object counts as the whole photo": (
        "if change.state.todo or change.state.running - {Job.CHECK}:",
        "if False:",
    ),
    "a withdrawn photo is sent": ("if not (record.erased or record.withdrawn):", "if not record.erased:"),
    "an unwanted photo's upload is not cancelled": (
        "change.effects.append(Cancel(state.photo, state.record.transfer))",
        "pass",
    ),
    "a moved photo resumes from its old pieces": ("has_preview, transfer=Transfer())", "has_preview)"),
    "a moved photo keeps its old preview": ("record=record, preview=None, resting", "record=record, resting"),
    "a broken upload leaves its event open": ("if job in UPLOADS and error.cause not in NOT_DELIVERED", "if False"),
    "an event is opened again during an upload": (" and not state.running & UPLOADS:", ":"),
    "a job rests for ever": (
        "change.effects.append(Timer(seconds, m.RetryDue(change.state.photo.sha256, job)))",
        "pass",
    ),
}
LIFECYCLE = {"an upload does not wait for its destination to be saved": (" and state.is_destination_final:", ":")}
ENGINE = {
    "the drain never waits": ("state.begun and (not state.failures", "False and (not state.failures"),
    "no contact is made after an outage": (
        "return self._context.follows_office or self._boot_id",
        "return self._boot_id",
    ),
    "the time is not asked for after an outage": (" or self._boot_id not in self._context.calendar.boot_times", ""),
    "waiting photos ignore new bookings": (
        "self._effects.append(e.SaveCalendar(calendar))\n            self.photos.reconsider_all()",
        "self._effects.append(e.SaveCalendar(calendar))",
    ),
    "a file that cannot be rejected is a problem for ever": (
        "self._report(m.Report(rejected.source.id, rejected.problem, holds_up=True))",
        "rejected.problem and self._report(m.Report('', rejected.problem, holds_up=True))",
    ),
}
CONNECTION = {
    "a 502 counts as the office's word": ("if contact.error:", "if contact.error and contact.error.cause in SILENCES:"),
    "uploads go before the first contact": ("if self.state is State.UP else", "if not self.is_down else"),
    "pages are published in an outage": ("in (State.UP, State.TRYING)", "is not State.STARTING"),
    "a contact from before the outage counts": (
        "if self._asked_at is None or contact.began < self._asked_at:",
        "if self._asked_at is None:",
    ),
}
PHOTO_TABLE = {
    "a backlog stays in memory": (
        "        del self.states[sha256]\n",
        "        if state.files:\n            return\n        del self.states[sha256]\n",
    ),
    "an order misses a photo that is not on record yet": ("read.on_record | in_memory", "read.on_record"),
    "an order is done before it is saved": ("if state.is_saved:", "if True:"),
    "an erasure is forgotten at a restart": ("erased=loaded.erased", "erased=False"),
}
CALENDAR = {
    "a photo loses the attendant's choice": ("        if arrival.chosen_event:\n", "        if False:\n"),
    "a choice outlasts the start of the next booking": ("if another_began or not", "if not"),
    "a file's own date is believed": ("readings = [time]", "readings = [arrival.own_date]"),
    "a clock that was set in between goes unnoticed": ("readings.append(former)", "pass"),
    "a lower bound is too late": ("self.last_known_time + arrival.uptime_s", "self.last_known_time + 3600"),
}
ADDRESSES = {"the next client's bucket is a correction": ("if old in self.given_up:", "if True:")}
SCHEDULER = {"uploads have no limit": ("if len(running) >= self._slots:", "if False:")}
VERDICT = {"waiting photos count as safe": ("(self.doubts or self.waiting or", "(self.doubts or")}
RULE = {
    "an erased photo is handed over": ("if decided.erased:", "if False:"),
    "a withdrawn photo is handed over": ("if decided.withdrawn:", "if False:"),
    "a moved photo stays with its old client": ("if decided.moved_to not in (None, photo.event):", "if False:"),
    "holding back does nothing": ("if decided.held_back:", "if False:"),
    "accepting into one event counts for all": (
        "if photo.event in (decided.accepted_into, decided.moved_to):",
        "if decided.accepted_into or decided.moved_to:",
    ),
    "any stand's photo is within the booking": ("if is_its_stand and arrival", "if arrival"),
    "a choice outweighs another booking": (
        "if photo.origin.chosen and not may_be_anothers:",
        "if photo.origin.chosen:",
    ),
    "a booking need cover only the earliest time": (" and booking.covers(self.latest)", ""),
    "a photo goes by its own date": (
        "photo.own_date if origin.arrived_at is None else origin.arrived_at",
        "photo.own_date",
    ),
}
MUTANTS = {
    **in_module("stand.core.photo_files", PHOTO_FILES),
    **in_module("stand.core.photo_jobs", PHOTO_JOBS),
    **in_module("stand.core.lifecycle", LIFECYCLE),
    **in_module("stand.core.engine", ENGINE),
    **in_module("stand.core.connection", CONNECTION),
    **in_module("stand.core.photo_table", PHOTO_TABLE),
    **in_module("stand.core.bookings", CALENDAR),
    **in_module("stand.core.addresses", ADDRESSES),
    **in_module("stand.core.scheduler", SCHEDULER),
    **in_module("stand.status.verdict", VERDICT),
    **in_module("office.rule", RULE),
}
