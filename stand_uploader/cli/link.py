"""`link`: a photo's address for a guest. Standard output gets the address alone, unless it is a terminal."""

import os
import sys
from argparse import Namespace

from stand_uploader.errors import UploaderError
from stand_uploader.guests.finding import USUAL_WAIT_S, find
from stand_uploader.guests.making import make, qr_code
from stand_uploader.s3.client import Bucket
from stand_uploader.s3.links import UNREADABLE, may_read
from stand_uploader.settings import Source, WrongSettings
from stand_uploader.storage import runtime_status
from stand_uploader.storage.state_dir import StateDir
from stand_uploader.text import printable

WHITE_ON_BLACK, PLAIN = "\x1b[97;40m", "\x1b[0m"  # or a light terminal would show a negative
NOT_ONLINE = "The photo is not online yet. The link will work once it is."
STAND_CLOCK = "The server's time is not known, so the link is right only if the stand's clock is."


def main(arguments: Namespace, source: Source) -> int:
    settings, name = source.stand(), arguments.name
    if name == "":  # most likely a script's empty variable, and the newest photo may be another guest's
        raise WrongSettings(["NAME: must be a file name or a key; leave it out for the newest photo"])
    service = runtime_status.read(StateDir(settings.state_dir))
    if name and "/" in name and os.path.isdir(os.path.dirname(name)):
        name = os.path.realpath(name)  # as the records spell it
    found = find(settings, name, wait_s=USUAL_WAIT_S if service.running else 0)

    bucket, readable = Bucket(settings.store), None
    if not settings.guest_base_url and service.link != "down":
        readable = may_read(bucket, found.photo.bucket, found.photo.low_object)
    if readable is False and found.state != "waiting":  # S3 may also say no about an object that is not there
        raise UploaderError.of(UNREADABLE)
    heard_s = bucket.clock.skew_s
    link = make(settings, bucket, found.photo, service.clock_skew_s if heard_s is None else heard_s)

    if sys.stdout.isatty():
        print(end=WHITE_ON_BLACK)
        qr_code(link.url).terminal(compact=True)
        print(f"{PLAIN}{printable(found.name)}, photo {found.code}")
    print(link.url)
    if not (found.is_online or readable):
        print(f"Warning: {NOT_ONLINE}", file=sys.stderr)
    if link.trusts_stand_clock:
        print(f"Warning: {STAND_CLOCK}", file=sys.stderr)
    return 0
