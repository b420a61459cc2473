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
from stand_uploader.stand import state_change
from stand_uploader.stand.doctor.sandbox import Sandbox
from stand_uploader.stand.install import env_file, permissions, say
from stand_uploader.stand.storage import state_history
from stand_uploader.stand.storage.database.writer import open_ledger
from stand_uploader.stand.storage.state_dir import StateDir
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
    """A changed STATE_DIR is dealt with here, because the service's sandbox may hide the earlier folder."""
    settings = env_file.installed()
    if state_history.earlier(settings):
        state_change.refuse_to_leave_work(settings, once=False)  # a photo may have come since `prepare` looked
        disk.make_folder((state := StateDir(settings.state_dir)).copies)
        state_change.take_over(settings, open_ledger(state))
    permissions.own_state(settings, user)


STEPS: dict[str, Callable[..., None]] = {"prepare": prepare, "hand-over": hand_over}

try:
    STEPS[sys.argv[1]](*sys.argv[2:])
except WrongSettings as wrong:
    say("\n  ".join(["The settings are wrong:", *map(printable, wrong.faults)]))
    sys.exit(2)
except (OSError, CalledProcessError) as error:
    sys.exit(printable(error))
