"""Where things are in the state folder, and whose it is."""

import hashlib
import os
import pwd
from contextlib import suppress
from pathlib import Path

from stand_uploader.settings import Folder


def path_hash(path: Path) -> str:
    """A file name that stands for a path."""
    return hashlib.sha256(bytes(path)).hexdigest()[:16]


class StateDir:
    """docs/how-it-works.md says what each of these holds."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.records = root / "records.db"
        self.ledger = root / "ledger.db"
        self.guests = root / "guests.db"
        self.copies = root / "copies"
        self.attempts = root / "attempts"  # decodes that began and never ended
        self.set_aside = root / "set-aside"  # state that could not be read
        self.reserve = root / "reserve"  # deleted to make room for the records on a full disk
        self.instruction = root / "instruction.json"
        self.logos = root / "logos"
        self.live = root / "live.json"
        self.nudge = root / "nudge"  # a command asks the service to sweep now

    def logo(self, sha256: str) -> Path:
        return self.logos / f"{sha256}.png"

    def of(self, folder: Folder) -> Path:
        return self.root / "folders" / path_hash(folder.dir)

    def failed(self, folder: Folder) -> Path:
        """Nothing is written in a kept folder, so its failures live here."""
        return self.of(folder) / "failed" if folder.keep else folder.failed

    def seen_files(self, folder: Folder) -> Path:
        return self.of(folder) / "kept.v1"


def become_owner(state_dir: Path) -> None:
    """Root becomes the state folder's owner for good, so that it leaves no file that the service cannot use."""
    if os.geteuid() != 0 or not state_dir.exists() or (stat := state_dir.stat()).st_uid == 0:
        return
    groups = [stat.st_gid]
    with suppress(KeyError):
        groups = os.getgrouplist(pwd.getpwuid(stat.st_uid).pw_name, stat.st_gid)
    os.setgroups(groups)
    os.setgid(stat.st_gid)
    os.setuid(stat.st_uid)
