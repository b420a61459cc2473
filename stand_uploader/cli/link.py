"""`link`: a photo's address for a guest. Standard output gets the address alone, unless it is a terminal."""

import sys
from argparse import Namespace

from stand_uploader.protocol.qr import qr_code
from stand_uploader.settings import Source, WrongSettings
from stand_uploader.stand.tasks.one_link import link_for
from stand_uploader.text import printable

WHITE_ON_BLACK, PLAIN = "\x1b[97;40m", "\x1b[0m"  # or a light terminal would show a negative


def main(arguments: Namespace, source: Source) -> int:
    if arguments.name == "":  # most likely a script's empty variable, and the newest photo may be another guest's
        raise WrongSettings(["NAME: must be a file name or a key; leave it out for the newest photo"])
    link = link_for(source.stand(), arguments.name)
    _print(link.url, f"{printable(link.name)}, photo {link.number}")
    if not link.is_online:
        print("Warning: The photo is not online yet. The link will work once it is.", file=sys.stderr)
    return 0


def _print(url: str, caption: str) -> None:
    if sys.stdout.isatty():
        print(end=WHITE_ON_BLACK)
        qr_code(url).terminal(compact=True)
        print(f"{PLAIN}{caption}")
    print(url)
