"""The steps of scripts/install that depend on the settings. They run as root, in the new release."""

import sys
from pathlib import Path

GROUP = "stand-uploader"
INBOX = Path("/srv/stand-uploader/inbox")


def say(text: str) -> None:
    print(text, file=sys.stderr)
