"""Turns the small files of releases 0.1.0 and 0.2.0 into entries of the ledger. No other code knows of them."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from stand_uploader import disk
from stand_uploader.stand.storage import seen_files
from stand_uploader.stand.storage.state_dir import StateDir

Reading = Callable[[Path], object]
ORDER_FIELDS = ("log_id", "done", "erased")


def read(state: StateDir) -> Iterator[tuple[str, object]]:
    """The name and the JSON value of each entry. A file that cannot be read is skipped, as those releases did."""
    for name, path, value_of in _sources(state):
        with suppress(OSError, ValueError, TypeError, KeyError):
            yield name, value_of(path)


def delete(state: StateDir) -> None:
    for _, path, _ in list(_sources(state)):
        shutil.rmtree(path, ignore_errors=True)
        disk.remove(path)


def _sources(state: StateDir) -> Iterator[tuple[str, Path, Reading]]:
    """Of two sources for one entry, the later counts."""
    root = state.root
    yield "calendar", root / "calendar.json", lambda path: _json(path) | {"boot_times": dict(_json(path)["boot_times"])}
    yield "orders", root / "orders.json", lambda path: [_json(path)[name] for name in ORDER_FIELDS]
    yield "forgotten", root / "forgotten.json", lambda path: _json(path)["photos"]
    yield "accepted", root / "buckets", _addresses
    for name in ("turned-down", "stuck", "given-up"):
        yield name, root / "addresses" / name, _addresses
    yield "failed folders", root / "refusals", lambda path: [os.readlink(link) for link in path.iterdir()]
    with suppress(OSError):
        for folder in (root / "folders").iterdir():
            # Release 0.1.0 noted only the device of the watched folder, whose path the empty string stands for.
            yield f"disks {folder.name}", folder / "mounted", lambda path: {"": [int(path.read_text())]}
            yield f"disks {folder.name}", folder / "disks.v1", _json
            yield f"dismissed {folder.name}", folder / "given-up.v1", lambda path: [*seen_files.read(path)]


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _addresses(folder: Path) -> object:
    """Each was an empty file named BUCKET+STAND_ID, or in release 0.1.0 just BUCKET."""
    return [[unquote(part) for part in name.partition("+")[::2]] for name in os.listdir(folder)]
