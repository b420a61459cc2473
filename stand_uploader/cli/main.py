"""The command line. Each command has a module beside this one and is imported only when called."""

import argparse
import gc
import importlib
import io
import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from stand_uploader import __version__
from stand_uploader.errors import CommandCause, UploaderError, WrongInput
from stand_uploader.settings import Source, WrongSettings
from stand_uploader.text import printable

ENV_HELP = "the settings (default: ./.env, else /etc/stand-uploader/.env)"
JSON_HELP = "print the facts as JSON"
YES_HELP = "do not ask first"
TIME_HELP = "such as 2027-06-19T17:00, in the event's time zone unless it has an offset"
PHOTO_HELP = "a photo number, a key, a file name or a guest's link"
# What the fields of the office's use cases are called here. Any other is an option of the same name.
FIELDS = {"name": "NAME", "source": "FROM", "target": "TO", "since": "--from", "password": "the password"}

STAND_COMMANDS = ("run", "status", "doctor", "retry", "verify", "link")
SIGPIPE = 13  # Windows has no such name

AddCommand = Callable[..., argparse.ArgumentParser]


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="stand-uploader",
        description="Uploads a photo stand's pictures to MinIO, at once and without losing one.",
        epilog="Exit status: 0 fine, 1 something is not stored or a check failed, 2 wrong settings or usage.",
    )
    top.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    top.add_argument("--env-file", metavar="FILE", type=Path, help=ENV_HELP)
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)
    _add_stand_commands(partial(_command, commands))
    _add_office_commands(partial(_command, commands))
    return top


def _command(
    commands: "argparse._SubParsersAction[argparse.ArgumentParser]", name: str, summary: str, **flags: str
) -> argparse.ArgumentParser:
    sub = commands.add_parser(name, help=summary, description=summary)
    sub.add_argument("--env-file", metavar="FILE", type=Path, default=argparse.SUPPRESS, help=ENV_HELP)
    for flag, meaning in flags.items():
        sub.add_argument(f"--{flag.replace('_', '-')}", action="store_true", help=meaning)
    return sub


def _add_stand_commands(command: AddCommand) -> None:
    command("run", "watch the folders and upload each photo", once="upload what is there now, then exit")
    command("status", "say whether it is safe to pack up", json=JSON_HELP, wait="show progress until nothing waits")
    command("doctor", "check the stand, and say how to fix what is wrong", json="print the checks as JSON")
    retry = command(
        "retry",
        "send failed photos again",
        dismiss="keep them on disk, but stop counting them",
        readdress="give stuck photos the present MINIO_BUCKET and STAND_ID",
    )
    retry.add_argument("names", metavar="NAME", nargs="*", help="a failed file's name (default: all of them)")
    verify = command(
        "verify", "compare the bucket with the stand's records", repair="upload what is missing or different"
    )
    verify.add_argument("--forget", metavar="EVENT", help="this event's missing photos were deleted on purpose")
    link = command("link", "print a photo's link for a guest")
    link.add_argument("name", metavar="NAME", nargs="?", help="a file name, key or number (default: the newest photo)")


def _add_office_commands(command: AddCommand) -> None:
    provision = command(
        "provision",
        "back office: make a stand's key and print its env file",
        public_previews="let anyone with a link open previews, for short links that do not expire",
        revoke="shut the stand out",
        update="bring the bucket and every stand's rights up to this release; changes no key",
        policy="print the stand's policy, for a server other than MinIO",
    )
    provision.add_argument("stand_id", metavar="STAND_ID", nargs="?")
    provision.add_argument(
        "--guest-days", metavar="N", type=int, help="how long guests' pages last (default: as before, else 30)"
    )
    command("fleet", "back office: show every stand's last heartbeat and its bookings", json=JSON_HELP)

    command("office", "back office: serve its pages and the clients' links, and send alerts")
    user = command("user", "back office: say who may log in to its pages")
    _add_user_commands(partial(_command, user.add_subparsers(dest="action", metavar="ACTION", required=True)))

    event = command("event", "back office: book stands for events, and put photos in the right one")
    _add_event_commands(partial(_command, event.add_subparsers(dest="action", metavar="ACTION", required=True)))

    export = command(
        "export",
        "back office: download one event's originals, with a contact sheet",
        all_days="export an event with no booking although its photos have a long gap",
    )
    export.add_argument("folder", metavar="DIR", type=Path)
    export.add_argument("--event", metavar="E", help="this event's photos (default: the EVENT setting)")
    _add_filters(export)

    erase = command(
        "erase",
        "back office: erase photos for good, in the bucket and on the stands",
        requested="erase the photos that attendants have withdrawn",
        yes=YES_HELP,
    )
    erase.add_argument("photos", metavar="PHOTO", nargs="*", help=PHOTO_HELP)

    for name, summary in (("backup", "bring the backup up to date"), ("restore", "copy back what the bucket lacks")):
        command(name, f"back office: {summary}").add_argument(
            "place", metavar="PLACE", type=Path, help="the backup: a folder, or the env file of a second bucket"
        )


