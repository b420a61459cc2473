"""Keeps root from leaving files that the service cannot use."""

import os
import pwd
from contextlib import suppress
from pathlib import Path


def become_owner(state_dir: Path) -> None:
    """If root runs a command on another user's state folder, the process becomes that user for good."""
    if os.geteuid() != 0 or not state_dir.exists() or (stat := state_dir.stat()).st_uid == 0:
        return
    groups = [stat.st_gid]
    with suppress(KeyError):
        groups = os.getgrouplist(pwd.getpwuid(stat.st_uid).pw_name, stat.st_gid)
    os.setgroups(groups)
    os.setgid(stat.st_gid)
    os.setuid(stat.st_uid)
