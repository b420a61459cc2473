"""The command line. Each command has a module beside this one and is imported only when called."""

import argparse
import importlib
import io
import signal
import sys
from pathlib import Path

from stand_uploader import __version__
from stand_uploader.errors import UploaderError
from stand_uploader.settings import Source, WrongSettings
from stand_uploader.text import printable


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="stand-uploader",
        description="Uploads a photo stand's pictures to MinIO, at once and without losing one.",
        epilog="Exit status: 0 fine, 1 something is not stored or a check failed, 2 wrong settings or usage.",
    )
    top.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    env_help = "the settings (default: ./.env, else /etc/stand-uploader/.env)"
    top.add_argument("--env-file", metavar="FILE", type=Path, help=env_help)
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, **flags: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.add_argument("--env-file", metavar="FILE", type=Path, default=argparse.SUPPRESS, help=env_help)
        for flag, meaning in flags.items():
            sub.add_argument(f"--{flag.replace('_', '-')}", action="store_true", help=meaning)
        return sub

    command("run", "watch the folders and upload each photo", once="upload what is there now, then exit")
    command(
        "status",
        "say whether it is safe to pack up",
        json="print the facts as JSON",
        wait="show progress until nothing waits",
    )
    command("doctor", "check the stand, and say how to fix what is wrong", json="print the checks as JSON")
    retry = command("retry", "send failed photos again", dismiss="keep them on disk, but stop counting them")
    retry.add_argument("names", metavar="NAME", nargs="*", help="a failed file's name (default: all of them)")
    command("verify", "compare the bucket with the stand's records", repair="upload what is missing or different")
    link = command("link", "print a photo's link for a guest")
    link.add_argument("name", metavar="NAME", nargs="?", help="a file name or a key (default: the newest photo)")

    provision = command(
        "provision",
        "back office: make a stand's key and print its env file",
        public_previews="let anyone with a link open previews, for short links that do not expire",
        revoke="shut the stand out",
    )
    provision.add_argument("stand_id", metavar="STAND_ID")
    command("fleet", "back office: show every stand's last heartbeat", json="print the facts as JSON")
    export = command("export", "back office: download originals under readable names, with a contact sheet")
    export.add_argument("folder", metavar="DIR", type=Path)
    export.add_argument("--event", metavar="E", help="this event's photos (default: the EVENT setting)")
    export.add_argument("--stand", metavar="S", help="only this stand's photos")
    return top


def main() -> int:
    arguments = parser().parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no error
    try:
        source = Source(arguments.env_file)
        command = importlib.import_module(f"stand_uploader.cli.{arguments.command}")
        if arguments.command != "run":  # which logs them
            _complain(*(f"Warning: {warning}" for warning in source.warnings))
            source.warnings.clear()
        return int(command.main(arguments, source))
    except WrongSettings as wrong:
        _complain("The settings are wrong:", *(f"  {fault}" for fault in wrong.faults))
        return 2
    except UploaderError as error:
        _complain(printable(error), error.hint)
        return 1
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        _complain(printable(f"{error.filename}: {error.strerror}" if error.filename else error))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _complain(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)
