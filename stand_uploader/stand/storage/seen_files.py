"""Lists the finished files of a kept folder, from which nothing is ever moved. It has one fingerprint a line.

It is a plain file and in no database, so that damage costs a line and never the list. Without the list, last
week's photos would be picked up again and go to this week's client.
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
