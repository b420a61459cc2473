"""The attendant's colour and one instruction. Both follow from typed causes, and name no setting or command.

Green: it is safe to pack up. Calm: photos wait, and nobody has to act. Red: somebody must.
"""

from typing import Literal, NamedTuple

from stand_uploader.errors import Cause, FileCause, Fixer, Problem, ServerCause, StandCause, StatusCause
from stand_uploader.stand.ingest.mounts import FolderCause
from stand_uploader.stand.status import Status
from stand_uploader.stand.storage.failure_files import Failure
from stand_uploader.text import count, duration, printable

CALL_THE_OFFICE = "Call the office, and read them what this page says."
PLUG_IN_AT_HOME = "Carry on. When you leave, switch the stand off, and plug it in at home."
STAY_ON = "Leave the stand on until it is online: this one loses photos when it is switched off."
UNTIL_GREEN = "Leave the stand on until this turns green."
LOG_IN = "Open any web page on the stand and log in to the Wi-Fi, or use a phone's hotspot."
COPY_AGAIN = "Copy it in again from the camera, or give it up."
PLUG_IN_DISK = "Plug the photo disk or the camera back in."


class Advice(NamedTuple):
    colour: Literal["green", "calm", "red"]
    headline: str
    reason: str
    instruction: str
    failure: Failure | None = None  # the one that the instruction's buttons are for


class Wording(NamedTuple):
    what: str
    instruction: str


LOGIN_PAGE = {ServerCause.PORTAL, ServerCause.CERTIFICATE, ServerCause.TLS}
# What an attendant can do something about. Any other cause is for the office, or passes by itself.
WORDING: dict[Cause, Wording] = {
    **dict.fromkeys(LOGIN_PAGE, Wording("The Wi-Fi seems to want a login.", LOG_IN)),
    ServerCause.NO_PROGRESS: Wording(
        "The connection is too weak for full-size photos.", "Move the stand nearer the Wi-Fi, or use a phone's hotspot."
    ),
    FolderCause.DISK_OUT: Wording("The photo disk is unplugged.", PLUG_IN_DISK),
    StandCause.NO_FOLDER: Wording("The photo folder is missing.", PLUG_IN_DISK),
    StandCause.FOLDER_HANGS: Wording("The photo disk does not answer.", "Unplug the photo disk, and plug it in again."),
    FileCause.STILL_OPEN: Wording("The camera's program has not finished a photo.", "Restart the camera's program."),
    StatusCause.NOT_UPLOADED_KIND: Wording(
        "The camera saves pictures that the stand cannot send.", "Set the camera to JPEG, and tell the office."
    ),
}
OFFLINE = {ServerCause.NO_ROUTE, ServerCause.DNS, ServerCause.STALLED, ServerCause.BROKEN, ServerCause.NO_SERVER}

SILENT = Advice(
    "red",
    "Not safe to pack up",
    "The uploader does not answer.",
    "Wait a minute. If this stays red, switch the stand off and on.",
)
UNREACHABLE = Advice(
    "red",
    "This tablet cannot reach the stand",
    "The stand may well be working.",
    "Check this tablet's Wi-Fi, and that the stand is on.",
)


def advise(status: Status) -> Advice:
    if not status.running:
        return SILENT._replace(instruction=CALL_THE_OFFICE) if status.in_memory else SILENT
    if status.safe_to_pack_up:
        return Advice("green", "Safe to pack up", status.reason, "You can switch off.")
    holdup = status.holdup if status.has_work or status.failures else None
    if holdup and _needs_someone(holdup):
        refused = (each for each in status.failures if not may_give_up(each))
        return _about_problem(holdup, status, next(refused, None))
    if doubt := next(filter(_needs_someone, status.doubts), None):
        return _about_problem(doubt, status)
    if status.failures:
        return _about_failure(next(filter(may_give_up, status.failures), status.failures[0]), status)
    has_withdrawal = any(each.cause is StatusCause.WITHDRAWALS for each in status.doubts)
    other = "A withdrawal" if has_withdrawal else "A guest's page"
    waiting = f"{count(status.waiting, 'photo')} waiting." if status.waiting else f"{other} is waiting."
    if status.has_work and (status.link == "down" or (holdup and holdup.cause in OFFLINE)):
        if status.in_memory:
            return _red(f"{waiting} The stand is offline.", STAY_ON)
        meanwhile = "A withdrawn photo stays online until the stand connects." if has_withdrawal else "Nothing is lost."
        return Advice("calm", "Offline for now", f"{waiting} {meanwhile}", PLUG_IN_AT_HOME)
    if status.has_work:
        left = f" That takes about {duration(status.seconds_left)}." if status.seconds_left else ""
        return Advice("calm", "Sending photos", waiting + left, UNTIL_GREEN)
    return Advice("calm", "One moment", "The stand is counting its photos.", UNTIL_GREEN)


def notes(status: Status) -> list[Wording]:
    """Every problem that someone can fix, for further down the page."""
    problems = (each for each in status.problems if _needs_someone(each) and each.cause is not StandCause.SILENT)
    return list(
        dict.fromkeys(WORDING.get(each.cause, Wording(each.text, f"For the office: {each.fix}")) for each in problems)
    )


def may_give_up(failure: Failure) -> bool:
    """Not a photo that the server refused: it is sound, and is sent once the office has fixed the cause."""
    return failure.reason.kind != "refused"


def _needs_someone(problem: Problem) -> bool:
    return problem.cause not in OFFLINE and problem.cause.fixer is not Fixer.NOBODY


def _about_problem(problem: Problem, status: Status, failure: Failure | None = None) -> Advice:
    what, instruction = WORDING.get(problem.cause, (problem.text, CALL_THE_OFFICE))
    reason = f"{status.reason} {what}" if status.waiting or status.failures else what
    return _red(reason, instruction, failure)


def _about_failure(failure: Failure, status: Status) -> Advice:
    name = printable(failure.reason.name)
    if not may_give_up(failure):
        what, instruction = "The server turns them down.", CALL_THE_OFFICE
    elif not failure.file:
        what, instruction = f"{name} has gone.", COPY_AGAIN
    elif failure.reason.original_stored:
        what, instruction = f"{name} is stored, but cannot be shown.", "Take the photo again, and give this one up."
    else:
        what, instruction = f"{name} is broken.", COPY_AGAIN
    return _red(f"{status.reason} {what}", instruction, failure)


def _red(reason: str, instruction: str, failure: Failure | None = None) -> Advice:
    return Advice("red", "Not safe to pack up", reason, instruction, failure)