def _add_user_commands(command: AddCommand) -> None:
    command("add", "add a user, or give one a new password").add_argument("name", metavar="NAME")
    command("remove", "remove a user, and end their logins").add_argument("name", metavar="NAME")
    command("list", "print the users' names")


def _add_event_commands(command: AddCommand) -> None:
    _add_booking_options(command("add", "book stands for a new event", yes=YES_HELP))
    _add_booking_options(command("edit", "change a booking; what is left out stays as it was", yes=YES_HELP))
    command("list", "show each event, booked or only found in the bucket", json=JSON_HELP)

    accept = command("accept", "hand held photos over to the event that they are in", yes=YES_HELP)
    accept.add_argument("name", metavar="NAME")
    accept.add_argument("photos", metavar="PHOTO", nargs="*", help=f"{PHOTO_HELP} (default: all that are held)")
    _add_filters(accept)

    hold = command("hold", "keep photos from the event's client", yes="accepted, though it never asks")
    hold.add_argument("name", metavar="NAME")
    hold.add_argument("photos", metavar="PHOTO", nargs="+", help=PHOTO_HELP)

    move = command("move", "move photos to another event, on the server", yes=YES_HELP)
    move.add_argument("source", metavar="FROM")
    move.add_argument("target", metavar="TO")
    move.add_argument(
        "--photo", dest="photos", metavar="PHOTO", action="extend", nargs="+", default=[], help=PHOTO_HELP
    )
    _add_filters(move)

    share = command(
        "share",
        "print the link to an event's gallery, ZIP and slideshow",
        guests="the guests' link, and not the client's",
        password="give the link a password, which is asked for or is one line of standard input",
        revoke="close the link for good; the next one is a new one",
    )
    share.add_argument("name", metavar="NAME")
    share.add_argument(
        "--days", metavar="N", help="how long after the event it lasts (default: 90, or as long as guests' pages)"
    )

    command("cancel", "remove a booking; its photos stay").add_argument("name", metavar="NAME")
    command("erase", "erase all of an event's photos for good", yes=YES_HELP).add_argument("name", metavar="NAME")


def _add_booking_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("name", metavar="NAME")
    command.add_argument("--stands", metavar="S[,S]", help="the stands that serve it")
    command.add_argument("--from", dest="since", metavar="TIME", help=f"when it begins: {TIME_HELP}")
    command.add_argument("--until", metavar="TIME", help="when it ends")
    command.add_argument("--zone", help="the venue's time zone, such as Europe/Berlin (default: this computer's)")
    command.add_argument("--title", help="what guests and the client see")
    command.add_argument("--language", help="of the stand's screens and the client's pages, such as de")
    command.add_argument("--logo", metavar="FILE", help="a PNG or JPEG for previews and pages ('' for none)")
    command.add_argument(
        "--guests-get", choices=("previews", "originals"), help="what a guest may save (default: previews)"
    )
    command.add_argument("--keep-days", metavar="N", help="erase its photos so long after its end (default: off)")


def _add_filters(command: argparse.ArgumentParser) -> None:
    command.add_argument("--stand", metavar="S", help="only this stand's photos")
    command.add_argument("--from", dest="since", metavar="TIME", help=f"only photos from this time on: {TIME_HELP}")
    command.add_argument("--until", metavar="TIME", help="only photos before this time")


def main() -> int:
    arguments = parser().parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no error
    try:
        source = Source(arguments.env_file)
        gc.disable()  # modules are never garbage, and searching them for it takes a tenth of a short command's time
        command = importlib.import_module(f"stand_uploader.cli.{_module_of(arguments.command, source)}")
        gc.freeze()
        gc.enable()
        if arguments.command != "run":  # which logs them
            _complain(*(f"Warning: {warning}" for warning in source.warnings))
            source.warnings.clear()
        return int(command.main(arguments, source))
    except WrongSettings as wrong:
        _complain("The settings are wrong:", *(f"  {fault}" for fault in wrong.faults))
        return 2
    except WrongInput as wrong:
        options = {FIELDS.get(field, f"--{field.replace('_', '-')}"): wanted for field, wanted in wrong.faults.items()}
        _complain("The options are wrong:", *(printable(f"  {name}: {wanted}") for name, wanted in options.items()))
        return 2
    except UploaderError as error:
        _complain(printable(error), error.hint)
        return 1
    except BrokenPipeError:
        return 128 + SIGPIPE
    except OSError as error:
        _complain(printable(f"{error.filename}: {error.strerror}" if error.filename else error))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _module_of(command: str, source: Source) -> str:
    if command == "link" and not source.is_for_a_stand:
        return "link_in_office"
    if command in STAND_COMMANDS and sys.platform != "linux":
        text = f"`{command}` is a stand's command, and a stand needs Linux."
        raise UploaderError(CommandCause.NOT_LINUX, text, "The office's commands work on this computer.")
    return command


def _complain(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)
