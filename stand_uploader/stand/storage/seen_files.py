"""Which files of a kept folder are done with: one fingerprint a line, appended.

This stands apart from the database on purpose. If that is lost, last week's photos still lie in the
folder, and must not go to this week's client. A torn line costs only itself.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from stand_uploader import disk


def read(file: Path) -> set[int]:
    try:
        return {int(line, 16) for line in re.findall(rb"\b[0-9a-f]{16}\b", file.read_bytes())}
    except FileNotFoundError:
        return set()


def append(file: Path, fingerprints: Iterable[int], *, durably: bool = True) -> None:
    is_new = not file.exists()
    disk.make_folder(file.parent)
    with file.open("ab") as lines:
        lines.write(_lines(fingerprints))
    if durably:
        disk.flush(file)
    if is_new:
        disk.flush(file.parent)


class SeenFiles:
    """The file, and its contents in memory for the sweeps."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self.fingerprints = read(file)

    def add(self, fingerprints: list[int], *, durably: bool = True) -> None:
        append(self._file, fingerprints, durably=durably)
        self.fingerprints.update(fingerprints)

    def remove(self, fingerprint: int) -> None:
        self.fingerprints.discard(fingerprint)
        disk.replace_file(self._file, _lines(self.fingerprints.copy()))


def _lines(fingerprints: Iterable[int]) -> bytes:
    return b"".join(b"\n%016x" % fingerprint for fingerprint in fingerprints)
