"""scripts/install calls this twice.

`prepare USER CAMERA_USER ENV_FILE DROP_IN` runs while the old version still does, and `hand-over USER` once it has
stopped.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from subprocess import CalledProcessError

from stand_uploader import disk
from stand_uploader.settings import WrongSettings
from stand_uploader.stand.doctor.sandbox import Sandbox
from stand_uploader.stand.install import env_file, permissions, say
from stand_uploader.text import printable


def prepare(user: str, camera_user: str, given: str, drop_in: str) -> None:
    """Prints `ready`, or `blank` if there are no settings to start with yet."""
    with env_file.staged(Path(given) if given else None) as (settings, is_blank):
        permissions.refuse_dangerous(settings)
    permissions.grant(settings, user, camera_user)
    lines = ["# Written by scripts/install from the settings, anew on each run.", "[Service]", f"User={user}"]
    lines += Sandbox.around(settings).unit_lines()
    disk.make_folder(Path(drop_in).parent)
    disk.replace_file(Path(drop_in), "\n".join([*lines, ""]).encode())
    print("blank" if is_blank else "ready")


def hand_over(user: str) -> None:
    permissions.own_state(env_file.installed(), user)


STEPS: dict[str, Callable[..., None]] = {"prepare": prepare, "hand-over": hand_over}

try:
    STEPS[sys.argv[1]](*sys.argv[2:])
except WrongSettings as wrong:
    say("\n  ".join(["The settings are wrong:", *map(printable, wrong.faults)]))
    sys.exit(2)
except (OSError, CalledProcessError) as error:
    sys.exit(printable(error))
