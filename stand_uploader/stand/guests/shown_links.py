"""A second record of each link that is shown and not yet published, in case guests.db is emptied or damaged.

Each is an empty file, STATE_DIR/shown/v1/{token}.{SHA-256 of the photo}. A name cannot be half written.
"""

import os
from contextlib import suppress
from pathlib import Path

from stand_uploader import disk
from stand_uploader.stand.storage.state_dir import StateDir


def add(state: StateDir, token: str, sha256: str) -> None:
    with suppress(OSError):  # guests.db has the link, so a full disk need not cost the guest their code
        _folder(state).mkdir(parents=True, exist_ok=True)
        (_folder(state) / f"{token}.{sha256}").touch()


def remove(state: StateDir, token: str, sha256: str) -> None:
    disk.remove(_folder(state) / f"{token}.{sha256}")


def listed(state: StateDir) -> list[tuple[str, str]]:
    """Pairs of a link's token and its photo's SHA-256."""
    with suppress(OSError):
        return [(name.partition(".")[0], name.partition(".")[2]) for name in os.listdir(_folder(state))]
    return []


def _folder(state: StateDir) -> Path:
    return state.root / "shown" / "v1"
